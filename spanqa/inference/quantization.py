"""Pretrained encoders in int8 ONNX Runtime, each converted once and then cached."""

import hashlib
import json
import logging
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from spanqa.data.batches import Batch
from spanqa.data.files import open_atomic
from spanqa.data.npz import compute_fingerprint
from spanqa.inference.onnx_runtime import OnnxSessions
from spanqa.layers.masking import MASKED
from spanqa.models import Model, Output
from spanqa.runs.checkpoints import compute_checksum
from spanqa.runs.directory import GENERAL, resolve_run
from spanqa.runs.general import get_cache_directory, read_adapter
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.loading import load_run

log = logging.getLogger(__name__)

GRAPH_VERSION = 1  # Raise it when a change to the model or the conversion outdates cached graphs.


class QuantizedModel(Model):
    def __init__(self, graph: Path) -> None:
        super().__init__()
        self.sessions = OnnxSessions(graph)

    def forward(self, batch: Batch) -> Output:
        """One call for each row: the scales come from the whole input, padding included."""
        log_probs = torch.full((2, *batch.context.mask.shape), MASKED)
        for row in range(log_probs.size(1)):
            start, end = self.sessions.run(get_row_inputs(batch, row))
            log_probs[:, row, : start.size(1)] = torch.cat([start, end])
        return Output(*log_probs)


def get_row_inputs(batch: Batch, row: int) -> dict[str, Tensor]:
    """One row of the batch, without padding."""
    assert batch.subwords
    ids, types, mask, ranges = (field[row, None] for field in batch.subwords)
    subword_count, length = int(mask.sum()), int(batch.context.mask[row].sum())
    return {
        "ids": ids[:, :subword_count],
        "types": types[:, :subword_count],
        "ranges": ranges[:, :length],
    }


def load_quantized_run(path: Path) -> LoadedModel:
    """Only a pretrained encoder is quantised. Any other run is loaded as it is."""
    path = resolve_run(path)
    if path == GENERAL:  # Once it is cached, this needs neither its base nor transformers.
        graph = _get_graph_path(compute_fingerprint(path))
        if graph.exists():
            return read_adapter(path, QuantizedModel(graph))
    run = load_run(path)
    if not run.vocabulary.encoder or not type(run.model).__module__.startswith("spanqa."):
        return run  # The code of a --model_file can change while its weights do not.
    if path != GENERAL:
        graph = _get_graph_path(compute_checksum(run.model.state_dict()), run.vocabulary.encoder)
    if not graph.exists():
        from spanqa.inference.onnx_export import export_quantized

        log.info(f"Converting the model to int8, once, for {graph.parent}")
        try:
            content = export_quantized(run)
            graph.parent.mkdir(parents=True, exist_ok=True)
            with open_atomic(graph) as file:
                file.write(content)
        except Exception as error:  # The exporter's and ONNX Runtime's have no common base.
            cause = str(error).strip().partition("\n")[0]
            log.warning(f"The model runs in PyTorch, since it could not be converted: {cause}")
            return run
    return replace(run, model=QuantizedModel(graph))


def _get_graph_path(*identity: object) -> Path:
    digest = hashlib.sha256(json.dumps([GRAPH_VERSION, *identity]).encode()).hexdigest()
    return get_cache_directory() / f"{digest[:16]}.onnx"
