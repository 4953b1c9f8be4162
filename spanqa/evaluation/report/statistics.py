"""Bootstrap intervals and reliability."""

from typing import NamedTuple

import numpy as np

RESAMPLES = 2000
RELIABILITY_BINS = 10


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


def bootstrap(values: np.ndarray) -> Estimate:
    """Resample the questions. Given each question's difference, this is the paired bootstrap."""
    # Scores take few values, and a resample is fixed by how often it draws each.
    distinct, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(values), counts / len(values), RESAMPLES)
    low, high = np.percentile(draws @ distinct / len(values), [2.5, 97.5])
    return Estimate(float(values.mean()), float(low), float(high))


class Reliability(NamedTuple):
    """One entry for each bin of probabilities that is not empty."""

    claimed: np.ndarray
    observed: np.ndarray
    counts: np.ndarray

    @property
    def calibration_error(self) -> float:
        return float(np.average(np.abs(self.claimed - self.observed), weights=self.counts))


def compute_reliability(probabilities: np.ndarray, happened: np.ndarray) -> Reliability:
    bins = np.minimum(probabilities * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
    counts = np.bincount(bins)
    used = counts > 0
    claimed, observed = (
        np.bincount(bins, values)[used] / counts[used] for values in (probabilities, happened)
    )
    return Reliability(claimed, observed, counts[used])
