"""Several runs of one recipe, each in a process of its own."""

import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import torch

from spanqa.args import EnsembleArgs, Split, TrainArgs
from spanqa.errors import require
from spanqa.evaluation.results import Results, write_results
from spanqa.runs.directory import find_newest_directory
from spanqa.signals import defer_signals

log = logging.getLogger(__name__)

POLL_SECONDS, STDERR_DESCRIPTOR = 0.1, 2


def expand_grid(grid: Sequence[str]) -> dict[str, list[str]]:
    """["lr=1,2", "seed=3"] -> {"lr1-seed3": ["--lr", "1", "--seed", "3"], "lr2-seed3": ...}."""
    require(grid, "Give at least one --grid, such as --grid lr=0.3,0.5.")
    axes: dict[str, list[str]] = {}
    for axis in grid:
        flag, _, values = axis.partition("=")
        flag = flag.strip(" -").replace("-", "_")
        require(
            flag not in ("", "n", "name", "save_dir", "device", *axes),
            f"--grid {axis}: that flag is repeated, or must be the same for all runs.",
        )
        axes[flag] = [value.strip() for value in values.split(",")]
        require(all(axes[flag]), f"--grid {axis} lacks a value. Write it as FLAG=A,B.")
    variants = {}
    for combination in product(*axes.values()):
        pairs = list(zip(axes, combination, strict=True))
        name = re.sub(r"[^\w.+-]", "_", "-".join(flag + value for flag, value in pairs))
        require(name not in variants, f"--grid gives two runs the name {name}. Change a value.")
        variants[name] = [word for flag, value in pairs for word in (f"--{flag}", value)]
    return variants


def train_variants(
    recipe: TrainArgs, argv: list[str], variants: dict[str, list[str]]
) -> list[Path]:
    """Train NAME-VARIANT with each variant's flags added to `argv`. Finished runs are skipped."""
    names = {f"{recipe.name}-{variant}": flags for variant, flags in variants.items()}
    train = [sys.executable, "-m", "spanqa", "train", *argv, "--resume"]
    commands = [[*train, "--name", name, *flags] for name, flags in names.items()]
    run_concurrently(commands, list_visible_gpus(recipe))
    return list(
        filter(None, (find_newest_directory(recipe.save_dir / "train", name) for name in names))
    )


def make_seed_variants(recipe: TrainArgs, count: int) -> dict[str, list[str]]:
    seeds = range(recipe.training.seed, recipe.training.seed + count)
    return expand_grid([f"seed={','.join(map(str, seeds))}"])


def ensemble_runs(recipe: TrainArgs, runs: list[Path], split: Split) -> Results:
    args = EnsembleArgs(
        name=f"{recipe.name}-ensemble",
        load_paths=tuple(runs),
        split=split,
        data_dir=recipe.data_dir,
        save_dir=recipe.save_dir,
        device=recipe.device,
    )
    return write_results(runs, args)


def list_visible_gpus(recipe: TrainArgs) -> list[str]:
    """The GPUs as CUDA_VISIBLE_DEVICES names them, staying within a scheduler's allotment."""
    count = 0 if recipe.device == "cpu" else torch.cuda.device_count()
    allotted = os.environ.get("CUDA_VISIBLE_DEVICES")
    return allotted.split(",")[:count] if allotted else [str(index) for index in range(count)]


def run_concurrently(commands: list[list[str]], gpus: list[str]) -> None:
    """Give each command a GPU of its own as one comes free. With no GPU, run them in turn.

    SIGTERM, SIGHUP and Ctrl-C are passed on, so that each run saves before this exits.
    """
    pending, has_failed = commands[::-1], False
    environments = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}]
    running: dict[int, subprocess.Popen[bytes]] = {}
    with defer_signals() as received:
        while not received and (running or (pending and not has_failed)):
            for slot, environment in enumerate(environments):
                if slot in running and running[slot].poll() is not None:
                    has_failed |= running.pop(slot).returncode != 0
                if slot not in running and pending and not has_failed:
                    running[slot] = subprocess.Popen(  # Standard output is for the sweep's table.
                        pending.pop(), env=os.environ | environment, stdout=STDERR_DESCRIPTOR
                    )
            time.sleep(POLL_SECONDS)
        for process in running.values():
            process.terminate()
        for process in running.values():
            process.wait()
    if received:
        log.info("Stopped. The same command continues from here.")
        raise SystemExit(128 + received[0])
    require(
        not has_failed, "A run did not finish; see above. The same command continues from there."
    )
