"""Opening whatever can be named as a run: a directory, a checkpoint, an export or a hub model."""

from dataclasses import replace
from pathlib import Path

import torch

from spanqa.data.files import translate_parse_errors
from spanqa.models import Model, build_model
from spanqa.runs.decoding_config import deserialize_decoding
from spanqa.runs.directory import GENERAL, find_checkpoint, is_export, is_hub_model, resolve_run
from spanqa.runs.exports import read_export, read_export_settings
from spanqa.runs.general import read_adapter
from spanqa.runs.hub import HUB_SETTINGS, read_hub_model
from spanqa.runs.loaded_model import CPU, LoadedModel
from spanqa.runs.records import RESTORE
from spanqa.runs.settings import RunSettings
from spanqa.runs.weights import load_weights


def read_run_settings(path: Path) -> RunSettings:
    """Without loading the model."""
    path = resolve_run(path)
    if path == GENERAL:
        return read_adapter(path, Model()).settings
    if is_hub_model(path):
        return HUB_SETTINGS
    if is_export(path):
        return read_export_settings(path)
    return find_checkpoint(path)[0].read_settings()


def load_run(
    path: str | Path | None, device: torch.device = CPU, allow_partial: bool = False
) -> LoadedModel:
    """allow_partial: after an edit to the model's code, load the weights that still fit."""
    path = resolve_run(Path(path) if path else None)
    if path == GENERAL:
        run = read_adapter(path)
    elif is_hub_model(path):
        run = read_hub_model(path.as_posix())
    else:
        run = (read_export if is_export(path) else _read_checkpoint)(path, allow_partial)
    return replace(run, model=run.model.to(device).eval(), device=device)


def _read_checkpoint(path: Path, allow_partial: bool) -> LoadedModel:
    directory, checkpoint = find_checkpoint(path)
    settings, vocabulary = directory.read_settings(), directory.read_vocabulary()
    model = build_model(settings.model, vocabulary)
    weights, extra = directory.read_weights(checkpoint)
    load_weights(model, weights, checkpoint, allow_partial)
    with translate_parse_errors(checkpoint, RESTORE):
        decoding = deserialize_decoding(extra, settings)
    return LoadedModel(settings, vocabulary, model, decoding, directory=directory)
