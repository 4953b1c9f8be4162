"""Adadelta (Zeiler, 2012).

torch.optim.Adadelta cannot skip an update unless the host reads the gradient first.
"""

import torch
from torch import Tensor, nn

RHO, EPSILON = 0.9, 1e-6


def compute_roots(mean_squares: list[Tensor]) -> list[Tensor]:
    roots = list(torch._foreach_add(mean_squares, EPSILON))
    torch._foreach_sqrt_(roots)
    return roots


def accumulate_squares(mean_squares: list[Tensor], values: list[Tensor], rho: Tensor) -> None:
    torch._foreach_mul_(mean_squares, rho)
    torch._foreach_addcmul_(mean_squares, values, values, 1 - RHO)


class Adadelta(torch.optim.Optimizer):
    found_inf: Tensor  # Set by optimizers.step_optimizers.

    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        for parameter in parameters:
            self.state[parameter] = {
                name: torch.zeros_like(parameter) for name in ("square_avg", "acc_delta")
            }

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        weights, is_finite = group["params"], 1 - self.found_inf
        gradients = [weight.grad for weight in weights]
        if group["weight_decay"]:
            decay_terms = torch._foreach_mul(weights, group["weight_decay"] * is_finite)
            gradients = list(torch._foreach_add(gradients, decay_terms))
        gradient_squares = [self.state[weight]["square_avg"] for weight in weights]
        delta_squares = [self.state[weight]["acc_delta"] for weight in weights]
        rho = 1 - (1 - RHO) * is_finite

        accumulate_squares(gradient_squares, gradients, rho)
        deltas = compute_roots(delta_squares)
        torch._foreach_div_(deltas, compute_roots(gradient_squares))
        torch._foreach_mul_(deltas, gradients)
        accumulate_squares(delta_squares, deltas, rho)
        torch._foreach_mul_(deltas, group["lr"])
        torch._foreach_sub_(weights, deltas)
