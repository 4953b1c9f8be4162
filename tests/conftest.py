import logging
import shutil

import numpy as np
import pytest
import torch
from playwright.sync_api import sync_playwright

from spanqa import Reader
from spanqa.commands import run_command
from spanqa.data.demo_corpus import generate_demo_corpus
from spanqa.data.examples import Answer, Example
from spanqa.training import sweep
from tests.encoders import save_encoder
from tests.helpers import load_json, save_json, spanqa, train

logging.getLogger("spanqa").setLevel(logging.INFO)  # As the command line sets it.


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session", autouse=True)
def cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def reader():
    return Reader.load("bundled")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Labelled train and dev files, an unlabelled test file, and vectors for most words."""
    directory = tmp_path_factory.mktemp("corpus")
    splits = {
        name: generate_demo_corpus(name, size)
        for name, size in [("train", 9), ("dev", 3), ("test", 2)]
    }
    paragraphs = {
        name: [article["paragraphs"][0] for article in split["data"]]
        for name, split in splits.items()
    }
    for paragraph in paragraphs["test"]:
        for question in paragraph["qas"]:
            question["answers"] = []
            del question["is_impossible"]
    for name, split in splits.items():
        save_json(directory / f"{name}.json", split)
    known = sorted(
        {
            word.strip(".,").lower()
            for paragraph in paragraphs["train"]
            for word in paragraph["context"].split()
        }
    )
    vectors = np.random.default_rng(0).normal(0, 0.4, (len(known), 12)).round(4)
    lines = [
        " ".join([word, *map(str, vector)]) for word, vector in zip(known, vectors, strict=True)
    ]
    (directory / "vectors.txt").write_text("\n".join(lines))
    return directory


@pytest.fixture(scope="session")
def data_dir(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    files = [
        part
        for name in ("train", "dev", "test")
        for part in (f"--{name}_file", corpus / f"{name}.json")
    ]
    spanqa(
        "setup_data",
        *files,
        "--glove_file",
        corpus / "vectors.txt",
        "--tagger none --data_dir",
        directory,
    )
    return directory


@pytest.fixture(scope="session")
def squad1_dir(corpus, tmp_path_factory):
    """Only answerable questions, as in SQuAD 1.1, and word vectors to be learned."""
    directory, files = tmp_path_factory.mktemp("squad1"), []
    for name in ("train", "dev"):
        split = load_json(corpus / f"{name}.json")
        for [paragraph] in (article["paragraphs"] for article in split["data"]):
            paragraph["qas"] = [qa for qa in paragraph["qas"] if not qa.pop("is_impossible")]
        files += [f"--{name}_file", save_json(directory / f"{name}.json", split)]
    spanqa(
        "setup_data", *files, "--tagger none --glove_file none --glove_dim 8 --data_dir", directory
    )
    return directory


@pytest.fixture(scope="session")
def run(data_dir, tmp_path_factory):
    """A briefly trained run, which tests must not change."""
    flags = "--optimizer adamw --lr 0.02 --warmup_steps 2 --max_steps 30 --eval_steps 160"
    return train(data_dir, tmp_path_factory.mktemp("save"), flags)


@pytest.fixture(scope="session")
def hub_model(tmp_path_factory):
    """A Hugging Face directory with a tiny random BERT that has a span head."""
    return save_encoder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def examples():
    """Contexts and questions of very different lengths."""
    long = (
        "The old mill at Dunmere, rebuilt in 1840, grinds rye. " * 3
        + "It closes in extraordinarily cold winters."
    )
    return [
        Example("a", "When was the mill rebuilt?", long, (Answer("1840", 36),)),
        Example("b", "Why?", "A fox ran.", is_impossible=True),
        Example(
            "c",
            "Which of the many goods that barges carry does Elmstow make?",
            "Elmstow makes rope and blue glass.",
            (Answer("blue glass", 23),),
        ),
        Example("d", "What is ground?", long, (Answer("rye", 49),)),
    ]


@pytest.fixture
def in_this_process(monkeypatch):
    """Starting a sweep's interpreters would take most of the test's time."""

    def run_in_turn(commands, gpus):
        for command in commands:
            run_command(command[3], command[4:])

    monkeypatch.setattr(sweep, "run_concurrently", run_in_turn)
