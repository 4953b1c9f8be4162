"""Padded tensors for a model, gathered from features through a run's vocabulary."""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, Dataset

from spanqa.args import ANY_LANGUAGE, ModelConfig, TaggerName
from spanqa.data.buckets import cut
from spanqa.data.features import Features, Match
from spanqa.data.subwords import SubwordTable
from spanqa.data.targets import TeacherScores
from spanqa.data.vocabulary import EMPTY, Vocabulary, look_up_ids
from spanqa.errors import require
from spanqa.signals import block_signals, init_worker_signals

# Context tokens in a CPU's micro-batch. More cost memory and gain no speed.
TRAINING_TOKEN_LIMIT, INFERENCE_TOKEN_LIMIT = 3200, 6400


class Tokens(NamedTuple):
    """Contexts or questions. Position 0 of every row is the no-answer token."""

    words: Tensor  # (batch, length): indices into Batch.words
    pos: Tensor  # (batch, length)
    ner: Tensor  # (batch, length)
    matches: Tensor  # (batch, length, 3): original, lower case, lemma; False in questions
    mask: Tensor  # (batch, length): False at padding


class Subwords(NamedTuple):
    """Each question and its context as one sequence, for a pretrained encoder."""

    ids: Tensor  # (batch, sub-words)
    types: Tensor  # (batch, sub-words): tells the context from the question
    mask: Tensor  # (batch, sub-words): 0 at padding
    ranges: Tensor  # (batch, length, 2): each context position overlaps ids[first:stop]


class Batch(NamedTuple):
    """Each distinct word is listed once, so that work on words is done once."""

    words: Tensor  # (distinct words,): vocabulary rows
    characters: Tensor  # (distinct words, char_limit), if ModelInputs asks
    forms: Tensor  # (distinct words, 3): lower case, stem and shape, if ModelInputs asks
    context: Tokens
    question: Tokens
    spans: Tensor  # (batch, 2): gold start and end, 0 where the window holds no answer
    subwords: Subwords | None = None
    targets: Tensor | None = None  # (batch, 2, length): a teacher's log-probabilities

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        return tree_map_only(Tensor, lambda x: x.to(device, non_blocking=non_blocking), self)


class Windows(NamedTuple):
    """Stretches of context, each read with one question."""

    questions: np.ndarray
    start_indices: np.ndarray  # tokens of the context before the window
    lengths: np.ndarray

    @staticmethod
    def whole(features: Features, questions: np.ndarray) -> "Windows":
        return Windows(questions, np.zeros_like(questions), features.context_lengths[questions])

    def take(self, rows: np.ndarray) -> "Windows":
        return Windows(*(column[rows] for column in self))


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def get_required_tagger(vocabulary: Vocabulary, model: ModelConfig) -> TaggerName:
    """The source of the tags or lemmas that the model reads."""
    return vocabulary.tagger if model.inputs.tags or model.inputs.matches else "none"


def check_compatible(features: Features, vocabulary: Vocabulary, model: ModelConfig) -> None:
    """Refuse features that would mean something else to the model than those it learns from."""
    require(
        vocabulary.language in (features.language, ANY_LANGUAGE),
        f"This model reads --language {vocabulary.language}, but the features have --language "
        f"{features.language}. Prepare them again, or train a model for their language.",
    )
    require(
        not model.inputs.tags or vocabulary.tagger != "none",
        "This model reads POS and NER tags, but the features have none. "
        "Run setup_data with --tagger nltk, or train with --use_tags False.",
    )
    require(
        get_required_tagger(vocabulary, model) in ("none", features.tagger),
        f"This model needs tags or lemmas from --tagger {vocabulary.tagger}, but the features have "
        f"--tagger {features.tagger}. Run setup_data with --tagger {vocabulary.tagger}.",
    )


class BatchCollator(Dataset[Batch]):
    """Maps windows to a batch. The features' tables meet the vocabulary's by string."""

    def __init__(
        self,
        features: Features,
        vocabulary: Vocabulary,
        model: ModelConfig,
        device: torch.device,
        teacher: TeacherScores | None = None,
    ) -> None:
        check_compatible(features, vocabulary, model)
        self.features, self.device, self.teacher = features, device, teacher
        self.inputs = model.inputs
        subword_tokenizer = vocabulary.subword_tokenizer
        self.subwords = SubwordTable(features, subword_tokenizer) if subword_tokenizer else None
        self.token_ids = vocabulary.get_token_ids(features.words)
        self.pos_rows = look_up_ids(features.pos_tags, vocabulary.pos_tags)
        self.ner_rows = look_up_ids(features.ner_tags, vocabulary.ner_tags)
        unread = np.empty((len(features.words), 0), int)
        self.character_rows = (
            self._build_character_ids(vocabulary) if self.inputs.char_limit else unread
        )
        self.forms = features.word_forms if self.inputs.forms else unread
        lemma = Match.STEM if vocabulary.tagger == "none" else Match.LEMMA
        self.match_bits = np.array([Match.ORIGINAL, Match.LOWER_CASE, lemma], np.uint8)
        # Kernels are chosen and cached per shape, so sizes are rounded up to a few.
        self.length_step, self.word_step = (32, 1024) if device.type == "cuda" else (8, 256)

    def _build_character_ids(self, vocabulary: Vocabulary) -> np.ndarray:
        """(words, char_limit): the rows of each word's first characters."""
        offsets = self.features.word_offsets
        codes, indices = np.unique(self.features.word_characters, return_inverse=True)
        rows = look_up_ids(map(chr, codes), vocabulary.characters)[indices]
        indices = offsets[:-1, None] + np.arange(self.inputs.char_limit)
        return _gather(rows, indices, indices < offsets[1:, None])

    def __getitem__(self, windows: Windows) -> Batch:
        features, questions = self.features, windows.questions
        context_indices, in_context = self._get_token_indices(
            windows.start_indices, windows.lengths
        )
        question_indices, in_question = self._get_token_indices(
            np.zeros_like(questions), features.question_lengths[questions]
        )
        matches = _gather(
            features.matches, features.match_offsets[questions, None] + context_indices, in_context
        )
        context_indices += features.text_offsets[features.contexts[questions], None]
        question_indices += features.text_offsets[features.questions[questions], None]

        indices = np.hstack([context_indices, question_indices])
        is_token = np.hstack([in_context, in_question])
        distinct, words = np.unique(
            _gather(features.token_words, indices, is_token), return_inverse=True
        )
        distinct = np.pad(distinct, (0, -len(distinct) % self.word_step))
        columns = (
            words.reshape(indices.shape),
            self.pos_rows[_gather(features.token_pos, indices, is_token)],
            self.ner_rows[_gather(features.token_ner, indices, is_token)],
            np.pad(matches, ((0, 0), (0, in_question.shape[1])))[..., None] & self.match_bits > 0,
            is_token,
        )
        boundary = in_context.shape[1]
        is_token[:, [0, boundary]] = True  # The no-answer tokens.

        spans = features.spans[questions] - windows.start_indices[:, None]
        inside = (spans[:, 0] > 0) & (spans[:, 1] <= windows.lengths)
        return Batch(
            torch.from_numpy(self.token_ids[distinct]),
            torch.from_numpy(self.character_rows[distinct]),
            torch.from_numpy(self.forms[distinct]),
            Tokens(*(torch.from_numpy(column[:, :boundary].copy()) for column in columns)),
            Tokens(*(torch.from_numpy(column[:, boundary:].copy()) for column in columns)),
            torch.from_numpy(spans * inside[:, None]).long(),
            self._lay_out(self.subwords, windows, boundary) if self.subwords else None,
            torch.from_numpy(self.teacher.get_window_targets(*windows, boundary))
            if self.teacher
            else None,
        )

    def _lay_out(self, table: SubwordTable, windows: Windows, num_positions: int) -> Subwords:
        sizes = self.get_sizes(windows)
        # A lone question cannot spare the time for padding.
        size = round_up(int(sizes.max()), self.length_step if len(sizes) > 1 else 1)
        size = min(size, table.subword_tokenizer.longest)
        columns = table.lay_out(windows, size, num_positions)
        return Subwords(*map(torch.from_numpy, columns))

    def _get_token_indices(
        self, start_indices: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which token of its text each position shows, and whether it shows one at all."""
        steps = np.arange(round_up(int(lengths.max()) + 1, self.length_step)) - 1
        return start_indices[:, None] + steps, (steps >= 0) & (steps < lengths[:, None])

    def get_max_window_lengths(self, questions: np.ndarray, para_limit: int) -> np.ndarray:
        """For each question, the most context tokens that the model can read at once."""
        if not self.subwords:
            return np.full(len(questions), para_limit)
        return np.minimum(self.subwords.get_max_window_lengths(questions), para_limit)

    def get_sizes(self, windows: Windows) -> np.ndarray:
        """The lengths that the model works on, by which windows are best grouped."""
        return self.subwords.get_sizes(*windows) if self.subwords else windows.lengths

    def split_batch(self, windows: Windows, rows: np.ndarray, tokens: int) -> list[np.ndarray]:
        """Halve a batch's rows until the micro-batches fit. A GPU takes the batch whole."""
        size, length = len(rows), int(self.get_sizes(windows.take(rows)).max())
        limit = tokens // self.inputs.memory_per_token
        while self.device.type == "cpu" and size > 1 and size * length > limit:
            size = -(-size // 2)
        return cut(rows, size)

    def load(self, plan: Sequence[Windows], num_workers: int | None = None) -> Iterator[Batch]:
        """Yield the plan's batches on the device. With CUDA, workers assemble them ahead."""
        cuda = self.device.type == "cuda"
        if not cuda and not num_workers:
            return map(self.__getitem__, plan)
        num_workers = 2 if num_workers is None else num_workers
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=plan,
            num_workers=num_workers,
            # spawn and forkserver would copy the features, and can reset the signal mask.
            multiprocessing_context="fork" if num_workers and sys.platform == "linux" else None,
            pin_memory=cuda,
            worker_init_fn=init_worker_signals,
            # Its own generator: a draw from the global one would shift dropout after a resume.
            generator=torch.Generator(),
        )
        with block_signals():
            batches = iter(loader)
        return (batch.to(self.device, non_blocking=cuda) for batch in batches)


def _gather(values: np.ndarray, indices: np.ndarray, valid: np.ndarray) -> np.ndarray:
    gathered = np.full(indices.shape, EMPTY, values.dtype)
    gathered[valid] = values[indices[valid]]
    return gathered
