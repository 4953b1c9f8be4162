"""The training loop and its budget."""

import logging
import time
from contextlib import suppress

import torch
from torch import Tensor

from spanqa.errors import require
from spanqa.evaluation.evaluate import format_headlines
from spanqa.evaluation.tensorboard import TensorBoardLogger
from spanqa.inference.predictor import StopRequested
from spanqa.runs.directory import RunDirectory
from spanqa.runs.settings import get_flags
from spanqa.training.checkpoint_manager import CheckpointManager, TrainerState
from spanqa.training.data_loader import TrainDataLoader
from spanqa.training.evaluator import Evaluator
from spanqa.training.optimizers import get_learning_rate
from spanqa.training.step import TrainStep

log = logging.getLogger(__name__)

# Reading a loss waits for the GPU, so losses are read in groups.
STEPS_PER_REPORT = 25
DIVERGED_NLL = 50  # A uniform guess over 400 tokens has 12.


class Trainer:
    def __init__(
        self,
        train_step: TrainStep,
        data_loader: TrainDataLoader,
        evaluator: Evaluator,
        directory: RunDirectory,
    ) -> None:
        self.train_step, self.data_loader, self.evaluator = train_step, data_loader, evaluator
        self.config, self.distributed = train_step.config, train_step.distributed
        self.directory, self.checkpoints = directory, CheckpointManager(directory, train_step)
        # A loaded model is scored first, and stays the best unless training improves on it.
        self.state = TrainerState(evaluation_due=evaluator.args.load_path is not None)
        if directory.resume_path.exists():
            self.state = self.checkpoints.restore_state()
            self.state.finished &= self.is_done  # The budget may have grown.
            self.checkpoints.publish(self.state)  # The last process may have died before it could.
            log.info(f"Resuming at step {self.state.step}")

    @property
    def budget_used(self) -> float:
        steps_per_epoch = self.data_loader.steps_per_epoch
        return self.config.get_budget_used(self.state.step, steps_per_epoch, self.state.minutes)

    @property
    def is_done(self) -> bool:
        history = self.checkpoints.history
        is_stalled = history.evaluations and 0 < self.config.patience <= history.num_stalled
        return self.budget_used >= 1 or bool(is_stalled)

    def train(self) -> None:
        """Train until the run is finished or asked to stop. Either way its state is saved."""
        state, losses, stop_requested = self.state, [], self.evaluator.stop_requested
        start_time = time.monotonic() - 60 * state.minutes
        log_directory = self.directory.path if self.distributed.is_main_process else None
        with TensorBoardLogger(log_directory, state.examples) as logger:
            logger.add_hparams(get_flags(self.evaluator.run.settings))
            if state.evaluation_due:
                self._evaluate_and_save(logger)
            if state.finished or state.evaluation_due:
                return
            for micro_batches, weight, size in self.data_loader.iterate_from(state.step):
                rate = get_learning_rate(self.config, state.step, self.budget_used)
                losses.append(self.train_step.run(micro_batches, state.step, rate, weight))
                state.step += 1
                state.examples += size
                minutes = (time.monotonic() - start_time) / 60
                state.minutes, stop = self.distributed.reduce_max(minutes, stop_requested())
                is_last = self.budget_used >= 1

                if len(losses) == STEPS_PER_REPORT or is_last:
                    self._report(losses, rate, logger)
                    losses = []
                if is_last or state.examples % self.config.eval_steps < size:
                    self._evaluate_and_save(logger)
                elif stop:
                    self.checkpoints.save_state(state)
                if state.finished or state.evaluation_due or stop:
                    return

    def _evaluate_and_save(self, logger: TensorBoardLogger) -> None:
        """An evaluation can take minutes, so a stop defers it until the run resumes."""
        state, history = self.state, self.checkpoints.history
        state.evaluation_due = True
        if not history.evaluations:
            # So a checkpoint without a resume file is never the result of a crash.
            self.checkpoints.save_state(state)
        with suppress(StopRequested):
            metrics = self.evaluator.evaluate(logger, state.examples)
            if state.step:
                self._check_loss("dev", metrics.get("NLL", 0))
            position = {"step": state.step, "examples": state.examples, "minutes": state.minutes}
            history.evaluations.append(position | metrics)
            log.info(f"Dev: {format_headlines(position | metrics)}")
            self.checkpoints.save_checkpoint(state.step, self.evaluator.run)
            state.evaluation_due, state.finished = False, self.is_done
            if state.finished and self.budget_used < 1:
                log.info(f"Stopping early: no gain in {self.config.patience} evaluations.")
        self.checkpoints.save_state(state)

    def _report(self, losses: list[Tensor], rate: float, logger: TensorBoardLogger) -> None:
        values, step = torch.stack(losses).cpu(), self.state.step
        skipped_count = int(values[:, 0].isnan().sum())
        means = dict(zip(self.train_step.loss_names, values.nanmean(0).tolist(), strict=True))
        require(
            skipped_count < min(STEPS_PER_REPORT, step),
            f"The gradient was not finite in the {skipped_count} steps up to step {step}. "
            "Train again with a lower --lr, or with --precision fp32.",
        )
        if skipped_count:
            log.warning(f"Skipped {skipped_count} non-finite updates up to step {step}.")
        self._check_loss("training", means["NLL"])
        self.data_loader.show_loss(means["NLL"])
        logger.add_scalars("train", self.state.examples, means | {"LR": rate})

    def _check_loss(self, split: str, nll: float) -> None:
        require(
            not nll > DIVERGED_NLL,
            f"Training diverged: the {split} NLL is {nll:.3g} at step {self.state.step}. "
            "Train again with a lower --lr.",
        )
