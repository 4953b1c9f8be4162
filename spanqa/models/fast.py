"""Our own reader, made for the most accuracy per minute of training."""

from dataclasses import dataclass
from pathlib import Path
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
    require_multiple,
    require_positive,
)
from spanqa.data.batches import Batch
from spanqa.data.forms import SHAPES
from spanqa.data.vocabulary import UNKNOWN, Vocabulary
from spanqa.layers.blocks import GatedConvolution, Residual
from spanqa.layers.dropout import VariationalDropout, sample_dropout_mask
from spanqa.layers.lstm import BiLSTM
from spanqa.layers.masking import masked_log_softmax
from spanqa.layers.matching import NUM_MATCH_KINDS, CrossAttention, MatchScores, Pairs, find_matches
from spanqa.layers.qanet import MultiHeadAttention
from spanqa.layers.verifier import AttentionPool, Verifier
from spanqa.models.base import Model
from spanqa.models.output import Output
from spanqa.models.word_table import build_word_table

# Vector files list the commonest words first, so a word's row tells how rare it is.
UNDROPPED_WORD_COUNT, TUNED_WORDS = 200, 1000


@dataclass(frozen=True, kw_only=True)
class FastConfig(ModelConfig):
    """The network."""

    architecture: ClassVar[str] = "fast"
    hidden_size: int = 64
    """Width of each LSTM direction."""
    num_heads: int = 2
    """Self-attention heads."""
    kernel_size: Suppress[int] = 7
    word_drop_prob: float = 0.1
    """Probability that a word is replaced by the unknown word in training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "hidden_size num_heads")
        require_multiple(2 * self.hidden_size, self.num_heads)

    @property
    def inputs(self) -> ModelInputs:
        return ModelInputs(forms=True)


class WordEncoder(nn.Module):
    """Everything that depends on the word alone."""

    def __init__(self, config: FastConfig, vocabulary: Vocabulary, width: int) -> None:
        super().__init__()
        self.word_survival = 1.0 - config.word_drop_prob
        self.vectors = build_word_table(vocabulary)
        self.dropout = VariationalDropout(config.drop_prob)
        self.projection = nn.Linear(vocabulary.vectors.shape[1], width)
        self.norm = nn.LayerNorm(width)
        self.offsets = nn.Embedding(TUNED_WORDS + 1, width)  # All rarer words share the last.
        self.rarities = nn.Embedding(32, width)
        self.shapes = nn.Embedding(len(SHAPES), width)
        nn.init.normal_(self.projection.weight, std=2 * self.projection.in_features**-0.5)
        for table, spread in ((self.offsets, 0), (self.rarities, 0.1), (self.shapes, 0.2)):
            nn.init.normal_(table.weight, std=spread)

    def forward(self, rows: Tensor, shapes: Tensor) -> Tensor:
        """Twice (words,) -> (words, width)."""
        if self.training:
            # A hidden word still matches itself, which teaches the model to read unknown names.
            shown = sample_dropout_mask(
                torch.full(rows.shape, self.word_survival, device=rows.device)
            )
            rows = torch.where((shown > 0) | (rows < UNDROPPED_WORD_COUNT), rows, UNKNOWN)
        vectors = self.dropout(self.vectors(rows)[:, None]).squeeze(1)
        return (
            self.norm(self.projection(vectors))
            + self.offsets(rows.clamp(max=TUNED_WORDS))
            + self.rarities((rows + 1.5).log2().long())
            + self.shapes(shapes)
        )


class FastModel(Model):
    """It finds the best span as if there were an answer, and then judges whether there is."""

    config_class = FastConfig
    presets: ClassVar = {"fast": Preset(FastConfig(), QUICK_TRAINING)}
    has_attention = True
    word_table_name = "words.vectors"
    onnx_graph = Path(__file__).with_suffix(".onnx")

    def __init__(self, config: FastConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        hidden, width, drop_prob = (
            config.hidden_size,
            2 * config.hidden_size,
            config.drop_prob,
        )

        def residual(sublayer: nn.Module) -> Residual:
            return Residual(sublayer, width, drop_prob)

        self.words = WordEncoder(config, vocabulary, width)
        self.flags = nn.Linear(NUM_MATCH_KINDS + 2, width)
        self.alignment = MatchScores(width, scale=0.7)
        self.encoder = BiLSTM(2 * width, hidden)
        self.readings = nn.ModuleList(CrossAttention(width, drop_prob) for _ in range(2))
        self.lstms = nn.ModuleList(residual(BiLSTM(width, hidden)) for _ in self.readings)
        self.self_attention = residual(MultiHeadAttention(width, config.num_heads))
        self.convolution = residual(GatedConvolution(width, config.kernel_size))
        self.context_norm, self.question_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.pool = AttentionPool(width)
        self.pointers = nn.Linear(width, 2 * width)
        self.verifier = Verifier(width, drop_prob)
        self.dropout = VariationalDropout(drop_prob)

    @property
    def vector_projection(self) -> Tensor:
        return self.words.projection.weight

    def forward(self, batch: Batch, attention: bool = False) -> Output:
        mask = batch.context.mask
        context, question, pairs = self._embed(batch)
        context, question = self._encode(context, question, pairs)
        for reading, lstm in zip(self.readings, self.lstms, strict=True):
            context, question, maps = reading(context, question, pairs)
            context = lstm(context, mask)
        context = self.convolution(self.self_attention(context, mask), mask)
        context, question = self.context_norm(context), self.question_norm(question)

        summary = self.pool(question, pairs.question_mask)
        pointers = self._point(context, summary, mask)
        no_answer, maps["verifier"] = self.verifier(
            context, question, summary, pointers.exp(), pairs
        )
        odds = no_answer[:, None, None].expand(-1, 2, 1)
        log_probs = torch.cat([F.logsigmoid(odds), F.logsigmoid(-odds) + pointers[..., 1:]], -1)
        return Output(log_probs[:, 0], log_probs[:, 1], attention=maps if attention else None)

    def _embed(self, batch: Batch) -> tuple[Tensor, Tensor, Pairs]:
        """Return the contexts, (batch, n, width), the questions, (batch, m, width), and matches."""
        words = self.words(batch.words, batch.forms[:, 2])
        c, q = batch.context.words, batch.question.words
        as_written = torch.arange(words.size(0), device=words.device)
        forms = torch.cat([as_written[:, None], batch.forms[:, :2]], 1)
        device = words.device.type
        dtype = (
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else words.dtype
        )
        matches = find_matches(forms[c], forms[q]).to(dtype)

        def embed_with_flags(tokens: Tensor, counts: Tensor, is_question: bool) -> Tensor:
            stems = counts[..., 2:3]
            flags = [counts.clamp(max=1), stems.log1p(), torch.full_like(stems, float(is_question))]
            return F.embedding(tokens, words).to(dtype) + self.flags(torch.cat(flags, -1))

        pairs = Pairs(matches, batch.context.mask, batch.question.mask)
        return (
            embed_with_flags(c, matches.sum(2), False),
            embed_with_flags(q, matches.sum(1), True),
            pairs,
        )

    def _encode(self, context: Tensor, question: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """One BiLSTM reads each text beside the words of the other that align with it."""

        def read(states: Tensor, aligned: Tensor, mask: Tensor) -> Tensor:
            return 0.5 * states + self.encoder(self.dropout(torch.cat([states, aligned], -1)), mask)

        scores = self.alignment(context, question, pairs)
        return (
            read(context, pairs.over_question(scores) @ question, pairs.context_mask),
            read(question, pairs.over_context(scores).mT @ context, pairs.question_mask),
        )

    def _point(self, context: Tensor, summary: Tensor, mask: Tensor) -> Tensor:
        """Start and end log-probabilities if there is an answer: (batch, 2, n)."""
        width = context.size(-1)
        queries = self.dropout(self.pointers(summary)).view(-1, 2, width) * (2 * width**-0.5)
        # Position 0 is no part of a span, but an empty context has no other.
        in_text = torch.cat([~mask[:, 1:2], mask[:, 1:]], 1)
        return masked_log_softmax(queries @ context.mT, in_text[:, None])
