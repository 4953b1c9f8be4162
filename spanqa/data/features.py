"""The npz features of one split. Using them needs neither spaCy nor NLTK."""

from dataclasses import dataclass, replace
from enum import IntFlag
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from spanqa.args import ENGLISH, TaggerName
from spanqa.data.examples import Answer, Example
from spanqa.data.forms import get_match_forms, get_word_shapes
from spanqa.data.npz import NpzSerializer
from spanqa.errors import require

NO_ANSWER = 0
"""The position that stands for "no answer". A context's own tokens count from 1."""
NO_LABEL = -1
"""The position given when the answer is withheld or is not in the context."""


class Match(IntFlag):
    """The forms in which a context token also occurs in the question."""

    ORIGINAL = 1
    LOWER_CASE = 2
    LEMMA = 4
    STEM = 8


def compute_offsets(lengths: np.ndarray | list[int]) -> np.ndarray:
    """Row i of a ragged array is values[offsets[i]:offsets[i + 1]]."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@dataclass
class Features:
    """Ragged arrays that hold each distinct word, passage and question text once."""

    tagger: TaggerName
    is_labelled: bool

    # Tables. Entry 0 of each is the empty string, for padding and the no-answer token.
    word_characters: np.ndarray  # code points, ragged over words
    word_offsets: np.ndarray
    pos_tags: list[str]
    ner_tags: list[str]
    titles: list[str]  # one per article

    # Passages and questions alike, and their tokens, ragged over texts.
    texts: list[str]
    text_offsets: np.ndarray
    token_words: np.ndarray
    token_starts: np.ndarray  # character offsets into the text
    token_pos: np.ndarray
    token_ner: np.ndarray

    # One entry per question.
    ids: list[str]
    answers: list[list[str]]
    articles: np.ndarray
    contexts: np.ndarray  # index into texts
    questions: np.ndarray  # index into texts
    spans: np.ndarray  # (questions, 2): first and last position, NO_ANSWER or NO_LABEL
    matches: np.ndarray  # Match bits of each context token, ragged over questions

    language: str = ENGLISH

    @staticmethod
    def load(data_dir: str | Path, split: str) -> "Features":
        path = get_features_path(Path(data_dir), split)
        require(path.is_file(), f"{path} does not exist. Run setup_data, or correct --data_dir.")
        return FEATURES_SERIALIZER.read(path, "Run setup_data again.")

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> Example:
        """Only the answer that is the training label has an offset."""
        label = self.get_span_text(row, *self.spans[row])
        start, _ = self.get_span_offsets(row, *self.spans[row])
        return Example(
            self.ids[row],
            self.texts[self.questions[row]],
            self.texts[self.contexts[row]],
            tuple(Answer(text, start if text == label else None) for text in self.answers[row]),
            bool(self.spans[row, 0] == NO_ANSWER) if self.is_labelled else None,
            int(self.articles[row]),
            self.titles[self.articles[row]],
        )

    def __repr__(self) -> str:
        labels = f"{self.answerable.sum():,} answerable" if self.is_labelled else "unlabelled"
        return f"Features({len(self):,} questions, {labels}, tagger={self.tagger!r})"

    @cached_property
    def words(self) -> list[str]:
        joined = self.word_characters.astype("<u4").tobytes().decode("utf-32-le")
        return [joined[start:end] for start, end in pairwise(self.word_offsets.tolist())]

    @cached_property
    def word_forms(self) -> np.ndarray:
        """(words, 3): the numbers of each word's lower case, stem and shape."""
        return np.column_stack(
            [get_match_forms(self.words, self.language), get_word_shapes(self.words)]
        ).astype(np.int32)

    @cached_property
    def answerable(self) -> np.ndarray:
        return np.array([bool(answers) for answers in self.answers])

    @cached_property
    def labelled_rows(self) -> np.ndarray:
        """The questions that can be scored."""
        return np.flatnonzero(self.answerable | (self.spans[:, 0] == NO_ANSWER))

    @cached_property
    def context_lengths(self) -> np.ndarray:
        return np.diff(self.text_offsets)[self.contexts]

    @cached_property
    def question_lengths(self) -> np.ndarray:
        return np.diff(self.text_offsets)[self.questions]

    @cached_property
    def match_offsets(self) -> np.ndarray:
        return compute_offsets(self.context_lengths)

    def take(self, rows: np.ndarray) -> "Features":
        """Only those questions. The texts and tables are shared."""
        flags = [
            self.matches[self.match_offsets[row] : self.match_offsets[row + 1]] for row in rows
        ]
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            answers=[self.answers[row] for row in rows],
            articles=self.articles[rows],
            contexts=self.contexts[rows],
            questions=self.questions[rows],
            spans=self.spans[rows],
            matches=np.concatenate([self.matches[:0], *flags]),
        )

    def get_words(self, text: int) -> list[str]:
        tokens = self.token_words[self.text_offsets[text] : self.text_offsets[text + 1]]
        return [self.words[word] for word in tokens]

    def get_token_starts(self, question: int) -> np.ndarray:
        """The character offset of each token of its context."""
        context = self.contexts[question]
        return self.token_starts[slice(*self.text_offsets[context : context + 2])].astype(int)

    def get_span_offsets(self, question: int, start: int, end: int) -> tuple[int, int]:
        """The context's characters from position `start` to position `end`, inclusive."""
        if start <= NO_ANSWER:
            return 0, 0
        context = self.contexts[question]
        first, last = self.text_offsets[context] + start - 1, self.text_offsets[context] + end - 1
        stop = int(self.token_starts[last]) + len(self.words[self.token_words[last]])
        return int(self.token_starts[first]), stop

    def get_span_text(self, question: int, start: int, end: int) -> str:
        return self.texts[self.contexts[question]][
            slice(*self.get_span_offsets(question, start, end))
        ]


FEATURES_SERIALIZER = NpzSerializer(
    Features,
    "tagger labelled word_characters word_offsets pos_tags ner_tags titles texts text_offsets "
    "token_words token_starts token_pos token_ner ids answers articles contexts questions spans "
    "matches language",
    renamed={"labelled": "is_labelled"},
)


def get_features_path(data_dir: Path, split: str) -> Path:
    return data_dir / f"{split}.npz"
