import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from spanqa.args import AskArgs
from spanqa.commands.parsing import parse
from spanqa.data.text import check_question, replace_control_characters
from spanqa.documents.readers import read_documents, read_stream
from spanqa.errors import UserError, require

if TYPE_CHECKING:
    from spanqa.inference.excerpts import Excerpt

log = logging.getLogger(__name__)

STANDARD_INPUT = "standard input"


def main(argv: list[str]) -> None:
    args = parse(AskArgs, "ask", argv)
    if args.interactive and os.path.exists(args.question):  # noqa: PTH110
        args = replace(args, question="", files=(Path(args.question), *args.files))
    if args.question or not args.interactive:
        check_question(args.question)
    texts = _read_texts(args)
    from spanqa.inference.excerpts import make_excerpt
    from spanqa.inference.reader import Reader

    reader = Reader.from_args(args)
    library = reader.index(texts)
    for question in _iterate_questions(args):
        excerpts = [
            make_excerpt(answer, library) for answer in reader.ask(question, library, args.top_k)
        ]
        if args.json:
            answers = [asdict(item.answer) | {"sentence": item.sentence} for item in excerpts]
            print(json.dumps({"question": question, "answers": answers}), flush=True)
        else:
            print("\n".join(map(_describe, excerpts)), flush=True)


def _read_texts(args: AskArgs) -> dict[str, str]:
    if args.files:
        return read_documents(args.files)[0]
    require(not args.interactive, "--interactive takes questions on standard input. Name a file.")
    require(not sys.stdin.isatty(), "Name a file or a directory, or pipe some text in.")
    return {STANDARD_INPUT: read_stream(sys.stdin.buffer, "Standard input", [])}


def _iterate_questions(args: AskArgs) -> Iterator[str]:
    if args.question:
        yield args.question
    while args.interactive:
        if sys.stdin.isatty():
            print("Question (Ctrl-D ends): ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline()):
            return
        try:
            if question := line.decode("utf-8-sig", "surrogateescape").strip():
                check_question(question)
                yield question
        except UserError as error:
            log.error(error)


def _describe(excerpt: "Excerpt") -> str:
    answer = excerpt.answer
    if not answer:
        return f"No answer (score {answer.score:.2f})"
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    on, off = ("\x1b[1;7m", "\x1b[0m") if styled else ("[[", "]]")
    before, text, after, source = map(
        _make_printable, (excerpt.before, answer.text, excerpt.after, excerpt.source)
    )
    return f"{text} (score {answer.score:.2f})\n  {before}{on}{text}{off}{after}\n  {source}"


def _make_printable(text: str) -> str:
    """On one line, and in what the output can encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return (
        replace_control_characters(re.sub(r"\s+", " ", text))
        .encode(encoding, "replace")
        .decode(encoding)
    )
