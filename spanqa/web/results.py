"""Answers and attention as HTML. The template escapes all of the user's text."""

from typing import NamedTuple

from flask import render_template

from spanqa.data.text import truncate_text
from spanqa.documents.library import Library
from spanqa.inference.answers import Answer
from spanqa.inference.excerpts import REACH, Excerpt, make_excerpt
from spanqa.inference.reader import Reader

NUM_ANSWERS = 5
WORDS_IN_MAP = 48


class HeatMap(NamedTuple):
    columns: list[tuple[str, bool]]  # passage words, and whether each is in the span
    rows: list[tuple[str, list[float]]]  # question words, and their attention over the columns


def render_answers(reader: Reader, question: str, library: Library) -> str:
    answers = reader.ask(question, library, NUM_ANSWERS)
    verdict, *alternatives = (make_excerpt(answer, library) for answer in answers)
    best_span = next(filter(None, answers), None)
    is_withheld = not verdict.answer and alternatives
    return render_template(
        "results.html",
        verdict=verdict,
        withheld=is_withheld and _widen_to_passage(alternatives.pop(0), question, library),
        alternatives=alternatives,
        heat_map=best_span and _build_heat_map(reader, question, library, best_span),
    )


def _widen_to_passage(excerpt: Excerpt, question: str, library: Library) -> Excerpt:
    answer = excerpt.answer
    passage = library.find_passage(question, answer.document, answer.start, answer.end)
    before = passage.text[: answer.start - passage.start].lstrip()
    after = passage.text[answer.end - passage.start :].rstrip()
    return excerpt._replace(
        before="…" * (len(before) > REACH) + before[-REACH:], after=truncate_text(after, REACH)
    )


def _build_heat_map(
    reader: Reader, question: str, library: Library, span: Answer
) -> HeatMap | None:
    attention = reader.attention(question, library, span)
    if "over_context" not in attention.maps:
        return None
    inside = [span.start <= start < span.end for start in attention.starts]
    middle = sum(start < (span.start + span.end) / 2 for start in attention.starts)
    first = max(min(middle - WORDS_IN_MAP // 2, len(inside) - WORDS_IN_MAP), 0)
    shown = slice(first, first + WORDS_IN_MAP)
    weights = attention.maps["over_context"][1:, 1:][shown].T.tolist()
    return HeatMap(
        list(zip(map(truncate_text, attention.context), inside, strict=True))[shown],
        list(zip(map(truncate_text, attention.question), weights, strict=True)),
    )
