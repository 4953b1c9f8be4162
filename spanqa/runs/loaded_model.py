from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from spanqa.data.batches import Batch, BatchCollator, Windows
from spanqa.data.features import Features
from spanqa.data.vocabulary import Vocabulary
from spanqa.models.base import Model
from spanqa.runs.decoding_config import DecodingConfig
from spanqa.runs.directory import RunDirectory
from spanqa.runs.settings import RunSettings

CPU = torch.device("cpu")


@dataclass
class LoadedModel:
    """A trained model, with what is needed to collate its input and decode its output."""

    settings: RunSettings
    vocabulary: Vocabulary
    model: Model = field(repr=False)
    decoding: DecodingConfig
    device: torch.device = CPU
    directory: RunDirectory | None = None
    """None for an export or a Hugging Face model."""

    def build_collator(self, features: Features) -> BatchCollator:
        return BatchCollator(features, self.vocabulary, self.settings.model, self.device)

    def collate(self, features: Features, rows: Sequence[int]) -> Batch:
        """Those questions with their whole contexts, on the model's device."""
        return self.build_collator(features)[Windows.whole(features, np.array(rows))].to(
            self.device
        )

    def override_decoding(self, **flags: Any) -> "LoadedModel":
        """A copy with these fields of DecodingConfig. None keeps the model's own value."""
        overrides = {name: value for name, value in flags.items() if value is not None}
        return replace(self, decoding=replace(self.decoding, **overrides))
