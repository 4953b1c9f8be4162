"""What every model returns."""

from typing import NamedTuple

import torch
from torch import Tensor

from spanqa.errors import require


class Output(NamedTuple):
    """Decoding and ensembles use only the first two fields."""

    start: Tensor  # (batch, length): log-probabilities, where position 0 means no answer
    end: Tensor  # (batch, length)
    own_loss: Tensor | None = None  # (batch,): to train on in place of the NLL
    iterations: Tensor | None = None  # (batch,): passes made by a decoder that makes several
    attention: dict[str, Tensor] | None = None  # on request: each (batch, length, question length)
    auxiliary_losses: dict[str, Tensor] | None = None  # each (batch,): added, and logged by name

    def loss(self, spans: Tensor) -> Tensor:
        """Without the auxiliary losses: (batch, 2) -> (batch,)."""
        return self.compute_nll(spans) if self.own_loss is None else self.own_loss

    def compute_nll(self, spans: Tensor) -> Tensor:
        """Both pointers' negative log-likelihood, summed: (batch, 2) -> (batch,)."""
        return -(self.start.gather(1, spans[:, :1]) + self.end.gather(1, spans[:, 1:])).squeeze(1)

    def compute_teacher_loss(self, targets: Tensor, temperature: float) -> Tensor:
        """Both pointers' divergence from a teacher's: (batch, 2, length) -> (batch,).

        Softening shrinks the gradient by the temperature squared (Hinton et al., 2015).
        """
        student = (torch.stack([self.start, self.end], 1) / temperature).log_softmax(-1)
        teacher = (targets / temperature).softmax(-1)
        return temperature**2 * (teacher.xlogy(teacher) - teacher * student).sum((1, 2))


def validate_output(output: object, mask: Tensor, model_name: str) -> None:
    """Name a breach of the contract, which would otherwise train or decode wrongly in silence."""
    prefix = f"{model_name}.forward must return"
    require(
        hasattr(output, "auxiliary_losses"), f"{prefix} an Output, not {type(output).__name__}."
    )
    assert isinstance(output, tuple)
    start, end, own_loss, *_, auxiliary_losses = output
    for name, log_probs in (("start", start), ("end", end)):
        require(
            log_probs.shape == mask.shape,
            f"{prefix} {name} as (batch, length), {list(mask.shape)}, not {list(log_probs.shape)}.",
        )
        require(
            ((log_probs.exp() * mask).sum(1) - 1).abs().max() < 0.01,
            f"{prefix} {name} as log-probabilities that sum to 1 over batch.context.mask. "
            "Use spanqa.layers.masked_log_softmax.",
        )
    for name, loss in {"own_loss": own_loss, **(auxiliary_losses or {})}.items():
        require(
            loss is None or loss.shape == mask.shape[:1],
            f'{prefix} the loss {name} as (batch,). Compute it with reduction="none".',
        )
