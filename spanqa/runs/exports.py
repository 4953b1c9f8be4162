"""One checkpoint and its vocabulary in a single small file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from spanqa.data.files import open_atomic, translate_parse_errors
from spanqa.data.npz import NpzSerializer, open_npz
from spanqa.data.vocabulary import VOCABULARY_SERIALIZER
from spanqa.models import build_model
from spanqa.runs.decoding_config import deserialize_decoding, serialize_decoding
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.settings import RunSettings, deserialize_settings, serialize_settings
from spanqa.runs.weights import load_weights

EXPORT_AGAIN = "Get a whole copy, or export it again."
# Rounding steps in a vector's root mean square. Eight leave about 5 bits a number once compressed.
STEPS_PER_RMS = 8
WORDS_PER_CHUNK = 2048


@dataclass
class Export:
    """A word's vector is scales[word] * codes[word] @ basis."""

    settings: dict[str, Any]
    threshold: float
    tables: dict[str, Any]  # the vocabulary, apart from its vectors
    codes: np.ndarray  # (words, rank), int8
    scales: np.ndarray  # (words, 1)
    basis: np.ndarray  # (rank, vector width), with orthonormal rows
    weights: np.ndarray  # the bytes of a safetensors file, in float16
    calibration: dict[str, float] = field(default_factory=dict)


EXPORT_SERIALIZER = NpzSerializer(
    Export, "settings threshold tables codes scales basis weights calibration"
)


def write_export(run: LoadedModel, path: Path) -> None:
    vocabulary, basis = run.vocabulary, _compute_basis(run)
    folded = torch.from_numpy(vocabulary.vectors).float() @ basis.T
    scales = folded.square().mean(1, keepdim=True).sqrt() / STEPS_PER_RMS
    scales = scales.maximum(torch.from_numpy(folded.abs().numpy().max(1, initial=0))[:, None] / 127)
    weights = {name: weight.half() for name, weight in run.model.state_dict().items()}
    tables = VOCABULARY_SERIALIZER.serialize(vocabulary)
    del tables["vectors"]
    export = Export(
        settings=serialize_settings(run.settings),
        tables=tables,
        codes=(folded / scales).nan_to_num().round().to(torch.int8).numpy(),
        scales=scales.numpy(),
        basis=basis.numpy(),
        weights=np.frombuffer(save(weights), np.uint8),
        **serialize_decoding(run.decoding),
    )
    with open_atomic(path) as file:
        EXPORT_SERIALIZER.write(file, export, compress=True)


def _compute_basis(run: LoadedModel) -> Tensor:
    """A model that begins by projecting its vectors sees only their part in the projection's rows.

    Keeping that part, rather than the projection's output, leaves the model as it was trained.
    """
    projection = run.model.vector_projection
    if projection is None:
        return torch.eye(run.vocabulary.vectors.shape[1])
    return torch.linalg.svd(projection.detach(), full_matrices=False).Vh


def _decode_vectors(export: Export) -> np.ndarray:
    """In blocks, since most of the time would go to faulting in one large fp32 product."""
    codes, scales, basis = map(torch.from_numpy, (export.codes, export.scales, export.basis))
    vectors = np.empty((len(codes), basis.size(1)), np.float16)
    for first in range(0, len(codes), WORDS_PER_CHUNK):
        rows = slice(first, first + WORDS_PER_CHUNK)
        torch.from_numpy(vectors[rows]).copy_((codes[rows] * scales[rows]) @ basis)
    return vectors


def has_export_header(path: Path) -> bool:
    with open_npz(path, EXPORT_AGAIN) as (header, _):
        return "tables" in header


def read_export_settings(path: Path) -> RunSettings:
    with open_npz(path, EXPORT_AGAIN) as (header, _):
        return deserialize_settings(header["settings"], path)


def read_export(path: Path, allow_partial: bool) -> LoadedModel:
    export = EXPORT_SERIALIZER.read(path, EXPORT_AGAIN)
    with translate_parse_errors(path, EXPORT_AGAIN, RuntimeError, SafetensorError):
        settings = deserialize_settings(export.settings, path)
        vocabulary = VOCABULARY_SERIALIZER.deserialize(
            export.tables | {"vectors": _decode_vectors(export)}
        )
        model = build_model(settings.model, vocabulary)
        load_weights(model, load(export.weights.tobytes()), path, allow_partial)
        decoding = deserialize_decoding(EXPORT_SERIALIZER.serialize(export), settings)
    return LoadedModel(settings, vocabulary, model, decoding)
