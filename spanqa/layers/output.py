"""The start and end pointers (Jiang and Yin, section 3.6)."""

from torch import Tensor, nn

from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.lstm import BiLSTM
from spanqa.layers.masking import masked_log_softmax


class SpanOutput(nn.Module):
    """Position 0 holds the no-answer token, so abstaining competes in the same softmax."""

    def __init__(self, attention_width: int, hidden_size: int, drop_prob: float) -> None:
        super().__init__()
        # W [G; M] in halves, so that G is read once for both pointers and never copied.
        self.from_attention = nn.Linear(attention_width, 2, bias=False)
        self.start = nn.Linear(2 * hidden_size, 1, bias=False)
        self.end = nn.Linear(2 * hidden_size, 1, bias=False)
        self.lstm = BiLSTM(2 * hidden_size, hidden_size)
        self.dropout = VariationalDropout(drop_prob)

    def forward(self, attention: Tensor, modelled: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the start and end log-probabilities, each (batch, length).

        attention: (batch, length, attention_width), modelled: (batch, length, 2 * hidden_size)
        """
        start, end = self.from_attention(attention).float().unbind(-1)
        start = start + self.start(modelled).squeeze(-1)
        end = end + self.end(self.dropout(self.lstm(modelled, mask))).squeeze(-1)
        return masked_log_softmax(start, mask), masked_log_softmax(end, mask)
