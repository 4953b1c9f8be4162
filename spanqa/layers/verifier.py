"""Deciding whether there is an answer, by checking each question word against the likely span."""

import torch
from torch import Tensor, nn

from spanqa.layers.blocks import Residual
from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.lstm import BiLSTM
from spanqa.layers.masking import MASKED, masked_softmax
from spanqa.layers.matching import Comparison, MatchScores, Pairs

# The distance in tokens over which nearness to the span falls by a factor of e.
REACH = 12


class AttentionPool(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """(batch, length, width), (batch, length) -> (batch, 1, width)."""
        return masked_softmax(self.score(states).mT, mask[:, None]) @ states


class Verifier(nn.Module):
    def __init__(self, width: int, drop_prob: float) -> None:
        super().__init__()
        self.from_span = nn.Linear(width, width, bias=False)
        self.scores = MatchScores(width, scale=0.5)
        self.nearness_weight = nn.Parameter(torch.ones(()))
        self.comparison = Comparison(width, drop_prob)
        self.lstm = Residual(BiLSTM(width, width // 2), width, drop_prob)
        self.norm = nn.LayerNorm(width)
        self.pool = AttentionPool(width)
        self.verdict = nn.Sequential(
            VariationalDropout(drop_prob),
            nn.Linear(5 * width, width),
            nn.GELU(),
            nn.Linear(width, 1),
        )

    def forward(
        self, context: Tensor, question: Tensor, summary: Tensor, pointers: Tensor, pairs: Pairs
    ) -> tuple[Tensor, Tensor]:
        """Return the log-odds of no answer, (batch,), and where it looked, (batch, n, m).

        context: (batch, n, width), question: (batch, m, width), its summary: (batch, 1, width)
        pointers: (batch, 2, n), the start and end probabilities if there is an answer
        """
        start, end = (pointers.to(context.dtype) @ context).chunk(2, 1)
        positions = torch.arange(context.size(1), device=context.device)
        falloff = (-(positions[:, None] - positions).abs() / REACH).exp()
        nearness = (pointers.detach().mean(1) @ falloff + 1e-3).log()

        scores = self.scores(context, question + self.from_span(start), pairs)
        looked_at = pairs.over_context(scores + self.nearness_weight * nearness[..., None])
        checked = question + self.comparison(question, looked_at.mT @ context)
        mask = pairs.question_mask
        checked = self.norm(self.lstm(checked, mask))

        # One unsupported word is enough, so the question is pooled by its maximum too.
        worst = checked.masked_fill(~mask[..., None], MASKED).amax(1, keepdim=True)
        evidence = torch.cat([start, end, summary, worst, self.pool(checked, mask)], -1)
        return self.verdict(evidence).flatten().float(), looked_at
