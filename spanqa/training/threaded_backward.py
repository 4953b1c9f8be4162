"""Forward and backward passes over several micro-batches at once, on a CPU's cores."""

from collections.abc import Callable, Iterator
from threading import Event
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from spanqa.data.batches import Batch
from spanqa.inference.threads import map_over_cores

Gradients = tuple[Tensor, ...]


class ThreadGenerator(TorchFunctionMode):
    """Makes Tensor.bernoulli, in one thread, draw from a generator of its own."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function is Tensor.bernoulli:
            options = {"generator": self.generator} | (options or {})
        return function(*arguments, **options or {})


class ThreadedBackward:
    """Seeds and results follow the micro-batches' order, so thread timing changes nothing.

    Tensor.bernoulli gets one generator per thread. nn.Dropout uses the global generator and
    nn.BatchNorm1d updates buffers, so with such layers only the backward passes may overlap.
    """

    def __init__(
        self,
        model: nn.Module,
        compute_losses: Callable[[Batch], Tensor],
        compute_gradients: Callable[[Tensor], Gradients],
    ) -> None:
        self.model = model
        self.compute_losses, self.compute_gradients = compute_losses, compute_gradients
        self.mutates_shared_state: bool | None = None  # Unknown until the first step.

    def is_faster(self, micro_batches: list[Batch]) -> bool:
        """An encoder's large matrix products already divide well among cores."""
        return len(micro_batches) > 1 and micro_batches[0].subwords is None

    def __call__(self, micro_batches: list[Batch]) -> Iterator[tuple[Tensor, Gradients]]:
        """Yield each micro-batch's losses and their gradients."""
        seeds = torch.randint(2**32, (len(micro_batches),)).tolist()
        forward_done = [Event() for _ in micro_batches]

        def differentiate(index: int) -> tuple[Tensor, Gradients]:
            if index and self.mutates_shared_state is not False:
                forward_done[index - 1].wait()
            try:
                with ThreadGenerator(seeds[index]):
                    losses = self.compute_losses(micro_batches[index])
            finally:
                forward_done[index].set()
            return losses.detach(), self.compute_gradients(losses)

        state = self._get_shared_state()
        yield from map_over_cores(differentiate, range(len(micro_batches)))
        self.mutates_shared_state = self.mutates_shared_state or self._get_shared_state() != state

    def _get_shared_state(self) -> tuple[bytes, list[int]]:
        buffer_versions = [buffer._version for buffer in self.model.buffers()]
        return torch.get_rng_state().numpy().tobytes(), buffer_versions
