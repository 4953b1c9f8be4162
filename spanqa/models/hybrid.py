"""Jiang and Yin's reader. With every use_* setting off it is the word-only BiDAF baseline."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tyro.conf import Suppress

from spanqa.args import (
    QUICK_TRAINING,
    ModelConfig,
    ModelInputs,
    Preset,
    TrainingConfig,
    require_at_least,
    require_multiple,
    require_positive,
)
from spanqa.data.batches import Batch, Tokens
from spanqa.data.vocabulary import NUM_RESERVED, Vocabulary
from spanqa.layers.attention import BiDAFAttention, SelfMatchingAttention
from spanqa.layers.dropout import VariationalDropout
from spanqa.layers.embedding import CharacterCNN, Highway
from spanqa.layers.lstm import BiLSTM
from spanqa.layers.output import SpanOutput
from spanqa.layers.qanet import QANetBlock
from spanqa.models.base import Model
from spanqa.models.output import Output
from spanqa.models.word_table import build_word_table

NUM_MATCH_FLAGS = 3
TABLE_1_FLAGS = ("use_characters", "use_tags", "use_qanet", "use_matches", "use_self_matching")


@dataclass(frozen=True, kw_only=True)
class HybridConfig(ModelConfig):
    """The network. Each use_ flag adds one row of Jiang and Yin's Table 1."""

    architecture: ClassVar[str] = "hybrid"
    hidden_size: int = 100
    """Width of each LSTM direction."""
    use_characters: bool = True
    """Row 2: add the character CNN."""
    use_tags: bool = True
    """Row 3: add part-of-speech and entity embeddings."""
    use_qanet: bool = True
    """Row 4: encode with a QANet block in place of a BiLSTM."""
    use_matches: bool = True
    """Row 5: add the three exact-match flags."""
    use_self_matching: bool = True
    """Row 6: add self-matching attention."""
    char_limit: int = 16
    """Characters read from each word."""
    char_dim: int = 64
    """Width of a character's embedding."""
    char_channels: int = 300
    """Width of the character CNN's output."""
    char_kernel_size: Suppress[int] = 5
    pos_dim: Suppress[int] = 16
    ner_dim: Suppress[int] = 8
    num_convolutions: Suppress[int] = 4
    kernel_size: Suppress[int] = 7
    num_heads: int = 8
    """Self-attention heads in the QANet block."""
    layer_drop_prob: float = 0.1
    """Probability of skipping the QANet block's last sublayer. Earlier ones are skipped less."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "hidden_size char_dim char_channels num_heads")
        require_at_least(self.char_kernel_size, self, "char_limit")
        if self.use_qanet:
            require_multiple(2 * self.hidden_size, self.num_heads)

    @property
    def inputs(self) -> ModelInputs:
        return ModelInputs(
            char_limit=self.char_limit if self.use_characters else 0,
            tags=self.use_tags,
            matches=self.use_matches,
            # Most memory goes to the widest LSTM, and self-matching doubles its width.
            memory_per_token=2 if self.use_self_matching else 1,
        )


class Embedder(nn.Module):
    """highway(W [word; characters; POS; NER; matches]), with W in two parts.

    The part that reads the word alone is applied once per distinct word of the batch.
    """

    def __init__(self, config: HybridConfig, vocabulary: Vocabulary, width: int) -> None:
        super().__init__()
        self.config = config
        self.words = build_word_table(vocabulary)
        self.vector_width = vocabulary.vectors.shape[1]
        word_width, token_width = self.vector_width, 0
        if config.use_characters:
            self.characters = CharacterCNN(
                vocabulary.character_count,
                config.char_dim,
                config.char_channels,
                config.char_kernel_size,
            )
            word_width += config.char_channels
        if config.use_tags:
            self.pos = nn.Embedding(NUM_RESERVED + len(vocabulary.pos_tags), config.pos_dim)
            self.ner = nn.Embedding(NUM_RESERVED + len(vocabulary.ner_tags), config.ner_dim)
            token_width += config.pos_dim + config.ner_dim
        if config.use_matches:
            token_width += NUM_MATCH_FLAGS
        self.word_projection = nn.Linear(word_width, width, bias=False)
        self.token_projection = nn.Linear(token_width, width, bias=False) if token_width else None
        self.highway = Highway(width)
        self.dropout = VariationalDropout(config.drop_prob)
        # At PyTorch's default scale the position encoding would drown the words.
        nn.init.normal_(self.word_projection.weight, std=2 * word_width**-0.5)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the contexts, (batch, n, width), and the questions, (batch, m, width)."""
        words = self.words(batch.words)
        if self.config.use_characters:
            words = torch.cat([words, self.characters(batch.characters)], -1)
        words = self.word_projection(self.dropout(words[:, None]).squeeze(1))  # A mask a word.
        if self.token_projection is None:
            words = self.highway(words)
        return self._embed(words, batch.context), self._embed(words, batch.question)

    def _embed(self, words: Tensor, tokens: Tokens) -> Tensor:
        # A common word's gradient sums thousands of terms, too many for bf16.
        states = F.embedding(tokens.words, words.float()).to(words.dtype)
        if self.token_projection is None:
            return states
        features = [self.pos(tokens.pos), self.ner(tokens.ner)] if self.config.use_tags else []
        if self.config.use_matches:
            features.append(tokens.matches.float())
        return self.highway(states + self.token_projection(torch.cat(features, -1)))


class HybridModel(Model):
    config_class = HybridConfig
    presets: ClassVar = {
        "paper": Preset(HybridConfig(), TrainingConfig()),
        "paper-quick": Preset(
            HybridConfig(drop_prob=0.1), replace(QUICK_TRAINING, num_epochs=4, eval_steps=100_000)
        ),
        "bidaf": Preset(
            HybridConfig(**dict.fromkeys(TABLE_1_FLAGS, False)),
            TrainingConfig(num_epochs=30, ques_limit=50),
        ),
    }
    has_attention = True
    word_table_name = "embedder.words"

    def __init__(self, config: HybridConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        hidden, width = config.hidden_size, 2 * config.hidden_size
        self.embedder = Embedder(config, vocabulary, width if config.use_qanet else hidden)
        self.encoder = (
            QANetBlock(
                width,
                config.num_convolutions,
                config.kernel_size,
                config.num_heads,
                config.layer_drop_prob,
            )
            if config.use_qanet
            else BiLSTM(hidden, hidden)
        )
        self.attention = BiDAFAttention(width, config.drop_prob)
        self.self_matching = (
            SelfMatchingAttention(4 * width, hidden) if config.use_self_matching else None
        )
        self.modelling = nn.ModuleList(
            [BiLSTM(width if self.self_matching else 4 * width, hidden), BiLSTM(width, hidden)]
        )
        self.output = SpanOutput(4 * width, hidden, config.drop_prob)
        self.dropout = VariationalDropout(config.drop_prob)

    @property
    def vector_projection(self) -> Tensor:
        return self.embedder.word_projection.weight[:, : self.embedder.vector_width]

    def forward(self, batch: Batch, attention: bool = False) -> Output:
        mask, question_mask = batch.context.mask, batch.question.mask
        context, question = self.embedder(batch)
        context = self.dropout(self._encode_contexts(context, mask))
        question = self.dropout(self.encoder(question, question_mask))
        attended, maps = self.attention(context, question, mask, question_mask)
        states = attended
        if self.self_matching:
            states = self.dropout(self.self_matching(states, mask))
        for lstm in self.modelling:
            states = self.dropout(lstm(states, mask))
        start, end = self.output(attended, states, mask)
        return Output(start, end, attention=maps if attention else None)

    def _encode_contexts(self, context: Tensor, mask: Tensor) -> Tensor:
        """Without match flags, neighbouring questions on one passage can share its encoding."""
        # Training rarely has such neighbours, and a GPU would have to wait to count them.
        if self.training or not mask.is_cpu:
            return self.encoder(context, mask)
        changes = (context.diff(dim=0) != 0).any((1, 2)) | mask.diff(dim=0).any(1)
        is_new = F.pad(changes, (1, 0), value=True)
        return self.encoder(context[is_new], mask[is_new]).index_select(0, is_new.cumsum(0) - 1)
