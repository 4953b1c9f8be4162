"""BM25 scores of passages for a question."""

import logging
import re
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import numpy as np

from spanqa.args import ENGLISH
from spanqa.data.forms import stem

# Chinese and Japanese have no spaces, so each of their characters is a term.
TERM = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
MIN_CORRECTED_LENGTH, MIN_SIMILARITY = 5, 0.85


def import_bm25s() -> Any:
    """It would start JAX if that is installed, and JAX reserves most of a GPU's memory."""
    modules: dict[str, Any] = sys.modules
    previous, modules["jax.lax"] = modules.get("jax.lax"), None  # Importing it now fails.
    try:
        return import_module("bm25s")
    finally:
        del modules["jax.lax"]
        modules.update({"jax.lax": previous} if previous else {})
        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets its own to DEBUG.


bm25s = import_bm25s()


class Ranker:
    def __init__(self, texts: list[str], language: str) -> None:
        self.language, self.text_count = language, len(texts)
        self.stop_words = set(bm25s.stopwords.STOPWORDS_EN_PLUS if language == ENGLISH else ())
        terms = bm25s.tokenize(
            texts,
            token_pattern=TERM,
            stopwords=[],
            stemmer=lambda words: stem(words, language),
            show_progress=False,
        )
        self.vocabulary, self.index = set(terms.vocab), bm25s.BM25()
        if self.vocabulary:
            self.index.index(terms, show_progress=False)

    def score_texts(self, question: str) -> np.ndarray:
        """Stop words count only as names, such as Will or US, or if no other word is found."""
        words = re.findall(TERM, question)
        keywords = [
            word
            for index, word in enumerate(words)
            if word.lower() not in self.stop_words or (index and word[0].isupper() and word != "I")
        ]
        terms = self._find_terms(keywords) or self._find_terms(words)
        return self.index.get_scores(terms) if terms else np.zeros(self.text_count)

    def _find_terms(self, words: list[str]) -> list[str]:
        """The words' stems. One that no text has is taken for a misspelling of the nearest."""
        terms = []
        for term in stem([word.lower() for word in words], self.language):
            if term in self.vocabulary:
                terms.append(term)
            elif term.isalpha() and len(term) >= MIN_CORRECTED_LENGTH:
                candidates = [known for known in self.vocabulary if known.startswith(term[:2])]
                terms += get_close_matches(term, candidates, 1, MIN_SIMILARITY)
        return terms
