"""The general reader: an adapter in the package, and its base model, which is downloaded once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from safetensors.torch import load, load_file

from spanqa.data.npz import NpzSerializer
from spanqa.data.subwords import Encoder
from spanqa.data.transfer import Download, fetch
from spanqa.data.vocabulary import Vocabulary
from spanqa.errors import UserError
from spanqa.models import Model, build_model
from spanqa.runs.decoding_config import deserialize_decoding
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.settings import deserialize_settings

UP, DOWN = ".lora_up", ".lora_down"


@dataclass
class Adapter:
    settings: dict[str, Any]
    decoding: dict[str, Any]
    encoder: Encoder
    base: list[Any]  # the fields of a Download, for a safetensors file
    weights: np.ndarray  # the bytes of a safetensors file: whole tensors, and UP and DOWN factors


ADAPTER_SERIALIZER = NpzSerializer(Adapter, "settings decoding encoder base weights")


def get_cache_directory() -> Path:
    return user_cache_path("spanqa", appauthor=False)


def read_adapter(path: Path, model: Model | None = None) -> LoadedModel:
    """model: one that is built already. By default the adapter is merged into its base."""
    adapter = ADAPTER_SERIALIZER.read(path, "Install spanqa again.")
    settings = deserialize_settings(adapter.settings, path)
    vocabulary = Vocabulary.from_encoder(adapter.encoder)
    if model is None:
        base_path = _fetch_base(Download(*adapter.base))
        model = build_model(settings.model, vocabulary)
        base = {f"network.{name}": weight for name, weight in load_file(base_path).items()}
        weights = base | {k: v.float() for k, v in load(adapter.weights.tobytes()).items()}
        for name in (name for name in base if name + UP in weights):
            weights[name] = base[name] + weights[name + UP] @ weights[name + DOWN]
        model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return LoadedModel(
        settings, vocabulary, model, deserialize_decoding(adapter.decoding, settings)
    )


def _fetch_base(download: Download) -> Path:
    try:
        return fetch(download, get_cache_directory())
    except UserError as error:
        raise UserError(
            f"The general reader needs one download. {error} With no network, use --load_path "
            'bundled, or Reader.load("bundled").'
        ) from None
