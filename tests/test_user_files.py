"""No command replaces or deletes a file that it was not told to."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from spanqa import UserError
from spanqa.data.features import Features
from spanqa.data.files import open_atomic
from spanqa.evaluation.submissions import read_predictions
from spanqa.runs.loading import load_run
from spanqa.training.checkpoint_manager import CheckpointManager
from tests.helpers import MILL, WHO_BUILT, evaluations, qa, save_json, spanqa, squad, train


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_refused(directory, message, *command):
    before = read_files(directory)
    with pytest.raises(UserError, match=message):
        spanqa(*command)
    assert read_files(directory) == before


@pytest.fixture
def questions(tmp_path):
    return save_json(tmp_path / "questions.json", squad(MILL, qa("a", WHO_BUILT, "Edith Marlow")))


@pytest.fixture
def used_dir(data_dir, tmp_path):
    return shutil.copytree(data_dir, tmp_path / "data")


@pytest.mark.parametrize("names", [("resume.safetensors", "metrics.json"), ("settings.json",)])
def test_resume_refuses_an_incomplete_run_that_has_weights(data_dir, tmp_path, names):
    run = train(data_dir, tmp_path, "--max_steps 2")
    for name in names:
        (run / name).unlink()
    before = read_files(tmp_path)
    with pytest.raises(UserError, match=f"{names[0]} is missing"):
        train(data_dir, tmp_path, "--max_steps 2 --resume")
    assert read_files(tmp_path) == before


def test_a_crash_right_after_the_first_checkpoint_can_be_resumed(data_dir, tmp_path, monkeypatch):
    save_checkpoint = CheckpointManager.save_checkpoint

    def save_and_crash(*arguments):
        save_checkpoint(*arguments)
        raise ZeroDivisionError

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(CheckpointManager, "save_checkpoint", save_and_crash)
        train(data_dir, tmp_path, "--max_steps 2")
    assert (tmp_path / "train/run-01/step-2.safetensors").exists()
    assert evaluations(train(data_dir, tmp_path, "--max_steps 2 --resume")) == [2]


def test_predict_replaces_only_predictions(run, questions, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    row = {"context": MILL, "question": WHO_BUILT, "answer": "Edith Marlow"}
    (tmp_path / "table.csv").write_text("context,question,answer\nA fox.,Who?,fox\n")
    others = [save_json(tmp_path / "row.json", row), tmp_path / "table.csv", questions]
    for path in (*others, copy / "step-30.safetensors", copy / "settings.json"):
        assert_refused(tmp_path, "is not a predictions file", "predict", questions, "--out", path)


@pytest.mark.parametrize(("name", "start"), [("a.json", "{"), ("a.CSV", "Id,Predicted\n")])
def test_predict_writes_the_format_that_the_suffix_names(questions, tmp_path, name, start):
    for _ in range(2):
        spanqa("predict", "--load_path bundled", questions, "--out", tmp_path / name)
    assert (tmp_path / name).read_text().startswith(start)
    assert read_predictions(tmp_path / name) == {"a": "Edith Marlow"}


def test_export_and_report_replace_only_their_own_kind(run, used_dir, questions, tmp_path):
    export, report = tmp_path / "a.spanqa", tmp_path / "a.html"
    for source in (questions, run / "step-30.safetensors", used_dir / "train.npz"):
        shutil.copy(source, export)
        assert_refused(tmp_path, "is not an export", "export", "--load_path", run, "--out", export)
    export.unlink()
    for _ in range(2):
        spanqa("export", "--load_path", run, "--out", export)
    assert load_run(export).settings == load_run(run).settings
    report.write_text("<title>My notes</title>")
    assert_refused(tmp_path, "is not a report", "report", "--data_dir", used_dir, "--out", report)


@pytest.mark.parametrize("flags", ["", "--glove_file none", "--glove_dim 50"])
def test_adding_a_split_changes_no_other_file(used_dir, questions, flags):
    (used_dir / "test.npz").unlink()
    before = read_files(used_dir)
    spanqa("setup_data", "--tagger none --test_file", questions, flags, "--data_dir", used_dir)
    assert Features.load(used_dir, "test").ids == ["a"]
    (used_dir / "test.npz").unlink()
    assert read_files(used_dir) == before


def test_setup_data_replaces_only_its_own_files_even_if_damaged(corpus, used_dir):
    flags = "--tagger none --glove_file none --data_dir", used_dir
    command = "setup_data", *flags, "--train_file", corpus / "train.json"
    path = used_dir / "train.npz"
    path.write_bytes(path.read_bytes()[:100])
    spanqa(*command)
    assert len(Features.load(used_dir, "train")) == 81
    np.savez(path, context_idxs=np.zeros(3))  # As the CS224N starter writes it.
    assert_refused(used_dir, "is not a file that setup_data wrote", *command)


def test_new_training_questions_never_keep_the_old_dev_split(used_dir, questions):
    flags = "--tagger none --glove_file none --data_dir", used_dir, "--train_file", questions
    assert_refused(used_dir, "Add --dev_file and --test_file", "setup_data", *flags)
    spanqa("setup_data", *flags, "--dev_file", questions, "--test_file", questions)
    assert Features.load(used_dir, "dev").ids == ["a"]


def test_the_atomic_writer_follows_links_and_keeps_modes(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    link, target = tmp_path / "link", tmp_path / "elsewhere/target"
    link.symlink_to("elsewhere/target")
    for content in (b"created", b"replaced"):
        with open_atomic(link) as file:
            file.write(content)
        assert link.is_symlink() and target.read_bytes() == content
        assert content == b"created" or stat.S_IMODE(target.stat().st_mode) == 0o600
        target.chmod(0o600)


def test_predict_writes_into_a_fifo(questions, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor(1) as pool:
        content = pool.submit(fifo.read_text)
        spanqa("predict", "--load_path bundled", questions, "--out", fifo)
    assert "Edith Marlow" in content.result() and fifo.is_fifo()
