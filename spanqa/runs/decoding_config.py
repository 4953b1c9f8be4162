"""How a model's probabilities become an answer, and the chance that it is right."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spanqa.errors import require
from spanqa.runs.settings import RunSettings

# Keeps certainty finite, such as the margin of a model that never abstains.
MAX_LOG_ODDS = 30
CALIBRATION_KEYS = "span_odds span_margin span_intercept no_answer_margin no_answer_intercept"


def clip_log_odds(odds: ArrayLike) -> np.ndarray:
    return np.clip(odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)


def compute_log_odds(log_probs: ArrayLike) -> np.ndarray:
    # Nearer to 0 than this, an fp32 log-probability is all rounding.
    log_probs = np.minimum(clip_log_odds(log_probs), -1e-7)
    return log_probs - np.log(-np.expm1(log_probs))


def sigmoid(odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(odds / 2)


@dataclass(frozen=True)
class Calibration:
    """The weights of two logistic regressions. The defaults give the model's own probabilities."""

    span_odds: float = 1.0
    span_margin: float = 0.0
    span_intercept: float = 0.0
    no_answer_margin: float = -1.0
    no_answer_intercept: float = 0.0

    def score_span(self, log_probs: ArrayLike, margins: ArrayLike) -> np.ndarray:
        """The chance that a span is right."""
        evidence = self.span_odds * compute_log_odds(log_probs) + self.span_margin * clip_log_odds(
            margins
        )
        return sigmoid(evidence + self.span_intercept)

    def score_no_answer(self, margins: ArrayLike) -> np.ndarray:
        """The chance that there is no answer, given the best span's margin."""
        return sigmoid(self.no_answer_margin * clip_log_odds(margins) + self.no_answer_intercept)


@dataclass(frozen=True)
class DecodingConfig:
    max_ans_len: int
    abstains: bool
    threshold: float = 0.0
    """The least margin, of the best span's log-probability over no answer's, to answer at."""
    calibration: Calibration = field(default_factory=Calibration)

    def __post_init__(self) -> None:
        require(not np.isnan(self.threshold), "The threshold must be a number, not nan.")


def should_abstain(margin: Any, threshold: float) -> Any:
    """For one margin or an array of them. A model that never abstains has infinite margins."""
    return margin < threshold


def serialize_decoding(decoding: DecodingConfig) -> dict[str, Any]:
    """The other fields are stored with the settings."""
    calibration = {key: getattr(decoding.calibration, key) for key in CALIBRATION_KEYS.split()}
    return {"threshold": decoding.threshold, "calibration": calibration}


def deserialize_decoding(stored: dict[str, Any], settings: RunSettings) -> DecodingConfig:
    return DecodingConfig(
        settings.training.longest_answer,
        settings.abstains,
        float(stored.get("threshold", 0)),
        Calibration(**stored.get("calibration", {})),
    )
