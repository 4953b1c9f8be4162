"""Exact search for the most probable span (Jiang and Yin, section 3.7)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spanqa.data.features import NO_ANSWER, Features
from spanqa.runs.decoding_config import DecodingConfig, should_abstain


class SpanCandidate(NamedTuple):
    """The best span, as inclusive positions, and how it fares against no answer."""

    start: int
    end: int
    log_prob: float
    no_answer_log_prob: float

    @property
    def margin(self) -> float:
        return self.log_prob - self.no_answer_log_prob


def iterate_best_spans(
    log_probs: np.ndarray, max_ans_len: int, may_abstain: bool, blocks: np.ndarray | None = None
) -> Iterator[SpanCandidate]:
    """Maximise p_start(i) * p_end(j) over 1 <= i <= j < i + max_ans_len, again and again.

    log_probs: (2, 1 + context length), for the start and the end. Ties go to the earliest and
    then the shortest span. No span overlaps an earlier one. An empty context gives one empty span.
    blocks: (context length,), ascending. A span stays within one block, and never in block -1.
    """
    no_answer = float(log_probs[:, NO_ANSWER].sum()) if may_abstain else -np.inf
    start, end = log_probs[:, 1:]
    if not len(start):
        yield SpanCandidate(NO_ANSWER, NO_ANSWER, -np.inf, no_answer)
        return
    width = min(max_ans_len, len(start))
    start_indices = np.arange(len(start))[:, None]
    lasts = start_indices + np.arange(width)
    band = start[:, None] + np.concatenate([end, np.full(width, -np.inf, end.dtype)])[lasts]
    if blocks is not None:
        first_blocks = blocks[:, None]
        band[(blocks.take(lasts, mode="clip") != first_blocks) | (first_blocks < 0)] = -np.inf
    while True:
        first, extra = divmod(int(band.argmax()), width)
        yield SpanCandidate(first + 1, first + extra + 1, float(band[first, extra]), no_answer)
        band[(start_indices <= first + extra) & (first <= lasts)] = -np.inf
        if band.max() == -np.inf:
            return


def decode(log_probs: np.ndarray, max_ans_len: int, may_abstain: bool) -> SpanCandidate:
    return next(iterate_best_spans(log_probs, max_ans_len, may_abstain))


class SpanLogProbs(NamedTuple):
    log_probs: list[np.ndarray]  # for each question, (2, 1 + context length): start and end
    iterations: list[int]  # for each window, if the model iterates

    @staticmethod
    def merge(log_probs: list[np.ndarray], sources: Sequence["SpanLogProbs"]) -> "SpanLogProbs":
        return SpanLogProbs(log_probs, [count for source in sources for count in source.iterations])


class Prediction(NamedTuple):
    text: str  # empty for no answer
    log_prob: float


class Predictions(NamedTuple):
    """One entry per question, in the order of the features."""

    log_probs: list[np.ndarray]  # each (2, 1 + context length)
    choices: list[SpanCandidate]
    answers: list[Prediction]
    forced_answers: list[Prediction]  # with abstaining switched off
    iterations: list[int]  # of each window read, by the models that iterate

    @property
    def texts(self) -> list[str]:
        return [answer.text for answer in self.answers]


def decode_all(features: Features, scores: SpanLogProbs, decoding: DecodingConfig) -> Predictions:
    choices = [decode(row, decoding.max_ans_len, decoding.abstains) for row in scores.log_probs]
    forced = [
        Prediction(features.get_span_text(row, choice.start, choice.end), choice.log_prob)
        for row, choice in enumerate(choices)
    ]
    answers = [
        Prediction("", choice.no_answer_log_prob)
        if should_abstain(choice.margin, decoding.threshold)
        else span
        for choice, span in zip(choices, forced, strict=True)
    ]
    return Predictions(scores.log_probs, choices, answers, forced, scores.iterations)
