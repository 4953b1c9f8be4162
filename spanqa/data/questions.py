"""The one reader of question files. It repairs what it can, and says what it did."""

import hashlib
import logging
import math
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache, lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from spanqa.data.examples import Answer, Example, is_labelled
from spanqa.data.formats import LAYOUTS, Record, read_records
from spanqa.data.text import is_whole_unicode, replace_control_characters
from spanqa.errors import UserError, require

log = logging.getLogger(__name__)

TRUTHS = {"true": True, "1": True, "false": False, "0": False, "": None}

_is_whole_unicode = lru_cache(maxsize=64)(is_whole_unicode)  # Questions share long contexts.


def read_examples(path: Path, checks_offsets: bool = True) -> list[Example]:
    """checks_offsets: whether to report on the answers' locations, which only training needs."""
    articles: dict[object, int] = {}
    rows = [
        _parse_example(record, articles.setdefault(record.article, len(articles)))
        for record in read_records(path)
    ]
    require(rows, f"{path} holds no questions.")
    repairs: Counter[str] = Counter()
    examples = _assign_unique_ids(_merge_rows(rows, repairs), repairs)
    unlabelled, lost = [], []
    for example in examples if is_labelled(examples) else ():
        if not example.has_label:
            unlabelled.append(example.id)
        elif checks_offsets and (location := example.locate_answer()):
            repairs["offsets that were missing or wrong"] += location.repair == "offset"
            repairs["answers that were altered slightly"] += location.repair == "text"
        elif checks_offsets and example.answers:
            lost.append(example.id)
    if counts := [f"{kind} ({number:,})" for kind, number in repairs.items() if number]:
        log.info(f"{path}: repaired {', '.join(counts)}.")
    for ids, problem in [
        (unlabelled, "neither scored nor trained on, since they have no label"),
        (lost, "left out of any training, since the answer is not in the context"),
    ]:
        if ids:
            listed = replace_control_characters(", ".join(ids))
            log.warning(f"{path}: {problem} ({len(ids):,}): {listed}")
    return examples


def _merge_rows(rows: list[Example], repairs: Counter[str]) -> list[Example]:
    """Rows with the same id, question and context are one question with several answers."""
    groups: dict[tuple[str, str, str], list[Example]] = defaultdict(list)
    unify_context = cache(_unify_line_ends)
    for row in rows:
        groups[row.id, _unify_line_ends(row.question), unify_context(row.context)].append(row)
    examples = []
    for example, *others in groups.values():
        if others:
            repairs["further rows of one question"] += len(others)
            flags = {row.is_impossible for row in (example, *others)}
            example = replace(
                example,
                answers=tuple(answer for row in (example, *others) for answer in row.answers),
                is_impossible=next(flag for flag in (True, None, False) if flag in flags),
            )
        if example.is_impossible and example.answers:
            repairs["answers dropped because is_impossible is true"] += 1
            example = replace(example, answers=())
        examples.append(example)
    return examples


def _parse_example(record: Record, article: int) -> Example:
    fields, location = record.fields, record.location
    for name in ("question", "context"):
        require(fields.get(name) is not None, f'{location}: "{name}" is missing. {LAYOUTS}')
        require(
            isinstance(fields[name], str), f'{location}: "{name}" has the wrong type. {LAYOUTS}'
        )
    flag = _parse_text(fields.get("is_impossible"), "is_impossible", location).strip().lower()
    require(flag in TRUTHS, f'{location}: "is_impossible" must be true or false.')
    # Where other rows have answers, one without the field is unlabelled, not unanswerable.
    is_impossible = TRUTHS[flag] if "answers" in fields else bool(TRUTHS[flag])
    return Example(
        id=_parse_text(fields.get("id"), "id", location).strip(),
        question=_parse_text(fields["question"], "question", location),
        context=_parse_text(fields["context"], "context", location),
        answers=tuple(answer for answer in _parse_answers(fields, location) if answer.text.strip()),
        is_impossible=is_impossible,
        article=article,
        title=_parse_text(fields.get("title"), "title", location),
    )


def _parse_answers(fields: dict[str, Any], location: str) -> list[Answer]:
    """From SQuAD's list of records, Hugging Face's record of lists, or plain text."""
    answers, labels = [], fields.get("answers")
    if isinstance(labels, list) and all(isinstance(label, str) for label in labels):
        starts = _as_list(fields.get("answer_start"))[: len(labels)]
        labels = {"text": labels, "answer_start": starts or None}
        if detected := _get_mrqa_starts(fields):
            labels["answer_start"] = list(map(detected.get, labels["text"]))
    for given in _as_list(labels):
        if not isinstance(given, dict):
            given = {"text": given, "answer_start": fields.get("answer_start")}
        require("text" in given, f'{location}: an answer\'s "text" is missing. {LAYOUTS}')
        for text, start in zip_longest(
            _as_list(given["text"]), _as_list(given.get("answer_start", given.get("start")))
        ):
            answers.append(Answer(_parse_text(text, "answers", location), _parse_offset(start)))
    return answers


def _get_mrqa_starts(fields: dict[str, Any]) -> dict[str, Any]:
    starts = {}
    for detected in _as_list(fields.get("detected_answers")):
        match detected:
            case {"text": str(text), "char_spans": [[start, _], *_]}:
                starts[text] = start
    return starts


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parse_text(value: Any, name: str, location: str) -> str:
    """Data frames export 16 as 16.0, and a gap as NaN."""
    if isinstance(value, list | dict):
        raise UserError(f'{location}: "{name}" has the wrong type. {LAYOUTS}')
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not _is_whole_unicode(text):
        raise UserError(f'{location}: "{name}" holds half of a Unicode surrogate pair. Remove it.')
    return text


def _parse_offset(value: Any) -> int | None:
    """It is only a hint, so one that is no number counts as missing."""
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return None


def _assign_unique_ids(examples: list[Example], repairs: Counter[str]) -> list[Example]:
    """A missing or shared id gets a hash of question and context, which survives sorting."""
    id_counts, hash_context = Counter(example.id for example in examples), cache(_hash_text)
    for index, example in enumerate(examples):
        if not example.id or id_counts[example.id] > 1:
            repairs["repeated ids" if example.id else "missing ids"] += 1
            digest = _hash_text(hash_context(example.context) + example.question)
            examples[index] = replace(example, id=f"{example.id or 'q'}-{digest}")
    return examples


def _hash_text(text: str) -> str:
    return hashlib.sha256(_unify_line_ends(text).encode()).hexdigest()[:12]


def _unify_line_ends(text: str) -> str:
    """Saving a file again can change them."""
    return text.replace("\r\n", "\n")
