"""Starting or resuming a run: its directory, model and loop."""

import logging
import signal
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch
from filelock import FileLock, Timeout
from tqdm.contrib.logging import logging_redirect_tqdm

from spanqa.args import TrainArgs
from spanqa.data.batches import BatchCollator, Windows
from spanqa.data.files import remove_partial_files
from spanqa.data.targets import TeacherScores
from spanqa.devices import use_bf16
from spanqa.errors import UserError
from spanqa.models import Model, build_model
from spanqa.models.output import validate_output
from spanqa.runs.decoding_config import deserialize_decoding, serialize_decoding
from spanqa.runs.directory import RunDirectory, create_numbered_directory
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.records import read_stored_settings
from spanqa.runs.weights import load_weights
from spanqa.signals import defer_signals
from spanqa.training.data_loader import TrainDataLoader
from spanqa.training.distillation import compute_teacher_scores
from spanqa.training.distributed import DistributedContext
from spanqa.training.evaluator import Evaluator
from spanqa.training.lora import add_lora
from spanqa.training.plan import TEACHER, Plan, plan_run
from spanqa.training.provenance import describe_launch
from spanqa.training.resuming import STOPPING_FLAGS, check_resumable, find_changed_inputs
from spanqa.training.step import TrainStep
from spanqa.training.trainer import Trainer
from spanqa.training.vocabulary_extension import extend_weights
from spanqa.util import log_to_file

log = logging.getLogger(__name__)

LOCK_TIMEOUT_SECONDS = 10


def train(args: TrainArgs, distributed: DistributedContext) -> RunDirectory:
    """Train to the end and return the run's directory. SIGTERM and Ctrl-C save, then exit."""
    plan = plan_run(args)
    if args.config:
        stored = read_stored_settings(args.config)["features"]
        if changed := sorted(find_changed_inputs(stored, plan.settings.fingerprints)):
            log.warning(f"Not as in {args.config}: {', '.join(changed)}.")
    args = replace(args, training=plan.settings.training)
    with ExitStack() as stack:
        directory = distributed.gather(
            _open_directory(args, plan, distributed, stack) if distributed.is_main_process else None
        )[0]
        if directory.read_metrics().get("finished"):
            log.info(f"{directory.path} is already finished.")
            return directory
        if distributed.is_main_process:
            stack.enter_context(log_to_file(directory.log_path))
        stack.enter_context(logging_redirect_tqdm())
        identity = plan.settings.fingerprints.get(TEACHER)
        scores = (
            compute_teacher_scores(plan.teachers, plan.features, identity, args, distributed)
            if identity
            else None
        )
        received = stack.enter_context(defer_signals())
        trainer = _build_trainer(args, plan, scores, directory, distributed, lambda: bool(received))
        if not trainer.state.finished:
            trainer.train()
        if not trainer.state.finished:
            log.info(f"Stopped and saved at step {trainer.state.step}. Add --resume to continue.")
            raise SystemExit(128 + max(received, default=signal.SIGTERM))
    return directory


def _build_trainer(
    args: TrainArgs,
    plan: Plan,
    teacher: TeacherScores | None,
    directory: RunDirectory,
    distributed: DistributedContext,
    stop_requested: Callable[[], bool],
) -> Trainer:
    torch.manual_seed(args.training.seed)
    model, source = build_model(args.model, plan.vocabulary), plan.source
    if source:
        load_weights(model, extend_weights(plan.vocabulary, source), args.load_path, True)
    if args.training.lora_rank:
        add_lora(model, args.training.lora_rank)
    # Each process has the same weights, but its own dropout.
    torch.manual_seed(args.training.seed + 1 + distributed.rank)

    device = distributed.device
    cuda_graphs = args.cuda_graphs and device.type == "cuda"
    if cuda_graphs and distributed.size > 1:
        log.info("Training without CUDA graphs: they support a single process only.")
        cuda_graphs = False
    bf16 = use_bf16(args.precision, device)
    train_step = TrainStep(model, args.training, distributed, bf16, cuda_graphs)
    log.info(
        f"Training {directory.path} on {len(plan.selection.kept):,} questions: "
        f"{len(train_step.gradient):,} parameters, {distributed.size} x {device.type}, "
        f"{'bf16' if bf16 else 'fp32'}"
    )
    for line in plan.selection.describe_left_out(plan.features):
        log.info(f"Left out {line}")

    # The threshold and the calibration both rest on the margin over no answer.
    fitted = serialize_decoding(source.decoding) if source and plan.settings.abstains else {}
    if checkpoint := next(directory.path.glob("step-*.safetensors"), None):
        fitted = directory.read_weights(checkpoint)[1]
    decoding = deserialize_decoding(fitted, plan.settings)
    run = LoadedModel(plan.settings, plan.vocabulary, train_step.ema.model, decoding, device)
    held_out = plan.features.take(plan.selection.held_out)
    evaluator = Evaluator(run, plan.dev, held_out, args, distributed, stop_requested)
    collator = BatchCollator(plan.features, plan.vocabulary, args.model, device, teacher)
    _validate_model(run.model, collator, plan.selection.kept[:2])
    data_loader = TrainDataLoader(collator, plan.selection.kept, args, distributed)
    return Trainer(train_step, data_loader, evaluator, directory)


@torch.no_grad()
def _validate_model(model: Model, collator: BatchCollator, questions: np.ndarray) -> None:
    """On short windows of unequal lengths, so that the batch has padding."""
    windows = Windows.whole(collator.features, questions)
    lengths = np.minimum(windows.lengths, 3 + np.arange(len(questions)))
    batch = collator[windows._replace(lengths=lengths)].to(collator.device)
    validate_output(model(batch), batch.context.mask, type(model).__name__)


def _open_directory(
    args: TrainArgs, plan: Plan, distributed: DistributedContext, stack: ExitStack
) -> RunDirectory:
    """It stays locked until the stack closes."""
    directory = plan.resumed or RunDirectory(
        create_numbered_directory(args.save_dir / "train", args.name)
    )
    is_finished = directory.read_metrics().get("finished")
    if is_finished and directory.read_settings().training == args.training:
        return directory
    try:
        # A killed run's data workers hold its lock for a few seconds more.
        stack.enter_context(FileLock(directory.lock_path, timeout=LOCK_TIMEOUT_SECONDS))
    except Timeout:
        raise UserError(
            f"Another process is training {directory.path}. Stop it, or choose another --name."
        ) from None
    remove_partial_files(directory.path)
    if not directory.settings_path.exists():
        directory.initialize(plan.settings, plan.vocabulary, describe_launch(args, distributed))
    check_resumable(directory, plan.settings, len(plan.selection.kept))
    if directory.read_settings().training != args.training:
        directory.update_training({name: getattr(args.training, name) for name in STOPPING_FLAGS})
    return directory
