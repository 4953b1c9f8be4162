"""Reading and writing files so that a fault is named and never leaves half a file."""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from spanqa.errors import UserError, require


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes its name only once all of it is on disk.

    A symbolic link is followed, and a replaced file keeps its mode. A FIFO or a device cannot be
    replaced, so it is written in place.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        error.filename = str(path)  # A full disk names no file.
        raise
    finally:
        partial.unlink(missing_ok=True)


def check_replaceable(path: Path, kind: str, is_kind: Callable[[Path], object], flag: str) -> None:
    """Refuse to replace a file of another kind than the one to be written.

    is_kind: returns false, or raises UserError, for such a file.
    """
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(UserError):
        if is_kind(path):
            return
    raise UserError(f"{path} exists and is not {kind}. Move it, or choose another {flag}.")


def remove_partial_files(directory: Path) -> None:
    """What killed processes left. No other process may be writing to the directory."""
    for path in directory.glob(".*.partial"):
        path.unlink()


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes(), str(path))


def decode_text(content: bytes, name: str) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{name} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from None
    require("\0" not in text, f"{name} holds NUL bytes, so it is not text. Save it as UTF-8.")
    return text


def read_json(path: Path) -> Any:
    with translate_json_errors(path):
        return json.loads(read_text(path))


@contextmanager
def translate_json_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        location = f"line {error.lineno}, column {error.colno}"
        raise UserError(f"{path} is not valid JSON at {location}: {error.msg}.") from None


def write_json(path: Path, value: object) -> None:
    with open_atomic(path) as file:
        file.write(json.dumps(value, indent=2).encode() + b"\n")


@contextmanager
def translate_parse_errors(path: Path, remedy: str, *more: type[Exception]) -> Iterator[None]:
    """Name the file when parsing something that spanqa stored goes wrong."""
    faults: tuple[type[Exception], ...] = (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        *more,
    )
    try:
        yield
    except UserError:
        raise
    except faults:
        raise UserError(f"{path} is damaged or was not written by spanqa. {remedy}") from None


def check_version(path: Path, actual: int, supported: int) -> None:
    require(
        actual <= supported,
        f"{path} has format version {actual}, and this spanqa reads up to {supported}. "
        "Upgrade spanqa.",
    )
