"""Fine-tuning a pretrained encoder."""

import shutil
import signal

import pytest
import torch

from spanqa import Reader, UserError
from spanqa.models.transformer import get_encoder_learning_rate
from spanqa.runs.loading import load_run
from spanqa.training.step import TrainStep
from tests.encoders import SIZES, save_encoder
from tests.helpers import MILL, WHO_BUILT, evaluations, load_json, spanqa, training_state

RECIPE = "--batch_size 16 --precision fp32 --device cpu --warmup_steps 2"


def fine_tune(data_dir, save_dir, *flags):
    spanqa("train", "-n run --data_dir", data_dir, "--save_dir", save_dir, RECIPE, *flags)
    return save_dir / "train" / "run-01"


def test_it_learns_from_the_encoder_s_weights_and_then_needs_only_its_directory(data_dir, tmp_path):
    encoder = save_encoder(tmp_path / "encoder", "roberta", head=False)
    flags = "--preset transformer --max_steps 60 --lr 0.01 --encoder", encoder
    run = fine_tune(data_dir, tmp_path, *flags)
    shutil.rmtree(encoder)
    directories = "--data_dir", data_dir, "--save_dir", tmp_path
    spanqa("test", "-n seen --split train --load_path", run, *directories)
    assert load_json(tmp_path / "test/seen-01/metrics.json")["span_F1"] > 70
    spanqa("export", "--load_path", run, "--out", tmp_path / "a.spanqa")
    readers = (Reader.load(path, onnx=False) for path in (run, tmp_path / "a.spanqa"))
    original, exported = (reader.ask(WHO_BUILT, MILL) for reader in readers)
    assert original.text == exported.text
    assert original.score == pytest.approx(exported.score, rel=0.05)


@pytest.mark.parametrize("flag", ["--preset transformer --encoder", "--load_path"])
def test_training_starts_from_the_given_weights(hub_model, data_dir, tmp_path, flag):
    run = fine_tune(data_dir, tmp_path, "--max_steps 1 --lr 1e-9 --crop_prob 0", flag, hub_model)
    ours, theirs = (load_run(path) for path in (run, hub_model))
    torch.testing.assert_close(ours.model.state_dict(), theirs.model.state_dict())
    assert ours.settings.training.optimizer == "adamw" and ours.vocabulary.language == "en"
    assert (0 in evaluations(run)) == (flag == "--load_path")


@pytest.mark.parametrize(("label_count", "head"), [(1, False), (3, False), (3, True)])
def test_an_encoder_s_label_count_does_not_size_the_span_head(
    data_dir, tmp_path, label_count, head
):
    encoder = save_encoder(tmp_path / "encoder", head=head, num_labels=label_count)
    run = fine_tune(data_dir, tmp_path, "--preset transformer --max_steps 1 --encoder", encoder)
    assert load_run(run).model.network.qa_outputs.out_features == 2


def test_a_stopped_run_resumes_exactly_without_the_encoder(data_dir, tmp_path, monkeypatch):
    encoder = save_encoder(tmp_path / "encoder", head=False)
    flags = "--preset transformer --max_steps 8 --drop_prob 0.1 --resume --encoder", encoder
    unbroken = fine_tune(data_dir, tmp_path / "unbroken", *flags)
    original = TrainStep.run

    def stop_at_3(train_step, micro_batches, step, *rest):
        if step == 3:
            signal.raise_signal(signal.SIGTERM)
        return original(train_step, micro_batches, step, *rest)

    monkeypatch.setattr(TrainStep, "run", stop_at_3)
    with pytest.raises(SystemExit):
        fine_tune(data_dir, tmp_path, *flags)
    shutil.rmtree(encoder)
    resumed = fine_tune(data_dir, tmp_path, *flags)
    torch.testing.assert_close(training_state(resumed), training_state(unbroken), rtol=0, atol=0)
    assert load_run(resumed).settings.training.lr == get_encoder_learning_rate(SIZES["hidden_size"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--encoder x", "Unrecognized.*--encoder"),
        ("--preset transformer --hidden_size 8", "Unrecognized.*--hidden_size"),
        ("--preset transformer --encoder None", "needs an --encoder"),
        ("--preset transformer --encoder /no/such/directory", "neither a run nor a Hugging Face"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(data_dir, tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        fine_tune(data_dir, tmp_path, flags)
    assert not list(tmp_path.iterdir())
