"""Question and prediction files from other tools: no label is lost, moved or invented."""

import csv
import io
import json
import random

import pytest

from spanqa.data.questions import read_examples
from spanqa.evaluation.submissions import read_predictions
from tests.helpers import load_json, save_json, spanqa

CONTEXT = "NA is a club. Its rival is also called NA."
ROW = {"id": "a", "context": CONTEXT, "question": "Rival?"}
SPAN = {"start": 39, "end": 41, "text": "NA"}
DETECTED = [{"text": "NA", "char_spans": [[39, 40]]}]


def to_csv(*rows, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def to_jsonl(*rows):
    return "\n".join(map(json.dumps, rows))


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    return read_examples(tmp_path / name)


@pytest.mark.parametrize(
    "labels",
    [
        {"answer_text": "NA", "answer_start": 39},
        {"Text": "NA", "answer_start": 39},
        {"answers.text": ["NA"], "answers.answer_start": [39]},
        {"answers": {"text": ["NA"], "answer_start": [39]}},
        {"answer": [SPAN]},
    ],
)
@pytest.mark.parametrize(("name", "write"), [("a.csv", to_csv), ("a.jsonl", to_jsonl)])
def test_every_spelling_of_a_label_gives_its_text_and_offset(tmp_path, labels, name, write):
    [example] = read(tmp_path, name, write(ROW | labels))
    assert (example.id, example.gold, example.locate_answer()) == ("a", ["NA"], (39, 41, None))


def test_mrqa_and_label_studio(tmp_path):
    qa = {"qid": "a", "question": "Rival?", "answers": ["NA"], "detected_answers": DETECTED}
    [mrqa] = read(tmp_path, "a.jsonl", to_jsonl({"header": {}}, {"context": CONTEXT, "qas": [qa]}))
    tasks = [
        {"id": key, "data": {"text": CONTEXT, "question": "Rival?"}, "annotations": annotations}
        for key, annotations in {
            "a": [{"result": [{"value": SPAN}]}],
            "empty": [{"result": []}],
            "skipped": [{"result": [], "was_cancelled": True}],
        }.items()
    ]
    labelled, empty, skipped = read(tmp_path, "a.json", json.dumps(tasks))
    assert mrqa.answers == labelled.answers and mrqa.id == "a" and mrqa.answers[0].start == 39
    assert empty.is_unanswerable and not skipped.has_label


def test_an_unlabelled_row_is_reported_and_never_scored(tmp_path, capsys, caplog):
    rows = ROW | {"answer": "NA"}, ROW | {"id": "b"}, ROW | {"id": "c", "answer": "NA"}
    read(tmp_path, "a.jsonl", to_jsonl(*rows[:2], rows[2] | {"is_impossible": True}))
    assert "no label (1): b" in caplog.text and "is_impossible is true (1)" in caplog.text
    spanqa("score", tmp_path / "a.jsonl", save_json(tmp_path / "p.json", {"a": "NA", "c": ""}))
    assert json.loads(capsys.readouterr().out)["f1"] == 100
    flags = "--tagger none --glove_file none --data_dir", tmp_path
    spanqa("setup_data", "--dev_file", tmp_path / "a.jsonl", *flags)
    spanqa("test", "-n a --data_dir", tmp_path, "--save_dir", tmp_path)
    assert load_json(tmp_path / "test/a-01/metrics.json")["total"] == 2
    assert len(load_json(tmp_path / "test/a-01/predictions.json")) == 3


@pytest.mark.parametrize("seed", range(5))
def test_sorting_a_table_changes_no_id_and_rows_of_one_question_merge(tmp_path, seed):
    draw = random.Random(seed)
    rows = [
        ROW | {"id": draw.choice(["", "x", str(n)]), "question": f"{n % 9}?", "answer": str(n)}
        for n in range(30)
    ]
    results = []
    for _ in range(2):
        draw.shuffle(rows)
        examples = read(tmp_path, "a.csv", to_csv(*rows, {"id": "Total"}))
        results.append({example.id: sorted(example.gold) for example in examples})
    assert results[0] == results[1] and sum(map(len, results[0].values())) == 30
    assert len(results[0]) == len({(row["id"], row["question"]) for row in rows})


@pytest.mark.parametrize("counted", ["\n", "\r\n"])
@pytest.mark.parametrize("saved", ["\n", "\r\n"])
def test_an_offset_survives_changed_line_ends(tmp_path, counted, saved):
    lines = [*["Free."] * 12, "7 or 7 or 7"]
    row = {
        "context": saved.join(lines),
        "answer": "7",
        "answer_start": counted.join(lines).index("7"),
    }
    [example] = read(tmp_path, "a.csv", to_csv(ROW | row))
    assert example.locate_answer().start == example.context.index("7")


def test_stray_quotes_in_a_tsv_and_spaces_around_marks_are_text(tmp_path):
    rows = ["context\tquestion\tanswer", '"Old 3-in-1 oil\tWhat?\t3 - in - 1', 'A 2"\tSize?\t[]']
    first, second = read(tmp_path, "a.tsv", "\n".join(rows))
    assert first.locate_answer()[:2] == (5, 11) and second.context == 'A 2"'


@pytest.mark.parametrize("text", ["ID;PREDICTED\na;NA, b\n", ',Id,Predicted\n0,a,"NA, b"\n'])
def test_predictions_as_spreadsheets_and_data_frames_save_them(tmp_path, text):
    (tmp_path / "p.csv").write_text(text)
    assert read_predictions(tmp_path / "p.csv") == {"a": "NA, b"}
