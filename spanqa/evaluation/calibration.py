"""Fitting the scores of answers on held-out questions."""

import numpy as np

from spanqa.data.features import Features
from spanqa.evaluation.metrics import MIN_CORRECT_F1, score_answer
from spanqa.inference.decoding import Predictions
from spanqa.runs.decoding_config import Calibration, clip_log_odds, compute_log_odds, sigmoid

STEPS = 1000


def fit_calibration(
    held_out: Features, predictions: Predictions, weights: np.ndarray
) -> Calibration:
    """weights: each question's. Withheld spans count too, since they are shown as alternatives."""
    pairs = zip(predictions.forced_answers, held_out.answers, strict=True)
    right = np.array([score_answer(span.text, gold)[1] >= MIN_CORRECT_F1 for span, gold in pairs])
    span_odds = compute_log_odds([choice.log_prob for choice in predictions.choices])
    margins = clip_log_odds([choice.margin for choice in predictions.choices])
    return Calibration(
        *fit_logistic([span_odds, margins], right & held_out.answerable, weights),
        *fit_logistic([margins], ~held_out.answerable, weights),
    )


def fit_logistic(
    columns: list[np.ndarray], happened: np.ndarray, weights: np.ndarray
) -> list[float]:
    """Return a weight for each column, and then the intercept.

    Newton's method with the largest curvature that the loss can have, so no step overshoots.
    """
    inputs = np.column_stack([*columns, np.ones(len(happened))])
    weighted, fitted = inputs.T * weights, np.zeros(inputs.shape[1])
    step = np.linalg.pinv(weighted @ inputs / 4) @ weighted
    for _ in range(STEPS):
        fitted += step @ (happened - sigmoid(inputs @ fitted))
    return fitted.tolist()
