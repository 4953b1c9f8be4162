"""Working on two batches at once on a CPU."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds a batch's activations. With more cores, each worker gets more of them.
MAX_WORKERS = 2


def map_over_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like map. An LSTM's steps are too small to divide among cores, but batches divide well."""
    cores = torch.get_num_threads()
    workers = min(cores, MAX_WORKERS)
    pending: deque[Future[Result]] = deque()

    def set_worker_thread_count() -> None:
        torch.get_num_threads()  # A thread's first such call would undo the next line.
        torch.set_num_threads(cores // workers)

    try:
        with ThreadPoolExecutor(workers, initializer=set_worker_thread_count) as pool:
            for item in items:
                pending.append(pool.submit(function, item))
                # Executor.map would build every item before it ran the first.
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
    finally:
        torch.set_num_threads(cores)
