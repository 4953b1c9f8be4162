"""The model in the package: its graph, its scores and being the default."""

import os

import numpy as np
import pytest
import torch

from benchmarks.accuracy import measure_accuracy
from spanqa.data.examples import Example
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.data.questions import read_examples
from spanqa.evaluation.calibration import fit_logistic
from spanqa.inference import onnx_export
from spanqa.inference.onnx_runtime import OnnxBackend, build_onnx_backend
from spanqa.inference.predictor import Predictor
from spanqa.layers import verifier
from spanqa.runs.decoding_config import Calibration, sigmoid
from spanqa.runs.directory import BUNDLED
from spanqa.runs.loading import load_run
from tests.helpers import MILL, evaluations, filler, load_json, real_data, spanqa


@pytest.fixture(scope="module")
def bundled():
    return load_run(None)


def test_it_is_small_calibrated_and_knows_many_words(bundled):
    assert BUNDLED.stat().st_size <= 15e6
    assert len(bundled.vocabulary.words) >= 100_000
    assert bundled.decoding.calibration != Calibration()


def test_it_is_the_default_of_commands_and_can_be_trained_further(data_dir, tmp_path, caplog):
    directories = ["-n a --device cpu --data_dir", data_dir, "--save_dir", tmp_path]
    spanqa("test", *directories)
    assert "bundled model's results" in caplog.text
    before = load_json(tmp_path / "test/a-01/metrics.json")
    assert before["span_F1"] > 70
    spanqa("train", "--load_path bundled --max_steps 8 --warmup_steps 2", *directories)
    first, last = evaluations(tmp_path / "train/a-01", "NLL")
    assert first == pytest.approx(before["NLL"], abs=1e-3) and last < 0.8 * first


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("traced_now", [False, True])
def test_the_graph_computes_what_the_model_does(
    bundled, examples, traced_now, tmp_path, monkeypatch
):
    if traced_now:
        monkeypatch.setattr(type(bundled.model), "onnx_graph", tmp_path / "new.onnx")
        onnx_export.write_bundled_graph()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    onnx = Predictor([bundled], build_backend=build_onnx_backend)
    assert isinstance(onnx.backends[0], OnnxBackend), "Run python -m spanqa.inference.onnx_export"
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    more = [
        Example("", "Who " * 70, " ".join(filler(9))),
        Example("", "?", ""),
        Example("", "", MILL),
    ]
    features = featurize(examples + more, TextPreprocessor())
    for batch_size in (1, 5):
        onnx.batch_size = batch_size
        actual, expected = (p.predict_log_probs(features) for p in (onnx, Predictor([bundled])))
        np.testing.assert_allclose(
            np.hstack(actual.log_probs), np.hstack(expected.log_probs), atol=1e-3
        )


def test_the_graph_takes_a_run_s_own_weights_and_yields_to_changed_code(monkeypatch):
    run = load_run(None)
    with torch.no_grad():
        for weight in run.model.parameters():
            weight += 0.05 * torch.randn_like(weight)
    assert isinstance(build_onnx_backend(run), OnnxBackend)
    monkeypatch.setattr(verifier, "REACH", 2)
    assert build_onnx_backend(run) is run.model


def test_the_fit_finds_the_line_behind_its_data():
    random = np.random.default_rng(0)
    odds, noise = random.normal(0, 4, (2, 50_000))
    happened = random.random(len(odds)) < sigmoid(0.6 * odds - 1)
    assert fit_logistic([odds, noise], happened, np.ones_like(odds)) == pytest.approx(
        [0.6, 0, -1], abs=0.04
    )
    assert np.isfinite(fit_logistic([np.zeros(5)], np.ones(5, bool), np.ones(5))).all()


def test_unfitted_scores_are_the_model_s_probabilities():
    assert Calibration().score_span(np.log([0.1, 0.9, 1]), np.inf) == pytest.approx(
        [0.1, 0.9, 1], abs=1e-6
    )
    assert Calibration().score_no_answer([np.log(3), np.inf]) == pytest.approx([0.25, 0], abs=1e-6)


def test_on_dev_it_is_accurate_and_its_scores_are_chances(reader):
    measured = measure_accuracy(reader, read_examples(real_data("dev.json")))
    assert measured["F1"] > 68 and measured["Calibration error"] < 0.05
