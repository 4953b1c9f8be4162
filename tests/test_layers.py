"""Each layer against the paper's formulas, written plainly."""

import math
import os
import subprocess
import sys

import pytest
import torch

from benchmarks import plain
from spanqa.layers.attention import BiDAFAttention, SelfMatchingAttention, attend
from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.embedding import CharacterCNN, Highway
from spanqa.layers.lstm import BiLSTM
from spanqa.layers.output import SpanOutput
from spanqa.layers.qanet import QANetBlock, encode_positions
from tests.helpers import CPU, ROOT, assert_same_function, lengths_mask

MASK = lengths_mask(9, 1, 5)
QUESTION_MASK = lengths_mask(2, 4, 1)


def states(width, mask=MASK):
    """The padding is as random as the rest, so any leak from it shows."""
    return torch.randn(*mask.shape, width, requires_grad=True)


def test_bilstm_equals_a_packed_lstm():
    layer, x = BiLSTM(6, 4), states(6)
    expected = plain.PackedLSTM(layer)(x, MASK)
    assert_same_function(layer(x, MASK), expected, [x, *layer.parameters()], MASK)


def test_one_gated_call_equals_a_packed_lstm():
    layer, x = BiLSTM(6, 4), states(6)
    expected = plain.PackedLSTM(layer)(x, MASK)
    assert_same_function(layer.run_gated(x, MASK), expected, [x, *layer.parameters()], MASK)


def test_the_triton_kernel_equals_a_packed_lstm():
    """In Triton's interpreter, which must be chosen before the kernels are defined."""
    pytest.importorskip("triton", "3.7")  # Older interpreters fail with NumPy 2.4.
    code = """
from benchmarks.lstm_kernel import run_triton
from tests.test_layers import *
mask = lengths_mask(*[9, 1, 5] * 6)  # More rows than one program takes.
layer, x = BiLSTM(6, 5), states(6, mask)
expected = plain.PackedLSTM(layer)(x, mask)
assert_same_function(run_triton(layer, x, mask), expected, [x, *layer.parameters()], mask)
"""
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, check=True)


@pytest.mark.parametrize("method", ["convolve", "convolve_by_lookup"])
def test_character_cnn(method):
    layer = CharacterCNN(20, 4, 6, 5)
    layer.convolve_by_lookup = getattr(layer, method)
    characters = torch.randint(1, 20, (3, 9)) * MASK
    assert_same_function(
        layer(characters), plain.character_cnn(layer, characters), [*layer.parameters()]
    )


def test_highway():
    layer, x = Highway(6), states(6)
    assert_same_function(layer(x), plain.highway(layer, x), [x, *layer.parameters()])


def test_position_encoding():
    encoding = encode_positions(50, 8, CPU)
    for position, i in [(0, 0), (7, 1), (49, 3)]:
        angle = position / 10_000 ** (2 * i / 8)
        assert encoding[position, 2 * i : 2 * i + 2].tolist() == pytest.approx(
            [math.sin(angle), math.cos(angle)], abs=1e-6
        )


def test_qanet_block():
    layer, x = QANetBlock(8, 4, 7, 2, 0.1).eval(), states(8)
    assert_same_function(
        layer(x, MASK), plain.qanet_block(layer, x, MASK), [x, *layer.parameters()], MASK
    )


def test_sublayers_are_skipped_more_often_with_depth():
    layer, x = QANetBlock(4, 0, 7, 2, 0.6), states(4)
    assert layer.survival.tolist() == pytest.approx([0.7, 0.4])
    biases = [layer.sublayers[0].output.bias, layer.sublayers[1].linear.bias]
    ran = [
        [float(gradient.any()) for gradient in torch.autograd.grad(layer(x, MASK).sum(), biases)]
        for _ in range(300)
    ]
    assert torch.tensor(ran).mean(0).tolist() == pytest.approx([0.7, 0.4], abs=0.08)


def test_bidaf_attention():
    layer, c, q = BiDAFAttention(6, 0.2).eval(), states(6), states(6, QUESTION_MASK)
    expected = plain.bidaf_attention(layer, c, q, MASK, QUESTION_MASK)
    attended, _ = layer(c, q, MASK, QUESTION_MASK)
    assert_same_function(attended, expected, [c, q, layer.weight], MASK)


def test_similarity_is_one_weight_vector_on_each_pair():
    layer, c, q = BiDAFAttention(6, 0.0), states(6), states(6, QUESTION_MASK)
    similarity = layer.similarity(c, q)
    for i in range(9):
        for j in range(4):
            pair = torch.cat([c[:, i], q[:, j], c[:, i] * q[:, j]], -1)
            torch.testing.assert_close(similarity[:, i, j], pair @ layer.weight.flatten())


def test_self_matching_attention():
    layer, g = SelfMatchingAttention(8, 3), states(8)
    expected = plain.self_matching(layer, plain.PackedLSTM(layer.lstm), g, MASK)
    assert_same_function(layer(g, MASK), expected, [g, *layer.parameters()], MASK)


def test_attention_in_bf16_is_the_same_function():
    query, key, value = (torch.randn(3, 2, 9, 4, requires_grad=True) for _ in range(3))
    rounded = attend(query.bfloat16(), key.bfloat16(), value.bfloat16(), MASK).float()
    assert_same_function(
        rounded, attend(query, key, value, MASK), [query, key, value], tolerance=0.06
    )


@pytest.mark.parametrize("width", [8, 25])
def test_padded_heads_give_the_same_attention(width):
    query, key, value = (torch.randn(3, 2, 9, width, requires_grad=True) for _ in range(3))
    expected = plain.softmax(query @ key.mT / width**0.5, MASK[:, None, None]) @ value
    assert_same_function(attend(query, key, value, MASK), expected, [query, key, value])


def test_span_output():
    layer, g, m = SpanOutput(8, 3, 0.2).eval(), states(8), states(6)
    fast = torch.stack(layer(g, m, MASK), -1)
    expected = torch.stack(
        plain.span_output(layer, plain.PackedLSTM(layer.lstm), g, m, MASK)[:2], -1
    )
    assert_same_function(fast, expected, [g, m, *layer.parameters()], MASK)
    torch.testing.assert_close((fast.exp() * MASK[..., None]).sum(1), torch.ones(3, 2))


def test_dropout_draws_one_mask_per_sequence():
    layer, ones = VariationalDropout(0.25), torch.ones(100, 3, 100)
    dropped = layer(ones)
    assert torch.equal(dropped[:, 0], dropped[:, 2])
    assert not torch.equal(dropped[0], dropped[1])
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.03)
    assert torch.equal(layer.eval()(ones), ones)
