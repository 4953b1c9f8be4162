"""CSV and TSV files, as spreadsheets and scripts write them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from spanqa.errors import UserError, require

DELIMITERS = ",;\t|"
QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)"')

Rows = list[tuple[int, list[str]]]
"""Each row's line index and cells."""


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    return re.sub(r"\s+", "_", name.strip().lower())


def read_table(
    text: str, path: Path, is_header: Callable[[set[str]], bool], expected: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number, and its cells by column name. Titles may precede the header.

    is_header: given a line's normalised cells. expected: those columns in words, for a message.
    """
    lines = io.StringIO(text, newline="").readlines()  # Offsets count a cell's carriage returns.
    headers = (
        (index, delimiter, names)
        for index, line in enumerate(lines)
        for delimiter in DELIMITERS
        if is_header(set(names := list(map(normalize_name, _split_line(line[:2000], delimiter)))))
    )
    first, delimiter, header = next(headers, (0, "", []))
    require(header, f"{path} has no header row. Name its columns {expected}.")
    for name in filter(None, header):
        require(header.count(name) == 1, f"{path} has two {name} columns. Keep one.")
    for index, cells in _split_rows(lines, first, delimiter, path):
        is_repeated_header = all(map(str.__eq__, header, (c.strip().lower() for c in cells)))
        if index > first and any(map(str.strip, cells)) and not is_repeated_header:
            require(
                len(cells) >= len(header) and not any(cells[len(header) :]),
                f"{path}, line {index + 1} has {len(cells)} cells, but the header has "
                f"{len(header)}. Give each row every column, and put quotes around text that holds "
                "the separator.",
            )
            yield index + 1, dict(zip(header, cells, strict=False))


def _split_line(line: str, delimiter: str) -> list[str]:
    """At every delimiter. A quote is text, unless a pair encloses the whole cell."""
    return [
        match[1].replace('""', '"') if (match := QUOTED_CELL.fullmatch(cell)) else cell.lstrip(" ")
        for cell in line.rstrip("\r\n").split(delimiter)
    ]


def _split_rows(lines: list[str], first: int, delimiter: str, path: Path) -> Rows:
    """Scripts write TSV without quoting, where CSV's rules would join rows at a stray quote."""
    numbered = [(index, line) for index, line in enumerate(lines) if index >= first]
    is_regular = len({line.count(delimiter) for _, line in numbered if line.strip()}) == 1
    if not (is_regular and delimiter == "\t"):
        with suppress(*[UserError] * is_regular):
            return _split_quoted_rows(lines, first, delimiter, path)
    return [(index, _split_line(line, delimiter)) for index, line in numbered]


def _split_quoted_rows(lines: list[str], first: int, delimiter: str, path: Path) -> Rows:
    # A cell can hold a whole paper.
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, index = [], first
    try:
        for cells in reader:
            rows.append((index, cells))
            index = first + reader.line_num
    except csv.Error as error:
        raise UserError(
            f"{path}, line {index + 1}: not a valid table ({error}). Save it as CSV from a "
            "spreadsheet."
        ) from None
    return rows
