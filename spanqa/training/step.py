"""One optimiser step, and the state that it changes."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from spanqa.args import TrainingConfig
from spanqa.data.batches import Batch
from spanqa.models.base import Model
from spanqa.runs.weights import load_weights
from spanqa.training.cuda_graphs import GraphedFunction
from spanqa.training.distributed import DistributedContext
from spanqa.training.ema import ModelEMA
from spanqa.training.optimizers import build_optimizers, list_trainable, step_optimizers
from spanqa.training.threaded_backward import ThreadedBackward
from spanqa.util import get_random_state, set_random_state


class TrainStep:
    def __init__(
        self,
        model: Model,
        config: TrainingConfig,
        distributed: DistributedContext,
        bf16: bool,
        cuda_graphs: bool = False,
    ) -> None:
        self.model = model.to(distributed.device).train()
        self.config, self.distributed, self.bf16 = config, distributed, bf16
        self.parameters = list_trainable(model)
        distributed.broadcast(self.parameters)
        self.optimizers = build_optimizers(model, config, bf16)
        self.ema = ModelEMA(model, config.ema_decay)
        # Gradients are views of one tensor, so summing, checking and clipping are one call each.
        sizes = [parameter.numel() for parameter in self.parameters]
        self.gradient = torch.zeros(sum(sizes), device=distributed.device)
        self.gradient_views = list(map(Tensor.view_as, self.gradient.split(sizes), self.parameters))
        for parameter, view in zip(self.parameters, self.gradient_views, strict=True):
            parameter.grad = view
        # A tensor, because a CUDA graph would freeze a Python number.
        self.learning_rate = torch.zeros((), device=distributed.device)

        self.loss_names: list[str] = []  # Known after the first step.

        self.threaded_backward = ThreadedBackward(
            model, self._compute_losses, self._compute_gradients
        )
        self.backward: Callable[[Batch], Tensor] = self._backward
        self.update: Callable[[], Tensor] = self._update
        if cuda_graphs:
            self.backward, self.update = (
                GraphedFunction(self.backward),
                GraphedFunction(self.update),
            )

    def run(
        self, micro_batches: list[Batch], step: int, learning_rate: float, weight: float
    ) -> Tensor:
        """Return the mean of each of loss_names, or NaN if the update was skipped.

        Nothing waits for the GPU.

        micro_batches: this process's share of one batch. A GPU takes it whole.
        weight: each example's factor in the loss, 1 / global batch size.
        """
        self.gradient.zero_()
        if self.threaded_backward.is_faster(micro_batches):
            losses = []
            for micro_batch_losses, gradients in self.threaded_backward(micro_batches):
                torch._foreach_add_(self.gradient_views, gradients)
                losses.append(micro_batch_losses)
        else:
            losses = list(map(self.backward, micro_batches))
        self.distributed.all_reduce(self.gradient.mul_(weight))
        self.learning_rate.fill_(learning_rate)
        self.ema.set_step(step)
        return torch.where(self.update(), torch.cat(losses).mean(0), torch.nan)

    def _compute_losses(self, batch: Batch) -> Tensor:
        """(batch, len(loss_names)). The first column is trained on, and the others are logged."""
        # Threads and CUDA graphs would share the cache of cast weights.
        with torch.autocast(
            self.distributed.device.type, torch.bfloat16, self.bf16, cache_enabled=False
        ):
            output = self.model(batch)
        loss, config = output.loss(batch.spans), self.config
        if batch.targets is not None:
            taught = output.compute_teacher_loss(batch.targets, config.teacher_temperature)
            loss = loss.lerp(taught, config.teacher_weight)
        auxiliary = output.auxiliary_losses or {}
        logged = [output.compute_nll(batch.spans), *auxiliary.values()]
        self.loss_names = ["loss", "NLL", *(f"{name}_loss" for name in auxiliary)]
        return torch.stack([sum(auxiliary.values(), loss), *map(Tensor.detach, logged)], 1)

    def _compute_gradients(self, losses: Tensor) -> tuple[Tensor, ...]:
        """One for each parameter, with zeros for those that were not used."""
        return torch.autograd.grad(losses[:, 0].sum(), self.parameters, materialize_grads=True)

    def _backward(self, batch: Batch) -> Tensor:
        losses = self._compute_losses(batch)
        torch._foreach_add_(self.gradient_views, self._compute_gradients(losses))
        return losses.detach()

    def _update(self) -> Tensor:
        """Clip and apply the gradient. If it is not finite, change nothing and return False."""
        norm = self.gradient.norm()
        is_finite = norm.isfinite()
        scale = (self.config.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        self.gradient.mul_(scale).nan_to_num_(0)  # All zeros if the norm is not finite.
        step_optimizers(self.optimizers, self.learning_rate, is_finite)
        self.ema.update(is_finite)
        return is_finite

    def state_dict(self) -> dict[str, Tensor]:
        """Every process must call this, since each has its own random state."""
        device = self.distributed.device
        groups: dict[str, Mapping[Any, Tensor]] = {
            "model": self.model.state_dict(),
            "average": self.ema.model.state_dict(),
            f"random.{device.type}": dict(
                enumerate(self.distributed.gather(get_random_state(device)))
            ),
        }
        moments = ChainMap(*(dict(optimizer.state) for optimizer in self.optimizers))
        for name, parameter in self.model.named_parameters():
            groups[f"optimizer.{name}"] = moments.get(parameter, {})
        return {f"{group}/{key}": value for group in groups for key, value in groups[group].items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, tensor in state.items():
            group, key = name.split("/")
            groups[group][key] = tensor
        load_weights(self.model, groups["model"], "The run's resume file")
        self.ema.model.load_state_dict(groups["average"])
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        for optimizer in self.optimizers:
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            moments = {i: groups[f"optimizer.{names[p]}"] for i, p in enumerate(parameters)}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        # On another kind of device, or in an added process, there is no state to continue.
        random_state = groups[f"random.{self.distributed.device.type}"].get(
            str(self.distributed.rank)
        )
        if random_state is not None:
            set_random_state(self.distributed.device, random_state)
