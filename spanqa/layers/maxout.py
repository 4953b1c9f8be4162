"""Maxout, and the Highway Maxout Network that scores each position of the context."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class PooledMaximum(torch.autograd.Function):
    """Tensor.max(1) by the CPU's much faster pooling kernel, without keeping its large input."""

    @staticmethod
    def forward(ctx: Any, candidates: Tensor) -> Tensor:
        """(tokens, pool_size, width) -> (tokens, width)."""
        image = candidates.unsqueeze(1).permute(0, 3, 1, 2)
        values, winners = F.max_pool2d(image, image.shape[2:], return_indices=True)
        ctx.save_for_backward(winners.flatten(1))
        ctx.shape = candidates.shape
        return values.flatten(1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        [winners] = ctx.saved_tensors
        return gradient.new_zeros(ctx.shape).scatter_(1, winners[:, None], gradient[:, None])


def maxout(candidates: Tensor, pool_size: int) -> Tensor:
    """(..., pool_size * width) -> (..., width)."""
    pools = candidates.flatten(0, -2).unflatten(1, (pool_size, -1))
    pooled = PooledMaximum.apply(pools) if pools.is_cpu else pools.max(1).values
    return pooled.unflatten(0, candidates.shape[:-1])


class HighwayMaxout(nn.Module):
    """With u the context's encoding, h the decoder's state, and s and e its last guess:

    r     = tanh(W_D [h; u_s; u_e])
    m1    = max(W1 [u_t; r] + b1)
    m2    = max(W2 m1 + b2)
    score = max(W3 [m1; m2] + b3)
    """

    def __init__(self, hidden_size: int, pool_size: int) -> None:
        super().__init__()
        self.pool_size = pool_size
        self.summary = nn.Linear(5 * hidden_size, hidden_size, bias=False)
        # W1 in halves. The one that reads u_t gives the same product in every iteration.
        self.first_from_token = nn.Linear(2 * hidden_size, pool_size * hidden_size, bias=False)
        self.first_from_summary = nn.Linear(hidden_size, pool_size * hidden_size)
        self.second = nn.Linear(hidden_size, pool_size * hidden_size)
        self.third = nn.Linear(2 * hidden_size, pool_size)

    def forward(self, token_term: Tensor, state: Tensor) -> Tensor:
        """Return the scores, (batch, length).

        token_term: first_from_token(U), state: [h; u_s; u_e], (batch, 5 * hidden_size)
        """
        summary_term = self.first_from_summary(self.summary(state).tanh())
        first = maxout(token_term + summary_term[:, None], self.pool_size)
        second = maxout(self.second(first), self.pool_size)
        return self.third(torch.cat([first, second], -1)).max(-1).values
