"""The textbook training loop for the plain models: random batches, one tensor at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from benchmarks.plain import PlainHybrid
from benchmarks.plain_dcn import PlainCoattention
from spanqa.args import TrainArgs, TrainingConfig
from spanqa.data.batches import Batch, BatchCollator, Windows
from spanqa.data.buckets import cut
from spanqa.data.features import Features
from spanqa.data.selection import select_for_training
from spanqa.data.vectors import WordVectors
from spanqa.data.vocabulary import Vocabulary
from spanqa.devices import choose_device
from spanqa.models import build_model
from spanqa.models.base import Model
from spanqa.models.hybrid import HybridModel
from spanqa.runs.decoding_config import deserialize_decoding
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.settings import RunSettings
from spanqa.training.optimizers import build_optimizers, get_learning_rate, step_optimizers


def build_plain_model(model: nn.Module, packed: bool = True) -> nn.Module:
    return (PlainHybrid if isinstance(model, HybridModel) else PlainCoattention)(model, packed)


class PlainTrainStep:
    def __init__(
        self,
        model: Model,
        settings: TrainingConfig,
        device: torch.device,
        packed: bool = True,
    ) -> None:
        self.model, self.settings = model, settings
        self.network = build_plain_model(model, packed).to(device).train()
        self.optimizers = build_optimizers(model, settings)
        if settings.optimizer == "adadelta":
            rate, decay = settings.learning_rate, settings.l2_wd
            self.optimizers = [torch.optim.Adadelta(model.parameters(), rate, weight_decay=decay)]
        self.averages = {name: weight.detach().clone() for name, weight in model.named_parameters()}

    def run(self, batch: Batch, step: int, learning_rate: float) -> float:
        self.model.zero_grad()
        loss = self.network(batch).loss(batch.spans).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.max_grad_norm)
        step_optimizers(self.optimizers, loss.new_full((), learning_rate), loss.isfinite())
        decay = min(self.settings.ema_decay, (1 + step) / (10 + step))
        for name, weight in self.model.named_parameters():
            self.averages[name] = decay * self.averages[name] + (1 - decay) * weight.detach()
        return loss.item()


def iterate_random_batches(
    collator: BatchCollator, windows: Windows, args: TrainArgs
) -> Iterator[Batch]:
    collator.length_step = 1  # Padded to the longest row, and no further.
    random = np.random.default_rng(args.training.seed)
    while True:
        batches = cut(random.permutation(len(windows.questions)), args.training.batch_size)
        yield from collator.load([windows.take(rows) for rows in batches], args.num_workers)


def train_plain(args: TrainArgs, steps: int, packed: bool = True) -> LoadedModel:
    """Start from the weights that train would start from, and return their moving average."""
    device, settings = choose_device(args.device), args.training
    features = Features.load(args.data_dir, "train")
    vocabulary = Vocabulary.build(features, WordVectors.load(args.data_dir))
    torch.manual_seed(settings.seed)
    train_step = PlainTrainStep(build_model(args.model, vocabulary), settings, device, packed)
    windows = Windows.whole(features, select_for_training(features, settings).kept)
    batches = iterate_random_batches(
        BatchCollator(features, vocabulary, args.model, device), windows, args
    )
    for step in range(steps):
        train_step.run(next(batches), step, get_learning_rate(settings, step, step / steps))
    train_step.model.load_state_dict(train_step.averages)
    run_settings = RunSettings(args.model, settings, True, {})
    decoding = deserialize_decoding({}, run_settings)
    return LoadedModel(run_settings, vocabulary, train_step.model.eval(), decoding, device)
