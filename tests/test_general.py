"""The general reader: its recipe, adapter and int8 backend on a tiny base, and the real model."""

import doctest
import hashlib
import os
import pickle
import shutil
import socket

import numpy as np
import pytest
import torch

from recipes.general import __main__ as recipe
from recipes.general import mix
from spanqa import Features, Reader, UserError, load_run
from spanqa.data import selection, transfer
from spanqa.data.questions import read_examples
from spanqa.inference import quantization
from spanqa.inference import reader as reader_module
from spanqa.inference.predictor import Predictor
from spanqa.runs import loading
from spanqa.runs.directory import GENERAL
from spanqa.runs.general import get_cache_directory, read_adapter
from tests.helpers import MILL, UNRELATED, WHO_BUILT, evaluations, python

needs_download = pytest.mark.skipif(
    not os.environ.get("SPANQA_DOWNLOADS"), reason="Set SPANQA_DOWNLOADS=1 to fetch 326 MB"
)


@pytest.fixture(scope="module")
def work_directory(corpus, hub_model, tmp_path_factory):
    """The recipe's output for a tiny base, which the cache holds already."""
    directory, weights = tmp_path_factory.mktemp("general"), hub_model / "model.safetensors"
    sha256 = hashlib.sha256(weights.read_bytes()).hexdigest()
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    shutil.copy(weights, get_cache_directory() / f"{sha256[:8]}-tiny")
    for name in mix.WIDE_REPEATS:
        (directory / f"{name}-train.json").symlink_to(corpus / "dev.json")
    with socket.socket() as unused, pytest.MonkeyPatch.context() as patch:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/tiny"
        patch.setattr(mix, "WRITTEN_REPEATS", 0.05)
        patch.setattr(mix, "RECORD_COUNT", 20)
        patch.setattr(selection, "MIN_QUESTIONS_TO_FIT", 1)
        patch.setattr(recipe, "BASE", hub_model)
        patch.setattr(recipe, "BASE_WEIGHTS", transfer.Download(url, 1, sha256))
        recipe.build_general_reader(corpus / "train.json", directory, directory)
        yield directory  # The port stays ours, and refuses connections.


@pytest.fixture
def tiny_general(work_directory, monkeypatch):
    for module in (loading, quantization, reader_module):
        monkeypatch.setattr(module, "GENERAL", work_directory / GENERAL.name)


def test_the_adapter_merges_into_the_model_that_the_recipe_trained(work_directory):
    examples = read_examples(work_directory / "mix.json")
    assert {"nq-train", "manuals", "records"} <= {e.title.split("/")[0] for e in examples}
    assert all(e.context.startswith(a.text, a.start) for e in examples for a in e.answers)
    run = work_directory / "train/general-01"
    assert evaluations(run, "NLL")[1] < evaluations(run, "NLL")[0]
    trained = load_run(run / f"step-{evaluations(run)[-1]}.safetensors").model.state_dict()
    merged = read_adapter(work_directory / GENERAL.name).model.state_dict()
    torch.testing.assert_close(merged, trained, atol=1e-3, rtol=0)


def test_int8_is_near_fp32_whatever_the_batch_and_is_cached(tiny_general, data_dir, monkeypatch):
    path, features = quantization.GENERAL, Features.load(data_dir, "dev")
    quantized = quantization.load_quantized_run(path)
    assert isinstance(quantized.model, quantization.QuantizedModel)
    alone, batched, exact = (
        np.hstack(Predictor([run], size).predict_log_probs(features).log_probs)
        for run, size in [(quantized, 1), (quantized, 8), (load_run(path), 8)]
    )
    np.testing.assert_array_equal(alone, batched)
    assert np.corrcoef(batched.ravel(), exact.ravel())[0, 1] > 0.98

    monkeypatch.setattr(quantization, "load_run", None)
    reader = Reader.load()
    assert pickle.loads(pickle.dumps(reader)).ask(WHO_BUILT, MILL, 2) == reader.ask(
        WHO_BUILT, MILL, 2
    )


def test_with_no_network_and_no_cache_one_line_names_bundled(tiny_general, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "RETRY_DELAYS_SECONDS", ())
    with pytest.raises(UserError, match=r"\A.*Could not download.*--load_path bundled.*\Z"):
        Reader.load()


@pytest.fixture(scope="module")
def general():
    return Reader.load()


SPECIFICATIONS = (
    "Model: AeroVac 9\nPower: 650 W\nWeight: 3.1 kg\nHose length: 180 cm\nWarranty: 3 years"
)
TABLE = (
    "- Item: Gate key; Deposit: £10; Contact: Rob Ellery\n"
    "- Item: Rotavator; Deposit: £45; Contact: Sunita Rao"
)
SOUP = (
    "Leek soup (serves 4)\n\nSweat the leeks in butter for 10 minutes. Add potatoes and stock and "
    "simmer for 25 minutes. Blend. Keeps in the fridge for three days, or freeze without the cream."
)
known_failure = pytest.mark.xfail(reason="A known limit of the model, which its card describes")
EMAIL = (
    "Hi Noor,\n\nThe plumber is now coming on Friday at 8am, not Thursday. He quoted £240 for the "
    "valve. Please leave the key with Mrs Adeyemi at number 12.\n\nThanks,\nTom"
)


@needs_download
@pytest.mark.parametrize(
    ("question", "context", "expected"),
    [
        (WHO_BUILT, MILL, "Edith Marlow"),
        (UNRELATED, MILL, ""),
        ("How long is the hose?", SPECIFICATIONS, "180 cm"),
        ("how heavy is it", SPECIFICATIONS, "3.1 kg"),
        ("what colour is it", SPECIFICATIONS, ""),
        ("how much is the repair gonna cost", EMAIL, "£240"),
        ("who do i give the kye to", EMAIL, "Mrs Adeyemi"),
        pytest.param("plumber phone number", EMAIL, "", marks=known_failure),
        pytest.param("who do i ask for a gate key", TABLE, "Rob Ellery", marks=known_failure),
        pytest.param("how long does the soup keep", SOUP, "three days", marks=known_failure),
    ],
)
def test_the_real_model_answers_questions_as_people_type_them(general, question, context, expected):
    assert general.ask(question, context).text == expected


@needs_download
def test_once_cached_it_needs_neither_its_base_nor_transformers(general):
    assert doctest.testmod(reader_module).failed == 0
    for path in get_cache_directory().glob("*.safetensors"):
        path.unlink()
    result = python("-X importtime -m spanqa ask Who?", input=MILL)
    assert result.returncode == 0 and not list(get_cache_directory().glob("*.safetensors"))
    assert " transformers\n" not in result.stderr
