"""QANet's encoder block (Jiang and Yin, section 3.2)."""

import torch
from torch import Tensor, nn

from spanqa.layers.attention import attend
from spanqa.layers.dropout import sample_dropout_mask


def encode_positions(length: int, width: int, device: torch.device) -> Tensor:
    """Sines in the even features and cosines in the odd ones: (length, width)."""
    frequencies = 10_000 ** (-torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class DepthwiseConvolution(nn.Conv2d):
    def __init__(self, width: int, kernel_size: int) -> None:
        padding = (0, kernel_size // 2)
        super().__init__(width, width, (1, kernel_size), padding=padding, groups=width, bias=False)

    def over_text(self, states: Tensor, mask: Tensor) -> Tensor:
        """(batch, length, width), (batch, length) -> (batch, length, width)."""
        # Zeroed padding looks like the end of the text. Seen as an image one pixel high, the
        # batch is already channels last, which the depthwise kernels prefer.
        image = (states * mask[..., None]).unsqueeze(1).permute(0, 3, 1, 2)
        return self(image).permute(0, 2, 3, 1).squeeze(1)


class SeparableConvolution(nn.Module):
    def __init__(self, width: int, kernel_size: int) -> None:
        super().__init__()
        self.depthwise = DepthwiseConvolution(width, kernel_size)
        self.pointwise = nn.Linear(width, width)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.pointwise(self.depthwise.over_text(states, mask)).relu()


class MultiHeadAttention(nn.Module):
    def __init__(self, width: int, num_heads: int) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.num_heads = num_heads

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        heads = self.query_key_value(states).view(*mask.shape, 3, self.num_heads, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        return self.output(attend(query, key, value, mask).transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.linear(states).relu()


class QANetBlock(nn.Module):
    """Pre-norm residual sublayers. The l-th of L is skipped at a rate of layer_drop_prob * l/L."""

    survival: Tensor

    def __init__(
        self,
        width: int,
        num_convolutions: int,
        kernel_size: int,
        num_heads: int,
        layer_drop_prob: float,
    ) -> None:
        super().__init__()
        self.sublayers = nn.ModuleList(
            [
                *(SeparableConvolution(width, kernel_size) for _ in range(num_convolutions)),
                MultiHeadAttention(width, num_heads),
                FeedForward(width),
            ]
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.sublayers)
        depth = torch.arange(1, len(self.sublayers) + 1) / len(self.sublayers)
        self.register_buffer("survival", 1 - layer_drop_prob * depth, persistent=False)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """(batch, length, width), (batch, length) -> (batch, length, width)."""
        _, length, width = states.shape
        states = states + encode_positions(length, width, states.device).to(states.dtype)
        # Skipping multiplies by zero rather than branching, so the host never waits for the
        # draw and a CUDA graph can replay it.
        scales = sample_dropout_mask(self.survival) if self.training else None
        for index, (norm, sublayer) in enumerate(zip(self.norms, self.sublayers, strict=True)):
            update = sublayer(norm(states), mask)
            states = states + (update if scales is None else scales[index] * update)
        return states
