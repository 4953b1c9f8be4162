"""Splitting text into spaCy's tokens, with offsets into the untouched text."""

import re
from functools import cache, lru_cache
from typing import Any

import spacy
from spacy.util import compile_infix_regex

from spanqa.args import ENGLISH
from spanqa.errors import UserError

# spaCy leaves "1914–1918" and "Paris.[1]" whole, and answers often end inside them.
EXTRA_INFIXES = [r"[–—\[\]()]", r"[.,;:\"](?=\[)"]
# spaCy's time grows with the square of a run's length.
LONGEST_RUN = 200
# A word or a number, and perhaps a mark after it. These need no rules to be split.
PLAIN_RUN = re.compile(r"([A-Za-z]+|[0-9]+)([,?;]|(?<=[a-z0-9])\.)?")


class Tokenizer:
    def __init__(self, language: str = ENGLISH) -> None:
        try:
            pipeline: Any = spacy.blank(language)
        except ImportError as error:
            raise UserError(
                f"spaCy cannot tokenise --language {language}: {' '.join(str(error).split())}"
            ) from None
        self.spacy_tokenizer, self.is_english = pipeline.tokenizer, language == ENGLISH
        # Chinese, Japanese and a few others have segmenters in place of rules.
        self.has_rules = hasattr(self.spacy_tokenizer, "infix_finditer")
        if self.has_rules:
            infixes = compile_infix_regex([*(pipeline.Defaults.infixes or ()), *EXTRA_INFIXES])
            self.spacy_tokenizer.infix_finditer = infixes.finditer
        self.special_cases = pipeline.Defaults.tokenizer_exceptions
        # spaCy's rules work within a run of non-space characters, and most runs recur.
        self.split_run = lru_cache(maxsize=2**19)(self._split_run)

    def __call__(self, text: str) -> tuple[list[str], list[int]]:
        """Return the words and the offset at which each starts. White space is never a word."""
        words = [word for run in text.split() for word in self.split_run(run)]
        starts, end = [], 0
        for word in words:
            start = text.index(word, end)
            starts.append(start)
            end = start + len(word)
        return words, starts

    def _split_run(self, run: str) -> list[str]:
        plain = self.is_english and PLAIN_RUN.fullmatch(run)
        if plain and run not in self.special_cases and plain[1] not in self.special_cases:
            return [part for part in plain.groups() if part]
        if self.has_rules and len(run) > LONGEST_RUN:
            return re.findall(r"\w+|\W+", run)
        return [token.text for token in self.spacy_tokenizer(run)]


@cache
def load_tokenizer(language: str) -> Tokenizer:
    """Once per process, whichever tagger follows it."""
    return Tokenizer(language)
