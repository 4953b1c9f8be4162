"""The order of the training data, and each process's share of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from spanqa.args import TrainArgs
from spanqa.data.batches import TRAINING_TOKEN_LIMIT, Batch, BatchCollator, Windows
from spanqa.data.buckets import make_shuffled_buckets
from spanqa.training.crops import Cropper
from spanqa.training.distributed import DistributedContext


class StepData(NamedTuple):
    micro_batches: list[Batch]  # this process's share of the batch
    weight: float  # what each of its examples counts for in the loss
    size: int  # examples over all processes


@dataclass
class TrainDataLoader:
    """The seed and the step fix the batch, so resuming needs no other record of the position."""

    collator: BatchCollator
    questions: np.ndarray
    args: TrainArgs
    distributed: DistributedContext
    bar: tqdm | None = None

    @property
    def steps_per_epoch(self) -> int:
        return self.args.training.get_steps_per_epoch(len(self.questions))

    def iterate_from(self, step: int) -> Iterator[StepData]:
        """Never ends. The loop decides when training does."""
        first_epoch, done = divmod(step, self.steps_per_epoch)
        features, settings = self.collator.features, self.args.training
        examples = Windows.whole(features, self.questions)
        longest = self.collator.get_max_window_lengths(self.questions, settings.para_limit)
        cuts = settings.crop_prob or settings.cuts_long_contexts or any(longest < examples.lengths)
        cropper = Cropper(features, settings) if cuts else None
        for epoch in count(first_epoch):
            random = np.random.default_rng([settings.seed, epoch])
            if cropper:
                examples = cropper.draw(self.questions, longest, random)
            buckets = make_shuffled_buckets(
                self.collator.get_sizes(examples), settings.batch_size, random
            )
            with self._start_bar(epoch, sum(map(len, buckets[:done]))) as bar:
                for data in self._load(examples, buckets[done:]):
                    yield data
                    bar.update(data.size)
            done = 0

    def show_loss(self, loss: float) -> None:
        if self.bar is not None:
            self.bar.set_postfix(NLL=f"{loss:.2f}", refresh=False)

    def _load(self, examples: Windows, buckets: list[np.ndarray]) -> Iterator[StepData]:
        # Rows are sorted by length, so dealing them out gives each process the same work.
        # A process that is dealt none must still step: it reads one row, with no weight.
        rank, processes = self.distributed.rank, self.distributed.size
        shares = [rows[rank % len(rows) :: processes] for rows in buckets]
        plans = [self.collator.split_batch(examples, rows, TRAINING_TOKEN_LIMIT) for rows in shares]
        windows = [examples.take(rows) for plan in plans for rows in plan]
        batches = self.collator.load(windows, self.args.num_workers)
        for rows, plan in zip(buckets, plans, strict=True):
            weight = 1 / len(rows) if rank < len(rows) else 0.0
            yield StepData(list(islice(batches, len(plan))), weight, len(rows))

    def _start_bar(self, epoch: int, examples_done: int) -> tqdm:
        self.bar = tqdm(
            desc=f"epoch {epoch + 1}",
            total=len(self.questions),
            initial=examples_done,
            unit=" examples",
            disable=not self.distributed.is_main_process or None,  # None: unless on a terminal.
        )
        return self.bar
