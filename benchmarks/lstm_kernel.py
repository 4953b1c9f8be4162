"""A candidate for BiLSTM.run_gated: the recurrence as one Triton kernel per pass.

cuDNN launches kernels for every time step. Here each program keeps one direction's recurrent
weights on chip and loops over the tokens of a few rows, so that it never reads their padding.
The weights fit in a multiprocessor's registers up to a hidden size of 128.
"""

# mypy: ignore-errors
# Triton compiles the kernels from their source, and their arguments have no Python types.

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional as F

from spanqa.layers.lstm import BiLSTM

BLOCK_ROWS, WARP_COUNT = 16, 8


@triton.jit
def tanh(x, APPROXIMATE: tl.constexpr):
    if APPROXIMATE:  # One instruction, whose relative error of 2^-11 is below bf16's rounding.
        return tl.inline_asm_elementwise(
            "tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, is_pure=True, pack=1
        )
    else:
        return 2 / (1 + tl.exp(-2 * x)) - 1


@triton.jit
def sigmoid(x, APPROXIMATE: tl.constexpr):
    return 0.5 * tanh(0.5 * x, APPROXIMATE) + 0.5


@triton.jit
def load_gates(pointers, mask, stride: tl.constexpr):
    """The input, forget, cell and output gates, which is PyTorch's order."""
    return (
        tl.load(pointers, mask, 0.0),
        tl.load(pointers + stride, mask, 0.0),
        tl.load(pointers + 2 * stride, mask, 0.0),
        tl.load(pointers + 3 * stride, mask, 0.0),
    )


@triton.jit
def store_gates(pointers, mask, stride: tl.constexpr, i, f, g, o):
    tl.store(pointers, i, mask)
    tl.store(pointers + stride, f, mask)
    tl.store(pointers + 2 * stride, g, mask)
    tl.store(pointers + 3 * stride, o, mask)


@triton.jit(do_not_specialize=["row_count", "padded_length"])
def forward_kernel(
    inputs,
    weights,
    lengths,
    gates,
    cells,
    outputs,
    row_count,
    padded_length,
    HIDDEN: tl.constexpr,
    BLOCK_HIDDEN: tl.constexpr,
    APPROXIMATE: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
):
    direction = tl.program_id(1)
    rows = (tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS))[:, None]
    units, sources = tl.arange(0, BLOCK_HIDDEN)[None, :], tl.arange(0, BLOCK_HIDDEN)[:, None]
    is_unit = units < HIDDEN
    length = tl.load(lengths + rows, rows < row_count, 0)
    weights += (direction * 4 * HIDDEN + units) * HIDDEN + sources
    w_i, w_f, w_g, w_o = load_gates(weights, is_unit & (sources < HIDDEN), HIDDEN * HIDDEN)

    # An index into (batch, length, direction), which starts at the direction's first token.
    index = 2 * (rows * padded_length + direction * (length - 1)) + direction
    stride = 2 - 4 * direction
    hidden = tl.zeros((BLOCK_ROWS, BLOCK_HIDDEN), w_i.dtype)
    cell = tl.zeros((BLOCK_ROWS, BLOCK_HIDDEN), tl.float32)
    next_inputs = load_gates(inputs + index * 4 * HIDDEN + units, (length > 0) & is_unit, HIDDEN)
    for step in range(tl.max(length)):
        # Loading one step ahead hides the memory latency.
        x_i, x_f, x_g, x_o = next_inputs
        next_inputs = load_gates(
            inputs + (index + stride) * 4 * HIDDEN + units, (step + 1 < length) & is_unit, HIDDEN
        )
        i = sigmoid(x_i + tl.dot(hidden, w_i), APPROXIMATE)
        f = sigmoid(x_f + tl.dot(hidden, w_f), APPROXIMATE)
        g = tanh(x_g + tl.dot(hidden, w_g), APPROXIMATE)
        o = sigmoid(x_o + tl.dot(hidden, w_o), APPROXIMATE)
        cell = f * cell + i * g
        hidden = (o * tanh(cell, APPROXIMATE)).to(w_i.dtype)
        mask = (step < length) & is_unit
        store_gates(gates + index * 4 * HIDDEN + units, mask, HIDDEN, i, f, g, o)
        tl.store(cells + index * HIDDEN + units, cell, mask)
        tl.store(outputs + index * HIDDEN + units, hidden, mask)
        index += stride


@triton.jit(do_not_specialize=["row_count", "padded_length"])
def backward_kernel(
    grad_outputs,
    weights,
    lengths,
    gates,
    cells,
    grad_inputs,
    row_count,
    padded_length,
    HIDDEN: tl.constexpr,
    BLOCK_HIDDEN: tl.constexpr,
    APPROXIMATE: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
):
    direction = tl.program_id(1)
    rows = (tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS))[:, None]
    units, targets = tl.arange(0, BLOCK_HIDDEN)[None, :], tl.arange(0, BLOCK_HIDDEN)[:, None]
    is_unit = units < HIDDEN
    length = tl.load(lengths + rows, rows < row_count, 0)
    weights += (direction * 4 * HIDDEN + targets) * HIDDEN + units
    w_i, w_f, w_g, w_o = load_gates(weights, is_unit & (targets < HIDDEN), HIDDEN * HIDDEN)

    # As in forward_kernel, but from the direction's last token to its first.
    index = 2 * (rows * padded_length + (1 - direction) * (length - 1)) + direction
    stride = 4 * direction - 2
    grad_hidden = tl.zeros((BLOCK_ROWS, BLOCK_HIDDEN), tl.float32)
    grad_cell = tl.zeros((BLOCK_ROWS, BLOCK_HIDDEN), tl.float32)
    has_first = (length > 0) & is_unit
    next_gates = load_gates(gates + index * 4 * HIDDEN + units, has_first, HIDDEN)
    next_grad = tl.load(grad_outputs + index * HIDDEN + units, has_first, 0.0)
    cell = tl.load(cells + index * HIDDEN + units, has_first, 0.0)
    next_cell = tl.load(cells + (index + stride) * HIDDEN + units, (length > 1) & is_unit, 0.0)
    for step in range(tl.max(length)):
        i, f = next_gates[0].to(tl.float32), next_gates[1].to(tl.float32)
        g, o = next_gates[2].to(tl.float32), next_gates[3].to(tl.float32)
        grad_hidden += next_grad
        previous_cell = next_cell
        has_next = (step + 1 < length) & is_unit
        next_gates = load_gates(gates + (index + stride) * 4 * HIDDEN + units, has_next, HIDDEN)
        next_grad = tl.load(grad_outputs + (index + stride) * HIDDEN + units, has_next, 0.0)
        next_cell = tl.load(
            cells + (index + 2 * stride) * HIDDEN + units, (step + 2 < length) & is_unit, 0.0
        )
        tanh_cell = tanh(cell, APPROXIMATE)
        grad_cell += grad_hidden * o * (1 - tanh_cell * tanh_cell)
        d_i = (grad_cell * g * i * (1 - i)).to(w_i.dtype)
        d_f = (grad_cell * previous_cell * f * (1 - f)).to(w_i.dtype)
        d_g = (grad_cell * i * (1 - g * g)).to(w_i.dtype)
        d_o = (grad_hidden * tanh_cell * o * (1 - o)).to(w_i.dtype)
        mask = (step < length) & is_unit
        store_gates(grad_inputs + index * 4 * HIDDEN + units, mask, HIDDEN, d_i, d_f, d_g, d_o)
        grad_hidden = tl.dot(d_i, w_i) + tl.dot(d_f, w_f) + tl.dot(d_g, w_g) + tl.dot(d_o, w_o)
        grad_cell *= f
        cell = previous_cell
        index += stride


def launch_kernel(kernel: Any, sequence: Tensor, weights: Tensor, *tensors: Tensor) -> None:
    row_count, padded_length, _ = sequence.shape
    hidden_size = weights.size(2)
    kernel[triton.cdiv(row_count, BLOCK_ROWS), 2](
        sequence,
        weights,
        *tensors,
        row_count,
        padded_length,
        HIDDEN=hidden_size,
        BLOCK_HIDDEN=max(16, triton.next_power_of_2(hidden_size)),
        APPROXIMATE=sequence.dtype == torch.bfloat16,
        BLOCK_ROWS=BLOCK_ROWS,
        num_warps=WARP_COUNT,
        num_stages=1,
    )


class Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, lengths: Tensor) -> Tensor:
        """Return both directions' hidden states, (batch, length, 2 * hidden), zero at padding.

        inputs: (batch, length, 2 * 4 * hidden), the gates' terms from the layer's input
        weights: (2, 4 * hidden, hidden), lengths: (batch,) of int32
        """
        shape = *inputs.shape[:2], 2 * weights.size(2)
        gates, outputs = torch.empty_like(inputs), inputs.new_zeros(shape)
        cells = inputs.new_empty(shape, dtype=torch.float32)
        launch_kernel(forward_kernel, inputs, weights, lengths, gates, cells, outputs)
        ctx.save_for_backward(weights, lengths, gates, cells, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        weights, lengths, gates, cells, outputs = ctx.saved_tensors
        grad_inputs, hidden_size = torch.zeros_like(gates), weights.size(2)
        launch_kernel(
            backward_kernel, grad_outputs.contiguous(), weights, lengths, gates, cells, grad_inputs
        )
        previous = torch.zeros_like(outputs)
        previous[:, 1:, :hidden_size] = outputs[:, :-1, :hidden_size]
        previous[:, :-1, hidden_size:] = outputs[:, 1:, hidden_size:]
        # One aligned product is faster than one per direction. Its off-diagonal blocks are unused.
        blocks = (grad_inputs.flatten(0, 1).T @ previous.flatten(0, 1)).view(2, -1, 2, hidden_size)
        return grad_inputs, torch.stack([blocks[0, :, 0], blocks[1, :, 1]]), None


def run_triton(layer: BiLSTM, states: Tensor, mask: Tensor) -> Tensor:
    """(batch, length, input_size), (batch, length) -> (batch, length, 2 * hidden_size)."""
    pairs = zip(layer.left_to_right.parameters(), layer.right_to_left.parameters(), strict=True)
    input_weight, hidden_weight, input_bias, hidden_bias = map(torch.cat, pairs)
    inputs = F.linear(states, input_weight, input_bias + hidden_bias)
    hidden_weight = hidden_weight.to(inputs.dtype).view(2, -1, layer.hidden_size)
    return Recurrence.apply(inputs, hidden_weight, mask.sum(1, dtype=torch.int32))
