"""Low-rank adaptation (Hu et al., 2021): training a small update to each frozen weight matrix."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

ORIGINAL_SUFFIX = "parametrizations.weight.original"


class LowRankUpdate(nn.Module):
    def __init__(self, output_size: int, input_size: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, input_size) * input_size**-0.5)
        self.up = nn.Parameter(torch.zeros(output_size, rank))

    def forward(self, weight: Tensor) -> Tensor:
        """(output_size, input_size) -> the same."""
        return weight + self.up @ self.down


def apply_factored(layer: Any, inputs: Tensor) -> Tensor:
    """layer.weight would give the same result, but its gradient costs another matrix product."""
    weight = layer.parametrizations.weight
    update = F.linear(F.linear(inputs, weight[0].down), weight[0].up)
    return F.linear(inputs, weight.original, layer.bias) + update


def add_lora(model: nn.Module, rank: int) -> None:
    """Embeddings are frozen. Biases, norms and matrices of at most that rank train in full."""
    for module in list(model.modules()):
        if isinstance(module, nn.Embedding):
            module.requires_grad_(False)
        elif type(module) is nn.Linear and min(module.weight.shape) > rank:
            update = LowRankUpdate(module.out_features, module.in_features, rank)
            module.weight.requires_grad_(False)
            parametrize.register_parametrization(module, "weight", update)
            module.forward = partial(apply_factored, module)  # type: ignore[method-assign]


@torch.no_grad()
def merge_lora(model: nn.Module) -> dict[str, Tensor]:
    """The state dict of the same model without LoRA, so that a checkpoint needs none to load."""
    weights: dict[str, Any] = {}
    for name, tensor in model.state_dict().items():
        if name.endswith(ORIGINAL_SUFFIX):
            prefix = name.removesuffix(ORIGINAL_SUFFIX)
            weights[f"{prefix}weight"] = model.get_submodule(prefix.rstrip(".")).weight
        elif ".parametrizations." not in name:
            weights[name] = tensor
    return weights
