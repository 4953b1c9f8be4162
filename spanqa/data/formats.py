"""The layouts of question files, each reduced to flat records."""

import ast
import gzip
import json
import logging
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from spanqa.data.files import decode_text, translate_json_errors
from spanqa.data.tables import normalize_name, read_table
from spanqa.errors import UserError, require

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv")
NESTING = ("data", "paragraphs", "qas")
# The names under which tools write each field. The first that a record has is read.
ALIASES = {
    "context": ("context", "text"),
    "answers": ("answers", "answer", "answer_text", "answers.text", "answers_text", "text"),
    "answer_start": ("answer_start", "answers.answer_start"),
    "id": ("id", "qid", "question_id"),
}
SPACE = re.compile(r"\s*")
STRUCTURED_CELL = re.compile(r"""\[\]$|[\[{]\s*[{'"]""")
LAYOUTS = "Use SQuAD JSON, Hugging Face rows, MRQA, Label Studio, or a .csv or .tsv table."


class Record(NamedTuple):
    fields: dict[str, Any]  # a question's own, with the context and title that it inherits
    location: str
    article: object  # equal for the questions of one document


def read_records(path: Path) -> Iterator[Record]:
    content, name = path.read_bytes(), path.name.lower()
    if name.endswith(".gz"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(
                f"{path} is not a whole gzip file ({error}). Get a whole copy."
            ) from None
    text = decode_text(content, str(path))
    if name.removesuffix(".gz").endswith(TABLE_SUFFIXES):
        yield from _iterate_table_records(text, path)
        return
    with translate_json_errors(path):
        values = list(_iterate_json_values(text))
    for line, value in values:
        if isinstance(value, dict) and value.keys() == {"header"}:  # MRQA's first line
            continue
        yield from _iterate_nested_records(
            value, f"{path}, line {line}: " if len(values) > 1 else f"{path}: ", {}
        )


def _iterate_json_values(text: str) -> Iterator[tuple[int, Any]]:
    """One value, or one after another as in JSON Lines, each with its line number."""
    decoder, line, previous = json.JSONDecoder(), 1, 0
    start = len(text) - len(text.lstrip())
    while True:
        value, end = decoder.raw_decode(text, start)
        line, previous = line + text.count("\n", previous, start), start
        yield line, value
        start = gap.end() if (gap := SPACE.match(text, end)) else end
        if start == len(text):
            return


def _iterate_nested_records(
    value: Any, location: str, inherited: dict[str, Any], article: str = ""
) -> Iterator[Record]:
    """SQuAD nests articles, paragraphs and questions. Other layouts leave outer levels out."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iterate_nested_records(item, f"{location}[{index}]", inherited, article)
        return
    require(isinstance(value, dict), f"{location.rstrip(': ')} is not a JSON object. {LAYOUTS}")
    level = next((name for name in NESTING if isinstance(value.get(name), list)), None)
    if level is None:
        fields = _resolve_aliases(inherited | _flatten_task(value))
        document = article or str(fields.get("title") or fields.get("context"))
        yield Record(fields, location.rstrip(": "), document)
        return
    shared = inherited | {name: value[name] for name in ("context", "title") if name in value}
    inner = f"{location}{'.' * (not location.endswith(' '))}{level}"
    yield from _iterate_nested_records(
        value[level], inner, shared, location if level == "paragraphs" else article
    )


def _flatten_task(value: dict[str, Any]) -> dict[str, Any]:
    """A Label Studio task as a row. One that nobody annotated has no label."""
    match value:
        case {"data": dict(data), "annotations": list(annotations)}:
            try:
                results = [a["result"] for a in annotations if not a.get("was_cancelled")]
                spans = [r["value"] for result in results for r in result if "text" in r["value"]]
            except (AttributeError, KeyError, TypeError):
                return value
            return {"id": value.get("id")} | data | ({"answers": spans} if results else {})
    return value


def _resolve_aliases(fields: dict[str, Any]) -> dict[str, Any]:
    fields = {normalize_name(name): value for name, value in fields.items()}
    for name, aliases in ALIASES.items():
        for alias in aliases:
            if alias in fields:
                fields[name] = fields.pop(alias)
                break
    return fields


def _is_header(names: Collection[str]) -> bool:
    return "question" in names and any(name in names for name in ALIASES["context"])


def _iterate_table_records(text: str, path: Path) -> Iterator[Record]:
    table = dict(read_table(text, path, _is_header, "context, question and answer"))
    columns = [name for name in ALIASES["answers"][:-1] if name in next(iter(table.values()), {})]
    require(len(columns) < 2, f"{path} has two answer columns: {', '.join(columns)}. Keep one.")
    rows = {line: _resolve_aliases(cells) for line, cells in table.items()}
    for line, row in list(rows.items()):
        if not row["question"].strip() and not row.get("answers", "").strip():
            log.warning(f"{path}: skipped line {line}, which has no question or answer.")
            del rows[line]
    for name in ("context", "question"):
        blank = [str(line) for line, row in rows.items() if not row[name].strip()]
        require(
            not blank,
            f"{path} has a blank {name} on line {', '.join(blank[:10])}. If cells were merged, "
            f"repeat the {name} in every row.",
        )
    # An answer such as [] is text if its context has it, and no other cell is a list.
    has_lists = any(
        STRUCTURED_CELL.match(cell := row.get("answers", "")) and cell not in row["context"]
        for row in rows.values()
    )
    for line, row in rows.items():
        location = f"{path}, line {line}"
        for name in ("answers", "answer_start"):
            if has_lists and row.get(name, "").startswith(("[", "{")):
                row[name] = _parse_structured_cell(row[name], location)
        yield Record(row, location, row.get("title") or row["context"])


def _parse_structured_cell(cell: str, location: str) -> Any:
    """JSON, or a list as Python prints it."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy prints no commas, and Python would read its ['a' 'b'] as ['ab'].
    if not re.search(r"""['"]\s+['"]""", cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(cell)
    raise UserError(
        f"{location}: a cell holds a list or record that is neither JSON nor Python. Keep only "
        "the answer's text, or use JSON Lines."
    )
