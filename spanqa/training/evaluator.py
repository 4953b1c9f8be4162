"""Scoring the model during training, with the questions divided among the processes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from spanqa.args import TrainArgs
from spanqa.data.features import Features
from spanqa.evaluation.calibration import fit_calibration
from spanqa.evaluation.evaluate import evaluate
from spanqa.evaluation.tensorboard import TensorBoardLogger
from spanqa.evaluation.threshold import compute_balancing_weights, fit_threshold
from spanqa.inference.attention import sample_attention
from spanqa.inference.decoding import Predictions, SpanLogProbs, decode_all
from spanqa.inference.predictor import Predictor, StopRequested
from spanqa.runs.loaded_model import LoadedModel
from spanqa.training.distributed import DistributedContext

QUESTIONS_PER_HISTOGRAM = 16


@dataclass
class Evaluator:
    run: LoadedModel  # It holds the averaged weights.
    dev: Features
    held_out: Features
    args: TrainArgs
    distributed: DistributedContext
    stop_requested: Callable[[], bool]

    def evaluate(self, logger: TensorBoardLogger, example_count: int) -> dict[str, float]:
        """Fit run.decoding on the held-out questions, then score dev. May raise StopRequested."""
        run, dev = self.run, self.dev
        if len(self.held_out):
            predictions = self._predict(self.held_out)
            weights = compute_balancing_weights(self.held_out)
            run.decoding = replace(
                run.decoding,
                threshold=fit_threshold(self.held_out, predictions),
                calibration=fit_calibration(self.held_out, predictions, weights),
            )
        predictions = self._predict(dev)
        metrics = evaluate(dev, predictions)
        if run.decoding.threshold:
            metrics["threshold"] = run.decoding.threshold
        if self.distributed.is_main_process:
            logger.add_scalars("dev", example_count, metrics)
            logger.add_samples("dev", example_count, dev, predictions.texts, self.args.num_visuals)
            attention = sample_attention(run, dev, QUESTIONS_PER_HISTOGRAM)
            logger.add_histograms("attention", example_count, attention)
        return metrics

    def _predict(self, features: Features) -> Predictions:
        args, size = self.args, self.distributed.size
        predictor = Predictor(
            [self.run],
            args.training.batch_size,
            args.num_workers,
            stop_requested=self.stop_requested,
        )
        local_shard = None
        with suppress(StopRequested):  # Every process must still reach the gather.
            questions = slice(self.distributed.rank, None, size)
            local_shard = predictor.predict_log_probs(features, questions)
        shards = self.distributed.gather(local_shard)
        if None in shards:
            raise StopRequested
        log_probs = [shards[row % size].log_probs[row // size] for row in range(len(features))]
        return decode_all(features, SpanLogProbs.merge(log_probs, shards), predictor.decoding)
