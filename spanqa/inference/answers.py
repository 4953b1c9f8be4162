"""From the spans of several passages to a question's distinct answers."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from spanqa.data.text import normalize
from spanqa.documents.library import DocumentName
from spanqa.runs.decoding_config import DecodingConfig, should_abstain


@dataclass(frozen=True, slots=True)
class Answer:
    """A span of a document. With no answer, the text is empty and the answer is false."""

    text: str
    start: int
    end: int
    """`text` is the document's `[start:end]`."""
    score: float
    """The estimated chance that this is right, from 0 to 1."""
    document: DocumentName = None
    """A file's path, a mapping's key or a place in a list. None for a lone string or no answer."""

    def __bool__(self) -> bool:
        return bool(self.text)


class Span(NamedTuple):
    document: DocumentName
    start: int
    end: int
    text: str
    score: float
    margin: float


def choose_answers(
    passages: Iterable[Iterator[Span]], count: int, decoding: DecodingConfig
) -> list[Answer]:
    """The verdict, which may be no answer, and then the next best spans.

    passages: the spans of each, best first. Only the best span of all can be the verdict, so
    passages without the answer neither outvote it nor add up to a false one.
    """
    spans = heapq.merge(*passages, key=lambda span: -span.score)
    best = next(spans, None)
    if best is None:
        return [Answer("", 0, 0, 1.0)]
    answers = []
    if should_abstain(best.margin, decoding.threshold):
        answers.append(Answer("", 0, 0, float(decoding.calibration.score_no_answer(best.margin))))
    for span in islice(_filter_distinct(chain([best], spans)), count - len(answers)):
        # Near the threshold, the two fits can put a withheld span just above no answer.
        score = min(span.score, answers[-1].score) if answers else span.score
        answers.append(Answer(span.text, span.start, span.end, score, span.document))
    return answers


def _filter_distinct(spans: Iterable[Span]) -> Iterator[Span]:
    """Leave out those that overlap an earlier one or repeat its words."""
    given: dict[tuple[str, ...], Span] = {}
    for span in spans:
        words = tuple(normalize(span.text))
        overlaps = any(
            other.document == span.document and other.start < span.end and span.start < other.end
            for other in given.values()
        )
        if not given or (words and words not in given and not overlaps):
            given[words] = span
            yield span
