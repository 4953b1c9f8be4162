"""What released versions wrote must open for ever. Never regenerate the files in format_1."""

import shutil
from dataclasses import fields, replace

import numpy as np
import pytest

from spanqa import UserError
from spanqa.args import TrainingConfig
from spanqa.data.features import FEATURES_SERIALIZER
from spanqa.data.npz import open_npz
from spanqa.data.vectors import VECTORS_SERIALIZER
from spanqa.runs.directory import RunDirectory
from spanqa.runs.exports import EXPORT_SERIALIZER
from spanqa.runs.loading import load_run
from spanqa.runs.settings import TRAINING_KEYS
from tests.helpers import ROOT, evaluations, load_json, spanqa

STORED = ROOT / "tests/format_1"
RESUMABLE_FLAGS = (
    "--preset bidaf --hidden_size 2 --drop_prob 0 --batch_size 8 --max_steps 8 --eval_steps 32 "
    "--precision fp32 --device cpu"
)


@pytest.mark.parametrize(
    "name, tolerance", [("run", 1e-4), ("run.spanqa", 0.02), ("transformer", 1e-4)]
)
def test_format_1_scores_as_when_it_was_written(name, tolerance, tmp_path):
    directories = ["--data_dir", STORED / "features", "--save_dir", tmp_path]
    spanqa("test", "-n old --device cpu --load_path", STORED / name, *directories)
    then = load_json((STORED / name).with_suffix("") / "metrics.json")["best"]
    now = load_json(tmp_path / "test/old-01/metrics.json")
    assert now["NLL"] == pytest.approx(then["NLL"], abs=tolerance)
    assert now["F1"] == then["F1"]


@pytest.mark.parametrize("name", ["run", "transformer"])
def test_format_1_settings_and_vocabulary_are_written_again_unchanged(name, tmp_path):
    old, new = RunDirectory(STORED / name), RunDirectory(tmp_path)
    new.initialize(old.read_settings(), old.read_vocabulary(), {})
    assert new.read_settings() == old.read_settings()
    expected, actual = load_json(old.settings_path), load_json(new.settings_path)
    assert actual.keys() == {*expected, "launch"} and actual["features"] == expected["features"]
    assert expected["training"].items() <= actual["training"].items()
    assert actual["model"].items() <= expected["model"].items()
    assert_same_npz(new.vocabulary_path, old.vocabulary_path)


@pytest.mark.parametrize(
    ("name", "serializer"),
    [
        ("features/train.npz", FEATURES_SERIALIZER),
        ("features/vectors.npz", VECTORS_SERIALIZER),
        ("run.spanqa", EXPORT_SERIALIZER),
    ],
)
def test_format_1_npz_files_are_written_again_unchanged(name, serializer, tmp_path):
    with (tmp_path / "copy").open("wb") as file:
        serializer.write(file, serializer.read(STORED / name, ""))
    assert_same_npz(tmp_path / "copy", STORED / name)
    record_fields = {field.name for field in fields(serializer.record_class)}
    assert set(serializer.attributes.values()) == record_fields


def assert_same_npz(new_path, old_path):
    with open_npz(new_path, "") as (header, arrays), open_npz(old_path, "") as (old_header, old):
        assert {key: header[key] for key in old_header} == old_header
        assert all(np.array_equal(arrays[key], old[key]) for key in old if key != "header")


def test_every_training_flag_is_stored():
    assert set(TRAINING_KEYS.split()) == {field.name for field in fields(TrainingConfig)}


def test_a_format_1_run_resumes(tmp_path):
    """resumable was stopped at step 6 of 8. resumed.json has its release's unbroken result."""
    run = shutil.copytree(STORED / "resumable", tmp_path / "train/old-01")
    directories = "--data_dir", STORED / "features", "--save_dir", tmp_path
    spanqa("train", "-n old --resume", RESUMABLE_FLAGS, *directories)
    expected = load_json(STORED / "resumed.json")["evaluations"]
    assert evaluations(run, "NLL") == pytest.approx([row["NLL"] for row in expected], abs=1e-4)


def test_a_changed_threshold_fails_the_checksum(run, tmp_path):
    path = shutil.copytree(run, tmp_path / "copy") / "step-30.safetensors"
    before, after = (rb"\"threshold\": " + value for value in (b"0.0", b"9.0"))
    assert before in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(before, after))
    with pytest.raises(UserError, match="is damaged"):
        load_run(path)


@pytest.mark.parametrize("part", ["vocabulary", "settings"])
def test_weights_refuse_another_run_s_vocabulary_or_settings(run, tmp_path, part):
    """Both changes keep every shape, so the weights would load and answer wrongly."""
    directory = RunDirectory(shutil.copytree(run, tmp_path / "copy"))
    settings, vocabulary = directory.read_settings(), directory.read_vocabulary()
    directory.initialize(settings, vocabulary, {})
    assert load_run(directory.path).settings == settings
    if part == "vocabulary":
        vocabulary.words.reverse()
    else:
        settings = replace(settings, model=replace(settings.model, num_heads=4))
    directory.initialize(settings, vocabulary, {})
    with pytest.raises(UserError, match="was trained with another"):
        load_run(directory.path)
