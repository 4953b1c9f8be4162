"""Records stored as npz: arrays as they are, other fields in a JSON header, no pickle."""

import hashlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import numpy as np

from spanqa.data.files import check_version, translate_parse_errors

FORMAT_VERSION = 1

Record = TypeVar("Record")


class NpzSerializer(Generic[Record]):
    """The stored keys are fixed, so that a class and its attributes can be renamed."""

    def __init__(
        self, record_class: type[Record], keys: str, renamed: Mapping[str, str] | None = None
    ) -> None:
        """keys: separated by spaces. renamed: the attribute for each key that differs from it."""
        self.record_class = record_class
        self.attributes = {key: key for key in keys.split()} | dict(renamed or {})

    def serialize(self, record: Record) -> dict[str, Any]:
        return {key: getattr(record, attribute) for key, attribute in self.attributes.items()}

    def deserialize(self, stored: Mapping[str, Any]) -> Record:
        """A key that an older file lacks takes its attribute's default."""
        return self.record_class(**{self.attributes[key]: stored[key] for key in stored})

    def write(self, file: IO[bytes], record: Record, compress: bool = False) -> None:
        header: dict[str, Any] = {"format_version": FORMAT_VERSION}
        arrays: dict[str, Any] = {}
        for key, value in self.serialize(record).items():
            (arrays if isinstance(value, np.ndarray) else header)[key] = value
        save = np.savez_compressed if compress else np.savez
        save(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)

    def read(self, path: Path, remedy: str) -> Record:
        with open_npz(path, remedy) as (header, archive):
            arrays = {key: archive[key] for key in archive if key != "header"}
            return self.deserialize(header | arrays)


def is_spanqa_npz(path: Path) -> bool:
    """By the first member's name, which a truncated file still has, at byte 30 of a zip."""
    with path.open("rb") as file:
        return file.read(40)[30:] == b"header.npy"


@contextmanager
def open_npz(path: Path, remedy: str) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """Yield the header's fields, and the archive, whose arrays are read only when asked for."""
    with translate_parse_errors(path, remedy), path.open("rb") as file, np.load(file) as archive:
        header = json.loads(archive["header"].tobytes())
        check_version(path, header.pop("format_version"), FORMAT_VERSION)
        yield header, archive


def compute_fingerprint(path: Path) -> str:
    """Identify a file's content, from the checksums that the archive already holds."""
    with translate_parse_errors(path, "Run setup_data again."), zipfile.ZipFile(path) as archive:
        members = [(member.filename, member.file_size, member.CRC) for member in archive.filelist]
    return hashlib.sha256(json.dumps(members).encode()).hexdigest()[:16]
