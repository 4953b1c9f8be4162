"""Residual blocks that mix the tokens of one text."""

from torch import Tensor, nn
from torch.nn import functional as F

from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.qanet import DepthwiseConvolution


class Residual(nn.Module):
    """x + sublayer(dropout(norm(x))), for a sublayer that takes states and their mask."""

    def __init__(self, sublayer: nn.Module, width: int, drop_prob: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.dropout = VariationalDropout(drop_prob)
        self.sublayer = sublayer

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """(batch, length, width), (batch, length) -> (batch, length, width)."""
        return states + self.sublayer(self.dropout(self.norm(states)), mask)


class GatedConvolution(nn.Module):
    def __init__(self, width: int, kernel_size: int) -> None:
        super().__init__()
        self.value_gate = nn.Linear(width, 2 * width)
        self.depthwise = DepthwiseConvolution(width, kernel_size)
        self.output = nn.Linear(width, width)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """(batch, length, width), (batch, length) -> (batch, length, width)."""
        value, gate = self.value_gate(states).chunk(2, -1)
        return self.output(self.depthwise.over_text(value, mask) * F.silu(gate))
