"""The strings that a model has embeddings for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spanqa.args import ANY_LANGUAGE, ENGLISH, TaggerName
from spanqa.data.features import Features
from spanqa.data.npz import NpzSerializer
from spanqa.data.subwords import Encoder, SubwordTokenizer
from spanqa.data.vectors import WordVectors, look_up

EMPTY = 0
"""The row for padding and the no-answer token."""
UNKNOWN = 1
NUM_RESERVED = 2


@dataclass
class Vocabulary:
    """String i of each table has row NUM_RESERVED + i."""

    tagger: TaggerName
    words: list[str]
    vectors: np.ndarray  # (words, width) when frozen, (0, width) when learned
    characters: list[str]
    pos_tags: list[str]
    ner_tags: list[str]
    language: str = ENGLISH
    encoder: Encoder | None = None  # A pretrained one reads sub-words, and needs no other table.

    @staticmethod
    def build(train: Features, word_vectors: WordVectors) -> "Vocabulary":
        counts = np.bincount(train.token_words, minlength=len(train.words))
        words = word_vectors.words or list_repeated_words(train)
        character_counts = np.bincount(
            train.word_characters, weights=np.repeat(counts, np.diff(train.word_offsets))
        )
        characters = [chr(code) for code in np.flatnonzero(character_counts > 1)]
        return Vocabulary(
            train.tagger,
            words,
            word_vectors.vectors,
            characters,
            train.pos_tags[1:],
            train.ner_tags[1:],
            train.language,
        )

    @staticmethod
    def from_encoder(encoder: Encoder) -> "Vocabulary":
        no_vectors = np.empty((0, 0), np.float16)
        return Vocabulary("none", [], no_vectors, [], [], [], ANY_LANGUAGE, encoder)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self.words):,} words, {len(self.characters):,} characters)"

    @property
    def character_count(self) -> int:
        """The rows that a character embedding needs."""
        return NUM_RESERVED + len(self.characters)

    @cached_property
    def subword_tokenizer(self) -> SubwordTokenizer | None:
        return SubwordTokenizer(self.encoder) if self.encoder else None

    @cached_property
    def _token_ids(self) -> dict[str, int]:
        return _build_id_table(self.words)

    def get_token_ids(self, words: Iterable[str]) -> np.ndarray:
        return look_up(words, self._token_ids, UNKNOWN)


VOCABULARY_SERIALIZER = NpzSerializer(
    Vocabulary, "tagger words vectors characters pos_tags ner_tags language encoder"
)


def list_repeated_words(train: Features) -> list[str]:
    """A word or character that occurs once stays unknown, so that the unknown rows are trained."""
    return [train.words[i] for i in np.flatnonzero(np.bincount(train.token_words) > 1)]


def look_up_ids(strings: Iterable[str], table: list[str]) -> np.ndarray:
    """The rows of characters or tags, which must be spelled exactly."""
    rows = _build_id_table(table)
    return np.array([rows.get(string, UNKNOWN) for string in strings], np.int64)


def _build_id_table(table: list[str]) -> dict[str, int]:
    return {string: row for row, string in enumerate(table, NUM_RESERVED)} | {"": EMPTY}
