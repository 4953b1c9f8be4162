"""Reading question files."""

import gzip
import json
import re

import pytest

from spanqa.data.examples import Answer, Example, is_labelled, locate
from spanqa.data.features import NO_LABEL
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.data.questions import read_examples
from spanqa.errors import UserError
from tests.helpers import qa, save_json, squad


def test_a_byte_order_mark_windows_line_ends_and_integer_ids(tmp_path):
    text = json.dumps(squad("Café Noir", qa(7, "Which?", "Noir", 5)), indent=1, ensure_ascii=False)
    path = tmp_path / "questions.json"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_examples(path) == [Example("7", "Which?", "Café Noir", (Answer("Noir", 5),))]


@pytest.mark.parametrize(
    ("written", "read"), [(5.0, 5), ("5", 5), (float("nan"), None), ("N/A", None), (None, None)]
)
def test_offsets_as_data_frames_export_them(tmp_path, written, read):
    path = save_json(tmp_path / "q.json", squad("Café Noir", qa(7, "Which?", "Noir", written)))
    assert read_examples(path)[0].answers == (Answer("Noir", read),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"data": [\n}', "not valid JSON at line 2, column 1"),
        (b"", "not valid JSON"),
        ('{"data": []}'.encode("utf-16"), "Save it as UTF-8"),
        ([1], r"\[0\] is not a JSON object"),
        ({"data": []}, "holds no questions"),
        (squad("x", {"id": "a"}), r'data\[0\].paragraphs\[0\].qas\[0\]: "question" is missing'),
        (squad(5, qa("a", "?")), '"context" has the wrong type'),
        (b'{"context": "x", "question": "?"}\n{"context": "x"}', 'line 2: "question" is missing'),
        (b'{"context": "x", "question": "?"}\n\n{"context": "x', "not valid JSON at line 3"),
        (squad("x \ud83d", qa("a", "?")), "surrogate"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    path = tmp_path / "bad.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(UserError, match=rf"bad\.json.*{message}"):
        read_examples(path)


@pytest.mark.parametrize(
    ("question", "labelled"),
    [
        (qa("a", "?"), False),
        (qa("a", "?", is_impossible=False), False),
        (qa("a", "?", is_impossible=True), True),
        (qa("a", "?", "x"), True),
    ],
)
def test_withheld_answers_are_not_taken_for_unanswerable(tmp_path, question, labelled):
    assert (
        is_labelled(read_examples(save_json(tmp_path / "q.json", squad("x", question)))) == labelled
    )


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer("cat", 17), (17, 20)),
        (Answer("cat", 15), (17, 20)),
        (Answer("cat", 5), (2, 5)),
        (Answer(" cat ", 16), (17, 20)),
        (Answer("DOG"), (9, 12)),
        (Answer("cat", -3), (2, 5)),
        (Answer("fox", 2), None),
        (Answer(" ", 1), None),
    ],
)
def test_a_wrong_offset_gives_the_nearest_occurrence_and_never_other_words(answer, expected):
    location = locate(answer, "A cat, a dog and cat")
    assert (location and location[:2]) == expected


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("Vec‹u8>", 4, "Vec<u8>"),
        ("‹", 7, "<"),
        ("Vec&lt;u8&gt;", 4, "Vec<u8>"),
        ("it's a\nvector", 13, "it’s a\r\nvector"),
        ("CAFE\u0301", None, "café"),
        ("1952", 0, "1952"),
        ("Nairobi", 0, "Nairobi"),
        ("京", None, "京"),
        ("Vec‹u8>", 5, None),
        ("Vec<u9>", 4, None),
        ("Nairobi scatter", None, "Nairobi scatter"),
        ("95", 0, None),
        ("cat", None, None),
    ],
)
def test_an_altered_answer_is_found_but_never_inside_another_word(text, start, expected):
    context = "Use Vec<u8>, it’s a\r\nvector. In 1952 a café in KenyaNairobi scattered 東京都."
    location = locate(Answer(text, start), context)
    assert (location and context[location.start : location.end]) == expected


def test_ids_are_made_unique_and_repairs_are_counted(tmp_path, caplog):
    questions = [
        qa(id, f"{answer}?", *answer)
        for id, answer in [
            (3, ["rye", 0]),
            (3, ["rye", 9]),
            (None, ["OATS", None]),
            ("3-2", ["rye;", 0]),
            (3.0, ["wheat", 0]),
        ]
    ]
    examples = read_examples(save_json(tmp_path / "q.json", squad("rye, oats", *questions)))
    ids = [example.id for example in examples]
    assert [re.sub(r"-\w{12}$", "-HASH", key) for key in ids] == [
        *("3-HASH", "3-HASH", "q-HASH", "3-2", "3-HASH")
    ] and len(set(ids)) == 5
    for count in (
        "repeated ids (3)",
        "missing ids (1)",
        "or wrong (2)",
        "slightly (1)",
        f"(1): {ids[-1]}",
    ):
        assert count in caplog.text
    assert featurize(examples, TextPreprocessor()).spans[-1].tolist() == [NO_LABEL, NO_LABEL]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("passage,question\nx,y", "no header row"),
        ("context,question,answer\nx, y,z?,x", "line 2 has 4 cells"),
        ('context,question,answer\n"x\ny",z?,x\nx,z?', "line 4 has 2 cells"),
        ('context,question,answer\n"x, y,z?,x', "line 2: not a valid table"),
        ("context,question,answer,Answer\nx,z?,x,x", "two answer columns"),
        ("context,question,answers\nx,z?,['x' 'y']", "neither JSON nor Python"),
        ("context,question,answer\nx,y?,x\n,z?,x\n,w?,", "blank context on line 3, 4"),
        ("context,question,answer\nx y,z?,x\nx y,,y", "blank question on line 3"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(UserError, match=rf"bad\.csv.*{message}"):
        read_examples(tmp_path / "bad.csv")


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    paper = "word " * 50_000
    heading = "My labels;;\n\n Question ;Context;ANSWER;\n"
    text = f'{heading}Who?;"Al; ""Bo""\nran";Al;\n;;;\nWhy?;{paper};;\n'
    (tmp_path / "a.CSV").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    answered, unanswerable = read_examples(tmp_path / "a.CSV")
    assert answered == Example(answered.id, "Who?", 'Al; "Bo"\r\nran', (Answer("Al"),))
    assert unanswerable.is_unanswerable and unanswerable.context == paper


def test_a_cut_gzip_file_is_named(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b"[]" * 99)[:-9])
    with pytest.raises(UserError, match="not a whole gzip file"):
        read_examples(tmp_path / "a.json.gz")
