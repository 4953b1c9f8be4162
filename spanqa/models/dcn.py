"""The Dynamic Coattention Network and Perricone and Jennings's baseline, in any pairing."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch.nn import functional as F

from spanqa.args import (
    ModelConfig,
    Preset,
    TrainingConfig,
    require_positive,
)
from spanqa.data.batches import Batch
from spanqa.data.vocabulary import Vocabulary
from spanqa.layers.coattention import BaselineEncoder, CoattentionEncoder
from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.pointing import BaselineDecoder, DynamicDecoder
from spanqa.models.base import Model
from spanqa.models.output import Output
from spanqa.models.word_table import build_word_table


@dataclass(frozen=True, kw_only=True)
class CoattentionConfig(ModelConfig):
    """The network: either encoder with either decoder."""

    architecture: ClassVar[str] = "coattention"
    hidden_size: int = 200
    """Width of each LSTM direction."""
    dcn_encoder: Literal["coattention", "baseline"] = "coattention"
    """baseline has no attention."""
    dcn_decoder: Literal["dynamic", "baseline"] = "dynamic"
    """baseline makes a single guess."""
    pool_size: int = 16
    """Candidates in each maxout of the dynamic decoder."""
    max_iterations: int = 4
    """The most guesses that the dynamic decoder makes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "hidden_size pool_size max_iterations")


TRAINING = TrainingConfig(optimizer="adam", para_limit=600, ques_limit=60)


class CoattentionModel(Model):
    config_class = CoattentionConfig
    presets: ClassVar = {
        "dcn": Preset(CoattentionConfig(), TRAINING),
        "dcn-baseline": Preset(
            CoattentionConfig(dcn_encoder="baseline", dcn_decoder="baseline"), TRAINING
        ),
    }
    has_attention = True
    word_table_name = "words"

    def __init__(self, config: CoattentionConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        word_width, hidden = vocabulary.vectors.shape[1], config.hidden_size
        self.words = build_word_table(vocabulary)
        self.encoder = (
            CoattentionEncoder(word_width, hidden, config.drop_prob)
            if config.dcn_encoder == "coattention"
            else BaselineEncoder(word_width, hidden)
        )
        self.decoder = (
            DynamicDecoder(hidden, config.pool_size, config.max_iterations)
            if config.dcn_decoder == "dynamic"
            else BaselineDecoder(hidden)
        )
        self.dropout = VariationalDropout(config.drop_prob)

    def forward(self, batch: Batch, attention: bool = False) -> Output:
        words, mask = self.words(batch.words), batch.context.mask
        context = self.dropout(F.embedding(batch.context.words, words))
        question = self.dropout(F.embedding(batch.question.words, words))
        encoding, weights = self.encoder(context, question, mask, batch.question.mask)
        log_probs, counts = self.decoder(self.dropout(encoding), mask)

        # The loss sums over an example's own iterations, and the last of them is its answer.
        _, iterations, _, length = log_probs.shape
        took_part = torch.arange(iterations, device=mask.device) < counts[:, None]
        gold = batch.spans[:, None, :, None].expand(-1, iterations, -1, -1)
        loss = -(log_probs.gather(3, gold).sum((2, 3)) * took_part).sum(1)
        last = (counts - 1)[:, None, None, None].expand(-1, 1, 2, length)
        start, end = log_probs.gather(1, last).squeeze(1).unbind(1)
        iterative = isinstance(self.decoder, DynamicDecoder)
        return Output(
            start, end, loss, counts if iterative else None, weights if attention else None
        )
