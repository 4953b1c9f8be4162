"""Whole processes: the entry scripts, what they import, the demo and the package."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from spanqa.args import DEMO_PASSAGES
from spanqa.data.questions import read_examples
from tests.helpers import ROOT, TINY, load_json, python, save_json, spanqa


def imported_by(*parts):
    result = python("-X importtime", *parts)
    assert result.returncode == 0, result.stderr[-2000:]
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize("script", ["-m spanqa", "setup_data.py", "test.py", "ensemble.py"])
def test_help_imports_nothing_heavy(script):
    assert not imported_by(script, "--help") & {"torch", "numpy", "spacy"}


def test_score_imports_nothing_heavy(corpus, tmp_path):
    predictions = save_json(
        tmp_path / "p.json", {example.id: "" for example in read_examples(corpus / "dev.json")}
    )
    assert not imported_by("-m spanqa score", corpus / "dev.json", predictions) & {"torch", "numpy"}


def test_training_and_testing_need_no_language_tools(data_dir, tmp_path):
    directories = ["-n a --data_dir", data_dir, "--save_dir", tmp_path]
    modules = imported_by("train.py --max_steps 1 --num_workers 1", TINY, *directories)
    modules |= imported_by("test.py --load_path", tmp_path / "train/a-01", *directories)
    assert "torch" in modules
    assert not modules & {"spacy", "nltk", "Stemmer", "joblib"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train.py", "--name"),
        ("train.py -n a --lrr 1", "Did you mean --lr?"),
        ("test.py -n a --split x", "--split takes train, dev, test, not"),
        ("test.py -n a --batch_size", "--batch_size needs a value"),
        ("test.py -n a --batch_size x", "--batch_size: invalid literal"),
        ("test.py -n a --load_path absent", "absent does not exist"),
        ("-m spanqa score absent.json absent.csv", "absent.json: No such file"),
        ("-m spanqa trian", "Choose from"),
        ("setup.py", "python setup_data.py"),
    ],
)
def test_a_mistake_gets_one_line(command, message):
    result = python(command)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert message in line


def test_seeds_trains_ensembles_and_skips_finished_runs(data_dir, tmp_path):
    parts = [
        "-n paper --num_seeds 2 --max_steps 2",
        TINY,
        "--data_dir",
        data_dir,
        "--save_dir",
        tmp_path,
    ]
    spanqa("seeds", *parts)
    runs = sorted(tmp_path.glob("train/*"))
    assert [load_json(run / "settings.json")["training"]["seed"] for run in runs] == [224, 225]
    assert sorted(path.name for path in tmp_path.glob("test/*/*.csv")) == [
        "dev_submission.csv",
        "test_submission.csv",
    ]
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("train/*/*")}
    spanqa("seeds", *parts, "--num_seeds 1")
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("train/*/*")} == before


def test_the_wheel_holds_only_spanqa_and_its_demo_reads_unseen_passages(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=top_level_outputs)
    built = python(
        "-m pip wheel --no-deps --no-build-isolation --no-index --wheel-dir", tmp_path, source
    )
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {
            "spanqa"
        }
        wheel.extractall(tmp_path / "installed")

    question = [
        "-c",
        "from spanqa import Reader; print(Reader.load('bundled').ask(*input().split('|')).text)",
    ]
    asked = subprocess.run(
        [sys.executable, *question],
        cwd=tmp_path / "installed",
        input="Who wrote Emma?|Emma is a novel written by Jane Austen.",
        capture_output=True,
        text=True,
    )
    assert (asked.stdout, asked.stderr) == ("Jane Austen\n", "")
    for name in (
        "models/fast.onnx",
        "web/static/page.js",
        "runs/general.npz",
        "evaluation/report/report.js",
    ):
        assert (tmp_path / "installed/spanqa" / name).is_file()

    result = python("-m spanqa demo", cwd=tmp_path / "installed")
    assert result.returncode == 0, result.stderr
    demo = tmp_path / "installed/demo"
    seen, unseen = (
        {example.context for example in read_examples(demo / f"corpus/{split}.json")}
        for split in ("train", "test")
    )
    assert len(unseen - seen) == DEMO_PASSAGES["test"]
    assert load_json(demo / "save/test/demo-01/metrics.json")["span_F1"] >= 70
    assert "test_submission.csv (900 rows)" in result.stdout


def top_level_outputs(directory, names):
    outputs = {"build", "data", "demo", "dist", "save", "spanqa.egg-info"}
    return [
        name
        for name in names
        if name.startswith(".") or (directory == str(ROOT) and name in outputs)
    ]
