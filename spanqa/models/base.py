"""The contract between a model and the rest of the package."""

from pathlib import Path
from typing import ClassVar

from torch import Tensor, nn

from spanqa.args import ModelConfig, Preset, TrainingConfig
from spanqa.data.vocabulary import Vocabulary

MIN_MUON_SIZE = 16  # A narrower matrix is really a few vectors.


class Model(nn.Module):
    """A subclass is built from its config and a Vocabulary, and maps a Batch to an Output."""

    config_class: ClassVar[type[ModelConfig]]
    presets: ClassVar[dict[str, Preset]]
    """The first gives the training defaults for --load_path."""
    has_attention: ClassVar[bool] = False
    """Whether forward takes attention=True, and then fills Output.attention."""
    word_table_name: ClassVar[str | None] = None
    """The submodule that build_word_table made. Fine-tuning adds rows to it for new words."""
    onnx_graph: ClassVar[Path | None] = None
    """The weightless graph from inference.onnx_export, which lets Reader use ONNX Runtime."""

    @property
    def vector_projection(self) -> Tensor | None:
        """The matrix, if there is only one, that reads the word vectors. It shrinks exports."""
        return None

    @classmethod
    def complete_training_config(
        cls, training: TrainingConfig, vocabulary: Vocabulary
    ) -> TrainingConfig:
        """Fill in the defaults that depend on the model."""
        return training

    def list_muon_parameters(self) -> list[nn.Parameter]:
        """With --optimizer muon, AdamW trains all the others."""
        layers = [module for module in self.modules() if isinstance(module, nn.Linear | nn.LSTM)]
        weights = [weight for layer in layers for weight in layer.parameters() if weight.ndim == 2]
        return [weight for weight in weights if min(weight.shape) >= MIN_MUON_SIZE]
