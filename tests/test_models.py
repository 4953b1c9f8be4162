from dataclasses import replace

import pytest
import torch

from benchmarks.plain_training import build_plain_model
from spanqa.layers.embedding import FrozenVectors
from spanqa.models import PRESETS
from spanqa.models.hybrid import TABLE_1_FLAGS
from tests.helpers import assert_same_function, model_and_batches

SMALL = replace(PRESETS["bidaf"].model, hidden_size=8, char_dim=4, char_channels=6, num_heads=2)
VARIANTS = {
    "bidaf": SMALL,
    **{
        f"up to {flag}": replace(SMALL, **dict.fromkeys(TABLE_1_FLAGS[: row + 1], True))
        for row, flag in enumerate(TABLE_1_FLAGS)
    },
    **{f"only {flag}": replace(SMALL, **{flag: True}) for flag in TABLE_1_FLAGS[1:]},
    **{
        f"{encoder} encoder, {decoder} decoder": replace(
            PRESETS["dcn"].model,
            hidden_size=8,
            pool_size=3,
            dcn_encoder=encoder,
            dcn_decoder=decoder,
        )
        for encoder in ("coattention", "baseline")
        for decoder in ("dynamic", "baseline")
    },
}
every_published = pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)
every_variant = pytest.mark.parametrize(
    "settings",
    [*VARIANTS.values(), replace(PRESETS["fast"].model, hidden_size=8)],
    ids=[*VARIANTS, "fast"],
)


def pointers(output):
    return torch.stack([output.start, output.end], -1)


@every_published
def test_outputs_and_gradients_agree_with_plain(settings, examples):
    model, batch_of = model_and_batches(settings, examples)
    batch, reference = batch_of(0, 1, 2, 3), build_plain_model(model).eval()
    assert_same_function(
        pointers(model(batch)),
        pointers(reference(batch)),
        [*model.parameters()],
        batch.context.mask,
    )


@every_published
def test_the_loss_agrees_with_plain(settings, examples):
    model, batch_of = model_and_batches(settings, examples)
    batch, reference = batch_of(0, 1, 2, 3), build_plain_model(model).eval()
    losses = (network(batch).loss(batch.spans) for network in (model, reference))
    assert_same_function(*losses, [*model.parameters()])


@every_variant
def test_a_question_alone_equals_the_same_question_in_a_padded_batch(settings, examples):
    model, batch_of = model_and_batches(settings, examples)
    questions = [1, 0, 3, 2]  # 0 and 3 share their passage.
    together = batch_of(*questions)
    results = pointers(model.eval()(together))
    for row, question in enumerate(questions):
        alone = batch_of(question)
        expected = pointers(model(alone))[alone.context.mask]
        torch.testing.assert_close(results[row, together.context.mask[row]], expected)


@every_variant
def test_mixed_precision_stays_close(settings, examples):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("this CPU cannot run an LSTM in bf16")
    model, batch_of = model_and_batches(settings, examples)
    batch = batch_of(0, 1, 2, 3)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = pointers(model.eval()(batch))
    assert rounded.dtype == torch.float32
    torch.testing.assert_close(
        rounded[batch.context.mask], pointers(model(batch))[batch.context.mask], atol=0.15, rtol=0
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@every_variant
def test_cuda_agrees_with_the_cpu(settings, examples):
    model, batch_of = model_and_batches(settings, examples)
    batch = batch_of(0, 1, 2, 3)
    expected = pointers(model.eval()(batch))[batch.context.mask]
    result = pointers(model.cuda()(batch.to(torch.device("cuda")))).cpu()[batch.context.mask]
    torch.testing.assert_close(result, expected, atol=0.01, rtol=0)  # cuDNN uses TF32.


def test_the_last_row_of_table_1_is_the_paper_preset():
    assert (
        replace(PRESETS["bidaf"].model, **dict.fromkeys(TABLE_1_FLAGS, True))
        == PRESETS["paper"].model
    )


def test_paper_preset_has_the_reports_sizes(examples):
    model, _ = model_and_batches(PRESETS["paper"].model, examples)
    shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    assert shapes["embedder.characters.convolution.weight"] == (300, 5 * 64)
    assert shapes["embedder.token_projection.weight"] == (200, 16 + 8 + 3)
    assert shapes["encoder.sublayers.3.depthwise.weight"] == (200, 1, 1, 7)
    assert shapes["self_matching.query_key.weight"] == (2 * 100, 800)
    assert shapes["self_matching.lstm.left_to_right.weight_ih_l0"] == (4 * 100, 1600)
    assert isinstance(model.embedder.words, FrozenVectors)
    assert not any(name.startswith("embedder.words") for name in shapes)
