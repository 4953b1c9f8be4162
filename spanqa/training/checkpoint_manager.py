"""A run's checkpoints and resume file: writing, restoring and pruning them."""

from dataclasses import dataclass

from spanqa.data.files import translate_parse_errors
from spanqa.runs.decoding_config import serialize_decoding
from spanqa.runs.directory import RunDirectory
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.records import RESTORE
from spanqa.training.history import History
from spanqa.training.lora import merge_lora
from spanqa.training.step import TrainStep

STATE_KEYS = ("step", "examples", "minutes", "finished", "evaluation_due")


@dataclass
class TrainerState:
    """The schedule and the order of the data follow from these."""

    step: int = 0
    examples: int = 0
    minutes: float = 0.0
    finished: bool = False
    evaluation_due: bool = False


class CheckpointManager:
    """Every process calls these methods, and only the main one writes."""

    def __init__(self, directory: RunDirectory, train_step: TrainStep) -> None:
        self.directory, self.train_step = directory, train_step
        self.is_main_process = train_step.distributed.is_main_process
        self.history = History(train_step.config.metric_name)

    def save_checkpoint(self, step: int, run: LoadedModel) -> None:
        if self.is_main_process:
            path, extra = self.directory.get_checkpoint_path(step), serialize_decoding(run.decoding)
            self.directory.write_weights(path, merge_lora(run.model), extra)

    def save_state(self, state: TrainerState) -> None:
        tensors = self.train_step.state_dict()
        if self.is_main_process:
            progress = {key: getattr(state, key) for key in STATE_KEYS}
            extra = {"progress": progress, "evaluations": self.history.evaluations}
            self.directory.write_weights(self.directory.resume_path, tensors, extra)
        self.publish(state)

    def restore_state(self) -> TrainerState:
        tensors, extra = self.directory.read_weights(self.directory.resume_path)
        with translate_parse_errors(self.directory.resume_path, RESTORE, RuntimeError):
            self.train_step.load_state_dict(tensors)
            state = TrainerState(**extra["progress"])
            self.history.evaluations = extra["evaluations"]
        return state

    def publish(self, state: TrainerState) -> None:
        """Record the best checkpoint, and only then delete the surplus ones."""
        history, max_checkpoints = self.history, self.train_step.config.max_checkpoints
        if self.is_main_process and history.evaluations:
            self.directory.write_metrics(state.finished, history.best, history.evaluations)
            self.directory.keep_checkpoints(history.select_steps_to_keep(max_checkpoints))
