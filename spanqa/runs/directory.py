"""A run directory's layout, and what else can be named as a run."""

import hashlib
import json
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from torch import Tensor

from spanqa.args import EXPORT_SUFFIX
from spanqa.data.files import open_atomic, read_json, translate_parse_errors, write_json
from spanqa.data.npz import compute_fingerprint
from spanqa.data.vocabulary import VOCABULARY_SERIALIZER, Vocabulary
from spanqa.errors import require
from spanqa.runs.checkpoints import read_tensors, write_tensors
from spanqa.runs.records import (
    METRICS_FILE,
    RESTORE,
    SETTINGS_FILE,
    read_metrics,
    read_stored_settings,
)
from spanqa.runs.settings import RunSettings, deserialize_settings, serialize_settings

BUNDLED = Path(__file__).with_name(f"bundled{EXPORT_SUFFIX}")
GENERAL = Path(__file__).with_name("general.npz")


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings_path = path / SETTINGS_FILE
        self.vocabulary_path = path / "vocabulary.npz"
        self.metrics_path = path / METRICS_FILE
        self.resume_path = path / "resume.safetensors"
        self.log_path = path / "log.txt"
        self.lock_path = path / ".lock"

    def get_checkpoint_path(self, step: int) -> Path:
        """The averaged weights after that many optimiser steps."""
        return self.path / f"step-{step}.safetensors"

    def initialize(
        self, settings: RunSettings, vocabulary: Vocabulary, launch: dict[str, Any]
    ) -> None:
        with open_atomic(self.vocabulary_path) as file:
            VOCABULARY_SERIALIZER.write(file, vocabulary)
        # Written last: a directory with settings has everything that a run starts from.
        write_json(self.settings_path, serialize_settings(settings) | {"launch": launch})

    def update_training(self, changes: dict[str, Any]) -> None:
        """In this order, so that a crash never leaves the run finished under a larger budget."""
        if metrics := self.read_metrics():
            write_json(self.metrics_path, metrics | {"finished": False})
        stored = read_stored_settings(self.settings_path)
        write_json(self.settings_path, stored | {"training": stored["training"] | changes})

    def read_settings(self) -> RunSettings:
        return deserialize_settings(read_stored_settings(self.settings_path), self.settings_path)

    def read_launch(self) -> dict[str, Any]:
        return read_stored_settings(self.settings_path)["launch"]

    def read_vocabulary(self) -> Vocabulary:
        return VOCABULARY_SERIALIZER.read(self.vocabulary_path, RESTORE)

    def write_weights(self, path: Path, tensors: dict[str, Tensor], extra: dict[str, Any]) -> None:
        write_tensors(path, tensors, extra | {"run_fingerprint": self._compute_fingerprint()})

    def read_weights(self, path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Older files have no fingerprint, and the oldest no extra values at all."""
        tensors, extra = read_tensors(path)
        with translate_parse_errors(path, RESTORE):
            extra = dict(extra or {})
        require(
            extra.get("run_fingerprint") in (None, self._compute_fingerprint()),
            f"{path} was trained with another {self.settings_path.name} or "
            f"{self.vocabulary_path.name} than those beside it. Restore the originals.",
        )
        return tensors, extra

    def _compute_fingerprint(self) -> str:
        """Of the stored values that give the weights their meaning, so no release changes it."""
        stored = read_json(self.settings_path)
        limits = [stored["training"].get(key) for key in ("max_ans_len", "para_limit")]
        values = (
            stored["model"],
            stored["abstains"],
            limits,
            compute_fingerprint(self.vocabulary_path),
        )
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]

    def read_metrics(self) -> dict[str, Any]:
        return read_metrics(self.path)

    def write_metrics(
        self, finished: bool, best: dict[str, float], evaluations: list[dict[str, float]]
    ) -> None:
        write_json(
            self.metrics_path, {"finished": finished, "best": best, "evaluations": evaluations}
        )

    def keep_checkpoints(self, steps: set[int]) -> None:
        """Delete the other checkpoints. A copy that the user has renamed stays."""
        for path in self.path.iterdir():
            match = re.fullmatch(r"step-(\d+)\.safetensors", path.name)
            if match and int(match[1]) not in steps:
                path.unlink()


def find_checkpoint(path: Path) -> tuple[RunDirectory, Path]:
    """Resolve a run directory, meaning its best checkpoint, or one checkpoint in it."""
    example = (
        "Name a run, such as save/train/NAME-01, a step-N.safetensors in it, an export, or a "
        "Hugging Face model as OWNER/NAME."
    )
    require(path.exists(), f"{path} does not exist. {example}")
    directory = RunDirectory(path if path.is_dir() else path.parent)
    require(directory.settings_path.is_file(), f"{path} is not part of a run directory. {example}")
    directory.read_settings()  # A newer format is named before anything else can go wrong.
    if not path.is_dir():
        require(
            path.suffix == ".safetensors" and path != directory.resume_path,
            f"{path} is not a checkpoint. {example}",
        )
        return directory, path
    metrics = directory.read_metrics()
    require(metrics, f"{path} has no checkpoint yet. Continue it with train --resume.")
    return directory, directory.get_checkpoint_path(int(metrics["best"]["step"]))


def resolve_run(path: Path | None) -> Path:
    """None means the bundled model. A shipped model's name yields to a user's run of that name."""
    if path is None:
        return BUNDLED
    shipped = {model.stem: model for model in (BUNDLED, GENERAL)}.get(str(path))
    if shipped is None or (path / SETTINGS_FILE).exists() or is_hub_model(path):
        return path
    return shipped


def is_export(path: Path) -> bool:
    return path.suffix.lower() == EXPORT_SUFFIX and path.is_file()


def is_hub_model(path: Path) -> bool:
    """A Hugging Face directory, or OWNER/NAME. A mistyped path must not be sent to the hub."""
    if path.exists():
        return (path / "config.json").is_file() and not RunDirectory(path).settings_path.exists()
    is_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix(), re.ASCII)
    is_ours = re.search(rf"(-0\d|\{EXPORT_SUFFIX}|\.safetensors)$", path.name, re.IGNORECASE)
    if not is_name or is_ours or path.parent.exists():
        return False
    directories = [entry.name for entry in Path().iterdir() if entry.is_dir()]
    return not get_close_matches(path.parts[0], ["save", "train", *directories], cutoff=0.8)


def list_numbered_directories(parent: Path, name: str) -> dict[int, Path]:
    matches = (re.fullmatch(rf"{re.escape(name)}-(\d\d+)", path.name) for path in parent.glob("*"))
    return {int(match[1]): parent / match[0] for match in matches if match}


def create_numbered_directory(parent: Path, name: str) -> Path:
    """Create NAME-01, or the number after the highest so far."""
    parent.mkdir(parents=True, exist_ok=True)
    number = max(list_numbered_directories(parent, name), default=0)
    while True:
        number += 1
        path = parent / f"{name}-{number:02d}"
        try:
            path.mkdir()  # Atomic, so two commands started together never share a directory.
        except FileExistsError:
            continue
        return path


def find_newest_directory(parent: Path, name: str) -> Path | None:
    directories = list_numbered_directories(parent, name)
    return directories[max(directories)] if directories else None
