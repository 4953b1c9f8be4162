"""Muon: momentum, orthogonalised, for matrices (Jordan et al., 2024).

torch.optim.Muon works on one matrix at a time, and always in bf16, which most CPUs only emulate.
"""

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# The typical size of an AdamW update, so that one learning rate serves both (Liu et al., 2025).
UPDATE_SIZE = 0.2


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring every singular value near 1: (count, rows, columns) -> the same."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalize(matrices.mT, dtype).mT.contiguous()
    a, b, c = NEWTON_SCHULZ
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(dtype).contiguous()
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Muon(torch.optim.Optimizer):
    found_inf: Tensor  # Set by optimizers.step_optimizers.

    def __init__(
        self, matrices: list[nn.Parameter], lr: float, weight_decay: float, bf16: bool
    ) -> None:
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        groups = [{"params": [m for m in matrices if m.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = torch.bfloat16 if bf16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        is_finite = 1 - self.found_inf
        decay = 1 - (1 - MOMENTUM) * is_finite
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"] * is_finite
            for matrix in matrices:
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            gradients = [matrix.grad for matrix in matrices]
            torch._foreach_mul_(momenta, decay)
            torch._foreach_add_(momenta, gradients, alpha=1 - MOMENTUM)
            ahead = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)  # Nesterov's.
            scale = UPDATE_SIZE * max(matrices[0].shape) ** 0.5
            updates = orthogonalize(ahead, self.dtype).mul_(rate * scale).unbind()
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            torch._foreach_sub_(matrices, updates)
