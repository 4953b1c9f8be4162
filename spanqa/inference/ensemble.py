"""Combining several models, by averaging or by vote."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from statistics import fmean

import numpy as np

from spanqa.inference.decoding import Prediction, Predictions, SpanLogProbs
from spanqa.runs.decoding_config import Calibration, DecodingConfig


def merge_decoding(members: Sequence[DecodingConfig]) -> DecodingConfig:
    return DecodingConfig(
        max(member.max_ans_len for member in members),
        any(member.abstains for member in members),
        fmean(member.threshold for member in members),
        Calibration(*np.mean([astuple(member.calibration) for member in members], 0).tolist()),
    )


def take_vote(averaged: Predictions, ballots: Sequence[Predictions]) -> Predictions:
    answers = zip(*(ballot.answers for ballot in ballots), strict=True)
    forced_answers = zip(*(ballot.forced_answers for ballot in ballots), strict=True)
    return averaged._replace(
        answers=list(map(find_majority, answers)),
        forced_answers=list(map(find_majority, forced_answers)),
    )


def average_members(members: Sequence[SpanLogProbs]) -> SpanLogProbs:
    by_question = zip(*(member.log_probs for member in members), strict=True)
    return SpanLogProbs.merge(list(map(average, by_question)), members)


def average(log_probs: Sequence[np.ndarray]) -> np.ndarray:
    """The log of the mean probability."""
    if len(log_probs) == 1:
        return log_probs[0]
    return np.logaddexp.reduce(log_probs) - np.float32(np.log(len(log_probs)))


def find_majority(votes: Sequence[Prediction]) -> Prediction:
    """The commonest answer, where "" is one too. A tie goes to the most summed probability."""
    support: dict[str, list[float]] = defaultdict(list)
    for vote in votes:
        support[vote.text].append(vote.log_prob)
    tallies = [
        Prediction(text, float(np.logaddexp.reduce(log_probs) - np.log(len(votes))))
        for text, log_probs in support.items()
    ]
    return max(tallies, key=lambda tally: (len(support[tally.text]), tally.log_prob))
