"""Correctness on a GPU: against the CPU, and CUDA graphs against eager steps."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spanqa.args import Preset
from spanqa.data.batches import Batch, BatchCollator, Windows
from spanqa.data.features import Features
from spanqa.data.vectors import WordVectors
from spanqa.data.vocabulary import Vocabulary
from spanqa.devices import use_bf16
from spanqa.models import PRESETS, build_model
from spanqa.models.dcn import CoattentionConfig
from spanqa.training.cuda_graphs import GraphedFunction
from spanqa.training.distributed import DistributedContext
from spanqa.training.step import TrainStep

# The largest relative error allowed in outputs and gradients. cuDNN's fp32 is TF32.
TOLERANCES = {"fp32": 0.02, "bf16": 0.15, "graph": 0.02}
STEP_COUNT = 4  # A warm-up, a capture and two replays.


class Check(NamedTuple):
    name: str
    error: float
    passed: bool


def compute_relative_error(actual: list[Tensor], expected: list[Tensor]) -> float:
    pairs = zip(actual, expected, strict=True)
    return float(torch.stack([(a - b).norm() / b.norm() for a, b in pairs]).max())


def compute_outputs_and_gradient(model: nn.Module, batch: Batch, bf16: bool) -> list[Tensor]:
    with torch.autocast(batch.spans.device.type, torch.bfloat16, enabled=bf16):
        output = model(batch)
    gradients = torch.autograd.grad(output.loss(batch.spans).sum(), list(model.parameters()))
    mask = batch.context.mask
    results = [output.start[mask], output.end[mask]], [gradient.flatten() for gradient in gradients]
    return [torch.cat(parts).detach().cpu() for parts in results]


def compare_with_cpu(
    preset: Preset, vocabulary: Vocabulary, batch: Batch, device: torch.device
) -> Iterator[Check]:
    # Not eval(): cuDNN computes an LSTM's gradient only in training mode.
    no_dropout = dict.fromkeys(preset.model.dropout_flags, 0.0)
    model = build_model(replace(preset.model, **no_dropout), vocabulary)
    expected = compute_outputs_and_gradient(model, batch, bf16=False)
    model, batch = model.to(device), batch.to(device)
    for precision in ["fp32", "bf16"] if use_bf16("auto", device) else ["fp32"]:
        actual = compute_outputs_and_gradient(model, batch, precision == "bf16")
        error = compute_relative_error(actual, expected)
        yield Check(f"{precision} against the CPU", error, error <= TOLERANCES[precision])


def compare_with_eager(
    preset: Preset, vocabulary: Vocabulary, batches: list[Batch], device: torch.device
) -> Check:
    """Whole steps, with dropout. A step that synchronises is not captured, and so fails."""
    model, results = build_model(preset.model, vocabulary), []
    initial_weights = nn.utils.parameters_to_vector(model.parameters()).detach().to(device)
    for cuda_graphs in (False, True):
        torch.manual_seed(0)
        bf16 = use_bf16("auto", device)
        train_step = TrainStep(
            copy.deepcopy(model), preset.training, DistributedContext(device), bf16, cuda_graphs
        )
        for step, batch in enumerate(batches):
            # Small rates, so that rounding differences do not grow from step to step.
            rate = preset.training.learning_rate * (1 + step) / 100
            train_step.run([batch.to(device)], step, rate, 1 / len(batch.spans))
        averages = nn.utils.parameters_to_vector(train_step.ema.averages).detach()
        results.append([train_step.gradient, averages - initial_weights])
    error = compute_relative_error(results[1], results[0])
    is_captured = all(
        isinstance(function, GraphedFunction) and any(function.graphs.values())
        for function in (train_step.backward, train_step.update)
    )
    return Check("CUDA graphs against eager", error, is_captured and error <= TOLERANCES["graph"])


def run_checks(data_dir: Path, device: torch.device) -> Iterator[Check]:
    """Each network that needs no download, on real questions."""
    dev = Features.load(data_dir, "dev")
    vocabulary = Vocabulary.build(dev, WordVectors.load(data_dir))
    random = np.random.default_rng(0)
    questions = random.permutation(len(dev))[:8]
    for name, preset in PRESETS.items():
        if preset.model.get_pretrained_name():
            continue
        torch.manual_seed(0)
        collator = BatchCollator(dev, vocabulary, preset.model, device)
        # The same shapes, with other contents.
        orders = [random.permutation(questions) for _ in range(STEP_COUNT)]
        batches = [collator[Windows.whole(dev, order)] for order in orders]
        checks = []
        if device.type == "cuda":
            checks.append(compare_with_eager(preset, vocabulary, batches, device))
        # Rounding may change an untrained decoder's guess, and so all later ones.
        if isinstance(preset.model, CoattentionConfig):
            preset = preset._replace(model=replace(preset.model, max_iterations=1))
        for check in (*compare_with_cpu(preset, vocabulary, batches[0], device), *checks):
            yield check._replace(name=f"`{name}`, {check.name}")
