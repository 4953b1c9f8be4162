"""Optimisers and their learning-rate schedules."""

import warnings
from typing import Any

from torch import Tensor, nn, optim

from spanqa.args import TrainingConfig
from spanqa.models.base import Model
from spanqa.training.adadelta import Adadelta
from spanqa.training.muon import Muon

BETAS = (0.9, 0.98)
DECAY_SHARE = 0.7


def list_trainable(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def build_optimizers(
    model: Model, config: TrainingConfig, bf16: bool = False
) -> list[optim.Optimizer]:
    """Each trainable parameter belongs to one of them."""
    weights, rate, decay = list_trainable(model), config.learning_rate, config.l2_wd
    options: dict[str, Any] = {"fused": True, "capturable": weights[0].is_cuda}
    if config.optimizer == "adadelta":
        return [Adadelta(weights, rate, decay)]
    if config.optimizer == "adam":
        return [optim.Adam(weights, rate, weight_decay=decay, **options)]
    if config.optimizer == "adamw":
        return [optim.AdamW(weights, rate, BETAS, weight_decay=decay, **options)]
    matrices = [matrix for matrix in model.list_muon_parameters() if matrix.requires_grad]
    others = [weight for weight in weights if all(weight is not matrix for matrix in matrices)]
    adamw = [optim.AdamW(others, rate, BETAS, weight_decay=0, **options)] if others else []
    return [*adamw, Muon(matrices, rate, decay, bf16)] if matrices else [*adamw]


def step_optimizers(optimizers: list[optim.Optimizer], rate: Tensor, is_finite: Tensor) -> None:
    """Unless is_finite, the gradients must be zero, and no weight or moment changes.

    found_inf is how GradScaler tells a fused optimiser to skip an update without a host sync.
    """
    for optimizer in optimizers:
        vars(optimizer)["found_inf"] = (~is_finite).float()
        for group in optimizer.param_groups:
            group["lr"] = rate
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            optimizer.step()


def get_learning_rate(config: TrainingConfig, step: int, budget_used: float) -> float:
    """The rate for `step`, counted from 0, with that share of the budget gone."""
    if config.optimizer in ("adadelta", "adam"):
        return config.learning_rate
    warm_up = (step + 1) / max(config.warmup_steps, 1)
    return config.learning_rate * max(0, min(1, warm_up, (1 - budget_used) / DECAY_SHARE))
