"""train as users call it."""

import os
import shutil
import signal

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html

from spanqa.commands.train import parse_train_args
from spanqa.errors import UserError
from spanqa.evaluation.tensorboard import escape_markdown
from spanqa.training.step import TrainStep
from tests.helpers import evaluations, load_json, spanqa, train, training_state


def before_step(monkeypatch, number, action):
    original = TrainStep.run

    def train_step(self, micro_batches, step, *more):
        if step == number:
            monkeypatch.setattr(TrainStep, "run", original)
            action()
        return original(self, micro_batches, step, *more)

    monkeypatch.setattr(TrainStep, "run", train_step)


def test_training_lowers_the_loss_and_logs_curves_and_samples(run):
    losses = evaluations(run, "NLL")
    assert losses[-1] < losses[0]
    assert "step 30" in (run / "log.txt").read_text()
    tags = EventAccumulator(str(run)).Reload().Tags()
    assert {"train/NLL", "train/LR", "dev/F1", "dev/EM", "dev/AvNA", "dev/span_F1"} <= set(
        tags["scalars"]
    )
    assert len(tags["tensors"]) == 10


def test_samples_stay_text_in_tensorboard():
    html = markdown_to_safe_html(
        escape_markdown("<b>x</b> *y* ![z](http://127.0.0.1/z.png)\n\n# `h`")
    )
    assert html.count("<") == 2  # The paragraph's own tags.


def test_the_last_step_is_evaluated_and_kept(data_dir, tmp_path):
    run = train(
        data_dir, tmp_path, "--num_epochs 2 --eval_steps 50 --max_checkpoints 1 --patience 0"
    )
    assert evaluations(run, "examples")[-1] == 2 * 81
    assert len(evaluations(run)) in (3, 4)
    best = load_json(run / "metrics.json")["best"]["step"]
    assert {f"step-{step}.safetensors" for step in (best, 12)} <= {
        path.name for path in run.iterdir()
    }
    assert len(list(run.glob("step-*"))) <= 2


def test_a_stalled_run_stops_early(data_dir, tmp_path):
    run = train(
        data_dir, tmp_path, "--lr 1e-30 --num_epochs -1 --batch_size 9 --eval_steps 9 --patience 2"
    )
    assert evaluations(run) == [1, 2, 3]
    assert load_json(run / "metrics.json")["finished"]


def test_a_time_budget_ends_the_run(data_dir, tmp_path):
    assert evaluations(train(data_dir, tmp_path, "--max_minutes 1e-9")) == [1]


def test_a_budget_flag_replaces_the_presets_epochs_unless_they_are_given():
    def epochs(flags):
        return parse_train_args(f"-n x {flags}".split()).training.num_epochs

    assert [
        epochs(""),
        epochs("--preset bidaf"),
        epochs("--max_steps=5"),
        epochs("--max_minutes 1 --num_epochs 3"),
    ] == [15, 30, None, 3]


def test_the_seed_decides_the_weights(data_dir, tmp_path):
    runs = [train(data_dir, tmp_path, f"--max_steps 2 --seed {seed}") for seed in (1, 1, 2)]
    assert [run.name for run in runs] == ["run-01", "run-02", "run-03"]
    first, again, other = (training_state(run)["model/attention.weight"] for run in runs)
    assert first.equal(again)
    assert not first.equal(other)


@pytest.mark.parametrize(
    "recipe", ["--optimizer adadelta", "--optimizer adamw", "--preset fast --crop_size 16"]
)
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(data_dir, tmp_path, monkeypatch, recipe):
    flags = f"{recipe} --warmup_steps 3 --num_epochs 3 --eval_steps 70 --resume"
    unbroken = train(data_dir, tmp_path, flags, "unbroken")
    before_step(monkeypatch, 2, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        train(data_dir, tmp_path, flags)
    before_step(monkeypatch, 12, lambda: 1 / 0)  # A crash, which saves nothing.
    with pytest.raises(ZeroDivisionError):
        train(data_dir, tmp_path, flags)
    resumed = train(data_dir, tmp_path, flags)
    assert resumed.name == "run-01"
    assert "Resuming at step 3" in (resumed / "log.txt").read_text()
    torch.testing.assert_close(training_state(resumed), training_state(unbroken), atol=0, rtol=0)
    assert evaluations(resumed, "NLL") == evaluations(unbroken, "NLL")


def test_resume_leaves_a_finished_run_alone_and_refuses_changes(corpus, data_dir, tmp_path):
    run = train(data_dir, tmp_path, "--max_steps 1")
    before = {path: path.read_bytes() for path in run.iterdir()}
    moved = shutil.copytree(data_dir, tmp_path / "moved")
    assert train(moved, tmp_path, "--max_steps 1 --resume") == run
    with pytest.raises(UserError, match=r"--seed 5 \(the run has 224\)"):
        train(data_dir, tmp_path, "--max_steps 1 --seed 5 --resume")
    (moved / "test.npz").unlink()
    spanqa(
        "setup_data",
        "--tagger none --train_file",
        corpus / "dev.json",
        "--dev_file",
        corpus / "dev.json",
        "--glove_file",
        corpus / "vectors.txt",
        "--data_dir",
        moved,
    )
    with pytest.raises(UserError, match=r"train\.npz changed"):
        train(moved, tmp_path, "--max_steps 1 --resume")
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_load_path_brings_the_model_and_its_weights_only(run, data_dir, tmp_path):
    common = [
        "-n more --max_steps 1 --lr 1e-30 --load_path",
        run,
        "--data_dir",
        data_dir,
        "--save_dir",
        tmp_path,
    ]
    spanqa("train", *common, "--drop_prob 0.1 --precision fp32")
    loaded = load_json(run / "metrics.json")["best"]["NLL"]
    assert evaluations(tmp_path / "train/more-01") == [0, 1]
    assert evaluations(tmp_path / "train/more-01", "NLL") == pytest.approx([loaded] * 2, abs=1e-3)


def test_training_without_unanswerable_questions_never_abstains(squad1_dir, data_dir, tmp_path):
    for directory, flags in [(squad1_dir, ""), (data_dir, "--use_squad_v2 False")]:
        run = train(directory, tmp_path, f"--num_epochs 1 {flags}")
        assert not load_json(run / "settings.json")["abstains"]
        assert evaluations(run, "examples") == [54]
        assert evaluations(run, "answered") == [100]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--use_tags True", "--tagger nltk, or train with --use_tags False"),
        (
            "--para_limit 3 --use_windows False",
            "No question is left to train on: 81 with a context over --para_limit 3",
        ),
        ("--num_heads 3", "multiple of --num_heads"),
        ("--drop_prob 1", "--drop_prob must be at least 0 and below 1"),
        ("--batch_size 0", "--batch_size must be above 0"),
        ("--lr nan", "--lr must be above 0"),
        ("--name ../up", "not a plain name"),
        ("--preset other", "invalid choice"),
    ],
)
def test_a_mistake_is_refused_before_a_folder_is_made(data_dir, tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        train(data_dir, tmp_path, flags)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("steps", [1, 30])
def test_a_diverged_run_fails_and_is_not_finished(data_dir, tmp_path, steps):
    with pytest.raises(UserError, match="lower --lr"):
        train(data_dir, tmp_path, f"--optimizer adam --lr 100 --max_steps {steps}")
    assert not list(tmp_path.glob("train/*/metrics.json"))
