"""python -m benchmarks.usual_decoding: a Hugging Face model's answers, with no help from spanqa.

It follows the recipe of transformers' question-answering example, and so checks our offsets,
windows and decoding from outside. `spanqa score` scores the file that it writes.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch
import tyro
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from spanqa.data.examples import Example
from spanqa.data.files import write_json
from spanqa.data.questions import read_examples
from spanqa.util import tune_process

WINDOW, OVERLAP, CANDIDATES, LONGEST_ANSWER, BATCH_SIZE = 384, 128, 20, 30, 8


@dataclass(frozen=True, kw_only=True)
class UsualArgs:
    dev_file: Path
    out: Path
    """The JSON object of answers by id."""
    model: str = "deepset/roberta-base-squad2"


class UsualReader:
    def __init__(self, name: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForQuestionAnswering.from_pretrained(name).eval()

    @torch.inference_mode()
    def __call__(self, examples: list[Example]) -> list[str]:
        windows = self.tokenizer(
            [example.question.lstrip() for example in examples],
            [example.context for example in examples],
            truncation="only_second",
            max_length=WINDOW,
            stride=OVERLAP,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        names = self.tokenizer.model_input_names
        order = np.argsort([len(ids) for ids in windows["input_ids"]]).tolist()
        spans: dict[int, list[tuple[float, int, int]]] = defaultdict(list)
        no_answers = defaultdict(list)
        for first in range(0, len(order), BATCH_SIZE):
            rows = order[first : first + BATCH_SIZE]
            inputs = {name: [windows[name][row] for row in rows] for name in names}
            output = self.model(**self.tokenizer.pad(inputs, return_tensors="pt"))
            logits = torch.stack([output.start_logits, output.end_logits], 1).numpy()
            for row, (start, end) in zip(rows, logits, strict=True):
                owner = windows["overflow_to_sample_mapping"][row]
                offsets, sides = windows["offset_mapping"][row], windows.sequence_ids(row)
                best = (np.argsort(-logits[: len(sides)])[:CANDIDATES] for logits in (start, end))
                no_answers[owner].append(start[0] + end[0])
                spans[owner] += [
                    (start[i] + end[j], offsets[i][0], offsets[j][1])
                    for i, j in product(*best)
                    if sides[i] == sides[j] == 1 and 0 <= j - i < LONGEST_ANSWER
                ]
        return [
            example.context[slice(*max([(min(no_answers[row]), 0, 0), *spans[row]])[1:])]
            for row, example in enumerate(examples)
        ]


def main() -> None:
    args = tyro.cli(UsualArgs, use_underscores=True)
    tune_process()
    examples = read_examples(args.dev_file)
    answers = UsualReader(args.model)(examples)
    write_json(args.out, {e.id: answer for e, answer in zip(examples, answers, strict=True)})


if __name__ == "__main__":
    main()
