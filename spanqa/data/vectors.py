"""Word vectors: reading GloVe, word2vec and fastText text, and keeping the rows that matter."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from tqdm import tqdm

from spanqa.data.npz import NpzSerializer
from spanqa.errors import UserError, require

VECTORS_FILE = "vectors.npz"
LINES_PER_PARSE = 4096


@dataclass
class WordVectors:
    """With no words, only the width counts: a run then learns its own vectors."""

    words: list[str]
    vectors: np.ndarray  # (words, width), float16

    @staticmethod
    def load(data_dir: Path) -> "WordVectors":
        path = data_dir / VECTORS_FILE
        require(path.is_file(), f"{path} does not exist. Run setup_data, or correct --data_dir.")
        return VECTORS_SERIALIZER.read(path, "Run setup_data again.")


VECTORS_SERIALIZER = NpzSerializer(WordVectors, "words vectors")


def list_spellings(word: str) -> tuple[str, str, str]:
    """The forms under which a word is looked up, in order."""
    return word, word.lower(), word.capitalize()


def look_up(words: Iterable[str], rows: Mapping[str, int], missing: int) -> np.ndarray:
    def row(word: str) -> int:
        for spelling in list_spellings(word):
            if spelling in rows:
                return rows[spelling]
        return missing

    return np.fromiter(map(row, words), np.int64)


def read_vectors(path: Path, width: int | None, words: set[str], num_common: int) -> WordVectors:
    """Keep the vectors of `words`, and the file's first `num_common`, which are its commonest."""
    expected = {spelling.encode() for word in words for spelling in list_spellings(word)}
    rows: dict[str, int] = {}
    blocks: list[np.ndarray] = []
    pending: dict[int, bytes] = {}
    for line_number, word, numbers in _iterate_entries(path, width):
        if len(rows) < num_common or word in expected:
            # word2vec cuts long words in mid-character. No token can equal what is left.
            text = word.decode(errors="replace")
            if text not in rows:
                rows[text] = len(rows)
                pending[line_number] = numbers
            if len(pending) == LINES_PER_PARSE:
                blocks.append(_parse_numbers(path, pending))
                pending = {}
    require(rows, f"{path} holds no vectors for these questions. Name another --glove_file.")
    if pending:
        blocks.append(_parse_numbers(path, pending))

    keep = np.union1d(np.arange(min(num_common, len(rows))), look_up(words, rows, -1))
    keep, file_words = keep[keep >= 0], list(rows)
    return WordVectors([file_words[row] for row in keep], np.concatenate(blocks)[keep])


def check_vectors(path: Path, width: int | None) -> None:
    """Read the first entry, so that a wrong file is refused before any slow work."""
    first = next(_iterate_entries(path, width, quiet=True), None)
    if first is None:
        raise UserError(f"{path} holds no vectors. Name another --glove_file.")
    _parse_numbers(path, {first[0]: first[2]})


def _iterate_entries(
    path: Path, width: int | None, quiet: bool = False
) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each entry's line number, word and unparsed numbers."""
    promised, seen, file_width = None, 0, 0
    with _open(path, width) as file:
        lines = io.TextIOWrapper(file, "latin-1")  # It splits at CR too, and keeps every byte.
        for number, text in enumerate(
            tqdm(lines, "vectors", unit=" lines", disable=quiet or None), 1
        ):
            line = text.encode("latin-1").rstrip()
            if number == 1:
                line = line.removeprefix(codecs.BOM_UTF8)
                header = line.split()
                if len(header) == 2 and all(field.isdigit() for field in header):
                    promised, file_width = map(int, header)
                    continue
            if not line:
                continue
            if not seen:
                file_width = file_width or _count_numbers(line)
                require(file_width, _describe_bad_line(path, number))
                require(
                    width in (None, file_width),
                    f"{path} has vectors of width {file_width}, not {width}. Correct --glove_dim.",
                )
            seen += 1
            if line.count(b" ") == file_width:
                word, _, numbers = line.partition(b" ")
                yield number, word, numbers
            else:
                # Words with spaces inside, such as GloVe's ". . .", can never be tokens.
                actual = _count_numbers(line)
                require(
                    actual == file_width,
                    f"{path}, line {number}: {actual} numbers where {file_width} were expected. "
                    "The file is cut short or its vectors are uneven; get a whole copy.",
                )
    require(
        promised in (None, seen),
        f"{path} has {seen} vectors but its first line says {promised}. Get a whole copy.",
    )


def _count_numbers(line: bytes) -> int:
    """Count from the right. The first field is part of the word, even if it is a number."""
    fields = line.split(b" ")[1:]
    for count, field in enumerate(reversed(fields)):
        try:
            float(field)
        except ValueError:
            return count
    return len(fields)


def _parse_numbers(path: Path, lines: dict[int, bytes]) -> np.ndarray:
    try:
        block = np.loadtxt(lines.values(), np.float32, comments=None, delimiter=" ", ndmin=2)
        if (np.abs(block) <= np.finfo(np.float16).max).all():
            return block.astype(np.float16)
    except ValueError:
        pass
    if len(lines) > 1:  # Go line by line, to name the place.
        for number, line in lines.items():
            _parse_numbers(path, {number: line})
    raise UserError(_describe_bad_line(path, min(lines)))


def _describe_bad_line(path: Path, number: int) -> str:
    return (
        f"{path}, line {number}: expected a word and finite numbers, separated by single spaces. "
        "Use GloVe, word2vec or fastText vectors as UTF-8 text."
    )


@contextmanager
def _open(path: Path, width: int | None) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".zip":
        with path.open("rb", buffering=2**20) as file:
            yield file
        return
    try:
        with zipfile.ZipFile(path) as archive:
            names = [
                name
                for name in archive.namelist()
                if name.endswith((".txt", ".vec")) and not name.startswith("__MACOSX/")
            ]
            # glove.6B.zip holds one file for each width.
            chosen = names if len(names) == 1 else [n for n in names if f".{width or 300}d." in n]
            require(
                len(chosen) == 1,
                f"{path} holds {', '.join(names) or 'no .txt or .vec file'}. "
                "Choose with --glove_dim, or unpack it and name the file.",
            )
            with archive.open(chosen[0]) as member:
                yield io.BufferedReader(member, 2**20)  # type: ignore[type-var]
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is a damaged zip file ({error}). Get a whole copy.") from None
