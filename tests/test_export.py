import numpy as np
import pytest

from spanqa.data.features import Features
from spanqa.errors import UserError
from spanqa.inference.predictor import Predictor
from spanqa.runs.loading import load_run
from tests.helpers import load_json, spanqa, train


def exported(run, directory):
    spanqa("export", "--load_path", run, "--out", directory / "new/reader.spanqa")
    return directory / "new/reader.spanqa"


@pytest.mark.parametrize(
    "data, flags, rank",
    [
        ("data_dir", "--preset fast --hidden_size 4", 8),
        ("data_dir", "--hidden_size 4", 8),
        ("data_dir", "--preset dcn-baseline", 12),
        ("squad1_dir", "--preset fast", 0),
    ],
)
def test_an_export_reads_as_its_run_does(data, flags, rank, tmp_path, request):
    data_dir = request.getfixturevalue(data)
    directory = train(data_dir, tmp_path, f"{flags} --optimizer adamw --lr 0.2 --max_steps 8")
    run, export = load_run(directory), load_run(exported(directory, tmp_path))
    assert (export.settings, export.vocabulary.words) == (run.settings, run.vocabulary.words)
    strengths = np.linalg.svd(export.vocabulary.vectors.astype(float), compute_uv=False)
    assert (strengths > 0.01).sum() == rank

    dev = Features.load(data_dir, "dev")
    before, after = (
        np.hstack(Predictor([r], 16).predict_log_probs(dev).log_probs) for r in (run, export)
    )
    assert np.abs(after - before).mean() < 0.06 * before.std()


def test_an_export_serves_wherever_a_run_does(run, data_dir, tmp_path):
    export = exported(run, tmp_path)
    spanqa("report", "--load_path", export, "--data_dir", data_dir, "--out", tmp_path / "r.html")
    assert "has no training curve" in (tmp_path / "r.html").read_text("utf-8")
    tuned = train(data_dir, tmp_path, f"--load_path {export} --max_steps 1 --lr 1e-6")
    start, continued = (load_json(path / "metrics.json")["best"]["NLL"] for path in (run, tuned))
    assert continued == pytest.approx(start, abs=0.1)


def test_faults_are_named(run, tmp_path):
    with pytest.raises(UserError, match=r"name of a \.spanqa file"):
        spanqa("export", "--load_path", run, "--out", run / "settings.json")
    export = exported(run, tmp_path)
    whole = export.read_bytes()
    for damaged in (b"", whole[:-100], whole[:300] + bytes(50) + whole[350:]):
        export.write_bytes(damaged)
        with pytest.raises(UserError, match=r"reader\.spanqa is damaged"):
            load_run(export)
