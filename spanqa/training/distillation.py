"""A teacher's scores for the training split: computed once, and kept in parts."""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from spanqa.args import TrainArgs
from spanqa.data.buckets import cut
from spanqa.data.features import NO_ANSWER, Features
from spanqa.data.files import open_atomic
from spanqa.data.targets import TEACHER_SERIALIZER, TeacherScores
from spanqa.devices import use_bf16
from spanqa.inference.decoding import SpanLogProbs
from spanqa.inference.predictor import Predictor
from spanqa.runs.checkpoints import compute_checksum
from spanqa.runs.loaded_model import LoadedModel
from spanqa.training.distributed import DistributedContext

log = logging.getLogger(__name__)

QUESTIONS_PER_PART = 1024
NO_WAIT, NO_TIMEOUT = 0, -1


def fingerprint_teachers(teachers: Sequence[LoadedModel], train_fingerprint: str) -> str:
    """By content, so that a teacher can be moved, and one that has trained on is another."""
    members = sorted(
        (
            compute_checksum(run.model.state_dict()),
            run.settings.training.para_limit,
            run.settings.abstains,
        )
        for run in teachers
    )
    return hashlib.sha256(json.dumps([members, train_fingerprint]).encode()).hexdigest()[:16]


def compute_teacher_scores(
    teachers: Sequence[LoadedModel],
    features: Features,
    identity: str,
    args: TrainArgs,
    distributed: DistributedContext,
) -> TeacherScores:
    """Processes that want the same scores, under torchrun or not, divide the parts among them."""
    directory = args.save_dir / "teachers" / identity
    directory.mkdir(parents=True, exist_ok=True)
    parts = {
        directory / f"{rows[0]}-{rows[-1]}.npz": rows
        for rows in cut(np.arange(len(features)), QUESTIONS_PER_PART)
    }
    done = sum(len(rows) for path, rows in parts.items() if path.exists())
    log.info(f"{directory} holds the teacher's scores for {done:,} of {len(features):,} questions.")
    if done < len(features):
        runs = [
            replace(r, model=r.model.to(distributed.device), device=distributed.device)
            for r in teachers
        ]
        bf16 = use_bf16(args.precision, distributed.device)
        predictor = Predictor(runs, num_workers=0, progress_label=None, bf16=bf16)
        collators = predictor.build_collators(features)
        shown = {
            "unit": " questions",
            "initial": done,
            "disable": not distributed.is_main_process or None,
        }
        with tqdm(desc="teaching", total=len(features), **shown) as bar:
            for timeout in (NO_WAIT, NO_TIMEOUT):
                for path, rows in parts.items():
                    with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout):
                        if not path.exists():
                            questions = slice(rows[0], rows[-1] + 1)
                            _write_part(
                                predictor.predict_log_probs(features, questions, collators), path
                            )
                            bar.update(len(rows))
        for run in runs:
            run.model.cpu()  # The student needs the GPU's memory.
    scores = TeacherScores.concatenate(
        [TEACHER_SERIALIZER.read(path, "Delete it.") for path in parts]
    )
    if not any(run.settings.abstains for run in teachers):  # They would teach it to guess.
        scores.set_unanswerable(np.flatnonzero(features.spans[:, 0] == NO_ANSWER))
    return scores


def _write_part(scores: SpanLogProbs, path: Path) -> None:
    with open_atomic(path) as file:
        TEACHER_SERIALIZER.write(file, TeacherScores.keep_best(scores.log_probs))
