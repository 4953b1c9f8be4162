"""Random state, process-wide settings and logging."""

import ctypes
import logging
import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import torch
from tqdm import tqdm

from spanqa.layers import masked_softmax as masked_softmax  # Where the starter has it.

Item = TypeVar("Item")


def get_random_state(device: torch.device) -> torch.Tensor:
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


def set_random_state(device: torch.device, state: torch.Tensor) -> None:
    if device.type == "cuda":
        torch.cuda.set_rng_state(state, device)
    else:
        torch.set_rng_state(state)


def tune_process() -> None:
    """Process-wide settings. Only commands call this, never an import."""
    # Gradients that fade along an LSTM become denormal numbers, which CPUs handle slowly.
    torch.set_flush_denormal(True)
    # oneDNN compiles a kernel for each layer and shape, and by default keeps too few of them.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "4096")
    if platform.libc_ver()[0] == "glibc":
        # By default every step's tensors go back to the kernel, to be faulted in again. Keeping
        # the very largest would fragment the heap, so huge pages make their faults cheap instead.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def show_progress(items: Iterable[Item], label: str | None, total: int) -> Iterable[Item]:
    """On a terminal, given a label. Even a disabled bar would cost a lone question some time."""
    return tqdm(items, label, total, leave=False, disable=None) if label else items


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("spanqa").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("spanqa").removeHandler(handler)
        handler.close()
