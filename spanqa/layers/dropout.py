"""Dropout with one mask per sequence."""

import torch
from torch import Tensor, nn


def sample_dropout_mask(survival: Tensor) -> Tensor:
    """1 / survival with that probability, and otherwise 0, in the shape of survival."""
    return survival.bernoulli() / survival


class VariationalDropout(nn.Module):
    """Drop the same features at every position: random numbers are most of dropout's cost."""

    def __init__(self, drop_prob: float) -> None:
        super().__init__()
        self.drop_prob = drop_prob

    def forward(self, states: Tensor) -> Tensor:
        """(batch, length, width) -> the same."""
        if not self.training or not self.drop_prob:
            return states
        batch, _, width = states.shape
        survival = torch.full((batch, 1, width), 1 - self.drop_prob, device=states.device)
        return states * sample_dropout_mask(survival).to(states.dtype)
