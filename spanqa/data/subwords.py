"""What a pretrained encoder reads: the sub-words of our windows, and the tokens that they spell."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, TypedDict

import numpy as np

from spanqa.data.features import Features
from spanqa.errors import UserError, require

TEXTS_PER_BATCH = 2048


def import_encoder_library(module: str, user: str = "This model") -> ModuleType:
    """Only a pretrained encoder needs these libraries, which a GPU host may therefore lack."""
    try:
        return import_module(module)
    except ImportError:
        raise UserError(f"{user} needs transformers: pip install transformers") from None


class Encoder(TypedDict):
    """All of a Hugging Face model but its weights, as plain JSON."""

    config: dict[str, Any]
    tokenizer: str
    inputs: list[str]  # the arguments that the model takes
    longest: int  # sub-words in a question and its window together


class SubwordEncoding(NamedTuple):
    ids: np.ndarray
    ranges: np.ndarray  # (tokens, 2): each token overlaps ids[first:stop]


class SubwordTokenizer:
    """Cuts text into sub-words, and lays out a question and a context as the encoder expects."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.tokenizer = import_encoder_library("tokenizers").Tokenizer.from_str(
            encoder["tokenizer"]
        )
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = True  # A user's "[SEP]" is only text.
        sample = self.tokenizer.encode("a", "a")
        sides = np.array(sample.sequence_ids)
        require(
            sides[0] is None,
            "This model's input does not begin with a token such as [CLS], which stands for no "
            "answer. Choose a model of BERT's kind.",
        )
        question, context = np.flatnonzero(sides == 0), np.flatnonzero(sides == 1)
        edges = question[0], question[-1] + 1, context[0], context[-1] + 1
        self.opening, _, self.middle, _, self.closing = np.split(sample.ids, edges)
        self.context_type = sample.type_ids[context[0]]
        self.padding = encoder["config"].get("pad_token_id") or 0
        self.longest = encoder["longest"]

    def __reduce__(self) -> tuple[type, tuple[Encoder]]:
        """The tokenizer's own pickle drops encode_special_tokens."""
        return SubwordTokenizer, (self.encoder,)

    def tokenize_texts(self, texts: list[str]) -> Iterator[Any]:
        """The library divides each batch among the cores."""
        for first in range(0, len(texts), TEXTS_PER_BATCH):
            batch = texts[first : first + TEXTS_PER_BATCH]
            yield from self.tokenizer.encode_batch(batch, add_special_tokens=False)

    def align_tokens(self, encoding: Any, starts: np.ndarray, ends: np.ndarray) -> SubwordEncoding:
        """encoding: from tokenize_texts. starts, ends: the character offsets of our tokens."""
        offsets = np.maximum.accumulate(np.array(encoding.offsets, int).reshape(-1, 2))
        # One blob or stretch of blank lines must not crowd the rest out of its window.
        owners = ends.searchsorted(offsets[:, 0], "right")
        kept = owners.searchsorted(owners, "right") - np.arange(len(owners)) <= self.longest // 12
        start_indices = offsets[kept, 1].searchsorted(starts, "right")
        stops = offsets[kept, 0].searchsorted(ends)
        return SubwordEncoding(
            np.array(encoding.ids, np.int32)[kept], np.column_stack([start_indices, stops])
        )

    def build_prefix(self, question: Any) -> np.ndarray:
        """Everything before the context. question: from tokenize_texts."""
        ids = question.ids[: self.longest // 2]
        return np.array([*self.opening, *ids, *self.middle], np.int32)


class SubwordTable:
    """The sub-words of a split's texts. Each is encoded once, when it is first needed."""

    def __init__(self, features: Features, subword_tokenizer: SubwordTokenizer) -> None:
        self.features, self.subword_tokenizer = features, subword_tokenizer
        self.contexts: dict[int, SubwordEncoding] = {}  # Both by index into features.texts.
        self.prefixes: dict[int, np.ndarray] = {}
        self.word_lengths = np.diff(features.word_offsets)

    def get_max_window_lengths(self, questions: np.ndarray) -> np.ndarray:
        """The most tokens that fit beside each question, wherever in its context they are taken."""

        @cache
        def get_max_length(context: int, capacity: int) -> int:
            starts, stops = self.contexts[context].ranges.T
            if not len(stops) or stops[-1] <= capacity:
                return max(len(stops), 1)
            reaches = stops.searchsorted(starts + capacity, "right")
            sizes = (reaches - np.arange(len(reaches)))[reaches < len(reaches)]
            return max(int(sizes.min(initial=len(reaches))), 1)

        return np.array([get_max_length(*pair) for pair in self._encode_questions(questions)], int)

    def get_sizes(
        self, questions: np.ndarray, start_indices: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """The sub-words of each window with its question."""
        windows = zip(
            self._encode_questions(questions), start_indices.tolist(), lengths.tolist(), strict=True
        )
        sizes = np.full(len(questions), self.subword_tokenizer.longest)
        for row, ((context, capacity), first, length) in enumerate(windows):
            start, stop = self._find_window(context, capacity, first, length)
            sizes[row] += stop - start - capacity
        return sizes

    def lay_out(
        self, windows: tuple[np.ndarray, ...], num_subwords: int, num_positions: int
    ) -> tuple[np.ndarray, ...]:
        """Return the fields of `batches.Subwords`, for a `batches.Windows`."""
        ids = np.full((len(windows[0]), num_subwords), self.subword_tokenizer.padding)
        types, mask = np.zeros_like(ids), np.zeros_like(ids)
        ranges = np.full((len(ids), num_positions, 2), num_subwords)
        ranges[:, 0] = 0, 1
        rows = zip(self._encode_questions(windows[0]), *windows, strict=True)
        for row, ((context, capacity), question, first, length) in enumerate(rows):
            prefix, encoding = (
                self.prefixes[self.features.questions[question]],
                self.contexts[context],
            )
            start, stop = self._find_window(context, capacity, first, length)
            sequence = np.concatenate(
                [prefix, encoding.ids[start:stop], self.subword_tokenizer.closing]
            )
            ids[row, : len(sequence)], mask[row, : len(sequence)] = sequence, 1
            types[row, len(prefix) : len(sequence)] = self.subword_tokenizer.context_type
            window_ranges = encoding.ranges[first : first + length].clip(max=stop)
            ranges[row, 1 : 1 + length] = len(prefix) + window_ranges - start
        return ids, types, mask, ranges

    def _find_window(self, context: int, capacity: int, first: int, length: int) -> tuple[int, int]:
        """Its slice of the context's ids. Only an answer longer than any window is cut short."""
        ranges = self.contexts[context].ranges
        start, stop = (ranges[first, 0], ranges[first + length - 1, 1]) if length else (0, 0)
        return start, min(stop, start + capacity)

    def _encode_questions(self, questions: np.ndarray) -> list[tuple[int, int]]:
        """Return each one's context, and the sub-words that there is room for beside it."""
        features, tokenizer = self.features, self.subword_tokenizer
        contexts, texts = (
            features.contexts[questions].tolist(),
            features.questions[questions].tolist(),
        )
        new = [text for text in dict.fromkeys(contexts) if text not in self.contexts]
        encodings = tokenizer.tokenize_texts([features.texts[text] for text in new])
        for text, encoding in zip(new, encodings, strict=True):
            tokens = slice(*features.text_offsets[text : text + 2])
            starts = features.token_starts[tokens].astype(int)
            ends = starts + self.word_lengths[features.token_words[tokens]]
            self.contexts[text] = tokenizer.align_tokens(encoding, starts, ends)
        new = [text for text in dict.fromkeys(texts) if text not in self.prefixes]
        encodings = tokenizer.tokenize_texts([features.texts[text].strip() for text in new])
        self.prefixes.update(zip(new, map(tokenizer.build_prefix, encodings), strict=True))
        room = tokenizer.longest - len(tokenizer.closing)
        return [(c, room - len(self.prefixes[q])) for c, q in zip(contexts, texts, strict=True)]
