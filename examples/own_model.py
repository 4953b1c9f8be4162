"""A model to copy and change: python train.py -n own --model_file examples/own_model.py"""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spanqa import layers, models


@dataclass(frozen=True, kw_only=True)
class OwnConfig(models.ModelConfig):
    """Each field becomes a flag, and its docstring that flag's help."""

    architecture: ClassVar[str] = "own"  # Stored runs refer to the model by this name.
    hidden_size: int = 64
    """Width of each LSTM direction."""
    answerable_weight: float = 0.5
    """Weight of the auxiliary loss, which predicts whether there is an answer."""

    @property
    def inputs(self) -> models.ModelInputs:
        return models.ModelInputs(char_limit=12, matches=True)


class OwnModel(models.Model):
    config_class = OwnConfig
    presets: ClassVar = {
        "own": models.Preset(OwnConfig(), replace(models.QUICK_TRAINING, num_epochs=4))
    }
    word_table_name = "words"

    def __init__(self, config: OwnConfig, vocabulary: models.Vocabulary) -> None:
        super().__init__()
        self.config, hidden = config, config.hidden_size
        self.words = models.build_word_table(vocabulary)
        self.characters = layers.CharacterCNN(vocabulary.character_count, 16, hidden, 3)
        self.projection = nn.Linear(vocabulary.vectors.shape[1] + hidden, hidden)
        self.encoder = layers.BiLSTM(hidden + 3, hidden)  # A token has three match flags.
        self.attention = layers.BiDAFAttention(2 * hidden, config.drop_prob)
        self.modelling = layers.BiLSTM(8 * hidden, hidden)
        self.pointers, self.answerable = nn.Linear(2 * hidden, 2), nn.Linear(2 * hidden, 1)
        self.dropout = layers.VariationalDropout(config.drop_prob)

    def encode_text(self, words: Tensor, text: models.Tokens) -> Tensor:
        """(distinct words, hidden) -> (batch, length, 2 * hidden)."""
        states = torch.cat([F.embedding(text.words, words), text.matches.float()], -1)
        return self.dropout(self.encoder(states, text.mask))

    def forward(self, batch: models.Batch) -> models.Output:
        words = torch.cat([self.words(batch.words), self.characters(batch.characters)], -1)
        words, mask = self.projection(words), batch.context.mask
        context = self.encode_text(words, batch.context)
        question = self.encode_text(words, batch.question)
        states, _ = self.attention(context, question, mask, batch.question.mask)
        states = self.dropout(self.modelling(states, mask))  # (batch, length, 2 * hidden)
        start, end = layers.masked_log_softmax(self.pointers(states).mT, mask[:, None]).unbind(1)

        logits = self.answerable(states[:, 0]).squeeze(1)  # Position 0 means no answer.
        has_answer = (batch.spans[:, 0] > 0).float()
        loss = F.binary_cross_entropy_with_logits(logits, has_answer, reduction="none")
        losses = {"answerable": self.config.answerable_weight * loss}
        return models.Output(start, end, auxiliary_losses=losses)
