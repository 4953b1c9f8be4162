"""The spanqa command. Each module here parses, calls and prints.

Heavy libraries are imported after parsing, so that help and mistakes come back at once.
"""

import atexit
import gc
import logging
import os
import sys
import threading
from importlib import import_module

from spanqa import __version__
from spanqa.errors import UserError

COMMANDS = {
    "ask": "answer a question from files, directories or standard input",
    "predict": "answer every question of a file",
    "serve": "serve a web page that answers questions",
    "demo": "prepare, train, evaluate and submit on a small built-in corpus",
    "setup_data": "download or read questions and word vectors, and write the features",
    "train": "train a reader",
    "test": "evaluate a run and write its submission",
    "ensemble": "evaluate several runs together and write their submission",
    "sweep": "train every combination of some flags' values, and compare the runs",
    "compare": "print a table of runs' differing settings and their scores",
    "seeds": "train several seeds, one per GPU, and ensemble them",
    "ablation": "train the rows of Jiang and Yin's Table 1, and print the table",
    "report": "analyse a run's errors, or compare two runs, in one HTML file",
    "export": "write a run as one small file",
    "score": "score a predictions file against the answers",
}
USAGE = "\n".join(
    [
        "usage: spanqa COMMAND [OPTIONS]\n",
        *(f"  {name:<12}{summary}" for name, summary in COMMANDS.items()),
        "\nspanqa COMMAND --help lists a command's options.",
    ]
)


def run_command(command: str, argv: list[str]) -> None:
    import_module(f"spanqa.commands.{command}").main(argv)


def _handle_thread_exception(fault: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread hands its fault to the main one, which reports it."""
    if not isinstance(fault.exc_value, OSError):
        threading.__excepthook__(fault)


def main(command: str | None = None) -> None:
    """Run a command with the process's arguments. By default the first of them names it."""
    argv = sys.argv[1:]
    if command is None:
        command, *argv = argv or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(__version__ if command == "--version" else USAGE)
        return
    if command not in COMMANDS:
        sys.exit(f"spanqa: there is no command {command!r}. Choose from {', '.join(COMMANDS)}.")
    # Imports and question files make millions of lasting objects. By default the collector spends
    # seconds walking them again and again, and once more at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("spanqa").setLevel(logging.INFO)
    logging.raiseExceptions = False  # Or a full disk would bury its message in tracebacks.
    threading.excepthook = _handle_thread_exception
    try:
        run_command(command, argv)
    except UserError as error:
        sys.exit(f"spanqa {command}: {error}")
    except BrokenPipeError:
        os._exit(128 + 13)  # The reader has left, as `head` does. Flushing would only fail again.
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"spanqa {command}: {cause}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        sys.exit(130)
