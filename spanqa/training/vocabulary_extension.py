"""Giving a loaded model the words of new data."""

import logging
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from spanqa.data.features import Features
from spanqa.data.vectors import WordVectors
from spanqa.data.vocabulary import NUM_RESERVED, UNKNOWN, Vocabulary, list_repeated_words
from spanqa.runs.loaded_model import LoadedModel

log = logging.getLogger(__name__)

WORDS_COMPARED, MIN_COSINE_SIMILARITY = 1000, 0.9


def extend_vocabulary(
    source: LoadedModel, train: Features, word_vectors: WordVectors
) -> Vocabulary:
    """New words go at the end, so that every old word keeps its row."""
    old, is_frozen = source.vocabulary, len(source.vocabulary.vectors) > 0
    if old.encoder:  # It can spell any word.
        return replace(old, language=train.language)
    if is_frozen and not _has_same_vectors(source, word_vectors):
        log.warning(
            "The features do not hold the vectors that the model was trained on, so words that it "
            "does not know stay unknown. To add them, run setup_data with those vectors."
        )
        return old
    words = word_vectors.words if is_frozen else list_repeated_words(train)
    new = np.flatnonzero(old.get_token_ids(words) == UNKNOWN)
    log.info(f"Added {len(new):,} words to the model's {len(old.words):,}")
    vectors = np.concatenate([old.vectors, word_vectors.vectors[new]]) if is_frozen else old.vectors
    return replace(old, words=old.words + [words[row] for row in new], vectors=vectors)


def _has_same_vectors(source: LoadedModel, offered: WordVectors) -> bool:
    """As the model sees them, since an export keeps no more of its vectors than that."""
    vocabulary = source.vocabulary
    rows = vocabulary.get_token_ids(offered.words[:WORDS_COMPARED]) - NUM_RESERVED
    if vocabulary.vectors.shape[1] != offered.vectors.shape[1] or not (rows >= 0).any():
        return False
    pair = vocabulary.vectors[rows[rows >= 0]], offered.vectors[:WORDS_COMPARED][rows >= 0]
    loaded, new = (torch.from_numpy(side).float() for side in pair)
    if (projection := source.model.vector_projection) is not None:
        loaded, new = loaded @ projection.detach().T, new @ projection.detach().T
    return bool(torch.cosine_similarity(loaded, new).median() > MIN_COSINE_SIMILARITY)


def extend_weights(vocabulary: Vocabulary, source: LoadedModel) -> dict[str, Tensor]:
    """A new word's learned vector starts as that of unknown words, so nothing changes at first."""
    weights, added = source.model.state_dict(), len(vocabulary.words) - len(source.vocabulary.words)
    if (name := f"{source.model.word_table_name}.weight") in weights:  # Frozen vectors have none.
        weights[name] = torch.cat([weights[name], weights[name][UNKNOWN].expand(added, -1)])
    return weights
