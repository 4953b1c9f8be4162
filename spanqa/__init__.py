"""Train, evaluate and use extractive question-answering readers."""

from importlib import import_module
from typing import TYPE_CHECKING

from spanqa.errors import UserError

if TYPE_CHECKING:
    from spanqa.data.features import Features
    from spanqa.inference.reader import Answer, Library, Reader
    from spanqa.runs.loading import load_run

__version__ = "0.1.0"
__all__ = ["Answer", "Features", "Library", "Reader", "UserError", "load_run"]


def __getattr__(name: str) -> object:
    """PyTorch takes a second to import, so it waits until it is needed."""
    if name not in __all__:
        raise AttributeError(f"module 'spanqa' has no attribute {name!r}")
    return getattr(import_module("spanqa.inference.reader"), name)
