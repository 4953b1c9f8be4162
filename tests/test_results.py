"""test and ensemble as users call them."""

import json
import shutil
from dataclasses import replace

import pytest

from spanqa import Reader
from spanqa.data.questions import read_examples
from spanqa.errors import UserError
from spanqa.evaluation.submissions import read_predictions
from spanqa.runs.exports import write_export
from spanqa.runs.loading import load_run
from tests.helpers import evaluations, load_json, qa, save_json, spanqa, squad, train


@pytest.fixture
def results(data_dir, tmp_path):
    def call(command, *parts, data_dir=data_dir):
        spanqa(command, "-n out --device cpu --data_dir", data_dir, "--save_dir", tmp_path, *parts)
        return max(tmp_path.glob("test/out-*"))

    return call


def test_scores_agree_with_training_and_with_the_scorer(results, run, corpus, capsys):
    directory = results("test", "--batch_size 5 --load_path", run)
    assert f"{directory / 'dev_submission.csv'} (27 rows)" in capsys.readouterr().out
    metrics, best = load_json(directory / "metrics.json"), load_json(run / "metrics.json")["best"]
    assert {"NLL", "EM", "F1", "AvNA", "HasAns_F1", "NoAns_F1", "span_F1"} <= set(metrics)
    assert metrics == pytest.approx({name: best[name] for name in metrics}, abs=1e-4)
    assert read_predictions(directory / "dev_submission.csv") == load_json(
        directory / "predictions.json"
    )
    spanqa("score", corpus / "dev.json", directory / "dev_submission.csv")
    assert json.loads(capsys.readouterr().out)["f1"] == metrics["F1"]


def test_one_checkpoint_can_be_named(results, run):
    directory = results("test", "--load_path", run / "step-30.safetensors")
    assert load_json(directory / "metrics.json")["NLL"] == pytest.approx(
        evaluations(run, "NLL")[-1], abs=1e-4
    )


def test_span_f1_is_the_answerable_f1_without_abstaining(results, run):
    span_f1 = load_json(results("test", "--load_path", run) / "metrics.json")["span_F1"]
    forced = load_json(results("test", "--use_squad_v2 False --load_path", run) / "metrics.json")
    assert (forced["answered"], forced["HasAns_F1"]) == (100, span_f1)


def test_an_unlabelled_split_is_predicted_but_not_scored(results, run):
    directory = results("test", "--split test --sub_file mine.csv --load_path", run)
    assert len(read_predictions(directory / "test_mine.csv")) == 18
    assert not (directory / "metrics.json").exists()


def test_no_question_is_dropped_however_long_blank_or_strange(results, run, tmp_path):
    contexts = {
        "long": "Dunmere exports rope. " * 400,
        "blank": " ",
        "strange": "東京 🙂 " + "z" * 500,
    }
    articles = [
        squad(context, qa(name, "why " * 80), qa(f"{name}-unasked", ""))["data"][0]
        for name, context in contexts.items()
    ]
    questions = save_json(tmp_path / "q.json", {"data": articles})
    spanqa(
        "setup_data",
        "--tagger none --glove_file none --test_file",
        questions,
        "--data_dir",
        tmp_path / "d",
    )
    directory = results(
        "test", "--split test --use_squad_v2 False --load_path", run, data_dir=tmp_path / "d"
    )
    predictions = load_json(directory / "predictions.json")
    assert len(predictions) == 6
    for name, context in contexts.items():
        assert predictions[name] in context
        assert bool(predictions[name]) == (name != "blank")


def test_a_run_reads_features_whose_tables_are_in_another_order(results, run, corpus, tmp_path):
    dev = load_json(corpus / "dev.json")
    dev["data"].reverse()
    spanqa(
        "setup_data",
        "--tagger none --glove_file none --dev_file",
        save_json(tmp_path / "q.json", dev),
        "--data_dir",
        tmp_path / "d",
    )
    moved = shutil.copytree(run, tmp_path / "moved")
    actual = load_json(
        results("test", "--load_path", moved, data_dir=tmp_path / "d") / "metrics.json"
    )
    assert actual == pytest.approx(
        load_json(results("test", "--load_path", run) / "metrics.json"), abs=1e-4
    )


def test_ensembles_take_any_mix_of_runs(results, run, data_dir, tmp_path):
    other = train(data_dir, tmp_path, "--preset bidaf --max_steps 2 --para_limit 60")
    alone = [results("test", "--load_path", member) for member in (run, other)]
    losses = [load_json(directory / "metrics.json")["NLL"] for directory in alone]
    mixed = load_json(results("ensemble", "--load_paths", run, other) / "metrics.json")["NLL"]
    assert mixed < sum(losses) / 2  # Jensen's inequality.
    assert mixed not in losses
    for parts in (["--load_paths", run, run], ["--vote --load_paths", other, run, run]):
        assert load_json(results("ensemble", *parts) / "predictions.json") == load_json(
            alone[0] / "predictions.json"
        )


def cut_short(path):
    path.write_bytes(path.read_bytes()[:200])


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("step-30.safetensors", cut_short, r"step-30\.safetensors is damaged"),
        ("vocabulary.npz", cut_short, r"vocabulary\.npz is damaged"),
        ("settings.json", lambda path: save_json(path, {"format_version": 2}), "Upgrade spanqa"),
        ("settings.json", lambda path: path.unlink(), "not part of a run directory"),
    ],
)
def test_a_damaged_run_is_named(results, run, tmp_path, name, fault, message):
    copy = shutil.copytree(run, tmp_path / "copy")
    fault(copy / name)
    with pytest.raises(UserError, match=message):
        results("test", "--load_path", copy / "step-30.safetensors")
    assert not (tmp_path / "test").exists()


@pytest.mark.parametrize("member_count", [1, 2])
def test_every_interface_gives_the_same_answers(results, run, corpus, tmp_path, member_count):
    """One threshold lies among the margins, so that any difference in the rule would show."""
    paths = [tmp_path / f"{index}.spanqa" for index in range(member_count)]
    for path, source, threshold in zip(paths, [None, run], [6.0, -2.0], strict=False):
        member = load_run(source)
        write_export(replace(member, decoding=replace(member.decoding, threshold=threshold)), path)
    expected = load_json(results("ensemble", "--load_paths", *paths) / "predictions.json")
    assert 0 < sum(map(bool, expected.values())) < len(expected)
    if member_count == 1:
        assert load_json(results("test", "--load_path", *paths) / "predictions.json") == expected

    flags = [part for path in paths for part in ("--load_path", path)]
    spanqa("predict", corpus / "dev.json", "--out", tmp_path / "a.json", *flags)
    assert load_json(tmp_path / "a.json") == expected
    reader, examples = Reader.load(paths), read_examples(corpus / "dev.json")
    assert {e.id: reader.ask(e.question, e.context).text for e in examples} == expected


def test_na_probs_nbest_and_the_threshold_agree(corpus, data_dir, tmp_path, capsys):
    flags = "-n a --data_dir", data_dir, "--save_dir", tmp_path
    spanqa("test", *flags, "--top_k 3 --threshold -99")
    results = tmp_path / "test/a-01"
    answers, nbest = (load_json(results / f"{name}.json") for name in ("predictions", "nbest"))
    for key, entries in nbest.items():
        probabilities = [entry["probability"] for entry in entries]
        assert len(entries) == 4 and probabilities == sorted(probabilities, reverse=True)
        assert sum(probabilities) == pytest.approx(1)
        assert next(filter(None, (entry["text"] for entry in entries))) == answers[key]

    capsys.readouterr()
    files = corpus / "dev.json", results / "predictions.json"
    spanqa("score", *files, "--na-prob-file", results / "na_probs.json")
    scores, na_probs = json.loads(capsys.readouterr().out), load_json(results / "na_probs.json")
    kept = {key: answers[key] * (na_probs[key] <= scores["best_f1_thresh"]) for key in answers}
    spanqa("score", files[0], save_json(tmp_path / "kept.json", kept))
    assert json.loads(capsys.readouterr().out)["f1"] == pytest.approx(scores["best_f1"])
    assert scores["best_f1"] > scores["f1"]

    spanqa("test", *flags, "--threshold 99")
    assert not any(load_json(tmp_path / "test/a-02/predictions.json").values())
