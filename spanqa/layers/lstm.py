"""LSTMs on padded batches, with the results of packed ones.

Packing a batch takes it off oneDNN's and cuDNN's fastest kernels. Left dense, the forward
direction meets padding only after the text. BiLSTM has two ways to keep the padding out of the
backward direction.
"""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

CLOSED_GATE = -1e4
FLAG_WIDTH = 8  # Tensor cores need aligned rows, so the padding flag is this many columns wide.


class Permute(torch.autograd.Function):
    """Reorder the tokens of a batch. Autograd alone would scatter-add what a gather can undo."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        ctx.save_for_backward(inverse)
        return Permute.gather(states, order)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return Permute.gather(gradient, ctx.saved_tensors[0]), None, None

    @staticmethod
    def gather(states: Tensor, order: Tensor) -> Tensor:
        """(a, b, width), (b, a) of indices into the a * b tokens -> (b, a, width)."""
        return states.flatten(0, 1).index_select(0, order.flatten()).unflatten(0, order.shape)


def run_lstm(lstm: nn.LSTM, states: Tensor, steps: Tensor, initial: Tensor | None = None) -> Tensor:
    """Run a time-first LSTM over each row in the order `steps`, which is its own inverse.

    states: (batch, length, width), steps: (batch, length) -> (batch, length, hidden)
    initial: (batch, hidden), the start of both the hidden state and the cell
    """
    batch, length = steps.shape
    rows = torch.arange(batch, device=steps.device)[:, None]
    time_first, batch_first = (rows * length + steps).T, steps * batch + rows
    inputs = Permute.apply(states, time_first, batch_first)
    # Autocast would run cuDNN in fp16, which needs loss scaling. In fp32 it uses TF32.
    with torch.autocast("cuda", enabled=False) if states.is_cuda else nullcontext():
        inputs = inputs.float() if states.is_cuda else inputs
        start = None if initial is None else initial[None].to(inputs.dtype).contiguous()
        outputs, _ = lstm(inputs, None if start is None else (start, start))
    return Permute.apply(outputs, batch_first, time_first)


def get_positions(states: Tensor) -> Tensor:
    batch, length, _ = states.shape
    return torch.arange(length, device=states.device).expand(batch, length)


class ForwardLSTM(nn.Module):
    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(input_size, hidden_size)

    def forward(self, states: Tensor) -> Tensor:
        """(batch, length, input_size) -> (batch, length, hidden_size)."""
        return run_lstm(self.lstm, states, get_positions(states))


class BiLSTM(nn.Module):
    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.left_to_right = nn.LSTM(input_size, hidden_size)
        self.right_to_left = nn.LSTM(input_size, hidden_size)

    def forward(
        self,
        states: Tensor,
        mask: Tensor,
        initial: tuple[Tensor | None, Tensor | None] = (None, None),
    ) -> Tensor:
        """(batch, length, input_size), (batch, length) -> (batch, length, 2 * hidden_size)."""
        if not states.is_cpu and initial[0] is None:
            return self.run_gated(states, mask)
        return self.run_reversed(states, mask, initial)

    def run_reversed(
        self, states: Tensor, mask: Tensor, initial: tuple[Tensor | None, Tensor | None]
    ) -> Tensor:
        """One call per direction, with each row reversed within its own length for the second."""
        positions = get_positions(states)
        reverse = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
        forward = run_lstm(self.left_to_right, states, positions, initial[0])
        backward = run_lstm(self.right_to_left, states, reverse, initial[1])
        return torch.cat([forward, backward], -1)

    def run_gated(self, states: Tensor, mask: Tensor) -> Tensor:
        """One cuDNN call. An extra input closes the input gate at padding, so the cell stays 0."""
        directions, hidden_size = (self.left_to_right, self.right_to_left), self.hidden_size
        flag_weight = torch.zeros(4 * hidden_size, FLAG_WIDTH, device=states.device)
        flag_weight[:hidden_size, :1].fill_(CLOSED_GATE)
        matrices, biases = [], []
        for lstm in directions:
            input_weight, hidden_weight, input_bias, hidden_bias = lstm.parameters()
            matrices += [torch.cat([input_weight, flag_weight], 1), hidden_weight]
            biases += [input_bias, hidden_bias]
        # Views of one buffer, with the matrices before the biases, spare cuDNN a copy.
        parts = [*matrices, *biases]
        views = torch.cat([part.flatten() for part in parts]).split([p.numel() for p in parts])
        weights = [views[index].view_as(parts[index]) for index in (0, 1, 4, 5, 2, 3, 6, 7)]

        flags = (~mask.T)[..., None].expand(-1, -1, FLAG_WIDTH)
        with torch.autocast(states.device.type, enabled=False):  # As in run_lstm.
            inputs = torch.cat([states.transpose(0, 1).float(), flags.float()], -1)
            zeros = inputs.new_zeros(2, len(mask), hidden_size)
            outputs, _, _ = torch.lstm(
                inputs,
                (zeros, zeros),
                weights,
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=torch.is_grad_enabled(),
                bidirectional=True,
                batch_first=False,
            )
        return outputs.transpose(0, 1)
