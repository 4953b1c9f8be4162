"""Reading a long context in overlapping windows, and joining the results."""

import numpy as np

from spanqa.data.batches import Windows
from spanqa.data.features import NO_ANSWER


def plan_windows(context_lengths: np.ndarray, questions: np.ndarray, sizes: np.ndarray) -> Windows:
    """Cover each question's context with windows of its size that overlap by half or more."""
    strides = np.maximum(sizes // 2, 1)
    counts = 1 + -(-np.maximum(context_lengths[questions] - sizes, 0) // strides)
    questions, sizes, strides = (np.repeat(each, counts) for each in (questions, sizes, strides))
    lengths = np.minimum(context_lengths[questions], sizes)
    index_in_context = np.arange(len(questions)) - np.repeat(np.cumsum(counts) - counts, counts)
    start_indices = np.minimum(index_in_context * strides, context_lengths[questions] - lengths)
    return Windows(questions, start_indices, lengths)


def join_windows(parts: list[np.ndarray], start_indices: np.ndarray, abstains: bool) -> np.ndarray:
    """Join the windows of one question: each (2, 1 + size) -> (2, 1 + context length).

    A token is scored by the window in which it is most central, and keeps that window's odds
    against no answer. So windows without the answer neither outvote it nor add up to one. A
    model that never learned to abstain has no such yardstick, and keeps its probabilities.
    """
    if len(parts) == 1:
        return parts[0]
    windows = np.stack(parts)
    size = windows.shape[2] - 1
    no_answer = windows[:, :, :1].min(0)
    if abstains:
        windows = windows - windows[:, :, NO_ANSWER, None] + no_answer
    tokens = np.arange(start_indices[-1] + size)
    owners = np.searchsorted((start_indices[:-1] + start_indices[1:] + size) // 2, tokens, "right")
    joined = np.hstack([no_answer, windows[owners, :, 1 + tokens - start_indices[owners]].T])
    return joined - np.logaddexp.reduce(joined, axis=1, keepdims=True)
