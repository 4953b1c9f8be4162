"""Timing a process from outside, and training steps from inside. Needs Linux or macOS."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
RESULT_MARK = "benchmark result: "


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int
    """Resident memory of the largest single process."""
    reported: dict[str, Any]


def measure(*arguments: object, cwd: Path | None = None) -> Measurement:
    """Run Python with these arguments, in a process of its own."""
    command = [sys.executable, *map(str, arguments)]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryFile() as file:
        began = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, env=os.environ | {"PYTHONPATH": path}, stdout=file, stderr=file
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        file.seek(0)
        output = file.read().decode(errors="replace")
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{output[-3000:]}")
    _, marker, rest = output.rpartition(RESULT_MARK)
    reported = json.loads(rest.splitlines()[0]) if marker else {}
    return Measurement(
        seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), reported
    )


def report(**values: object) -> None:
    """Hand values from a measured process to `measure`."""
    print(RESULT_MARK + json.dumps(values), flush=True)


class _EnoughSteps(Exception):
    pass


def time_steps(
    train: Callable[[], object],
    owner: type,
    method: str,
    count_examples: Callable[..., int],
    seconds: float,
) -> None:
    """Report examples per second of a training program that calls `owner.method` once a step.

    The clock runs from one such call to another, so it counts data loading and logging too.
    It starts after a warm-up of half as long as it runs.
    """
    import torch

    original = getattr(owner, method)
    phases, began, examples = [seconds / 2, seconds], None, 0

    def step(*arguments: Any) -> Any:
        nonlocal began, examples
        result = original(*arguments)
        began = began or time.perf_counter()
        examples += count_examples(*arguments)
        if time.perf_counter() - began >= phases[0]:
            on_gpu = torch.cuda.is_initialized()
            if on_gpu:
                torch.cuda.synchronize()
            phases.pop(0)
            if not phases:
                rate = examples / (time.perf_counter() - began)
                report(rate=rate, gpu_bytes=torch.cuda.max_memory_reserved() if on_gpu else 0)
                raise _EnoughSteps
            began, examples = time.perf_counter(), 0
        return result

    setattr(owner, method, step)
    with suppress(_EnoughSteps):
        train()


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def describe_cpu() -> str:
    import torch

    from spanqa.devices import use_bf16

    kind = torch.backends.cpu.get_cpu_capability()
    bf16 = "with" if use_bf16("auto", torch.device("cpu")) else "without"
    return f"{kind} CPU {bf16} bf16, {torch.get_num_threads()} threads, PyTorch {torch.__version__}"
