"""What a run will train on and start from. Mistakes are refused here, before any is written."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from spanqa.args import TrainArgs
from spanqa.data.batches import check_compatible
from spanqa.data.features import NO_ANSWER, NO_LABEL, Features, get_features_path
from spanqa.data.limits import INFERRED_LIMITS, infer_length_limits
from spanqa.data.npz import compute_fingerprint
from spanqa.data.selection import Selection, sample_rows, select_for_training
from spanqa.data.vectors import VECTORS_FILE, WordVectors
from spanqa.data.vocabulary import Vocabulary
from spanqa.errors import require
from spanqa.models import ARCHITECTURES
from spanqa.runs.checkpoints import compute_checksum
from spanqa.runs.directory import RunDirectory, find_newest_directory
from spanqa.runs.hub import read_hub_model
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.loading import load_run
from spanqa.runs.settings import RunSettings
from spanqa.training.distillation import fingerprint_teachers
from spanqa.training.resuming import LOAD_PATH, check_complete, check_resumable
from spanqa.training.vocabulary_extension import extend_vocabulary

TEACHER = "--teacher"


class Plan(NamedTuple):
    settings: RunSettings
    vocabulary: Vocabulary
    features: Features
    selection: Selection
    dev: Features
    source: LoadedModel | None  # from --load_path or --encoder
    teachers: list[LoadedModel]
    resumed: RunDirectory | None


def plan_run(args: TrainArgs) -> Plan:
    features = Features.load(args.data_dir, "train")
    newest = find_newest_directory(args.save_dir / "train", args.name) if args.resume else None
    resumed = RunDirectory(newest) if newest else None
    if resumed:
        check_complete(resumed)
    started = resumed if resumed and resumed.settings_path.exists() else None
    source = _load_source_model(args, has_weights=bool(started and started.resume_path.exists()))
    teachers = list(map(load_run, args.teacher))
    for teacher in teachers:
        check_compatible(features, teacher.vocabulary, teacher.settings.model)

    training = infer_length_limits(
        args.training, features, source.settings.training if source else None
    )
    if started:  # What followed the data stays as the run first found it.
        stored = started.read_settings().training
        names = [name for name in INFERRED_LIMITS if getattr(args.training, name) is None]
        training = replace(training, **{name: getattr(stored, name) for name in names})

    paths = [get_features_path(args.data_dir, split) for split in ("train", "dev")]
    has_dev = paths[1].exists()
    selection = select_for_training(features, training, needs_dev=not has_dev)
    left_out = "; ".join(selection.describe_left_out(features))
    require(len(selection.kept), f"No question is left to train on: {left_out}.")
    dev = Features.load(args.data_dir, "dev") if has_dev else features.take(selection.dev)
    if training.max_eval_samples:
        dev = dev.take(sample_rows(np.arange(len(dev)), training.max_eval_samples))
    require(
        (dev.spans != NO_LABEL).any(),
        "The dev split has no answers. Run setup_data with a labelled --dev_file.",
    )

    abstains = training.use_squad_v2
    if abstains is None:
        abstains = bool((features.spans[selection.kept] == NO_ANSWER).any())
    files = [path for path in (*paths, args.data_dir / VECTORS_FILE) if path.exists()]
    fingerprints = {path.name: compute_fingerprint(path) for path in files}
    if teachers:
        fingerprints[TEACHER] = fingerprint_teachers(teachers, fingerprints[paths[0].name])
    if source and args.load_path:
        fingerprints[LOAD_PATH] = compute_checksum(source.model.state_dict())
    if started:
        vocabulary = started.read_vocabulary()
    elif source:
        vocabulary = extend_vocabulary(source, features, WordVectors.load(args.data_dir))
    else:
        vocabulary = Vocabulary.build(features, WordVectors.load(args.data_dir))
    training = ARCHITECTURES[args.model.architecture].complete_training_config(training, vocabulary)
    settings = RunSettings(args.model, training, abstains, fingerprints)
    if started:
        check_resumable(started, settings, len(selection.kept))
    for split in (features, dev):
        check_compatible(split, vocabulary, args.model)
    return Plan(settings, vocabulary, features, selection, dev, source, teachers, resumed)


def _load_source_model(args: TrainArgs, has_weights: bool) -> LoadedModel | None:
    """has_weights: whether the run has its own already, and so needs no download."""
    if args.load_path:
        torch.manual_seed(args.training.seed)  # For the layers that it lacks.
        return load_run(args.load_path, allow_partial=True)
    if has_weights:
        return None
    name = args.model.get_pretrained_name()
    require(
        name or not args.training.lora_rank,
        "--lora_rank adapts trained weights. Add --load_path or --preset transformer.",
    )
    torch.manual_seed(args.training.seed)  # For the new head.
    return read_hub_model(name, needs_head=False) if name else None
