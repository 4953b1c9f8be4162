"""LoRA training."""

import pytest
import torch

from spanqa import UserError
from spanqa.runs.loading import load_run
from tests.helpers import evaluations, load_json, spanqa, train
from tests.test_transformer import fine_tune

RANK = 2


@pytest.fixture(scope="module")
def lora_run(hub_model, data_dir, tmp_path_factory):
    flags = f"--lora_rank {RANK} --max_steps 12 --lr 0.02 --metric_name NLL --load_path", hub_model
    return fine_tune(data_dir, tmp_path_factory.mktemp("lora"), *flags)


def test_a_checkpoint_holds_the_evaluated_low_rank_update(lora_run, hub_model, data_dir, tmp_path):
    trained, base = (load_run(path).model.state_dict() for path in (lora_run, hub_model))
    assert trained.keys() == base.keys()
    for name in (name for name in base if base[name].ndim == 2):
        rank = torch.linalg.matrix_rank(trained[name] - base[name], atol=1e-5)
        assert rank == (0 if "embeddings" in name else RANK), name
    spanqa("test", "-n a --load_path", lora_run, "--data_dir", data_dir, "--save_dir", tmp_path)
    first, last = evaluations(lora_run, "NLL")
    assert last < first
    assert load_json(tmp_path / "test/a-01/metrics.json")["NLL"] == pytest.approx(last, abs=1e-4)


def test_lora_needs_trained_weights(data_dir, tmp_path):
    with pytest.raises(UserError, match="--lora_rank adapts trained weights"):
        train(data_dir, tmp_path, "--lora_rank 2")
