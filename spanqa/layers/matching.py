"""Attention between a context and its question that knows which words they share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.masking import masked_softmax

NUM_MATCH_KINDS = 4
# Match weights are stored this much smaller, so that they move faster than the learning rate.
MATCH_GAIN = 3


class Pairs(NamedTuple):
    """What is known of each pair of a context token and a question token."""

    matches: Tensor  # (batch, n, m, NUM_MATCH_KINDS): 0 or 1
    context_mask: Tensor  # (batch, n)
    question_mask: Tensor  # (batch, m)

    def over_question(self, scores: Tensor) -> Tensor:
        """(batch, n, m) -> the same."""
        return masked_softmax(scores, self.question_mask[:, None, :], dim=2)

    def over_context(self, scores: Tensor) -> Tensor:
        """(batch, n, m) -> the same."""
        return masked_softmax(scores.mT, self.context_mask[:, None, :], dim=2).mT


def find_matches(context: Tensor, question: Tensor) -> Tensor:
    """Compare words as written, in lower case, as stems, and as parts of a pair of stems.

    (batch, n, 3), (batch, m, 3) of those forms' numbers, 0 for no word -> (batch, n, m, 4)
    """
    same = (context[:, :, None] == question[:, None]) & (context[:, :, None] > 0)
    with_next = same[:, :-1, :-1, 2] & same[:, 1:, 1:, 2]
    in_pair = F.pad(with_next, (0, 1, 0, 1)) | F.pad(with_next, (1, 0, 1, 0))
    return torch.cat([same, in_pair[..., None]], -1)


class MatchScores(nn.Module):
    """Scaled dot products, plus a learned bonus for each kind of match."""

    def __init__(self, width: int, scale: float) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.match_weights = nn.Parameter(torch.full((NUM_MATCH_KINDS,), 1 / MATCH_GAIN))
        self.scale = scale * width**-0.5
        nn.init.eye_(self.key.weight)  # Like attends to like from the first step.

    def forward(self, context: Tensor, question: Tensor, pairs: Pairs) -> Tensor:
        """(batch, n, width), (batch, m, width) -> (batch, n, m)."""
        # With a vector in place of this column, ONNX Runtime is ten times slower.
        bonus = (pairs.matches @ (MATCH_GAIN * self.match_weights[:, None])).squeeze(3)
        return context @ (self.key(question) * self.scale).mT + bonus


class Comparison(nn.Module):
    """What a token learns from the states that it attended to."""

    def __init__(self, width: int, drop_prob: float) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * width, width)
        self.dropout = VariationalDropout(drop_prob)

    def forward(self, states: Tensor, attended: Tensor) -> Tensor:
        """Twice (batch, length, width) -> (batch, length, width)."""
        features = torch.cat([states, attended, states * attended], -1)
        return self.dropout(self.linear(features).relu())


class CrossAttention(nn.Module):
    """The question is updated from the context, and then the context from the question."""

    def __init__(self, width: int, drop_prob: float) -> None:
        super().__init__()
        self.context_norm = nn.LayerNorm(width)
        self.question_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.scores = nn.ModuleList(MatchScores(width, scale=0.5) for _ in range(2))
        self.comparisons = nn.ModuleList(Comparison(width, drop_prob) for _ in range(2))

    def forward(
        self, context: Tensor, question: Tensor, pairs: Pairs
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """(batch, n, width), (batch, m, width) -> the same, and both attentions, (batch, n, m)."""
        c, q = self.context_norm(context), self.question_norms[0](question)
        over_context = pairs.over_context(self.scores[0](c, q, pairs))
        question = question + self.comparisons[0](q, over_context.mT @ c)

        q = self.question_norms[1](question)
        over_question = pairs.over_question(self.scores[1](c, q, pairs))
        context = context + self.comparisons[1](c, over_question @ q)
        return context, question, {"over_question": over_question, "over_context": over_context}
