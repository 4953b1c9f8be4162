"""An answer as people are shown it: in its sentence, with its source."""

import re
from typing import NamedTuple

from spanqa.data.tokens import load_tokenizer
from spanqa.documents.library import Library
from spanqa.documents.passages import find_block_starts, iterate_headings
from spanqa.documents.pdf import PAGE_BREAK
from spanqa.documents.readers import MARKUP_READERS, get_suffix
from spanqa.inference.answers import Answer

# The most characters shown on either side of the answer.
REACH = 300
# As tokens. The stop of an abbreviation is part of its word.
STOPS, CLOSERS = set(".!?。！？"), set("\"')]”’")
# spaCy parts these from their stop. Another abbreviation is known by what follows it.
ABBREVIATION = re.compile(r"\b(apt|art|bldg|ch|dept|fig|para|ref|rm|sec|ste|vol)$", re.IGNORECASE)
CONTINUATION = re.compile(r"\s*[a-z\d]")


class Excerpt(NamedTuple):
    answer: Answer
    before: str = ""
    after: str = ""
    source: str = ""

    @property
    def sentence(self) -> str:
        return self.before + self.answer.text + self.after


def make_excerpt(answer: Answer, library: Library) -> Excerpt:
    if not answer:
        return Excerpt(answer)
    text, start, end = library.documents[answer.document], answer.start, answer.end
    low, high = max(start - REACH, 0), min(end + REACH, len(text))
    bounds = [low + bound for bound in _find_sentence_bounds(text[low:high], library.language)]
    first = max((bound for bound in bounds if bound <= start), default=low)
    last = min((bound for bound in bounds if bound >= end), default=high)
    return Excerpt(
        answer,
        "…" * (0 < first == low) + text[first:start].lstrip(),
        text[end:last].rstrip() + "…" * (len(text) > last == high),
        _describe_source(answer, text),
    )


def _find_sentence_bounds(text: str, language: str) -> list[int]:
    stops: list[int] = []
    for word, start in zip(*load_tokenizer(language)(text), strict=True):
        if word in STOPS | CLOSERS and stops[-1:] == [start]:
            stops[-1] += 1
        elif word in STOPS and not (word == "." and _is_abbreviation(text, start)):
            stops.append(start + 1)
    return stops + find_block_starts(text)


def _is_abbreviation(text: str, stop: int) -> bool:
    return bool(CONTINUATION.match(text, stop + 1) or ABBREVIATION.search(text[:stop]))


def _describe_source(answer: Answer, text: str) -> str:
    """Extracted text has not the lines of its file."""
    name, suffix = answer.document, get_suffix(answer.document)
    if suffix == ".pdf":
        return f"{name}, page {text.count(PAGE_BREAK, 0, answer.start) + 1}"
    if suffix in MARKUP_READERS:
        [titles] = iterate_headings(text, [answer.start])
        return f"{name}, under “{titles[-1]}”" if titles else str(name)
    return f"{name}, line {len(text[: answer.start + 1].splitlines())}"
