"""The Dynamic Coattention Network's encoder, and the baseline encoder that it is compared with."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.lstm import BiLSTM, ForwardLSTM
from spanqa.layers.masking import masked_softmax


class CoattentionEncoder(nn.Module):
    def __init__(self, input_size: int, hidden_size: int, drop_prob: float) -> None:
        super().__init__()
        self.lstm = ForwardLSTM(input_size, hidden_size)
        self.sentinels = nn.Parameter(0.1 * torch.randn(2, hidden_size))
        self.question_projection = nn.Linear(hidden_size, hidden_size)
        self.fusion = BiLSTM(3 * hidden_size, hidden_size)
        self.dropout = VariationalDropout(drop_prob)
        # Both texts share one LSTM, so from this start a word already attends to itself.
        nn.init.eye_(self.question_projection.weight)
        nn.init.zeros_(self.question_projection.bias)

    def forward(
        self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return U, (batch, n, 2 * hidden_size), and both attention weights, (batch, n, m).

        context: (batch, n, input_size), question: (batch, m, input_size). The weights leave the
        sentinels out, so they sum to less than one.
        """
        d, d_mask = append_sentinel(self.lstm(context), context_mask, self.sentinels[0])
        q, q_mask = append_sentinel(self.lstm(question), question_mask, self.sentinels[1])
        q = self.question_projection(q).tanh()
        affinity = d @ q.mT
        over_context = masked_softmax(affinity, d_mask[:, :, None], dim=1)  # A^Q
        over_question = masked_softmax(affinity, q_mask[:, None, :], dim=2)[:, :-1]  # A^D
        summaries = over_context.mT @ d  # C^Q
        coattention = over_question @ torch.cat([q, summaries], -1)  # C^D
        fused = self.fusion(self.dropout(torch.cat([d[:, :-1], coattention], -1)), context_mask)
        weights = {
            "over_context": over_context[:, :-1, :-1],
            "over_question": over_question[..., :-1],
        }
        return fused, weights


def append_sentinel(states: Tensor, mask: Tensor, sentinel: Tensor) -> tuple[Tensor, Tensor]:
    """Add a position that means "attend to nothing". After the padding is as good as before it."""
    column = sentinel.to(states.dtype).expand(len(states), 1, -1)
    return torch.cat([states, column], 1), F.pad(mask, (0, 1), value=True)


class BaselineEncoder(nn.Module):
    """No attention: the question's last hidden states start the context's BiLSTM."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.question_lstm = BiLSTM(input_size, hidden_size)
        self.context_lstm = BiLSTM(input_size, hidden_size)

    def forward(
        self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The shapes of CoattentionEncoder, with no weights."""
        forward, backward = self.question_lstm(question, question_mask).chunk(2, -1)
        last = (question_mask.sum(1) - 1)[:, None, None].expand(-1, 1, forward.size(2))
        initial = forward.gather(1, last).squeeze(1), backward[:, 0]
        return self.context_lstm(context, context_mask, initial), {}
