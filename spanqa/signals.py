"""SIGTERM, SIGHUP and Ctrl-C, which must leave training time to save, and serve to clean up."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Collect them, so that the loop can stop between steps."""
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in STOPS
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN  # Under nohup.
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def block_signals() -> Iterator[None]:
    """A process started meanwhile inherits the mask, so it cannot die before it is initialised."""
    if not hasattr(signal, "sigwaitinfo"):  # As in init_worker_signals.
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def init_worker_signals(worker: int) -> None:
    """A scheduler signals every process, and a worker that died would crash training unsaved."""
    if not hasattr(signal, "sigwaitinfo"):  # Only Linux tells who sent a signal.
        return

    def wait_for_parent() -> None:
        while signal.sigwaitinfo(STOPS).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    threading.Thread(target=wait_for_parent, daemon=True).start()
