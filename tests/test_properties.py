"""Seeded random inputs for offsets, the file readers and span search."""

import csv
import gzip
import io
import json
import random

import numpy as np
import pytest

from spanqa.data.examples import Answer, Example
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.data.questions import read_examples
from spanqa.errors import UserError
from spanqa.inference.decoding import iterate_best_spans

AWKWARD = [*" \t\n\u00a0\u2028\u200b\ufeff,;|\"'.\\(–İßﬁ🙂東\u0301", "e.g.", "can't", "1,5", "word"]


def random_text(draw, micro_batches=30):
    def piece():
        if draw.random() < 0.8:
            return draw.choice(AWKWARD)
        return chr(draw.choice([draw.randrange(32, 0xD800), draw.randrange(0xE000, 0x110000)]))

    return "x" + "".join(piece() for _ in range(micro_batches))


def random_example(draw, number):
    context = random_text(draw)
    start, end = sorted(draw.sample(range(len(context) + 1), 2))
    text = context[start:end]
    answers = (Answer(text, start),) if number % 3 and text.strip() else ()
    return Example(str(number), random_text(draw, 5), context, answers)


@pytest.mark.parametrize("language", ["en", "de", "zh"])
def test_tokens_cover_any_text_and_labels_cover_their_answers(language):
    draw = random.Random(0)
    examples = [random_example(draw, number) for number in range(300)]
    features = featurize(examples, TextPreprocessor(language=language))
    for row, example in enumerate(examples):
        words = features.get_words(features.contexts[row])
        assert "".join(words) == "".join(example.context.split())
        assert [features.get_span_text(row, n, n) for n in range(1, len(words) + 1)] == words
        for answer in example.answers:
            start, end = features.get_span_offsets(row, *features.spans[row])
            first = example.context.index(answer.text.strip(), answer.start)
            assert start <= first and first + len(answer.text.strip()) <= end


def as_paragraphs(examples):
    return [
        {
            "context": e.context,
            "document_id": 1,
            "qas": [
                {
                    "id": int(e.id),
                    "question": e.question,
                    "answers": [{"text": a.text, "answer_start": a.start} for a in e.answers],
                }
            ],
        }
        for e in examples
    ]


def as_rows(examples):
    return [
        {
            "id": e.id,
            "context": e.context,
            "question": e.question,
            "answers": {"text": e.gold, "answer_start": [a.start for a in e.answers]},
        }
        for e in examples
    ]


def as_table(examples, delimiter):
    rows = [
        [e.id, e.context, e.question, "".join(e.gold), e.answers[0].start if e.answers else ""]
        for e in examples
    ]
    header, text = ["id", "context", "question", "answer", "answer_start"], io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    return text.getvalue()


LAYOUTS = {
    "squad.json": lambda e: json.dumps({"version": 2, "data": [{"paragraphs": as_paragraphs(e)}]}),
    "paragraphs.json": lambda e: json.dumps(as_paragraphs(e), indent=1),
    "rows.json": lambda e: json.dumps(as_rows(e)),
    "wrapped.json": lambda e: json.dumps({"data": as_rows(e)}),
    "rows.jsonl": lambda e: "\r\n".join(json.dumps(row, ensure_ascii=False) for row in as_rows(e)),
    "commas.csv": lambda e: as_table(e, ","),
    "semicolons.csv": lambda e: as_table(e, ";"),
    "tabs.tsv": lambda e: as_table(e, "\t"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_examples_and_damage_gets_a_message(name, tmp_path):
    def essence(examples):
        return [(e.id, e.question, e.context, e.answers) for e in examples]

    draw = random.Random(name)
    examples = [random_example(draw, number) for number in range(60)]
    content = LAYOUTS[name](examples).encode("utf-8-sig")
    for path, stored in [
        (tmp_path / name, content),
        (tmp_path / f"{name}.gz", gzip.compress(content)),
    ]:
        path.write_bytes(stored)
        assert essence(read_examples(path)) == essence(examples)
        for _ in range(30):
            cut = draw.randrange(len(stored))
            path.write_bytes(stored[:cut] + stored[cut + draw.choice([1, 9, len(stored)]) :])
            try:
                read_examples(path)
            except UserError as error:
                assert name in str(error)


@pytest.mark.parametrize("seed", range(20))
def test_each_span_is_the_best_that_overlaps_no_earlier_one(seed):
    draw = np.random.default_rng(seed)
    length, limit = draw.integers(1, 25, 2)
    log_probs = draw.integers(-6, 0, (2, 1 + length)).astype(np.float32)  # With many ties.
    free = [(i, j) for i in range(1, length + 1) for j in range(i, min(i + limit, length + 1))]
    for choice in iterate_best_spans(log_probs, limit, True):
        assert choice[:2] == max(free, key=lambda s: log_probs[0, s[0]] + log_probs[1, s[1]])
        free = [(i, j) for i, j in free if j < choice.start or choice.end < i]
    assert not free
