"""BiDAF attention and self-matching attention (Jiang and Yin, sections 3.3 and 3.4)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.lstm import BiLSTM
from spanqa.layers.masking import MASKED, masked_softmax

# Fused CUDA kernels need a multiple of this width. Zero padding changes no score.
HEAD_ALIGNMENT = 8


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Scaled dot-product attention over the real keys.

    query, key, value: (batch, heads, length, width), mask: (batch, length) -> the shape of value
    """
    mask, width = mask[:, None, None, :], query.size(-1)
    scale = width**-0.5
    # The fused kernels are slower than these three steps for a wide value, and on a CPU in bf16.
    if value.size(-1) != width or (query.is_cpu and query.dtype == torch.bfloat16):
        scores = (query * scale) @ key.mT
        return scores.add_(torch.where(mask, 0, MASKED).to(scores.dtype)).softmax(-1) @ value
    if width % HEAD_ALIGNMENT:
        query, key, value = (F.pad(x, (0, -width % HEAD_ALIGNMENT)) for x in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, mask, scale=scale)[..., :width]


class BiDAFAttention(nn.Module):
    def __init__(self, width: int, drop_prob: float) -> None:
        super().__init__()
        # The thirds of w in S_ij = w · [c_i; q_j; c_i ∘ q_j]. A bias would cancel in the softmax.
        self.weight = nn.Parameter(torch.empty(3, width).uniform_(-1, 1) * (3 / width) ** 0.5)
        self.dropout = VariationalDropout(drop_prob)

    def similarity(self, context: Tensor, question: Tensor) -> Tensor:
        """(batch, n, width), (batch, m, width) -> (batch, n, m)."""
        context_weight, question_weight, product_weight = self.weight
        context, question = self.dropout(context), self.dropout(question)
        # Folding the weights into the question, the short side, leaves one product.
        keys = question * product_weight + context_weight
        return context @ keys.mT + (question @ question_weight)[:, None, :]

    def forward(
        self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return G, (batch, n, 4 * width), and the similarities and their softmaxes, (batch, n, m).

        context: (batch, n, width), question: (batch, m, width), masks: (batch, n), (batch, m)
        """
        similarity = self.similarity(context, question)
        over_question = masked_softmax(similarity, question_mask[:, None, :], dim=2)
        over_context = masked_softmax(similarity, context_mask[:, :, None], dim=1)
        a = over_question @ question
        b = over_question @ (over_context.mT @ context)  # This order avoids an n × n matrix.
        context = context.to(a.dtype)
        maps = {
            "similarity": similarity,
            "over_question": over_question,
            "over_context": over_context,
        }
        return torch.cat([context, a, context * a, context * b], -1), maps


class SelfMatchingAttention(nn.Module):
    def __init__(self, width: int, hidden_size: int) -> None:
        super().__init__()
        self.query_key = nn.Linear(width, 2 * hidden_size, bias=False)
        self.lstm = BiLSTM(2 * width, hidden_size)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """(batch, length, width), (batch, length) -> (batch, length, 2 * hidden_size)."""
        query, key = self.query_key(states).relu()[:, None].chunk(2, -1)
        matched = attend(query, key, states[:, None], mask).squeeze(1)
        return self.lstm(torch.cat([states, matched], -1), mask)
