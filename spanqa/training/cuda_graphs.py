"""CUDA graphs, which replay a training step's kernels with one launch."""

import logging
import pickle
import random
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

log = logging.getLogger(__name__)

SYNC_WARNING = "called a synchronizing CUDA operation"


class CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


def get_host_random_state() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])


def list_tensors(arguments: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(arguments) if leaf is not None]


class GraphedFunction:
    """Wraps a function of tensors, with one graph for each combination of their shapes.

    The first call with given shapes is eager: it compiles kernels, and shows whether a capture
    is valid. The second call is captured. The graphs share one memory pool, so a result is valid
    only until the next call.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.graphs: dict[tuple[torch.Size, ...], CapturedGraph | None] = {}
        self.is_capturable = True

    def __call__(self, *arguments: Any) -> Tensor:
        if not self.is_capturable:
            return self.function(*arguments)
        tensors = list_tensors(arguments)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.graphs:
            self.graphs[shapes] = None
            return self._warm_up(arguments)
        captured = self.graphs[shapes] = self.graphs[shapes] or self._capture(arguments)
        for destination, source in zip(captured.inputs, tensors, strict=True):
            destination.copy_(source)
        captured.graph.replay()
        return captured.output

    def _warm_up(self, arguments: tuple[Any, ...]) -> Tensor:
        """A failed capture cannot be recovered from, so its causes are detected beforehand."""
        random_state, sync_mode = get_host_random_state(), torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
            warnings.filterwarnings("always", SYNC_WARNING)
            torch.cuda.set_sync_debug_mode("warn")
            try:
                output = self.function(*arguments)
            finally:
                torch.cuda.set_sync_debug_mode(sync_mode)
        causes = []
        for warning in caught:
            if SYNC_WARNING in str(warning.message):
                causes.append(f"synchronises with the host at {warning.filename}:{warning.lineno}")
            else:
                log.warning(warning.message)
        if get_host_random_state() != random_state:
            causes.append("draws random numbers on the host, which a graph would freeze")
        if causes:
            log.info(f"Training without CUDA graphs: the model {causes[0]}.")
            self.is_capturable = False
            self.graphs.clear()
        return output

    def _capture(self, arguments: tuple[Any, ...]) -> CapturedGraph:
        graph, static_arguments = (
            torch.cuda.CUDAGraph(),
            tree_map_only(Tensor, Tensor.clone, arguments),
        )
        # thread_local: the DataLoader's thread pins memory during the capture.
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            output = self.function(*static_arguments)
        return CapturedGraph(graph, list_tensors(static_arguments), output)
