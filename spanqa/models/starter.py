"""The baseline with the CS224N starter's signature, for code that was written against that."""

import torch
from torch import Tensor, nn

from spanqa.data.batches import Batch, Tokens
from spanqa.data.vocabulary import EMPTY, NUM_RESERVED, Vocabulary
from spanqa.models.hybrid import TABLE_1_FLAGS, HybridConfig, HybridModel


class BiDAF(nn.Module):
    """The network of --preset bidaf. word_vectors: (words, width), whose rows 0 and 1 are zeros."""

    def __init__(self, word_vectors: Tensor, hidden_size: int, drop_prob: float = 0.0) -> None:
        super().__init__()
        flags: dict = dict.fromkeys(TABLE_1_FLAGS, False)
        vocabulary = Vocabulary("none", [], word_vectors[NUM_RESERVED:].numpy(), [], [], [])
        self.model = HybridModel(
            HybridConfig(hidden_size=hidden_size, drop_prob=drop_prob, **flags), vocabulary
        )

    def forward(self, cw_idxs: Tensor, qw_idxs: Tensor) -> tuple[Tensor, Tensor]:
        """Word indices, (batch, n) and (batch, m), padded with 0 -> twice (batch, n)."""
        words, indices = torch.cat([cw_idxs, qw_idxs], 1).unique(return_inverse=True)
        unused = torch.empty(0)
        context, question = (
            Tokens(part, unused, unused, unused, words[part] != EMPTY)
            for part in indices.split([cw_idxs.size(1), qw_idxs.size(1)], 1)
        )
        return self.model(Batch(words, unused, unused, context, question, unused))[:2]
