"""The architectures that a run can name: the built-in ones, and those of --model_file."""

import hashlib
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path
from types import ModuleType

from spanqa.args import ModelConfig, TrainArgs, TrainingConfig
from spanqa.data.vocabulary import Vocabulary
from spanqa.errors import UserError, require
from spanqa.models.base import Model
from spanqa.models.dcn import CoattentionModel
from spanqa.models.fast import FastModel
from spanqa.models.hybrid import HybridModel
from spanqa.models.transformer import TransformerModel

BUILT_IN: list[type[Model]] = [HybridModel, CoattentionModel, FastModel, TransformerModel]
ARCHITECTURES = {model.config_class.architecture: model for model in BUILT_IN}
PRESETS = {name: preset for model in BUILT_IN for name, preset in model.presets.items()}


def build_model(config: ModelConfig, vocabulary: Vocabulary) -> Model:
    return ARCHITECTURES[config.architecture](config, vocabulary)


def register_model_files(paths: Iterable[Path]) -> list[type[Model]]:
    """Execute the files, add their models to ARCHITECTURES, and return those."""
    models = [model for path in paths for model in _import_models(path, path.read_bytes())]
    names = {model: model.config_class.architecture for model in models}
    for name in names.values():
        require(
            list(names.values()).count(name) == 1,
            f"Two models of --model_file have the architecture {name!r}. Give each its own.",
        )
    ARCHITECTURES.update({name: model for model, name in names.items()})
    return list(names)


@cache
def _import_models(path: Path, source: bytes) -> list[type[Model]]:
    """Compiled from source: a cached .pyc can miss an edit made within a second."""
    module = ModuleType(f"spanqa_model_{hashlib.sha256(source).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.resolve().parent))  # For the modules beside it.
    exec(compile(source, path, "exec"), vars(module))
    models = [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and value.__module__ == module.__name__
        and hasattr(value, "config_class")
    ]
    require(models, f"{path} defines no subclass of spanqa.models.Model with a config_class.")
    for model in models:
        _check_declarations(model, f"{model.__name__} in {path}")
    return models


def _check_declarations(model: type[Model], label: str) -> None:
    architecture = getattr(model.config_class, "architecture", None)
    require(
        architecture and ARCHITECTURES.get(architecture) not in BUILT_IN,
        f"{label} needs a config_class with an architecture name that no built-in model has.",
    )
    configs = [preset.model for preset in getattr(model, "presets", {}).values()]
    require(
        configs and all(type(config) is model.config_class for config in configs),
        f"{label} needs presets, each with a {model.config_class.__name__}.",
    )
    reserved = {field.name for field in (*fields(TrainArgs), *fields(TrainingConfig))}
    for name, value in asdict(configs[0]).items():
        require(name not in reserved, f"{label}: train has a --{name} already. Rename the field.")
        try:
            json.dumps(value)
        except TypeError:
            raise UserError(f"{label}: {name} must be a number, bool, string or tuple.") from None
