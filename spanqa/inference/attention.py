"""A model's attention maps, for the report, the web page and TensorBoard."""

from typing import NamedTuple

import numpy as np
import torch

from spanqa.data.batches import BatchCollator, Windows
from spanqa.data.features import Features
from spanqa.inference.predictor import plan_batches
from spanqa.runs.loaded_model import LoadedModel


@torch.no_grad()
def predict_attention(
    run: LoadedModel, collator: BatchCollator, windows: Windows
) -> list[dict[str, np.ndarray]]:
    """Each window's attention maps by name, if the model has any: (1 + length, 1 + question's)."""
    if not run.model.has_attention:
        return [{} for _ in windows.questions]
    batch = collator[windows]
    attention = run.model(batch.to(run.device), attention=True).attention or {}
    sizes = zip(batch.context.mask.sum(1), batch.question.mask.sum(1), strict=True)
    return [
        {name: weights[row, :n, :m].cpu().numpy() for name, weights in attention.items()}
        for row, (n, m) in enumerate(sizes)
    ]


class AttentionMaps(NamedTuple):
    question: list[str]
    context: list[str]  # the words of one window
    starts: list[int]  # their character offsets
    first: int  # words of the context before the window
    maps: dict[str, np.ndarray]  # as from predict_attention


def predict_attention_near(
    run: LoadedModel, features: Features, row: int, position: int
) -> AttentionMaps:
    """Of a long context, the window centred nearest to that position."""
    collator = run.build_collator(features)
    windows = plan_batches(run, collator, np.array([row]))
    centres = windows.start_indices + windows.lengths / 2
    window = windows.take(np.abs(centres - position).argmin(keepdims=True))
    first, context = int(window.start_indices[0]), features.contexts[row]
    shown = slice(first, first + int(window.lengths[0]))
    return AttentionMaps(
        features.get_words(features.questions[row]),
        features.get_words(context)[shown],
        features.get_token_starts(row)[shown].tolist(),
        first,
        predict_attention(run, collator, window)[0],
    )


def sample_attention(run: LoadedModel, features: Features, count: int) -> dict[str, np.ndarray]:
    """The maps of some fixed questions, flattened and joined."""
    questions = np.random.default_rng(0).permutation(len(features))[:count]
    collator = run.build_collator(features)
    windows = plan_batches(run, collator, questions)
    maps = predict_attention(
        run, collator, windows.take(np.flatnonzero(windows.start_indices == 0))
    )
    return {name: np.concatenate([window[name].ravel() for window in maps]) for name in maps[0]}
