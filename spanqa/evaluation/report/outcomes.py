"""How a run fared on each question."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator, ScalarEvent

from spanqa.data.features import Features
from spanqa.evaluation.metrics import score_answer
from spanqa.inference.decoding import Predictions
from spanqa.runs.loaded_model import LoadedModel

Span = tuple[int, int]
"""Character offsets into a context."""

CORRECT = "correct"
ERROR_KINDS = {
    "answered the unanswerable": "gave an answer where the passage has none",
    "wrongly abstained": "gave no answer where the passage has one",
    "boundary": "overlaps a gold answer, but is no exact match",
    "wrong place": "overlaps no gold answer",
}


def find_gold_spans(features: Features, row: int) -> list[Span]:
    """Features keep the place of one answer. The others are taken to be those nearest to it."""
    context, spans = features.texts[features.contexts[row]], set()
    labelled, _ = features.get_span_offsets(row, *features.spans[row])
    for answer in filter(None, map(str.strip, features.answers[row])):
        if occurrences := [match.span() for match in re.finditer(re.escape(answer), context, re.I)]:
            spans.add(min(occurrences, key=lambda span: abs(span[0] - labelled)))
    return sorted(spans)


@dataclass
class Outcomes:
    name: str
    run: LoadedModel
    features: Features
    predictions: Predictions

    @cached_property
    def training_curve(self) -> np.ndarray:
        """(2, points): examples and NLL. Empty without a run directory's event files."""
        points: list[ScalarEvent] = []
        if self.run.directory:
            events = EventAccumulator(str(self.run.directory.path), {"scalars": 0}).Reload()
            points = events.Scalars("train/NLL") if "train/NLL" in events.Tags()["scalars"] else []
        return np.array([[point.step for point in points], [point.value for point in points]])

    @cached_property
    def answered(self) -> np.ndarray:
        return np.array([bool(text) for text in self.predictions.texts])

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """Each question's percentages. Span F1 has only the answerable questions."""
        gold, answerable = self.features.answers, self.features.answerable
        exact, f1 = np.transpose(list(map(score_answer, self.predictions.texts, gold)))
        scores = {"EM": exact, "F1": f1, "AvNA": self.answered == answerable}
        if answerable.any():
            forced = [answer.text for answer in self.predictions.forced_answers]
            scores["Span F1"] = np.array(list(map(score_answer, forced, gold)))[answerable, 1]
        return {name: 100.0 * values for name, values in scores.items()}

    @cached_property
    def best_spans(self) -> list[Span]:
        """Whether or not the run abstained."""
        choices = enumerate(self.predictions.choices)
        return [self.features.get_span_offsets(row, c.start, c.end) for row, c in choices]

    @cached_property
    def span_probabilities(self) -> np.ndarray:
        """Calibrated, if the run is."""
        choices = self.predictions.choices
        return self.run.decoding.calibration.score_span(
            [c.log_prob for c in choices], [c.margin for c in choices]
        )

    @cached_property
    def no_answer_probabilities(self) -> np.ndarray:
        return self.run.decoding.calibration.score_no_answer(
            [c.margin for c in self.predictions.choices]
        )

    @cached_property
    def kinds(self) -> list[str]:
        return [self._classify_error(row) for row in range(len(self.features))]

    def _classify_error(self, row: int) -> str:
        unanswerable, abstained, boundary, wrong_place = ERROR_KINDS
        if self.scores["EM"][row]:
            return CORRECT
        if not self.features.answerable[row]:
            return unanswerable
        if not self.answered[row]:
            return abstained
        start, end = self.best_spans[row]
        overlaps = any(
            start < last and first < end for first, last in find_gold_spans(self.features, row)
        )
        return boundary if overlaps else wrong_place
