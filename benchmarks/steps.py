"""Time training steps: python -m benchmarks.steps SIDE SECONDS [train's flags].

SIDE is spanqa, plain, or triton, which is spanqa with the kernel of benchmarks.lstm_kernel.
"""

import sys
import tempfile

from benchmarks.measure import time_steps
from benchmarks.plain_training import PlainTrainStep, train_plain
from spanqa.commands import run_command
from spanqa.commands.train import parse_train_args
from spanqa.layers.lstm import BiLSTM
from spanqa.training.step import TrainStep


def main(side: str, seconds: str, *flags: str) -> None:
    if side == "triton":
        from benchmarks.lstm_kernel import run_triton

        BiLSTM.run_gated = run_triton  # type: ignore[method-assign, assignment]
    with tempfile.TemporaryDirectory() as save_dir:
        endless = ["--num_epochs", "-1", "--eval_steps", str(sys.maxsize)]
        argv = ["-n", "steps", "--save_dir", save_dir, *endless, *flags]
        if side == "plain":
            time_steps(
                lambda: train_plain(parse_train_args(argv), sys.maxsize),
                PlainTrainStep,
                "run",
                lambda _, batch, *rest: len(batch.spans),
                float(seconds),
            )
        else:
            time_steps(
                lambda: run_command("train", argv),
                TrainStep,
                "run",
                lambda _, micro_batches, *rest: sum(len(piece.spans) for piece in micro_batches),
                float(seconds),
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
