"""Softmax over the real tokens only."""

from torch import Tensor

# Finite, so that zero weight times a masked log-probability is zero rather than NaN.
MASKED = -1e30


def masked_softmax(
    logits: Tensor, mask: Tensor, dim: int = -1, log_softmax: bool = False
) -> Tensor:
    """The starter's signature. mask: of any dtype, zero at padding."""
    masked = logits.masked_fill(mask.logical_not(), MASKED)
    return masked.log_softmax(dim) if log_softmax else masked.softmax(dim)


def masked_log_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Over the last dimension, in full precision whatever the scores came in."""
    return masked_softmax(scores.float(), mask, log_softmax=True)
