"""The ONNX Runtime backend, which spares a small model PyTorch's cost per operation."""

import logging
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spanqa.args import ENGLISH
from spanqa.data.batches import Batch
from spanqa.data.examples import Example
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.errors import UserError
from spanqa.inference.predictor import Backend
from spanqa.models.base import Model
from spanqa.models.output import Output
from spanqa.runs.loaded_model import LoadedModel

log = logging.getLogger(__name__)

TOLERANCE = 1e-3


def build_onnx_backend(run: LoadedModel) -> Backend:
    """The PyTorch model itself, unless its ONNX graph computes the same on a sample batch."""
    if run.model.onnx_graph is None or run.device.type != "cpu":
        return run.model
    backend, batch = OnnxBackend(run.model), make_sample_batch(run)
    # Another width, learned vectors or an edit to the model's code all show up here.
    try:
        with torch.no_grad():
            torch.testing.assert_close(
                backend(batch)[:2], run.model(batch)[:2], atol=TOLERANCE, rtol=TOLERANCE
            )
    except Exception as error:  # ONNX Runtime's errors have no common base.
        log.debug(f"The model runs in PyTorch, since its graph does not fit it: {error}")
        return run.model
    return backend


def make_sample_batch(run: LoadedModel) -> Batch:
    context = "Two mills were built in 1840. The old mill grinds Rye for the town."
    examples = [Example("", "When was the old mill built?", context), Example("", "Why?", "So.")]
    features = featurize(examples, TextPreprocessor(language=run.vocabulary.language or ENGLISH))
    return run.collate(features, range(len(examples)))


def get_graph_inputs(model: Model, batch: Batch) -> dict[str, Tensor]:
    return {
        "vectors": model.get_buffer(f"{model.word_table_name}.vectors"),
        "words": batch.words,
        "forms": batch.forms,
        "context": batch.context.words,
        "context_mask": batch.context.mask,
        "question": batch.question.words,
        "question_mask": batch.question.mask,
    }


class OnnxBackend:
    def __init__(self, model: Model) -> None:
        assert model.onnx_graph
        self.model, self.sessions = model, OnnxSessions(model.onnx_graph, model.state_dict())

    def __call__(self, batch: Batch) -> Output:
        start, end = self.sessions.run(get_graph_inputs(self.model, batch))
        return Output(start, end)


class OnnxSessions:
    """A graph's sessions, started on demand. They can be neither pickled nor used after a fork."""

    def __init__(self, graph: Path, weights: dict[str, Tensor] | None = None) -> None:
        """weights: those that the graph leaves out."""
        self.graph, self.weights = graph, weights or {}
        self.sessions: dict[tuple[int, int], Any] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        return OnnxSessions, (self.graph, self.weights)

    def run(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        threads = torch.get_num_threads()  # Fewer while batches run side by side.
        if (key := (os.getpid(), threads)) not in self.sessions:
            self.sessions[key] = self._start_session(threads)
        arrays = {name: value.numpy() for name, value in inputs.items()}
        return list(map(torch.from_numpy, self.sessions[key].run(None, arrays)))

    def _start_session(self, threads: int) -> Any:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # It plans again for each new shape.
        options.log_severity_level = 4  # Errors are raised anyway.
        weights = {
            f"model.{name}": onnxruntime.OrtValue.ortvalue_from_numpy(weight.numpy())
            for name, weight in self.weights.items()
        }
        options.add_external_initializers(list(weights), list(weights.values()))
        try:
            return onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise UserError(f"{self.graph} does not load. Delete it, and try again.") from error


def import_onnxruntime() -> Any:
    """Its builds report usage to their makers, unless this variable is set before they start."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")
