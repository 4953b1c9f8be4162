"""A pretrained encoder with a span head. It reads sub-words, and scores our tokens."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from spanqa.args import (
    QUICK_TRAINING,
    ModelConfig,
    Preset,
    TrainingConfig,
)
from spanqa.data.batches import Batch
from spanqa.data.subwords import import_encoder_library
from spanqa.data.vocabulary import Vocabulary
from spanqa.errors import require
from spanqa.layers.masking import masked_log_softmax
from spanqa.models.base import Model
from spanqa.models.output import Output

# A sub-word that covers two tokens starts on the first and ends on the last. The other token gets
# this much of its probability, so that every token can still be an answer's edge.
SHARED = 0.1
UNSPELLED = 1e-20  # For a token that the encoder's tokeniser drops, such as a zero-width space.


def build_config(stored: dict[str, Any]) -> Any:
    """A configuration can name kernels to download and run. Only built-in ones are allowed."""
    built_in = {"attn_implementation": None, "experts_implementation": None}
    return import_encoder_library("transformers").AutoConfig.for_model(**stored | built_in)


def sum_token_probabilities(subword_probs: Tensor, ranges: Tensor) -> Tensor:
    """Sum over each token's sub-words: (batch, 2, m) and (batch, n, 2) -> (batch, 2, n)."""
    subwords = torch.arange(subword_probs.size(-1), device=ranges.device)
    first, stop = ranges[..., :1], ranges[..., 1:]
    in_previous = subwords < nn.functional.pad(stop[:, :-1], (0, 0, 1, 0))
    in_next = subwords >= nn.functional.pad(first[:, 1:], (0, 0, 0, 1), value=2**30)
    shares = torch.where(torch.stack([in_previous, in_next], 1), SHARED, 1.0)
    inside = (first <= subwords) & (subwords < stop)
    return (shares * inside[:, None] * subword_probs[:, :, None]).sum(-1)


def get_encoder_learning_rate(width: int) -> float:
    """It passes near the rates published for ELECTRA-small, BERT-base and RoBERTa-large."""
    return min(3e-5 * (768 / width) ** 2, 5e-4)


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(ModelConfig):
    """The network."""

    architecture: ClassVar[str] = "transformer"
    encoder: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """The pretrained encoder: a Hugging Face model's name or directory."""
    drop_prob: float = 0.0
    """Dropout probability, throughout the encoder."""

    def get_pretrained_name(self) -> str | None:
        require(self.encoder, "--preset transformer needs an --encoder. Name one.")
        return self.encoder


TRAINING = replace(
    QUICK_TRAINING,
    num_epochs=3,
    batch_size=32,
    optimizer="adamw",
    l2_wd=0.01,
    max_grad_norm=1.0,
    ema_decay=0.99,
    max_checkpoints=2,
)
HUB_PRESET = Preset(
    TransformerConfig(encoder=None), replace(TRAINING, held_out=0.0, max_ans_len=30)
)
"""The settings of a Hugging Face model that was trained elsewhere."""


class TransformerModel(Model):
    config_class = TransformerConfig
    presets: ClassVar = {"transformer": Preset(TransformerConfig(), TRAINING)}

    def __init__(
        self, config: ModelConfig, vocabulary: Vocabulary, network: nn.Module | None = None
    ) -> None:
        """network: one that is loaded already. By default its weights are random."""
        super().__init__()
        assert vocabulary.encoder
        self.inputs = vocabulary.encoder["inputs"]
        builder = import_encoder_library("transformers").AutoModelForQuestionAnswering
        self.network: Any = network or builder.from_config(
            build_config(vocabulary.encoder["config"]), dtype=torch.float32, trust_remote_code=False
        )
        for module in self.network.modules():
            if isinstance(module, nn.Dropout):
                module.p = config.drop_prob

    @classmethod
    def complete_training_config(
        cls, training: TrainingConfig, vocabulary: Vocabulary
    ) -> TrainingConfig:
        if training.lr is not None or training.optimizer == "adadelta":
            return training
        assert vocabulary.encoder
        width = build_config(vocabulary.encoder["config"]).hidden_size
        return replace(training, lr=get_encoder_learning_rate(width))

    def train(self, mode: bool = True) -> Self:
        # On a CPU in bf16, the gradient of fused attention takes twice as long as the plain one.
        plain = mode and self.network.device.type == "cpu"
        kind = self.network.get_correct_attn_implementation("eager" if plain else None)
        self.network.set_attn_implementation(kind)
        return super().train(mode)

    def forward(self, batch: Batch) -> Output:
        assert batch.subwords
        ids, types, mask, ranges = batch.subwords
        extra = {"token_type_ids": types} if "token_type_ids" in self.inputs else {}
        scores = self.network(input_ids=ids, attention_mask=mask, **extra, return_dict=True)
        logits = torch.stack([scores.start_logits, scores.end_logits], 1)
        probs = sum_token_probabilities(masked_log_softmax(logits, mask[:, None] > 0).exp(), ranges)
        log_probs = masked_log_softmax((probs + UNSPELLED).log(), batch.context.mask[:, None])
        return Output(log_probs[:, 0], log_probs[:, 1])
