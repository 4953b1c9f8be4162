"""Do the speed-ups that change training cost accuracy? python -m benchmarks.paired [train's flags]

Both sides start from the same weights and take --max_steps steps. One is train itself. The other
has random batches, a dropout mask for every element, and fp32.
"""

import sys
import tempfile

from benchmarks.measure import print_table
from benchmarks.plain_training import train_plain
from spanqa.commands.train import parse_train_args
from spanqa.data.features import Features
from spanqa.devices import choose_device
from spanqa.evaluation.evaluate import evaluate
from spanqa.inference.predictor import Predictor
from spanqa.training.distributed import DistributedContext
from spanqa.training.launch import train
from spanqa.util import tune_process


def main(flags: list[str]) -> None:
    tune_process()
    with tempfile.TemporaryDirectory() as save_dir:
        args = parse_train_args(
            ["-n", "paired", "--save_dir", save_dir, "--eval_steps", str(sys.maxsize), *flags]
        )
        settings, device = args.training, choose_device(args.device)
        if settings.max_steps is None:
            sys.exit("Give the length of the runs with --max_steps.")
        fast = train(args, DistributedContext(device)).read_metrics()["best"]
    # Dense LSTMs compute what packed ones do, and spare this side most of its time.
    run, dev = (
        train_plain(args, settings.max_steps, packed=False),
        Features.load(args.data_dir, "dev"),
    )
    plain = evaluate(dev, Predictor([run], settings.batch_size).predict(dev))
    names = ["NLL", "F1", "span_F1"]
    sides = {"spanqa": fast, "plain": plain}
    print_table(
        ["Side", *names],
        [[side, *(f"{sides[side][name]:.3f}" for name in names)] for side in sides],
    )


if __name__ == "__main__":
    main(sys.argv[1:])
