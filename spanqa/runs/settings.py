"""A run's settings, and their stored JSON form."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from spanqa.args import ModelConfig, TrainingConfig
from spanqa.data.files import check_version, translate_parse_errors
from spanqa.errors import require
from spanqa.models import ARCHITECTURES
from spanqa.runs.records import FORMAT_VERSION, RESTORE

# Each stored key is the name of a flag. A key that an older run lacks takes the flag's default.
TRAINING_KEYS = (
    "num_epochs max_steps max_minutes batch_size optimizer lr warmup_steps l2_wd lora_rank "
    "max_grad_norm ema_decay eval_steps metric_name patience max_checkpoints seed use_squad_v2 "
    "held_out crop_prob crop_size decoy_prob teacher_weight teacher_temperature para_limit "
    "ques_limit ans_limit max_ans_len use_windows max_train_samples max_eval_samples"
)


@dataclass(frozen=True)
class RunSettings:
    model: ModelConfig
    training: TrainingConfig
    abstains: bool
    fingerprints: dict[str, str]
    """Of each data file used in training, of the teacher and of the starting weights."""


def serialize_settings(settings: RunSettings) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "model": {"architecture": settings.model.architecture, **asdict(settings.model)},
        "training": {key: getattr(settings.training, key) for key in TRAINING_KEYS.split()},
        "abstains": settings.abstains,
        "features": settings.fingerprints,
    }


def get_flags(settings: RunSettings) -> dict[str, Any]:
    serialized = serialize_settings(settings)
    return serialized["model"] | serialized["training"]


def deserialize_settings(stored: dict[str, Any], source: Path) -> RunSettings:
    """Older runs also list the flags of the other architectures, which are ignored."""
    with translate_parse_errors(source, RESTORE, AttributeError):
        check_version(source, stored["format_version"], FORMAT_VERSION)
        architecture = stored["model"].get("architecture", "hybrid")
        model_files = " ".join(stored.get("launch", {}).get("model_file", ())) or "FILE"
        require(
            architecture in ARCHITECTURES,
            f"{source} is of the model {architecture!r}, which is not built in. Name its code "
            f"with --model_file {model_files}.",
        )
        config_class = ARCHITECTURES[architecture].config_class
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in stored["model"].items()
            if key in {field.name for field in fields(config_class)}
        }
        training = TrainingConfig(**stored["training"])
        return RunSettings(config_class(**values), training, stored["abstains"], stored["features"])
