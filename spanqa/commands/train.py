import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanqa.args import BUDGET_FLAGS, TrainArgs
from spanqa.commands.parsing import REQUIRED, parse
from spanqa.data.files import translate_parse_errors
from spanqa.errors import require
from spanqa.runs.records import METRICS_FILE, RESTORE, SETTINGS_FILE, read_stored_settings


def parse_train_args(argv: list[str]) -> TrainArgs:
    """A few flags set the defaults of the others, so they are read first."""
    first_pass = argparse.ArgumentParser("spanqa train", add_help=False, allow_abbrev=False)
    for name in ("preset", "load_path", "config", "save_dir", "model_file", *BUDGET_FLAGS):
        action = "append" if name == "model_file" else "store"
        first_pass.add_argument(
            f"--{name}", f"--{name.replace('_', '-')}", nargs="?", action=action
        )
    first_pass.add_argument("--name", "-n", nargs="?")
    first_pass.add_argument("--resume", action="store_true")
    given, _ = first_pass.parse_known_args(argv)

    defaults, preset_names = _get_defaults(given)
    if any(getattr(given, name) for name in BUDGET_FLAGS):
        no_budget: dict[str, Any] = dict.fromkeys(BUDGET_FLAGS)
        defaults = replace(defaults, training=replace(defaults.training, **no_budget))
    description = f"Train a reader. Each preset's --help lists its own options: {preset_names}."
    args = parse(TrainArgs, "train", argv, defaults, description)
    return replace(args, argv=tuple(argv))


def _get_defaults(given: argparse.Namespace) -> tuple[TrainArgs, str]:
    """Those of a stored run, or else of a preset. Also return the presets' names."""
    from spanqa.models import ARCHITECTURES, PRESETS, register_model_files
    from spanqa.runs.loading import read_run_settings
    from spanqa.runs.settings import deserialize_settings

    settings_path, is_trained = _find_stored_settings(given)
    stored = read_stored_settings(settings_path) if settings_path else {}
    flags = dict(stored.get("launch", {}).get("flags", {}))
    models = register_model_files(map(Path, filter(None, given.model_file or ())))
    own_presets = {name: preset for model in models for name, preset in model.presets.items()}
    presets = own_presets | {name: PRESETS[name] for name in PRESETS if name not in own_presets}
    name, choices = given.preset or next(iter(presets)), ", ".join(presets)
    require(name in presets, f"--preset {name} is an invalid choice. Choose from {choices}.")

    if settings_path and given.preset in (None, flags.get("preset")):
        settings = deserialize_settings(stored, settings_path)
        with translate_parse_errors(settings_path, RESTORE):
            load_path = None if is_trained else flags.get("load_path")
            flags["load_path"] = load_path and Path(load_path)
            flags["data_dir"] = Path(flags.get("data_dir", TrainArgs.data_dir))
            flags["teacher"] = tuple(map(Path, flags.get("teacher", ())))
            flags |= {"model": settings.model, "training": settings.training}
            return TrainArgs(name=REQUIRED, **flags), choices
    model, training = presets[name]
    if given.load_path:
        loaded = read_run_settings(Path(given.load_path)).model
        # A model of one's own can start from the weights of the model that it extends.
        if not models or ARCHITECTURES[loaded.architecture] in models:
            model = loaded
        if not given.preset:
            name, (_, training) = next(iter(ARCHITECTURES[model.architecture].presets.items()))
    return TrainArgs(name=REQUIRED, preset=name, model=model, training=training), choices


def _find_stored_settings(given: argparse.Namespace) -> tuple[Path | None, bool]:
    """Also return whether that run is resumed from a checkpoint, and needs no --load_path."""
    from spanqa.runs.directory import find_newest_directory

    if given.config:
        return Path(given.config), False
    parent = Path(given.save_dir or TrainArgs.save_dir, "train")
    newest = find_newest_directory(parent, given.name) if given.resume and given.name else None
    if newest and (newest / SETTINGS_FILE).exists():
        return newest / SETTINGS_FILE, (newest / METRICS_FILE).exists()
    return None, False


def main(argv: list[str]) -> None:
    args = parse_train_args(argv)
    from spanqa.evaluation.evaluate import format_headlines
    from spanqa.training.distributed import init_distributed
    from spanqa.training.launch import train
    from spanqa.util import tune_process

    tune_process()
    with init_distributed(args.device) as distributed:
        if not distributed.is_main_process:
            logging.getLogger("spanqa").setLevel(logging.ERROR)
        directory = train(args, distributed)
    if distributed.is_main_process:
        print(f"Run: {directory.path}\nBest: {format_headlines(directory.read_metrics()['best'])}")
