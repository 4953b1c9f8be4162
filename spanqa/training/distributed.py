"""The processes that torchrun starts to train one run. Without it, there is just one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from spanqa.args import DeviceName
from spanqa.devices import choose_device
from spanqa.errors import require


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def broadcast(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite every process's tensors with those of rank 0."""
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor.detach(), 0)

    def all_reduce(self, tensor: Tensor) -> None:
        """Sum over the processes, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)

    def reduce_max(self, *values: float) -> list[float]:
        """Agree on numbers that decide what happens next. This never waits for the GPU."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()


@contextmanager
def init_distributed(device_name: DeviceName) -> Iterator[DistributedContext]:
    device = choose_device(device_name, allow_fallback=False)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device, count = (
            torch.device("cuda", int(os.environ["LOCAL_RANK"])),
            torch.cuda.device_count(),
        )
        require(device.index < count, f"There are {count} GPUs. Lower --nproc_per_node.")
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
