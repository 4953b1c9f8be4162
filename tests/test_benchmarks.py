"""The benchmarks' own logic. Nothing here depends on how fast anything runs."""

import shutil

import numpy as np
import pytest

from benchmarks import gpu_checks, paired
from benchmarks.measure import measure
from benchmarks.pack import pack
from benchmarks.starter_features import write_starter_features
from spanqa.data.features import FEATURES_SERIALIZER, Features, get_features_path
from spanqa.data.vectors import WordVectors
from tests.helpers import CPU, TINY, train, with_random_tags, words


def test_a_process_reports_its_values_and_a_failure_ends_the_benchmark():
    code = "from benchmarks.measure import report; print('noise', end=''); report(rate=3)"
    assert measure("-c", code).reported == {"rate": 3}
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        measure("-c", "1 / 0")


def test_packing_keeps_the_commonest_vectors_within_its_limit(data_dir, tmp_path):
    def size(directory):
        return sum(path.stat().st_size for path in directory.iterdir())

    pack(data_dir, tmp_path / "whole")
    limit = size(tmp_path / "whole") - 1000
    pack(data_dir, tmp_path / "small", limit / 1e6)
    assert size(tmp_path / "small") <= limit
    whole, small = WordVectors.load(data_dir), WordVectors.load(tmp_path / "small")
    assert "the" in small.words
    assert len(small.words) < len(whole.words)
    rows = [whole.words.index(word) for word in small.words]
    assert np.array_equal(small.vectors, whole.vectors[rows])
    assert (train(tmp_path / "small", tmp_path, "--max_steps 1") / "step-1.safetensors").exists()


def test_the_device_check_notices_a_wrong_result(data_dir, tmp_path, monkeypatch):
    shutil.copytree(data_dir, tmp_path, dirs_exist_ok=True)
    with get_features_path(tmp_path, "dev").open("wb") as file:
        FEATURES_SERIALIZER.write(file, with_random_tags(Features.load(data_dir, "dev")))
    monkeypatch.setattr(gpu_checks, "use_bf16", lambda *_: False)
    original, scales = gpu_checks.compute_outputs_and_gradient, iter([1.0, 1.1])

    def compute_with_error(*arguments, **options):
        scale = next(scales, 1.0)
        return [scale * tensor for tensor in original(*arguments, **options)]

    monkeypatch.setattr(gpu_checks, "compute_outputs_and_gradient", compute_with_error)
    first, *others = gpu_checks.run_checks(tmp_path, CPU)
    assert not first.passed and first.error == pytest.approx(0.1, abs=1e-4)
    assert others and all(check.passed for check in others)


def test_the_starter_s_features_hold_the_same_answers(data_dir, tmp_path):
    write_starter_features(data_dir, tmp_path / "data")
    features, arrays = Features.load(data_dir, "train"), np.load(tmp_path / "data/train.npz")
    questions = arrays["ids"]
    assert sorted(questions) == list(range(len(features)))
    assert np.array_equal((arrays["context_idxs"] > 0).sum(1), features.context_lengths[questions])
    assert np.array_equal(arrays["y1s"] >= 0, features.answerable[questions])


def test_paired_sides_agree_where_buckets_and_dropout_play_no_part(data_dir, capsys):
    one_batch = "--batch_size 100 --drop_prob 0 --layer_drop_prob 0 --max_steps 3"
    paired.main(words("--data_dir", data_dir, TINY, one_batch))
    rows = capsys.readouterr().out.splitlines()[2:]
    ours, plain = (float(row.split("|")[2]) for row in rows)
    assert ours == pytest.approx(plain, abs=0.002)
