"""Kills, signals, full disks and damage, on the real commands. Needs Linux."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock

from spanqa import UserError
from spanqa.inference.predictor import Predictor
from spanqa.runs.loading import load_run
from spanqa.training import launch
from spanqa.training.step import TrainStep
from tests.helpers import ROOT, evaluations, python, train, training_state, with_tiny_model, words

KILLS = int(os.environ.get("SPANQA_KILLS", 3))


def command(data_dir, save_dir, flags):
    return words(
        "train.py -n run --data_dir", data_dir, "--save_dir", save_dir, with_tiny_model(flags)
    )


def start(arguments, **options):
    """Return the process once it has begun to train."""
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=ROOT, stderr=subprocess.PIPE, text=True, **options
    )
    assert any(line.startswith("Training") for line in process.stderr)
    return process


def assert_same_end(run, other):
    torch.testing.assert_close(training_state(run), training_state(other), atol=0, rtol=0)
    assert evaluations(run, "NLL") == evaluations(other, "NLL")


def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one(data_dir, tmp_path):
    # Every step is evaluated and saved, so that many kills land in a save.
    flags = f"--preset fast --crop_size 16 --max_steps {12 * KILLS} --eval_steps 1 --resume"
    arguments, moments = command(data_dir, tmp_path, flags), random.Random(0)
    run = tmp_path / "train/run-01"
    for kill in range(KILLS):
        with start(arguments) as process:
            time.sleep(moments.uniform(0, 0.4))
            while kill % 2 and not any(run.glob(f".*.{process.pid}.partial")):
                assert process.poll() is None
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert python(*arguments).returncode == 0
    assert python(*command(data_dir, tmp_path / "unbroken", flags)).returncode == 0
    assert_same_end(run, tmp_path / "unbroken/train/run-01")
    assert not list(run.glob(".*.partial"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_process_saves_and_exits(number, data_dir, tmp_path):
    flags = "--num_epochs -1 --batch_size 1 --patience 0 --num_workers 1"
    with start(command(data_dir, tmp_path, flags), start_new_session=True) as process:
        time.sleep(1)
        os.killpg(process.pid, number)
        _, log = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert "Stopped and saved" in log and "Traceback" not in log
    assert training_state(tmp_path / "train/run-01")


SIGNAL_AT_WORKER_START = """
import multiprocessing, os, signal, sys
from spanqa.commands import main
from spanqa.data import batches

multiprocessing.set_start_method(sys.argv.pop(1))
original = batches.init_worker_signals
batches.init_worker_signals = lambda worker: os.killpg(0, signal.SIGTERM) or original(worker)
main("train")
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_signal_while_a_worker_starts_loses_no_save(method, data_dir, tmp_path):
    _, *flags = command(data_dir, tmp_path, "--num_epochs -1 --patience 0 --num_workers 1")
    result = python("-", method, *flags, input=SIGNAL_AT_WORKER_START, start_new_session=True)
    assert result.returncode == 143 and "Stopped and saved" in result.stderr


def test_a_signal_puts_off_even_the_last_evaluation(data_dir, tmp_path, monkeypatch):
    flags, read = "--max_steps 3 --resume", Predictor.predict_log_probs
    unbroken = train(data_dir, tmp_path, flags, "unbroken")

    def signal_and_read(*arguments, **options):
        os.kill(os.getpid(), signal.SIGTERM)
        return read(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(Predictor, "predict_log_probs", signal_and_read)
        train(data_dir, tmp_path, flags)
    assert not list(tmp_path.glob("train/run-01/step-*"))
    assert_same_end(train(data_dir, tmp_path, flags), unbroken)


def with_room_for(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_a_full_disk_keeps_the_last_good_checkpoint(data_dir, tmp_path):
    arguments = command(data_dir, tmp_path, "--num_epochs -1 --eval_steps 1 --patience 0 --resume")
    run = tmp_path / "train/run-01"
    with start(arguments) as process:
        assert any("Dev:" in line for line in process.stderr)
        process.terminate()
        process.communicate(timeout=60)
    before = {path: path.read_bytes() for path in run.glob("*.safetensors")}
    for room in (2000, len(before[run / "resume.safetensors"]) // 2):
        result = python(*arguments, **with_room_for(room))
        assert result.returncode == 1 and "free space" in result.stderr.splitlines()[-1]
        assert "Traceback" not in result.stderr
        assert {path: path.read_bytes() for path in before} == before
        assert all(map(load_run, [run, *run.glob("step-*")])) and not list(run.glob(".*.partial"))


def test_a_full_disk_leaves_prepared_features_as_they_were(corpus, data_dir, tmp_path):
    shutil.copytree(data_dir, tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    flags = ["--tagger none --glove_file none --data_dir", tmp_path, "--train_file"]
    result = python("setup_data.py", *flags, corpus / "train.json", **with_room_for(2000))
    assert result.returncode == 1 and "free space" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_runs_with_one_name_never_share_a_directory(data_dir, tmp_path, monkeypatch):
    arguments = [sys.executable, *command(data_dir, tmp_path, "--max_steps 1")]
    together = [subprocess.Popen(arguments, cwd=ROOT) for _ in range(2)]
    assert [process.wait(240) for process in together] == [0, 0]
    assert [evaluations(run) for run in tmp_path.glob("train/*")] == [[1], [1]]

    monkeypatch.setattr(launch, "LOCK_TIMEOUT_SECONDS", 0)
    (busy := tmp_path / "train/run-03").mkdir()
    with FileLock(busy / ".lock"), pytest.raises(UserError, match="Another process"):
        train(data_dir, tmp_path, "--resume")


@pytest.mark.parametrize("steps", [3, 99])
def test_a_lasting_non_finite_loss_stops_training(steps, data_dir, tmp_path, monkeypatch):
    losses = TrainStep._compute_losses
    monkeypatch.setattr(TrainStep, "_compute_losses", lambda *given: losses(*given) * torch.nan)
    with pytest.raises(UserError, match="gradient was not finite"):
        train(data_dir, tmp_path, f"--max_steps {steps} --eval_steps 160")
    for path in tmp_path.glob("train/*/step-*"):
        assert all(weight.isfinite().all() for weight in load_run(path).model.parameters())


def test_a_damaged_or_newer_checkpoint_is_named(run, tmp_path):
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "step-30.safetensors"
    whole = path.read_bytes()
    for damaged in (b"", whole[:-9], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match=r"step-30\.safetensors is damaged"):
            load_run(path)
    settings = json.loads((run / "settings.json").read_text())
    (tmp_path / "settings.json").write_text(json.dumps(settings | {"format_version": 2}))
    with pytest.raises(UserError, match="Upgrade spanqa"):
        load_run(tmp_path)
