"""python -m benchmarks.gpu: check CUDA's results, and time training beside its peers.

It needs a data directory with tags, but no spaCy, NLTK or network.
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import torch
import tyro

from benchmarks.gpu_checks import run_checks
from benchmarks.measure import describe_cpu, measure, print_table
from benchmarks.starter_features import write_starter_features
from spanqa.args import DEFAULT_DATA_DIR

GRAPHS = "--cuda_graphs True"
# For each preset, the arguments of benchmarks.steps. Ratios are against the preset's first row.
OPTIONS = {
    "paper": {
        "plain": "plain",
        "default": "spanqa",
        "`--precision fp32`": "spanqa --precision fp32",
        "`--batch_size 256`": "spanqa --batch_size 256",
        "CUDA graphs": f"spanqa {GRAPHS}",
        "CUDA graphs and the Triton LSTM": f"triton {GRAPHS}",
    },
    "bidaf": {"starter": "starter", "default": "spanqa", "CUDA graphs": f"spanqa {GRAPHS}"},
    "dcn": {"plain": "plain", "default": "spanqa", "CUDA graphs": f"spanqa {GRAPHS}"},
    "fast": {"default": "spanqa", "CUDA graphs": f"spanqa {GRAPHS}"},
}


@dataclass(frozen=True)
class GpuArgs:
    data_dir: Path = DEFAULT_DATA_DIR
    """Features with tags, from setup_data or benchmarks.pack."""
    starter: Path | None = None
    """A checkout of chrischute/squad. Without one, its row is left out."""
    device: Literal["cuda", "cpu"] = "cuda"
    """cpu tries this command out where there is no GPU."""
    seconds: float = 10
    """Length of each timing, after half as long a warm-up."""


def time_starter(checkout: Path, args: GpuArgs) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as directory:
        write_starter_features(args.data_dir, Path(directory, "data"))
        arguments = checkout.resolve(), args.device, "train", args.seconds, 0
        return measure("-m", "benchmarks.starter", *arguments, cwd=Path(directory)).reported


def time_options(args: GpuArgs) -> Iterator[list[str]]:
    for preset, options in OPTIONS.items():
        rates = []
        for name, arguments in options.items():
            side, *flags = arguments.split()
            flags += [
                f"--preset={preset}",
                f"--data_dir={args.data_dir}",
                f"--device={args.device}",
            ]
            if side == "triton" and not (find_spec("triton") and args.device == "cuda"):
                continue
            if side != "starter":
                result = measure("-m", "benchmarks.steps", side, args.seconds, *flags).reported
            elif args.starter:
                result = time_starter(args.starter, args)
            else:
                continue
            rates.append(result["rate"])
            figures = f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0]:.1f}x"
            yield [f"`{preset}`, {name}", *figures, f"{result['gpu_bytes'] / 1e9:.1f} GB"]


def main() -> None:
    args = tyro.cli(GpuArgs, use_underscores=True, description=__doc__)
    device = torch.device(args.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device. To try this command out, use --device cpu.")
    gpu_name = torch.cuda.get_device_name() if device.type == "cuda" else "No GPU"
    print(f"{gpu_name}; {describe_cpu()}")
    failures = []
    for check in run_checks(args.data_dir, device):
        verdict = "ok" if check.passed else "FAILED"
        print(f"{check.name}: relative error {check.error:.1e}, {verdict}", file=sys.stderr)
        failures += [] if check.passed else [check.name]
    if failures:
        sys.exit(f"These checks failed: {'; '.join(failures)}")
    print_table(["Training", "Examples/s", "Ratio", "Peak GPU memory"], time_options(args))


if __name__ == "__main__":
    main()
