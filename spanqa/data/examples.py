"""A question with its context and answers, and finding an answer in its context."""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

# A match that cuts a word is chance, unless it is this near its offset or this long.
NEAR, LONG = 5, 8


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    start: int | None = None
    """The character offset as the file gives it, which may be wrong."""


class Location(NamedTuple):
    start: int
    end: int
    repair: Literal["offset", "text"] | None = None


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    question: str
    context: str
    answers: tuple[Answer, ...] = ()
    is_impossible: bool | None = None
    article: int = 0
    title: str = ""

    @property
    def gold(self) -> list[str]:
        return [answer.text for answer in self.answers]

    @property
    def is_unanswerable(self) -> bool:
        return not self.answers and self.is_impossible is not False

    @property
    def has_label(self) -> bool:
        return bool(self.answers) or self.is_unanswerable

    def locate_answer(self) -> Location | None:
        """Find the first answer that is in the context."""
        return next(filter(None, (locate(answer, self.context) for answer in self.answers)), None)


def is_labelled(examples: list[Example]) -> bool:
    """Tell a file of unanswerable questions from one whose answers are withheld."""
    return any(example.answers or example.is_impossible for example in examples)


def locate(answer: Answer, context: str) -> Location | None:
    if not (text := answer.text.strip()):
        return None
    if answer.start is None or answer.start < 0:
        return _find_nearest(text, context, None)
    start = answer.start + answer.text.index(text)
    if context.startswith(text, start):
        return Location(start, start + len(text))
    for shifted in _iterate_shifted_offsets(context, start):
        if context.startswith(text, shifted):
            return Location(shifted, shifted + len(text), "offset")
    # Any mark passes for another, so marks alone are taken at their offset only as a last resort.
    if re.search(r"\w", text):
        return _find_altered(text, context, start) or _find_nearest(text, context, start)
    return _find_nearest(text, context, start) or _find_altered(text, context, start)


def _iterate_shifted_offsets(context: str, start: int) -> Iterator[int]:
    """Where the offset points if the line ends were changed after it was counted."""
    if "\r\n" in context:
        yield start + context.replace("\r\n", "\n").count("\n", 0, start)
    elif "\n" in context:
        yield start - context.replace("\n", "\r\n").count("\r\n", 0, start)


def _list_spellings(text: str) -> list[str]:
    forms = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    return list(dict.fromkeys([text, html.unescape(text), *forms]))


def _find_altered(text: str, context: str, start: int) -> Location | None:
    """The same letters and digits at this offset, whatever became of the marks and spaces."""

    def to_loose_pattern(piece: re.Match[str]) -> str:
        return piece[1] or (r"\s+" if piece[0].isspace() else r"[^\w\s]")

    for spelling in _list_spellings(text):
        pattern = re.compile(re.sub(r"(\w+)|\s+|.", to_loose_pattern, spelling), re.IGNORECASE)
        if (match := pattern.match(context, start)) and _is_whole(context, match):
            return Location(*match.span(), "text")
    return None


def _find_nearest(text: str, context: str, hint: int | None) -> Location | None:
    """Allowing for case and spacing. With no offset, the first that has the same case."""
    parts = (re.findall(r"\w+|\s+|.", spelling) for spelling in _list_spellings(text))
    pattern = "|".join(map(_build_spacing_pattern, parts))
    search, candidates, offset = re.compile(pattern, re.IGNORECASE).search, [], 0
    while match := search(context, offset):
        distance = 0 if hint is None else abs(match.start() - hint)
        is_sure = _is_whole(context, match) or (hint is not None and distance <= NEAR)
        if is_sure or len(text) >= LONG:
            candidates.append((not is_sure, distance, match[0] != text, match.span()))
        offset = match.start() + 1
    return Location(*min(candidates)[-1], "offset") if candidates else None


def _build_spacing_pattern(parts: list[str]) -> str:
    """A tokeniser adds or drops spaces beside marks, but never between words."""
    words = [part for part in parts if not part.isspace()]
    pattern = re.escape(words[0])
    for previous, word in pairwise(words):
        is_between_words = re.match(r"\w\w", previous[-1] + word[0])
        pattern += (r"\s++" if is_between_words else r"\s*+") + re.escape(word)
    return pattern


def _is_whole(context: str, match: re.Match[str]) -> bool:
    """There is no 5 in 1952, and no cat in scatter. Scripts without case have no such edges."""

    def cuts(edge: int) -> bool:
        pair = context[edge - 1 : edge + 1] if edge else ""
        is_cased = pair.islower() or pair.isupper() or pair.istitle()
        return len(pair) == 2 and (pair.isdigit() or (pair.isalpha() and is_cased))

    return not any(map(cuts, match.span()))
