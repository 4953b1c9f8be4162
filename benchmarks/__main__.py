"""python -m benchmarks: the CPU table of docs/performance.md."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import tyro

from benchmarks.measure import describe_cpu, print_table
from benchmarks.rows import RowName, Rows
from benchmarks.sides import Sides
from spanqa.args import SPLITS, Precision


@dataclass(frozen=True, kw_only=True)
class BenchmarkArgs:
    """Time spanqa on the CPU beside the CS224N starter and the plain models."""

    starter: Path
    """A checkout of chrischute/squad, outside this repository."""
    train_file: Path
    dev_file: Path
    test_file: Path
    glove_file: Path
    """GloVe text of width 300."""
    work_dir: Path
    """A scratch directory for both sides' features, about 4 GB. Later runs reuse them."""
    rows: tuple[RowName, ...] = ()
    """By default all of them."""
    rounds: int = 2
    """Times that each side runs. The median is reported."""
    seconds: float = 30
    """Length of one timing of training steps, after half as long a warm-up."""
    precision: Precision = "auto"
    """For spanqa's training. The peers always use fp32."""


def main() -> None:
    args = tyro.cli(BenchmarkArgs, use_underscores=True)
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    args.work_dir.mkdir(parents=True, exist_ok=True)
    questions = {str(split): getattr(args, f"{split}_file").resolve() for split in SPLITS}
    paths = args.glove_file.resolve(), args.starter.resolve(), args.work_dir.resolve()
    rows = Rows(Sides(questions, *paths, args.seconds, args.precision), args.rounds)
    results = (
        result for name in args.rows or get_args(RowName) for result in getattr(rows, name)()
    )
    print_table(["Work", "spanqa", "Peer", "Ratio", "Peak memory, spanqa / peer"], results)
    # Last, because a child's peak memory starts from its parent's, and this imports torch.
    print(f"\n{describe_cpu()}")


if __name__ == "__main__":
    main()
