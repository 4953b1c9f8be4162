"""Tokenising and tagging many texts, on all cores."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from spanqa.args import ENGLISH, TaggerName
from spanqa.data.taggers import NltkTagger, SpacyTagger, Tags
from spanqa.data.tokens import Tokenizer, load_tokenizer

TEXTS_PER_TASK = 200


class TokenizedText(NamedTuple):
    words: list[str]
    starts: list[int]
    tags: Tags | None


@dataclass(frozen=True)
class TextPreprocessor:
    """Names the tools rather than holding them, so it is cheap to send to a worker."""

    tagger: TaggerName = "none"
    spacy_model: str = ""
    nltk_data: Path | None = None
    language: str = ENGLISH

    def analyze(self, texts: list[str]) -> list[TokenizedText]:
        tokenizer, tagger = _load_tools(self)
        return [
            TokenizedText(words, starts, tagger(words) if tagger else None)
            for words, starts in map(tokenizer, texts)
        ]

    def analyze_in_parallel(
        self, texts: list[str], num_workers: int | None
    ) -> Iterator[TokenizedText]:
        tasks = [texts[i : i + TEXTS_PER_TASK] for i in range(0, len(texts), TEXTS_PER_TASK)]
        # Starting a worker takes seconds, which only tagging a good deal of text repays.
        worthwhile = len(tasks) // 4 if self.tagger != "none" else 1
        if worthwhile <= 1 or num_workers == 0:
            return chain.from_iterable(map(self.analyze, tasks))
        from joblib import Parallel, cpu_count, delayed

        workers = min(num_workers or cpu_count(), worthwhile)
        parallel = Parallel(workers, return_as="generator", batch_size=1)
        return chain.from_iterable(parallel(delayed(self.analyze)(task) for task in tasks))


@cache
def _load_tools(
    preprocessor: TextPreprocessor,
) -> tuple[Tokenizer, NltkTagger | SpacyTagger | None]:
    """Load once per process."""
    tokenizer = load_tokenizer(preprocessor.language)
    if preprocessor.tagger == "nltk":
        return tokenizer, NltkTagger(preprocessor.nltk_data)
    if preprocessor.tagger == "spacy":
        return tokenizer, SpacyTagger(preprocessor.spacy_model)
    return tokenizer, None
