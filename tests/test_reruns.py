"""A run's record, --config, and --resume with the run's own settings."""

import shutil

import pytest
import torch

from spanqa import UserError, __version__
from spanqa.runs.directory import BUNDLED
from spanqa.runs.loading import load_run
from tests.helpers import evaluations, load_json, spanqa, train, training_state


def assert_same_state(actual, expected):
    torch.testing.assert_close(training_state(actual), training_state(expected), atol=0, rtol=0)


def test_config_repeats_a_run_to_the_bit_and_flags_win(run, data_dir, tmp_path):
    flags = "--optimizer muon --lr 0.01 --seed 7 --max_steps 3 --load_path"
    first = train(data_dir, tmp_path, f"{flags} {run}")
    launch = load_json(first / "settings.json")["launch"]
    assert flags in launch["command"] and launch["versions"]["spanqa"] == __version__
    assert launch["hardware"]["threads"] == torch.get_num_threads() and "git_commit" in launch

    rerun = "-n again --device cpu --save_dir", tmp_path, "--config", first / "settings.json"
    spanqa("train", *rerun)
    assert_same_state(tmp_path / "train/again-01", first)
    spanqa("train", *rerun, "--num_epochs 1 --seed 8")
    training = load_json(tmp_path / "train/again-02/settings.json")["training"]
    assert [training[key] for key in ("num_epochs", "max_steps", "seed", "lr")] == [
        1,
        None,
        8,
        0.01,
    ]


def test_resume_needs_no_flags_and_a_larger_budget_extends_a_run(data_dir, tmp_path):
    unbroken = train(data_dir, tmp_path, "--lr 0.3 --num_epochs 1", "unbroken")
    run = train(data_dir, tmp_path, "--lr 0.3 --max_steps 2")
    resume = "-n run --resume --device cpu --save_dir", tmp_path
    spanqa("train", *resume)
    with pytest.raises(UserError, match="it has used that budget"):
        spanqa("train", *resume, "--max_steps 1")
    spanqa("train", *resume, "--num_epochs 1")
    spanqa("train", *resume)
    assert evaluations(run) == [2, 6] and load_json(run / "metrics.json")["finished"]
    assert_same_state(run, unbroken)

    (run / "resume.safetensors").unlink()
    with pytest.raises(UserError, match=r"resume\.safetensors is missing"):
        spanqa("train", *resume, "--num_epochs 2")


def test_resume_keeps_the_loaded_threshold_and_refuses_other_weights(data_dir, tmp_path):
    source = shutil.copy(BUNDLED, tmp_path / "source.spanqa")
    tuned = train(data_dir, tmp_path, f"--max_steps 1 --load_path {source}")
    other = train(data_dir, tmp_path, f"--max_steps 1 --load_path {source}", "other")
    source.unlink()
    resume = "-n run --resume --max_steps 2 --save_dir", tmp_path
    with pytest.raises(UserError, match="--load_path changed"):
        spanqa("train", *resume, "--load_path", other / "step-1.safetensors")
    spanqa("train", *resume)
    assert evaluations(tuned, "threshold") == [load_run("bundled").decoding.threshold] * 3


def test_sample_limits_shrink_training_and_evaluation(data_dir, tmp_path):
    run = train(data_dir, tmp_path, "--num_epochs 2 --max_train_samples 10 --max_eval_samples 5")
    assert (evaluations(run, "examples"), evaluations(run, "total")) == ([20], [5])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("settings.json", '"model": {', '"model": 3, "x": {'),
        ("settings.json", '"batch_size": 16', '"batch_size": "16"'),
        ("settings.json", '"batch_size"', '"batch"'),
        ("settings.json", '"features"', '"x"'),
        ("metrics.json", '"best"', '"x"'),
        ("metrics.json", '"step": 30', '"step": "last"'),
    ],
)
def test_an_edited_run_file_is_named(run, tmp_path, name, old, new):
    copy = shutil.copytree(run, tmp_path / "train/run-01")
    (copy / name).write_text((run / name).read_text().replace(old, new))
    with pytest.raises(UserError, match=name):
        load_run(copy)
    with pytest.raises(UserError, match=name):
        spanqa("train", "-n run --resume --save_dir", tmp_path)
