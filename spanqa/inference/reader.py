"""Answering questions about raw text."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import overload

import numpy as np
import torch

from spanqa.args import ANY_LANGUAGE, ENGLISH, DeviceName, ReaderArgs
from spanqa.data.batches import get_required_tagger
from spanqa.data.downloads import find_nltk_data
from spanqa.data.examples import Example
from spanqa.data.features import Features
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.data.text import check_question
from spanqa.devices import choose_device
from spanqa.documents.library import Library, Passage
from spanqa.documents.passages import find_block_starts, find_heading_ends
from spanqa.documents.readers import read_documents
from spanqa.errors import require
from spanqa.inference.answers import Answer, Span, choose_answers
from spanqa.inference.attention import AttentionMaps, predict_attention_near
from spanqa.inference.decoding import iterate_best_spans
from spanqa.inference.onnx_runtime import build_onnx_backend
from spanqa.inference.predictor import Predictor
from spanqa.inference.quantization import load_quantized_run
from spanqa.models import register_model_files
from spanqa.runs.directory import GENERAL
from spanqa.runs.loaded_model import LoadedModel
from spanqa.runs.loading import load_run
from spanqa.util import show_progress

AnyPath = str | os.PathLike[str]
Context = str | Library | Mapping[str, str] | Sequence[str]
"""One text, an index, or several texts that are named by their keys or their places."""
Contexts = Context | Iterable[Context]

QUESTIONS_PER_CHUNK, BATCH_SIZE = 512, 8

IMPORTING_PROCESS = os.getpid()
_inference_locks: dict[int, threading.Lock] = {}


def _get_inference_lock() -> threading.Lock:
    """Threads take turns: one reading already uses every core, and readers share the taggers."""
    if os.getpid() != IMPORTING_PROCESS:
        torch.set_num_threads(1)  # After a fork, OpenMP would wait for its parent's threads.
    return _inference_locks.setdefault(os.getpid(), threading.Lock())


class Reader:
    """A trained model, or an ensemble, that answers questions. Threads may share one.

    >>> reader = Reader.load()
    >>> reader.ask("Who wrote Emma?", "Emma is a novel written by Jane Austen.").text
    'Jane Austen'

    Bad input raises `spanqa.UserError`.
    """

    def __init__(
        self,
        runs: Sequence[LoadedModel],
        spacy_model: str = ReaderArgs.spacy_model,
        onnx: bool = False,
    ) -> None:
        languages = {run.vocabulary.language for run in runs} - {ANY_LANGUAGE}
        require(
            len(languages) <= 1,
            "These runs read different languages, so they cannot answer together.",
        )
        self.language = min(languages, default=ENGLISH)
        taggers = [get_required_tagger(run.vocabulary, run.settings.model) for run in runs]
        nltk_data = find_nltk_data() if "nltk" in taggers else None
        self._preprocessors = [
            TextPreprocessor(tagger, spacy_model, nltk_data, self.language) for tagger in taggers
        ]
        build_backend = build_onnx_backend if onnx else Predictor.build_backend
        self._predictor = Predictor(runs, BATCH_SIZE, 0, build_backend, progress_label=None)

    @classmethod
    def load(
        cls,
        *runs: AnyPath | Iterable[AnyPath] | None,
        device: DeviceName = ReaderArgs.device,
        spacy_model: str = ReaderArgs.spacy_model,
        onnx: bool = True,
        threshold: float | None = None,
        model_file: AnyPath | Iterable[AnyPath] | None = None,
    ) -> Reader:
        """Load a run directory, a checkpoint, an export or a Hugging Face model, or else "general".

        runs: several, as arguments or in a list, answer as an ensemble
        spacy_model: the pipeline, for a run that reads the tags of `--tagger spacy`
        onnx: whether a CPU may use ONNX Runtime, which runs a pretrained encoder in int8
        threshold: in place of the model's own. A higher one withholds more answers
        model_file: the Python file of a model of your own, which is executed
        """
        register_model_files(_as_paths(model_file) if model_file else [])
        paths = [path for named in runs if named is not None for path in _as_paths(named)]
        chosen = choose_device(device)
        with _get_inference_lock():  # Loading computes, and may run a sample batch.
            loaded = [
                load_quantized_run(path)
                if onnx and chosen.type == "cpu"
                else load_run(path, chosen)
                for path in paths or [GENERAL]
            ]
            runs_with_threshold = [run.override_decoding(threshold=threshold) for run in loaded]
            return cls(runs_with_threshold, spacy_model, onnx)

    @classmethod
    def from_args(cls, args: ReaderArgs) -> Reader:
        return cls.load(
            *args.load_path,
            device=args.device,
            spacy_model=args.spacy_model,
            threshold=args.threshold,
        )

    def index(self, documents: AnyPath | Iterable[AnyPath] | Mapping[str, str]) -> Library:
        """Prepare files and directories, or a mapping of names to texts, for many questions."""
        if isinstance(documents, Mapping):
            return Library(documents, language=self.language)
        return Library(*read_documents(_as_paths(documents)), self.language)

    @overload
    def ask(self, question: str, context: Context, top_k: None = None) -> Answer: ...

    @overload
    def ask(self, question: str, context: Context, top_k: int) -> list[Answer]: ...

    def ask(
        self, question: str, context: Context, top_k: int | None = None
    ) -> Answer | list[Answer]:
        """Return the answer, whose text is empty if the context has none.

        With top_k, return a list: that same answer, and then other distinct ones by score.
        """
        return self.ask_many([question], [context], top_k)[0]

    @overload
    def ask_many(
        self,
        questions: Iterable[str],
        contexts: Contexts,
        top_k: None = None,
        *,
        progress: bool = False,
    ) -> list[Answer]: ...

    @overload
    def ask_many(
        self, questions: Iterable[str], contexts: Contexts, top_k: int, *, progress: bool = False
    ) -> list[list[Answer]]: ...

    def ask_many(
        self,
        questions: Iterable[str],
        contexts: Contexts,
        top_k: int | None = None,
        *,
        progress: bool = False,
    ) -> list[Answer] | list[list[Answer]]:
        """Like `ask` for each question, but faster. A text that recurs is analysed once.

        contexts: a list with one for each question, or one text, index or mapping for all
        progress: show a bar, if standard error is a terminal
        """
        require(not isinstance(questions, str), "ask_many takes a list of questions. Use ask.")
        require(top_k is None or top_k >= 1, f"top_k must be at least 1, not {top_k}.")
        questions = list(questions)
        for number, question in enumerate(questions):
            check_question(question, f"Question {number}" if len(questions) > 1 else "The question")
        libraries = _build_libraries(contexts, len(questions), self.language)

        answers: list[list[Answer]] = []
        start_indices = range(0, len(questions), QUESTIONS_PER_CHUNK)
        for first in show_progress(
            start_indices, "answering" if progress else None, len(start_indices)
        ):
            rows = slice(first, first + QUESTIONS_PER_CHUNK)
            with _get_inference_lock():
                answers += self._answer(questions[rows], libraries[rows], top_k or 1)
        return answers if top_k else [ranked[0] for ranked in answers]

    def attention(self, question: str, context: Context, answer: Answer) -> AttentionMaps:
        """The first run's attention in the passage that gave this answer to the question."""
        library = _build_library(context, self.language)
        passage = library.find_passage(question, answer.document, answer.start, answer.end)
        with _get_inference_lock():
            features = featurize([Example("", question, passage.context)], self._preprocessors[0])
            position = int(
                (features.get_token_starts(0) <= answer.start - passage.context_offset).sum()
            )
            maps = predict_attention_near(self._predictor.runs[0], features, 0, position)
        return maps._replace(starts=[passage.context_offset + start for start in maps.starts])

    def _answer(
        self, questions: list[str], libraries: list[Library], count: int
    ) -> list[list[Answer]]:
        retrieved = list(map(Library.search, libraries, questions))
        examples = [
            Example("", question, passage.context)
            for question, passages in zip(questions, retrieved, strict=True)
            for passage in passages
        ]
        results = self._predict(examples)
        return [
            choose_answers(
                [self._iterate_spans(passage, *next(results)) for passage in passages],
                count,
                self._predictor.decoding,
            )
            for passages in retrieved
        ]

    def _predict(self, examples: list[Example]) -> Iterator[tuple[Features, int, np.ndarray]]:
        """Yield each example's features, its row in them, and the runs' mean log-probabilities."""
        features = {
            preprocessor: featurize(examples, preprocessor)
            for preprocessor in set(self._preprocessors)
        }
        inputs = [features[preprocessor] for preprocessor in self._preprocessors]
        tokens = inputs[0]  # They are the same with every tagger.
        for row, log_probs in enumerate(self._predictor.predict_log_probs(inputs).log_probs):
            yield tokens, row, log_probs

    def _iterate_spans(
        self, passage: Passage, features: Features, row: int, log_probs: np.ndarray
    ) -> Iterator[Span]:
        decoding = self._predictor.decoding
        # A model can take a heading for an answer's first words, so such a span is trimmed.
        heading_ends = find_heading_ends(passage.text)
        block_starts = sorted({0, *find_block_starts(passage.text)} - heading_ends)
        offsets = features.get_token_starts(row) - len(passage.headings)
        blocks = np.searchsorted(block_starts, offsets, "right") - 1
        for choice in iterate_best_spans(
            log_probs, decoding.max_ans_len, decoding.abstains, blocks
        ):
            start, end = (
                offset - len(passage.headings)
                for offset in features.get_span_offsets(row, choice.start, choice.end)
            )
            start = max([start, *(offset for offset in heading_ends if offset < end)])
            log_prob, margin = (
                choice.log_prob - passage.retrieval_nll,
                choice.margin - passage.retrieval_nll,
            )
            yield Span(
                passage.document,
                passage.start + start,
                passage.start + end,
                passage.text[start:end],
                float(decoding.calibration.score_span(log_prob, margin)),
                margin,
            )


def _as_paths(named: AnyPath | Iterable[AnyPath]) -> list[Path]:
    paths = [named] if isinstance(named, str | os.PathLike) else list(named)
    require(paths and all(paths), "No path was given. Name a file or a directory.")
    return list(map(Path, paths))


def _build_library(context: Context, language: str) -> Library:
    if isinstance(context, Library):
        return context
    if isinstance(context, str) or not isinstance(context, Iterable):
        return Library({None: context}, language=language)
    documents = context if isinstance(context, Mapping) else dict(enumerate(context))
    return Library(documents, language=language)


def _build_libraries(contexts: Contexts, count: int, language: str) -> list[Library]:
    build = partial(_build_library, language=language)
    if isinstance(contexts, str | Mapping) or not isinstance(contexts, Iterable):
        return [build(contexts)] * count
    of_text = cache(build)
    libraries = [of_text(item) if isinstance(item, str) else build(item) for item in contexts]
    require(
        len(libraries) == count,
        f"There are {count} questions but {len(libraries)} contexts. Give one for each, or "
        "pass reader.index(...) to ask them all of the same documents.",
    )
    return libraries
