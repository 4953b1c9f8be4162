"""What a word's spelling alone tells: which words it matches, and its shape."""

import re
from collections.abc import Iterable

import numpy as np

# The first that fits the word, once its capitals are X, other cased letters x and digits 0.
SHAPES = ["", "0000", "00?", "0+", "0.*", ".*0.*", "X", "X[^x]*", "X.*", ".*X.*", ".*x.*", ".*"]
SHAPE = re.compile("|".join(f"({shape})" for shape in SHAPES))


def stem(words: list[str], language: str) -> list[str]:
    """Snowball stems, or the words themselves in a language that it lacks."""
    import Stemmer  # Late, since only some models read stems.

    try:
        return Stemmer.Stemmer(language, 0).stemWords(words)
    except KeyError:
        return words


def get_match_forms(words: list[str], language: str) -> np.ndarray:
    """Number each word's lower case and its Snowball stem: (words, 2)."""
    lower_case = [word.lower() for word in words]
    return np.stack([_numbered(lower_case), _numbered(stem(lower_case, language))], 1)


def get_word_shapes(words: list[str]) -> np.ndarray:
    """Indices into SHAPES."""
    classes = {
        ord(c): "X" if c.isupper() else "x" if c.islower() else "0" if c.isdigit() else "-"
        for c in set("".join(words))
    }
    matches = (SHAPE.fullmatch(word.translate(classes)) for word in words)
    return np.array([match.lastindex - 1 for match in matches if match and match.lastindex])


def _numbered(strings: Iterable[str]) -> np.ndarray:
    """In order of first appearance, so that a table's empty word keeps 0."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(string, len(numbers)) for string in strings], np.int32)
