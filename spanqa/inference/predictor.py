"""From features to answers, for one model or an ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import attrgetter

import numpy as np
import torch

from spanqa.args import PredictionArgs
from spanqa.data.batches import (
    INFERENCE_TOKEN_LIMIT,
    Batch,
    BatchCollator,
    Windows,
)
from spanqa.data.buckets import make_sorted_buckets
from spanqa.data.features import Features
from spanqa.errors import require
from spanqa.inference.decoding import Predictions, SpanLogProbs, decode_all
from spanqa.inference.ensemble import average_members, merge_decoding, take_vote
from spanqa.inference.threads import map_over_cores
from spanqa.inference.windows import join_windows, plan_windows
from spanqa.models.output import Output
from spanqa.runs.decoding_config import DecodingConfig
from spanqa.runs.loaded_model import LoadedModel
from spanqa.util import show_progress

Backend = Callable[[Batch], Output]


class StopRequested(Exception):
    """Prediction was asked to stop before it was done."""


def plan_batches(run: LoadedModel, collator: BatchCollator, questions: np.ndarray) -> Windows:
    sizes = collator.get_max_window_lengths(questions, run.settings.training.para_limit)
    return plan_windows(collator.features.context_lengths, questions, sizes)


@dataclass
class Predictor:
    runs: Sequence[LoadedModel]
    batch_size: int = PredictionArgs.batch_size
    num_workers: int | None = None
    build_backend: Callable[[LoadedModel], Backend] = attrgetter("model")
    progress_label: str | None = "predicting"
    stop_requested: Callable[[], bool] = bool  # Unlike a lambda, it can be pickled.
    bf16: bool = False  # In fp32, scores hardly depend on the hardware.
    decoding: DecodingConfig = field(init=False)

    def __post_init__(self) -> None:
        self.decoding = merge_decoding([run.decoding for run in self.runs])
        self.backends = list(map(self.build_backend, self.runs))

    @staticmethod
    def from_args(runs: Sequence[LoadedModel], args: PredictionArgs) -> "Predictor":
        flags = {"max_ans_len": args.max_ans_len, "abstains": args.use_squad_v2}
        runs = [run.override_decoding(threshold=args.threshold, **flags) for run in runs]
        return Predictor(runs, args.batch_size, args.num_workers)

    def build_collators(self, features: Features | Sequence[Features]) -> list[BatchCollator]:
        """features: one for all the runs, or one for each if they need different taggers."""
        inputs = [features] * len(self.runs) if isinstance(features, Features) else features
        return list(map(LoadedModel.build_collator, self.runs, inputs))

    def predict(self, features: Features, vote: bool = False) -> Predictions:
        """vote: take the runs' commonest answer, instead of decoding their mean probabilities."""
        members = self._predict_members(self.build_collators(features), slice(None))
        predictions = decode_all(features, average_members(members), self.decoding)
        if not vote:
            return predictions
        pairs = zip(members, self.runs, strict=True)
        return take_vote(predictions, [decode_all(features, m, run.decoding) for m, run in pairs])

    def predict_log_probs(
        self,
        features: Features | Sequence[Features],
        questions: slice = slice(None),
        collators: list[BatchCollator] | None = None,
    ) -> SpanLogProbs:
        """The runs' mean start and end probabilities over each question's whole context.

        collators: from build_collators, to be shared by several calls on the same features
        """
        collators = collators or self.build_collators(features)
        return average_members(self._predict_members(collators, questions))

    def _predict_members(
        self, collators: list[BatchCollator], questions: slice
    ) -> list[SpanLogProbs]:
        members = zip(self.runs, self.backends, collators, strict=True)
        return [self._predict_member(*member, questions) for member in members]

    def _predict_member(
        self, run: LoadedModel, backend: Backend, collator: BatchCollator, questions: slice
    ) -> SpanLogProbs:
        @torch.no_grad()  # Both modes belong to a thread.
        def run_backend(batch: Batch) -> Output:
            # Threads would share the cache of cast weights.
            with torch.autocast(run.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
                return backend(batch)

        windows = plan_batches(run, collator, np.arange(len(collator.features))[questions])
        buckets = [
            micro_batch
            for rows in make_sorted_buckets(collator.get_sizes(windows), self.batch_size)
            for micro_batch in collator.split_batch(windows, rows, INFERENCE_TOKEN_LIMIT)
        ]
        batches = collator.load([windows.take(rows) for rows in buckets], self.num_workers)
        batches = takewhile(lambda _: not self.stop_requested(), batches)
        is_threaded = run.device.type == "cpu" and len(buckets) > 1
        results = map_over_cores(run_backend, batches) if is_threaded else map(run_backend, batches)
        outputs = list(show_progress(results, self.progress_label, len(buckets)))
        if len(outputs) < len(buckets):
            raise StopRequested

        parts = [np.empty(0)] * len(windows.questions)
        iterations: list[int] = []
        for rows, output in zip(buckets, outputs, strict=True):
            pointers = np.stack([output.start.cpu().numpy(), output.end.cpu().numpy()], 1)
            iterations += [] if output.iterations is None else output.iterations.tolist()
            require(
                not np.isnan(pointers).any(),
                "The model's outputs are not finite. Train it again with a lower --lr.",
            )
            for row, log_probs in zip(rows, pointers, strict=True):
                parts[row] = log_probs[:, : 1 + windows.lengths[row]]
        offsets = [*np.flatnonzero(windows.start_indices == 0), len(parts)]
        joined = [
            join_windows(parts[rows], windows.start_indices[rows], run.settings.abstains)
            for rows in map(slice, offsets[:-1], offsets[1:])
        ]
        return SpanLogProbs(joined, iterations)
