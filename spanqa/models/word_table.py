"""The table of word vectors that a model starts with."""

import numpy as np
import torch
from torch import nn

from spanqa.data.vocabulary import EMPTY, NUM_RESERVED, Vocabulary
from spanqa.layers.embedding import FrozenVectors


def build_word_table(vocabulary: Vocabulary) -> nn.Module:
    """Frozen vectors where the vocabulary has them, with zeros for unknown words; else learned."""
    if len(vocabulary.vectors):
        return FrozenVectors(
            torch.from_numpy(np.pad(vocabulary.vectors, ((NUM_RESERVED, 0), (0, 0))))
        )
    table = nn.Embedding(NUM_RESERVED + len(vocabulary.words), vocabulary.vectors.shape[1], EMPTY)
    with torch.no_grad():
        table.weight *= 0.4  # GloVe's scale, which the projection is initialised for.
    return table
