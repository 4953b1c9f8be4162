"""Which questions are trained on, and why the others are not."""

from typing import NamedTuple

import numpy as np

from spanqa.args import TrainingConfig
from spanqa.data.features import NO_ANSWER, NO_LABEL, Features

# With fewer of either kind of question, a fitted threshold would be worse than none.
MIN_QUESTIONS_TO_FIT = 100
DEV_SHARE, MAX_DEV_QUESTIONS = 0.1, 5000


class Selection(NamedTuple):
    kept: np.ndarray
    held_out: np.ndarray
    dev: np.ndarray
    left_out: dict[str, np.ndarray]
    """Question indices by reason. Each question has one reason, the first that applies."""

    def describe_left_out(self, features: Features) -> list[str]:
        lines = []
        for reason, questions in self.left_out.items():
            ids = ", ".join(features.ids[question] for question in questions[:3])
            lines.append(f"{len(questions):,} {reason} ({ids}{', ...' * (len(questions) > 3)})")
        return lines


def sample_rows(rows: np.ndarray, count: int | None) -> np.ndarray:
    """At most `count` of them, in order. The choice is random, but the same for every seed."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:count])


def _sample_whole_groups(groups: np.ndarray, room: float) -> np.ndarray:
    """Which questions are in a fixed random choice of groups that has at most `room` of them."""
    sizes, chosen = np.bincount(groups), []
    for group in np.random.default_rng(0).permutation(len(sizes)):
        if sizes[group] <= room:
            chosen.append(group)
            room -= sizes[group]
    return np.isin(groups, chosen)


def select_held_out_questions(features: Features, settings: TrainingConfig) -> np.ndarray:
    """Whole articles, and the same ones for every seed, so that an ensemble can use them too."""
    room = 0 if settings.use_squad_v2 is False else settings.held_out * len(features)
    room = min(room, settings.max_eval_samples or room)
    rows = np.flatnonzero(
        _sample_whole_groups(features.articles, room) & (features.spans[:, 0] != NO_LABEL)
    )
    unanswerable = int((features.spans[rows, 0] == NO_ANSWER).sum())
    return rows if min(unanswerable, len(rows) - unanswerable) >= MIN_QUESTIONS_TO_FIT else rows[:0]


def _select_dev_questions(features: Features, rows: np.ndarray) -> np.ndarray:
    """Whole articles of those rows. If they are too few, whole contexts, or else questions."""
    for groups in (features.articles[rows], features.contexts[rows], rows):
        sizes = np.unique(groups, return_counts=True)[1]
        if len(sizes) > 1:
            room = max(min(DEV_SHARE * len(rows), MAX_DEV_QUESTIONS), sizes.min())
            return rows[_sample_whole_groups(groups, room)]
    return rows[:0]


def select_for_training(
    features: Features, settings: TrainingConfig, needs_dev: bool = False
) -> Selection:
    start, end = features.spans.T
    rows, held_out = np.arange(len(features)), select_held_out_questions(features, settings)
    spare = np.setdiff1d(rows[start != NO_LABEL], held_out)
    dev = _select_dev_questions(features, spare) if needs_dev else rows[:0]
    reasons = {
        "whose answer is missing or not in the context": start == NO_LABEL,
        "in articles held out to fit the no-answer threshold": np.isin(rows, held_out),
        "set aside for evaluation, since there is no dev split": np.isin(rows, dev),
        "with a blank context or question": (features.context_lengths == 0)
        | (features.question_lengths == 0),
        "unanswerable, under --use_squad_v2 False": (start == NO_ANSWER)
        & (settings.use_squad_v2 is False),
        f"with a context over --para_limit {settings.para_limit}": (
            features.context_lengths > settings.para_limit
        )
        & (not settings.cuts_long_contexts),
        f"with a question over --ques_limit {settings.ques_limit}": features.question_lengths
        > settings.ques_limit,
        f"with an answer over --ans_limit {settings.longest_trained_answer}": end - start + 1
        > settings.longest_trained_answer,
    }
    kept = np.ones(len(features), bool)
    left_out = {}
    for reason, applies in reasons.items():
        if (kept & applies).any():
            left_out[reason] = np.flatnonzero(kept & applies)
            kept &= ~applies
    return Selection(
        sample_rows(np.flatnonzero(kept), settings.max_train_samples), held_out, dev, left_out
    )
