"""Sorting questions by type and by length."""

import re
from itertools import pairwise

import numpy as np

from spanqa.data.features import NO_ANSWER, Features

Groups = dict[str, np.ndarray]
"""The indices of the questions in each group, by its name."""

QUESTION_TYPES = {
    "what": "what",
    "which": "which",
    "who": "who|whom|whose",
    "when": "when",
    "where": "where",
    "how many": r"how\s+(?:many|much)",
    "how": "how",
    "why": "why",
}
QUESTION_WORD = re.compile("|".join(rf"\b({words})\b" for words in QUESTION_TYPES.values()), re.I)

# The shortest length of each group, in tokens.
LENGTH_GROUPS = {
    "context": [0, 100, 125, 150, 200, 300],
    "question": [0, 8, 10, 12, 15, 20],
    "answer": [1, 2, 3, 4, 6, 11],
}


def get_question_type(question: str) -> str:
    """The first question word decides."""
    match = QUESTION_WORD.search(question)
    return list(QUESTION_TYPES)[match.lastindex - 1] if match and match.lastindex else "other"


def group_by_type(features: Features) -> Groups:
    types = np.array([get_question_type(features.texts[text]) for text in features.questions])
    return {name: np.flatnonzero(types == name) for name in [*QUESTION_TYPES, "other"]}


def get_lengths(features: Features) -> dict[str, np.ndarray]:
    """In tokens. An answer's is that of its training label, and 0 where there is none."""
    start, end = features.spans.T
    return {
        "context": features.context_lengths,
        "question": features.question_lengths,
        "answer": np.where(start > NO_ANSWER, end - start + 1, 0),
    }


def group_by_length(lengths: np.ndarray, edges: list[int]) -> Groups:
    names = [f"{low}–{high - 1}" if high > low + 1 else str(low) for low, high in pairwise(edges)]
    indices = np.digitize(lengths, edges) - 1
    return {name: np.flatnonzero(indices == i) for i, name in enumerate([*names, f"{edges[-1]}+"])}


def build_groupings(features: Features) -> dict[str, Groups]:
    """Every way of sorting the questions, by its title. Each has every question once."""
    sortings = {"question type": group_by_type(features)}
    for name, lengths in get_lengths(features).items():
        sortings[f"{name} length"] = group_by_length(lengths, LENGTH_GROUPS[name])
    answerable = features.answerable
    sortings["answer length"] |= {
        "no answer": np.flatnonzero(~answerable),
        "not in context": np.flatnonzero(answerable & (features.spans[:, 0] <= NO_ANSWER)),
    }
    return {
        title: {name: rows for name, rows in groups.items() if len(rows)}
        for title, groups in sortings.items()
    }
