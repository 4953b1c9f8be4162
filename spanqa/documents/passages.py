"""Cutting a document into the passages that are ranked and read, and those into blocks."""

import re
from collections.abc import Iterator
from itertools import pairwise

from spanqa.data.text import truncate_text

# Text without spaces counts in pieces, so that no passage is huge.
WORD = re.compile(r"\S{1,30}")
BLANK_LINES = re.compile(r"(?>\r\n?|\n)[^\S\r\n]*+[\r\n]\s*")
LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
HEADING = re.compile(r"(?<![^\r\n])(#{1,6}) ([^\r\n]*+)\s*")
LIST_ITEM = re.compile(r"\s*+([-*+•◦▪]|\d{1,2}[.)]|\(\w\))\s")
WHOLE_LINE = re.compile(r"#{1,6} |\s*+\||\s*+\S[^\t]*+\t")  # A heading or a table row.
LABEL = re.compile(r"\s*+\w[\w /()#.-]{0,30}:\s")

# In words. A heading or a list item says too little alone, so it joins its neighbours. No
# paragraph of SQuAD is longer than the longest.
SHORTEST, LONGEST, WINDOW = 40, 700, 160
MAX_HEADING_LENGTH = 120


def count_words(text: str, start: int, end: int) -> int:
    return len(WORD.findall(text, start, end))


def split_passages(text: str) -> list[tuple[int, int]]:
    """Character offsets of the paragraphs. Overlong ones become windows that overlap by half."""
    passages = []
    for start, end, size in _find_paragraphs(text):
        if size <= LONGEST:
            passages.append((start, end))
            continue
        words = [word.span() for word in WORD.finditer(text, start, end)]
        start_indices = [*range(0, size - WINDOW, WINDOW // 2), size - WINDOW]
        passages += [(words[first][0], words[first + WINDOW - 1][1]) for first in start_indices]
    return passages


def iterate_headings(text: str, offsets: list[int]) -> Iterator[list[str]]:
    """For each of the ascending offsets, the earlier headings that it falls under."""
    pending, titles = list(HEADING.finditer(text))[::-1], dict[int, str]()
    for offset in offsets:
        while pending and pending[-1].start() <= offset:
            heading = pending.pop()
            titles = {level: titles[level] for level in titles if level < len(heading[1])}
            titles[len(heading[1])] = truncate_text(heading[2].strip(), MAX_HEADING_LENGTH)
        yield list(titles.values())[: -1 if HEADING.match(text, offset) else None]


def find_heading_ends(text: str) -> set[int]:
    """Where the text under each heading begins."""
    return {heading.end() for heading in HEADING.finditer(text)}


def find_block_starts(text: str) -> list[int]:
    """Where a paragraph, heading, list item or table row begins, apart from offset 0.

    No answer or sentence runs from one into the next. Any other line end only wraps the text.
    """
    return [
        line.start()
        for previous, line in pairwise(LINE.finditer(text))
        if line[0].strip() and _starts_block(previous[0], line[0])
    ]


def _starts_block(previous: str, line: str) -> object:
    is_item = LIST_ITEM.match(line) or (LABEL.match(previous) and LABEL.match(line))
    return previous.isspace() or is_item or WHOLE_LINE.match(previous) or WHOLE_LINE.match(line)


def _find_paragraphs(text: str) -> list[tuple[int, int, int]]:
    """Each one's start, end and number of words."""
    paragraphs: list[tuple[int, int, int]] = []
    breaks = [0, *(blank.end() for blank in BLANK_LINES.finditer(text)), len(text)]
    for start, end in pairwise(breaks):
        size = count_words(text, start, end)
        is_short_ending = end == len(text) and size < SHORTEST
        if paragraphs and (paragraphs[-1][2] < SHORTEST or is_short_ending):
            start, _, earlier = paragraphs.pop()
            size += earlier
        if size:
            paragraphs.append((start, end, size))
    return paragraphs
