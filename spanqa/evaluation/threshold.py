"""The no-answer threshold: how far the best span must beat no answer to be given."""

import numpy as np

from spanqa.data.features import Features
from spanqa.evaluation.metrics import score_answer
from spanqa.inference.decoding import Predictions
from spanqa.runs.decoding_config import should_abstain

THRESHOLDS = np.linspace(-8, 8, 161).round(1)
# The top of the curve is flat and ragged, so its highest single point is mostly luck.
SMOOTHING = 0.7


def compute_f1_by_threshold(
    features: Features, predictions: Predictions, weights: np.ndarray | None = None
) -> np.ndarray:
    """F1 at each of THRESHOLDS, had the spans with a margin below it been withheld."""
    margins = np.array([choice.margin for choice in predictions.choices])
    pairs = list(zip(predictions.forced_answers, features.answers, strict=True))
    answering = np.array([score_answer(span.text, gold)[1] for span, gold in pairs])
    abstaining = np.array([score_answer("", gold)[1] for _, gold in pairs])
    scores = (
        np.where(should_abstain(margins, threshold), abstaining, answering)
        for threshold in THRESHOLDS
    )
    return 100 * np.array([np.average(f1, weights=weights) for f1 in scores])


def compute_balancing_weights(held_out: Features) -> np.ndarray:
    """Unanswerable questions weigh half, as in evaluation sets. In training they are a third."""
    answerable = held_out.answerable
    return np.where(answerable, 1 / answerable.sum(), 1 / (~answerable).sum())


def fit_threshold(held_out: Features, predictions: Predictions) -> float:
    curve = compute_f1_by_threshold(held_out, predictions, compute_balancing_weights(held_out))
    nearness = np.exp(-0.5 * ((THRESHOLDS[:, None] - THRESHOLDS) / SMOOTHING) ** 2)
    return float(THRESHOLDS[(nearness @ curve / nearness.sum(1)).argmax()])
