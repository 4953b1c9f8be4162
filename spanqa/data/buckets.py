"""Grouping examples of similar length, which saves over half of all work on padding."""

import numpy as np

BATCHES_PER_POOL = 64


def make_shuffled_buckets(
    lengths: np.ndarray, batch_size: int, random: np.random.Generator
) -> list[np.ndarray]:
    """Return one epoch of batches, as indices into `lengths`.

    Sorting random pools rather than the whole set keeps the questions of one passage apart,
    and gives each example new batch-mates in every epoch.
    """
    batches = []
    for pool in cut(random.permutation(len(lengths)), batch_size * BATCHES_PER_POOL):
        batches += cut(pool[np.argsort(lengths[pool], kind="stable")], batch_size)
    return [batches[index] for index in random.permutation(len(batches))]


def make_sorted_buckets(lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Longest first, so that the first batch's memory serves all the rest."""
    return cut(np.argsort(-lengths, kind="stable"), batch_size)


def cut(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
