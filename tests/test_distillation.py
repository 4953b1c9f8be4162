"""Distilling a teacher into a student."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock

from spanqa import UserError
from spanqa.args import TrainArgs
from spanqa.data.batches import Windows
from spanqa.data.features import Features
from spanqa.data.targets import TEACHER_SERIALIZER, TOP_POSITION_COUNT, TeacherScores
from spanqa.inference.ensemble import average
from spanqa.inference.predictor import Predictor
from spanqa.models.output import Output
from spanqa.runs.loading import load_run
from spanqa.training import distillation
from spanqa.training.distributed import DistributedContext
from tests.helpers import CPU, TINY, evaluations, spanqa, train, training_state

QUICK = "--preset bidaf --max_steps 2"


def distil(data_dir, save_dir, flags, *teachers, name="run"):
    directories = "--data_dir", data_dir, "--save_dir", save_dir
    spanqa("train", "-n", name, *directories, TINY, flags, "--teacher", *teachers)
    return max((save_dir / "train").glob(f"{name}-*"))


def parts_in(save_dir):
    return sorted(save_dir.glob("teachers/*/*.npz"))


@pytest.fixture
def readings(monkeypatch):
    """The number of questions in each reading by a teacher, which reads 30 at a time."""
    sizes = []

    class CountingPredictor(Predictor):
        def predict_log_probs(self, features, questions, collators):
            sizes.extend([len(features.ids[questions])] * len(self.runs))
            return super().predict_log_probs(features, questions, collators)

    monkeypatch.setattr(distillation, "QUESTIONS_PER_PART", 30)
    monkeypatch.setattr(distillation, "Predictor", CountingPredictor)
    return sizes


def test_an_answer_outside_a_window_is_no_answer_in_it():
    probs = np.array([[0.1, 0.2, 0.3, 0.15, 0.25], [0.5, 0.05, 0.1, 0.15, 0.2]])
    scores = TeacherScores.keep_best([np.log(probs), np.zeros((2, 1))])
    windows = np.array([[0, 0, 4], [0, 1, 2], [1, 0, 0]]).T
    expected = np.zeros((3, 2, 6))
    expected[0, :, :5], expected[2, :, 0] = probs, 1
    expected[1, :, :3] = [[0.55, 0.3, 0.15], [0.75, 0.1, 0.15]]
    np.testing.assert_allclose(np.exp(scores.get_window_targets(*windows, 6)), expected, atol=1e-3)


def test_the_best_positions_of_a_long_document_and_no_answer_are_kept():
    log_probs = np.linspace(-100, -1, 70_001)[None].repeat(2, 0)
    scores = TeacherScores.keep_best([log_probs])
    assert scores.positions[0, 0].tolist() == [0, *range(70_000, 70_001 - TOP_POSITION_COUNT, -1)]


def test_the_loss_is_the_softened_divergence_and_ignores_padding():
    student, teacher = torch.randn(2, 3, 2, 5).log_softmax(-1)
    padded = torch.nn.functional.pad(student, (0, 2), value=-1e30)
    targets = torch.nn.functional.pad(teacher, (0, 2), value=-torch.inf)
    softened = [(side / 2).log_softmax(-1) for side in (student, teacher)]
    expected = 4 * torch.nn.functional.kl_div(*softened, reduction="none", log_target=True)
    actual = Output(*padded.unbind(1)).compute_teacher_loss(targets, 2)
    torch.testing.assert_close(actual, expected.sum((1, 2)))


def test_a_student_follows_its_teacher_rather_than_the_answers(
    run, hub_model, data_dir, tmp_path, monkeypatch
):
    monkeypatch.setattr("spanqa.runs.hub.MIN_ABSTAINING_PROB", 0)  # So no label corrects it.
    flags = "--optimizer adamw --lr 0.02 --warmup_steps 2 --max_steps 30 --teacher_weight 1"
    students = [distil(data_dir, tmp_path, flags, teacher) for teacher in (run, hub_model)]
    good, random = (evaluations(student, "NLL")[-1] for student in students)
    assert good < random - 1


@pytest.mark.parametrize("preset", ["fast --hidden_size 8", "dcn --hidden_size 8", "transformer"])
def test_any_preset_learns_from_a_mixed_ensemble(run, hub_model, data_dir, tmp_path, preset):
    encoder = ["--encoder", hub_model] if preset == "transformer" else []
    directories = "--data_dir", data_dir, "--save_dir", tmp_path
    flags = f"--preset {preset} --max_steps 2 --precision fp32", *encoder, *directories
    spanqa("train", "-n taught", *flags, "--teacher", run, hub_model)
    spanqa("train", "-n alone", *flags)
    taught, alone = (evaluations(tmp_path / "train" / n, "NLL") for n in ("taught-01", "alone-01"))
    assert np.isfinite(taught).all() and taught != alone

    [stored] = (TEACHER_SERIALIZER.read(path, "") for path in parts_in(tmp_path))
    split = Features.load(data_dir, "train")
    mean = average(
        [
            Predictor([load_run(p)], 8).predict_log_probs(split).log_probs[5]
            for p in (run, hub_model)
        ]
    )
    kept = np.take_along_axis(mean, stored.positions[5], 1)
    np.testing.assert_allclose(stored.log_probs[5], kept, atol=0.01)
    assert stored.positions[5].nbytes + stored.log_probs[5].nbytes <= 128


def test_a_teacher_that_never_abstains_has_no_say_on_unanswerable_questions(data_dir, tmp_path):
    teacher = load_run(train(data_dir, tmp_path, f"{QUICK} --use_squad_v2 False"))
    split, args = Features.load(data_dir, "train"), TrainArgs(name="run", save_dir=tmp_path)
    scores = distillation.compute_teacher_scores(
        [teacher], split, "any", args, DistributedContext(CPU)
    )
    windows = Windows.whole(split, np.arange(len(split)))
    no_answer = np.exp(scores.get_window_targets(*windows, 1 + windows.lengths.max())[:, :, 0])
    assert (no_answer[~split.answerable] == 1).all() and (no_answer[split.answerable] < 0.5).all()


def test_scores_are_computed_once_and_a_broken_off_teacher_goes_on(
    run, data_dir, tmp_path, readings
):
    first = distil(data_dir, tmp_path, QUICK, run)
    assert readings == [30, 30, 21]
    parts_in(tmp_path)[1].unlink()
    second = distil(data_dir, tmp_path, QUICK, shutil.copytree(run, tmp_path / "moved"))
    assert readings == [30, 30, 21, 30]
    torch.testing.assert_close(training_state(first), training_state(second), rtol=0, atol=0)
    distil(data_dir, tmp_path, QUICK, Path("bundled"))
    assert len(readings) == 7 and len(parts_in(tmp_path)) == 6


def test_a_part_that_another_process_is_reading_is_left_until_last(
    run, data_dir, tmp_path, readings, monkeypatch
):
    def lock(path, timeout):
        if path.stem == "0-29" and timeout == distillation.NO_WAIT:
            raise distillation.Timeout(str(path))
        return FileLock(path, timeout)

    monkeypatch.setattr(distillation, "FileLock", lock)
    distil(data_dir, tmp_path, QUICK, run)
    assert readings == [30, 21, 30]


def test_another_teacher_or_a_damaged_part_is_refused(run, hub_model, data_dir, tmp_path):
    distil(data_dir, tmp_path, QUICK, run)
    with pytest.raises(UserError, match="--teacher changed"):
        distil(data_dir, tmp_path, f"{QUICK} --resume", hub_model)
    [part] = parts_in(tmp_path)
    part.write_bytes(part.read_bytes()[:-100])
    with pytest.raises(UserError, match=f"{part.name} is damaged.*Delete it"):
        distil(data_dir, tmp_path, QUICK, run)
