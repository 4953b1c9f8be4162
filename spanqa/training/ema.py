import copy

import torch
from torch import Tensor, nn

from spanqa.models.base import Model
from spanqa.training.optimizers import list_trainable


class ModelEMA:
    """An exponential moving average of a model's trainable weights, kept as a second model."""

    def __init__(self, model: Model, decay: float) -> None:
        # The copy shares the buffers, frozen vectors among them, and the frozen parameters.
        frozen = [parameter for parameter in model.parameters() if not parameter.requires_grad]
        shared = {id(tensor): tensor for tensor in (*model.buffers(), *frozen)}
        self.model = copy.deepcopy(model, shared).eval()
        for module in self.model.modules():
            if isinstance(module, nn.LSTM):
                module.flatten_parameters()  # Copying splits the buffer that cuDNN needs whole.
        self.decay = decay
        self.averages: list[Tensor] = [*list_trainable(self.model)]
        self.weights: list[Tensor] = [*list_trainable(model)]
        self.rate = self.weights[0].new_zeros(())  # 1 - the current decay

    def set_step(self, step: int) -> None:
        """`step` counts from 0. The decay starts low, to forget the random start quickly."""
        self.rate.fill_(1 - min(self.decay, (1 + step) / (10 + step)))

    @torch.no_grad()
    def update(self, is_enabled: Tensor) -> None:
        rate = self.rate * is_enabled
        if rate.is_cpu:  # One pass and no copy, but reading the rate would stall a GPU.
            torch._foreach_lerp_(self.averages, self.weights, float(rate))
            return
        changes = torch._foreach_sub(self.weights, self.averages)
        torch._foreach_mul_(changes, rate)
        torch._foreach_add_(self.averages, changes)
