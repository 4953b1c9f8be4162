"""Weights and training state as safetensors files, which run no code when loaded."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from spanqa.data.files import open_atomic, translate_parse_errors
from spanqa.runs.records import RESTORE


def write_tensors(path: Path, tensors: dict[str, Tensor], extra: object = None) -> None:
    """Store tensors, and with them anything that JSON can hold."""
    # Copies, because cuDNN keeps an LSTM's weights as views of one buffer.
    copies = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    metadata = {"extra": json.dumps(extra), "crc32": compute_checksum(copies)}
    with open_atomic(path) as file:
        file.write(save(copies, metadata | {"extra_crc32": _checksum_text(metadata["extra"])}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """Older files lack one checksum or both."""
    with translate_parse_errors(path, RESTORE, SafetensorError), safe_open(path, "pt") as file:
        names = file.keys()
        tensors, metadata = {name: file.get_tensor(name) for name in names}, file.metadata()
        actual = {
            "crc32": compute_checksum(tensors),
            "extra_crc32": _checksum_text(metadata["extra"]),
        }
        if any(metadata.get(key, value) != value for key, value in actual.items()):
            raise ValueError("wrong checksum")
        return tensors, json.loads(metadata["extra"])


def _checksum_text(text: str) -> str:
    return str(zlib.crc32(text.encode()))


def compute_checksum(tensors: dict[str, Tensor]) -> str:
    """The format itself notices a file that is cut short, but not one whose numbers changed."""
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, total)
    return str(total)
