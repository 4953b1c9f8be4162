"""One training step on the largest batch: python -m benchmarks.memory [train's flags].

The batch is taken whole, as a GPU takes it, and no example stops iterating early.
"""

import sys

import numpy as np
import torch

from spanqa.commands.train import parse_train_args
from spanqa.data.batches import BatchCollator, Windows
from spanqa.data.features import Features
from spanqa.data.vectors import WordVectors
from spanqa.data.vocabulary import Vocabulary
from spanqa.devices import choose_device, use_bf16
from spanqa.layers.pointing import ActiveRows
from spanqa.models import build_model
from spanqa.training.distributed import DistributedContext
from spanqa.training.step import TrainStep


def main(flags: list[str]) -> None:
    args = parse_train_args(["-n", "memory", *flags])
    device, settings = choose_device(args.device), args.training
    features = Features.load(args.data_dir, "train")
    vocabulary = Vocabulary.build(features, WordVectors.load(args.data_dir))
    longest = int(features.context_lengths.argmax())
    if features.context_lengths[longest] < settings.para_limit:
        sys.exit(f"No training context has {settings.para_limit} tokens. Lower --para_limit.")
    windows = Windows(*(np.full(settings.batch_size, x) for x in (longest, 0, settings.para_limit)))
    batch = BatchCollator(features, vocabulary, args.model, device)[windows].to(device)
    ActiveRows.drop_finished = lambda rows: rows  # type: ignore[method-assign, assignment]
    train_step = TrainStep(
        build_model(args.model, vocabulary),
        settings,
        DistributedContext(device),
        use_bf16(args.precision, device),
    )
    for step in range(2):  # The second has the optimiser's state too.
        train_step.run([batch], step, settings.learning_rate, 1 / settings.batch_size)
    if device.type == "cuda":
        print(f"Peak GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


if __name__ == "__main__":
    main(sys.argv[1:])
