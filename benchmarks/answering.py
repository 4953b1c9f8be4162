"""python -m benchmarks.answering: from raw strings to answers, beside DistilBERT."""

import random
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, takewhile
from pathlib import Path
from statistics import median
from typing import Literal

import tyro

from benchmarks.measure import describe_cpu, measure, print_table, report
from spanqa.data.examples import Example
from spanqa.data.files import write_json
from spanqa.data.questions import read_examples

PEER = "distilbert/distilbert-base-cased-distilled-squad"
PEER_BATCH_SIZE = 16
WARM_UP, SINGLES, BATCH, WORDS, COLD_STARTS = 20, 200, 200, 1_000_000, 5
LONG_TEXT_QUESTIONS = 50

Answerer = Callable[[list[Example]], list[str]]


@dataclass(frozen=True, kw_only=True)
class AnsweringArgs:
    dev_file: Path
    """Its questions are timed."""
    train_file: Path
    """Its first million words are the long text."""
    load_path: Path = Path("general")
    side: Literal["spanqa", "peer", "library"] | None = None
    """Time only this, in this process."""


def load_spanqa(run: Path | None = None) -> Answerer:
    from spanqa import Reader

    reader = Reader.load(run)
    return lambda examples: [
        answer.text
        for answer in reader.ask_many([e.question for e in examples], [e.context for e in examples])
    ]


def load_peer(name: str = PEER) -> Answerer:
    """At its best: batches of similar length, and the cheapest decoding."""
    import torch
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForQuestionAnswering.from_pretrained(name).eval()

    @torch.inference_mode()
    def answer(examples: list[Example]) -> list[str]:
        examples, texts = sorted(examples, key=lambda e: len(e.context)), []
        for first in range(0, len(examples), PEER_BATCH_SIZE):
            pairs = [(e.question, e.context) for e in examples[first : first + PEER_BATCH_SIZE]]
            inputs = tokenizer(pairs, padding=True, truncation=True, return_tensors="pt")
            output = model(inputs["input_ids"], inputs["attention_mask"])
            spans = zip(output.start_logits.argmax(1), output.end_logits.argmax(1), strict=True)
            texts += [
                str(tokenizer.decode(ids[start : end + 1]))
                for ids, (start, end) in zip(inputs["input_ids"], spans, strict=True)
            ]
        return texts

    return answer


def time_call(function: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def time_questions(args: AnsweringArgs) -> None:
    answer = load_spanqa(args.load_path) if args.side == "spanqa" else load_peer()
    examples = random.Random(0).sample(read_examples(args.dev_file), WARM_UP + SINGLES + BATCH)
    singles = [time_call(answer, [example]) for example in examples[:-BATCH]]
    report(one=median(singles[WARM_UP:]), batch=time_call(answer, examples[-BATCH:]))


def build_long_text(train_file: Path) -> tuple[str, list[str]]:
    """A million words, and questions about them."""
    examples = read_examples(train_file)
    paragraphs = list(dict.fromkeys(example.context for example in examples))
    totals = accumulate(len(paragraph.split()) for paragraph in paragraphs)
    kept = paragraphs[: 1 + len(list(takewhile(lambda total: total < WORDS, totals)))]
    known = set(kept)
    questions = [example.question for example in examples if example.context in known]
    return "\n\n".join(kept), random.Random(0).sample(questions, LONG_TEXT_QUESTIONS)


def time_library(args: AnsweringArgs) -> None:
    from spanqa import Reader
    from spanqa.web.app import build_app

    reader, (text, questions) = Reader.load(args.load_path), build_long_text(args.train_file)
    began = time.perf_counter()
    library = reader.index({"text": text})
    index = time.perf_counter() - began
    times = [time_call(reader.ask, question, library) for question in questions]
    many = time_call(reader.ask_many, questions, library)
    client = build_app(reader).test_client()

    def ask_page(question: str, document: str) -> None:
        client.post("/ask", json={"question": question, "documents": {"text": document}})

    pages = [
        median(time_call(ask_page, question, document) for question in questions[:20])
        for document in (read_examples(args.dev_file)[0].context, text)
    ]
    report(index=index, usual=median(times), slowest=max(times), many=many, pages=pages)


def measure_rows(args: AnsweringArgs) -> Iterator[list[str]]:
    model = f"--load_path={args.load_path}"
    files = model, f"--dev_file={args.dev_file}", f"--train_file={args.train_file}"
    ours, peer, library = (
        measure("-m", "benchmarks.answering", *files, f"--side={side}").reported
        for side in ("spanqa", "peer", "library")
    )
    for name, work, unit, scale in [
        ("one", "One question", "ms", 1000),
        ("batch", f"A batch of {BATCH:,}", "s", 1),
    ]:
        times = [f"{scale * side[name]:.2f} {unit}" for side in (ours, peer)]
        yield [work, *times, f"{peer[name] / ours[name]:.1f}x"]
    yield ["Indexing a million words", f"{library['index']:.1f} s", "", ""]
    asking = f"{1000 * library['usual']:.0f} ms, at worst {1000 * library['slowest']:.0f}"
    yield ["A question over them", asking, "", ""]
    yield [f"`ask_many` with {LONG_TEXT_QUESTIONS} over them", f"{library['many']:.1f} s", "", ""]
    for name, page in zip(("a paragraph", "a million words"), library["pages"], strict=True):
        yield [f"The page's server, on {name}", f"{1000 * page:.0f} ms", "", ""]

    example = read_examples(args.dev_file)[0]
    texts = {"a paragraph": example.context, "a million words": build_long_text(args.train_file)[0]}
    with tempfile.TemporaryDirectory() as directory:
        for name, text in texts.items():
            (path := Path(directory, "text.txt")).write_text(text, "utf-8")
            command = "-m", "spanqa", "ask", model, example.question, path
            cold = median(measure(*command).seconds for _ in range(COLD_STARTS))
            yield [f"`spanqa ask` on {name}, from start to exit", f"{cold:.1f} s", "", ""]
            row = {"context": text, "question": example.question}
            write_json(file := Path(directory, "questions.json"), row)
            predict = "-m", "spanqa", "predict", model, file, f"--out={directory}/answers.json"
            duration = f"{measure(*predict).seconds:.1f} s"
            yield [f"`spanqa predict` on {name}, from start to exit", duration, "", ""]


def main() -> None:
    args = tyro.cli(AnsweringArgs, use_underscores=True)
    if args.side == "library":
        time_library(args)
    elif args.side:
        time_questions(args)
    else:
        print_table(["Work", "spanqa", "DistilBERT", "Ratio"], measure_rows(args))
        print(f"\n{describe_cpu()}")


if __name__ == "__main__":
    main()
