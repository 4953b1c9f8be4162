"""Tracing models into ONNX graphs. Run as a module, it writes the bundled model's again."""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import torch
from onnxscript.optimizer import optimize_ir
from torch import Tensor, nn

from spanqa.data.batches import Batch, Subwords, Tokens
from spanqa.inference.onnx_runtime import (
    TOLERANCE,
    OnnxSessions,
    get_graph_inputs,
    import_onnxruntime,
    make_sample_batch,
)
from spanqa.inference.quantization import get_row_inputs
from spanqa.layers.lstm import BiLSTM
from spanqa.models.base import Model
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.loading import load_run

OPSET = 20
UNUSED = torch.empty(0)


class FlatInputs(nn.Module):
    """A model as a function of tensors, which build_batch turns into its Batch."""

    def __init__(self, model: Model, build_batch: Callable[..., Batch]) -> None:
        super().__init__()
        self.model, self.build_batch = model, build_batch

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.model(self.build_batch(**inputs))[:2]


def trace_model(
    model: FlatInputs,
    inputs: dict[str, Tensor],
    dynamic_axes: dict[str, dict[int, str]],
    should_fold: Callable[[Any], bool | None],
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program: Any = torch.onnx.export(
            model.eval(),
            kwargs={"inputs": inputs},
            input_names=list(inputs),
            dynamic_shapes={"inputs": dynamic_axes},
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    optimize_ir(program.model, should_fold=should_fold)
    return program.model_proto


def _may_fold(node: Any) -> bool | None:
    """Weights must keep their names. None leaves the choice to the optimiser."""
    return False if any(value and value.is_initializer() for value in node.inputs) else None


def export_quantized(run: LoadedModel) -> bytes:
    """An encoder's graph for one unpadded row. It raises unless that computes the same in fp32."""
    import_onnxruntime()
    from onnxruntime.quantization import quant_utils, quantize_dynamic

    def build_batch(ids: Tensor, types: Tensor, ranges: Tensor) -> Batch:
        context = Tokens(UNUSED, UNUSED, UNUSED, UNUSED, ranges[..., 0] >= 0)
        subwords = Subwords(ids, types, torch.ones_like(ids), ranges)
        return Batch(UNUSED, UNUSED, UNUSED, context, context, UNUSED, subwords)

    model, batch = FlatInputs(run.model, build_batch), make_sample_batch(run)
    traced, checked = get_row_inputs(batch, 0), get_row_inputs(batch, 1)
    dynamic_axes = {"ids": {1: "m"}, "types": {1: "m"}, "ranges": {1: "n"}}
    # The quantiser skips a weight that is transposed in the graph.
    graph = trace_model(
        model, traced, dynamic_axes, lambda node: node.op_type == "Transpose" or None
    )
    graph.graph.ClearField("value_info")  # The quantiser infers the shapes again.
    quant_utils.add_pre_process_metadata(graph)  # Or it warns that the graph is not optimised.
    with TemporaryDirectory() as directory, torch.no_grad():
        exact, quantized = Path(directory, "fp32.onnx"), Path(directory, "int8.onnx")
        onnx.save(graph, exact)
        actual = OnnxSessions(exact).run(checked)
        torch.testing.assert_close(actual, list(model(checked)), atol=TOLERANCE, rtol=TOLERANCE)
        # Without VNNI, 8-bit weights would overflow the kernels' 16-bit sums.
        quantize_dynamic(exact, quantized, per_channel=True, reduce_range=True)
        return quantized.read_bytes()


def run_onnx_lstm(layer: BiLSTM, states: Tensor, mask: Tensor) -> Tensor:
    """ONNX's own operator reads both directions and knows lengths, which halves the graph."""

    def stack_directions(name: str) -> Tensor:
        directions = layer.left_to_right, layer.right_to_left
        enter, forget, cell, leave = torch.stack([getattr(d, name) for d in directions]).chunk(4, 1)
        return torch.cat([enter, leave, forget, cell], 1)  # ONNX's order of the gates.

    biases = torch.cat([stack_directions("bias_ih_l0"), stack_directions("bias_hh_l0")], 1)
    weights = stack_directions("weight_ih_l0"), stack_directions("weight_hh_l0"), biases
    outputs = torch.onnx.ops.symbolic(
        "LSTM",
        [states.transpose(0, 1), *weights, mask.sum(1).int()],
        {"direction": "bidirectional", "hidden_size": layer.hidden_size},
        dtype=states.dtype,
        shape=(states.size(1), 2, states.size(0), layer.hidden_size),
        version=OPSET,
    )
    return outputs.permute(2, 0, 1, 3).flatten(2)


def write_bundled_graph() -> None:
    """Without its weights, so that it serves any run of the same shape."""
    run = load_run(None)
    model, inputs = run.model, get_graph_inputs(run.model, make_sample_batch(run))
    for weight in model.parameters():
        nn.init.normal_(weight)  # The optimiser merges weights that are equal.
    for layer in model.modules():
        if isinstance(layer, BiLSTM):
            layer.forward = partial(run_onnx_lstm, layer)  # type: ignore[method-assign]

    def build_batch(vectors: Tensor, words: Tensor, forms: Tensor, **texts: Tensor) -> Batch:
        model.get_submodule(str(model.word_table_name)).vectors = vectors
        context, question = (
            Tokens(texts[name], UNUSED, UNUSED, UNUSED, texts[f"{name}_mask"])
            for name in ("context", "question")
        )
        return Batch(words, UNUSED, forms, context, question, UNUSED)

    dynamic_axes = {
        "vectors": {0: "vocabulary"},
        **{name: {0: "word_count"} for name in ("words", "forms")},
        **{name: {0: "batch", 1: "n"} for name in ("context", "context_mask")},
        **{name: {0: "batch", 1: "m"} for name in ("question", "question_mask")},
    }
    inputs["vectors"] = inputs["vectors"].clone()  # Or the tracer would take it for the buffer.
    graph = trace_model(FlatInputs(model, build_batch), inputs, dynamic_axes, _may_fold)
    for node in graph.graph.node:
        node.ClearField("metadata_props")  # Stack traces, with local paths.
    for weight in graph.graph.initializer:
        if weight.name.removeprefix("model.") in model.state_dict():
            onnx.external_data_helper.set_external_data(weight, "given-when-loading")
            weight.ClearField("raw_data")
    Path(str(model.onnx_graph)).write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    write_bundled_graph()
