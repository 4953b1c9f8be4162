"""Reading users' own documents: files of several formats, and directories of them."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from spanqa.data.files import decode_text
from spanqa.data.text import replace_control_characters, truncate_text
from spanqa.documents import markup, pdf
from spanqa.errors import UserError, require

log = logging.getLogger(__name__)

MARKUP_READERS = {
    **dict.fromkeys([".md", ".markdown"], markup.read_markdown),
    **dict.fromkeys([".html", ".htm"], markup.read_html),
    ".docx": markup.read_docx,
}
SUFFIXES = (".txt", ".pdf", *MARKUP_READERS)
SIZE_LIMIT = 50_000_000
FILE_SIZE_LIMIT = 500_000_000  # A PDF or a Word file is mostly pictures.


def check_size(size: int, unit: str = "characters") -> None:
    require(
        size <= SIZE_LIMIT,
        f"The text is over the limit of {SIZE_LIMIT:,} {unit}. Ask about less of it at a time.",
    )


def get_suffix(name: object) -> str:
    return Path(str(name)).suffix.lower()


def get_size_limit(name: object) -> int:
    """In bytes."""
    return FILE_SIZE_LIMIT if get_suffix(name) in (".pdf", ".docx") else SIZE_LIMIT


def read_documents(
    paths: Iterable[Path],
) -> tuple[dict[str, str], list[str]]:
    """Return the texts by path, and a sentence on each file or page that was skipped."""
    skipped: list[str] = []
    candidates = (file for path in paths for file in _find_files(path, skipped))
    files = {file.resolve(): file for file in candidates}.values()
    check_size(
        sum(file.stat().st_size for file in files if get_size_limit(file) == SIZE_LIMIT), "bytes"
    )

    texts, size = {}, 0
    for file in files:
        try:
            with file.open("rb") as stream:
                check_file_size(file.stat().st_size, file)
                text = texts[str(file)] = read_stream(stream, str(file), skipped)
        except UserError as error:
            skipped.append(str(error))
        except OSError as error:
            skipped.append(f"{file} cannot be read: {error.strerror}.")
        else:
            check_size(size := size + len(text))
    require(
        texts,
        replace_control_characters(" ".join(["There is nothing to read.", *skipped[:10]])),
    )
    for reason in skipped:
        log.warning(f"Skipped: {replace_control_characters(reason)}")
    return texts, skipped


def check_file_size(size: int, name: object) -> None:
    limit = get_size_limit(name)
    require(size <= limit, f"{name} is over the limit of {limit:,} bytes. Split it.")


def read_stream(stream: IO[bytes], name: str, skipped: list[str]) -> str:
    """In the format of the name's suffix. Pages without text are added to `skipped`."""
    suffix, content = get_suffix(name), bytearray()
    while chunk := stream.read(2**20):  # A pipe's size is not known beforehand.
        content += chunk
        check_file_size(len(content), name)
    if suffix == ".pdf":
        pages = pdf.read_pdf_pages(bytes(content), name, SIZE_LIMIT)
        require(any(pages), f"{name} holds no text. If it is a scan, run OCR on it first.")
        if empty := ", ".join(str(number) for number, page in enumerate(pages, 1) if not page):
            skipped.append(f"{name} has no text on page {empty}. If that is a scan, run OCR on it.")
        return pdf.join_pages(pages)
    text = MARKUP_READERS.get(suffix, decode_text)(bytes(content), name)
    require(text.strip(), f"{name} holds no text.")
    return text


def _find_files(path: Path, skipped: list[str]) -> Iterator[Path]:
    """A file that is named is read whatever its suffix."""
    exists = os.path.exists(path)  # noqa: PTH110 (Path.exists fails if given a whole text.)
    require(exists, f"{truncate_text(str(path), 200)} does not exist. Name a file or a directory.")
    if not path.is_dir():
        yield path
        return
    try:
        entries = sorted(path.iterdir())
    except OSError as error:
        skipped.append(f"{path} cannot be read: {error.strerror}.")
        return
    for entry in entries:
        if entry.name.startswith("."):
            skipped.append(f"{entry} is hidden.")
        elif entry.is_dir() and entry.is_symlink():
            skipped.append(f"{entry} is a link to a directory.")
        elif entry.is_dir() or (entry.is_file() and entry.suffix.lower() in SUFFIXES):
            yield from _find_files(entry, skipped)
        else:
            skipped.append(f"{entry} has none of the suffixes {' '.join(SUFFIXES)}.")
