"""Metrics, submission files and `spanqa score`."""

import json

import pytest

from spanqa.errors import UserError
from spanqa.evaluation.metrics import find_best_thresholds, score_answer
from spanqa.evaluation.submissions import read_predictions, write_submission
from tests.helpers import load_json, qa, real_data, save_json, spanqa, squad


@pytest.mark.parametrize(
    ("prediction", "answers", "expected"),
    [
        ("The  Cat!", ["dog", "a cat"], (1, 1)),
        ("big big cat", ["big cat sat down"], (0, 4 / 7)),
        ("cat big", ["big cat"], (0, 1)),
        ("", [], (1, 1)),
        ("the", [], (1, 1)),
        ("cat", [], (0, 0)),
        ("", ["cat"], (0, 0)),
        ("", ["the", "cat"], (0, 0)),
        ("", ["."], (1, 1)),
    ],
)
def test_exact_match_and_f1(prediction, answers, expected):
    assert score_answer(prediction, answers) == pytest.approx(expected)


@pytest.mark.parametrize("system", ["bert.json", "bidaf-elmo.json", "nlnet.json"])
def test_score_matches_the_official_script(system, capsys):
    spanqa("score", real_data("dev.json"), real_data(f"scoring/{system}"))
    scores = json.loads(capsys.readouterr().out)
    assert 50 < scores.pop("AvNA") < 100
    assert scores == pytest.approx(
        load_json(real_data("scoring/expected.json"))[system], abs=1e-9, rel=0
    )


@pytest.fixture
def gold(tmp_path):
    questions = [
        qa("a", "?", "red fox"),
        qa("b", "?", "fox", 4),
        qa("c", "?", is_impossible=True),
        qa("d", "?", is_impossible=True),
    ]
    return save_json(tmp_path / "gold.json", squad("red fox", *questions))


def test_score_reads_the_csv_and_the_json_alike(gold, tmp_path, capsys):
    predictions = {"a": "fox", "b": "fox", "c": "", "d": "red", "extra": "x"}
    write_submission(tmp_path / "p.csv", predictions)
    for path in (tmp_path / "p.csv", save_json(tmp_path / "p.json", predictions)):
        spanqa("score", gold, path)
        assert json.loads(capsys.readouterr().out) == pytest.approx(
            {"exact": 50, "f1": 200 / 3, "total": 4, "AvNA": 75}
            | {"HasAns_exact": 50, "HasAns_f1": 250 / 3, "HasAns_total": 2}
            | {"NoAns_exact": 50, "NoAns_f1": 50, "NoAns_total": 2}
        )


def test_score_refuses_missing_predictions_and_unlabelled_files(gold, corpus, tmp_path):
    predictions = save_json(tmp_path / "p.json", {"a": "fox"})
    with pytest.raises(UserError, match="3 of the 4 questions have no prediction"):
        spanqa("score", gold, predictions)
    with pytest.raises(UserError, match="cannot be scored"):
        spanqa("score", corpus / "test.json", predictions)


def test_the_csv_is_sorted_utf8_and_verbatim(tmp_path):
    predictions = {"b": "", "c": ' "x", y\r\nz\r', "a": "=1+Zoë"}
    write_submission(tmp_path / "p.csv", predictions)
    assert (
        (tmp_path / "p.csv").read_bytes().startswith("Id,Predicted\r\na,=1+Zoë\r\nb,\r\n".encode())
    )
    assert read_predictions(tmp_path / "p.csv") == predictions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Id,Answer\na,x\n", "Name its columns Id and Predicted"),
        ('{"a": "x", "a": "y"}', "the id 'a' is repeated"),
        ("Id,Predicted\na,x,y\n", "line 2 has 3 cells"),
        ("Id,Predicted\na,x\na,y\n", "the id 'a' is repeated"),
        ('Id,Predicted\na,"x, y\n', "not a valid table"),
        ('{"a": null}', "must map each question id"),
        ("[]", "must map each question id"),
    ],
)
def test_a_bad_predictions_file_is_refused(tmp_path, text, message):
    (tmp_path / "p").write_text(text)
    with pytest.raises(UserError, match=message):
        read_predictions(tmp_path / "p")


def test_the_best_threshold_is_the_lowest_that_gives_the_best_score():
    answers = [["red fox"], [], ["dog"], [], []]
    predictions, na_probs = ["fox", "cat", "dog", "", "cow"], [0.1, 0.2, 0.3, 0.4, 0.5]
    assert find_best_thresholds(predictions, answers, na_probs) == pytest.approx(
        {"best_exact": 60, "best_exact_thresh": 0, "best_f1": 220 / 3, "best_f1_thresh": 0.1}
    )
