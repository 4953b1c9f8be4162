"""setup_data as users call it, with downloads from a server on loopback."""

import hashlib
import os
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nltk
import pytest

from spanqa.data import downloads, preprocessing
from spanqa.data.features import Features
from spanqa.data.taggers import NltkTagger
from spanqa.data.transfer import Download
from spanqa.data.vectors import WordVectors
from spanqa.errors import UserError
from tests.helpers import needs_nltk_data, qa, save_json, spanqa, squad


class Site:
    def __init__(self, directory, port, requests):
        self.directory, self.port, self.requests = directory, port, requests

    def publish(self, name, source, zipped=False):
        target = self.directory / name
        target.parent.mkdir(exist_ok=True)
        if zipped:
            with zipfile.ZipFile(target, "w") as archive:
                for path in [source, *source.rglob("*")]:
                    archive.write(path, path.relative_to(source.parent))
        else:
            shutil.copy(source, target)
        checksum = hashlib.sha256(target.read_bytes()).hexdigest()
        return Download(f"http://127.0.0.1:{self.port}/{name}", 1, checksum)


@pytest.fixture
def site(tmp_path_factory, corpus, monkeypatch):
    """Stands in for every address that setup_data knows."""
    directory, requests = tmp_path_factory.mktemp("site"), []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    site = Site(directory, server.server_port, requests)
    datasets = {
        name: {
            split: site.publish(f"{name}/{split}.json", corpus / f"{split}.json")
            for split in splits
        }
        for name, splits in downloads.DATASETS.items()
    }
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "DATASETS", datasets)
    monkeypatch.setattr(
        downloads, "GLOVE_BY_WIDTH", {300: site.publish("glove.zip", corpus / "vectors.txt", True)}
    )
    monkeypatch.setattr(downloads, "NLTK_PACKAGES", dict.fromkeys(downloads.NLTK_PACKAGES))
    yield site
    server.shutdown()
    server.server_close()


def test_with_no_file_flags_everything_is_downloaded_once(site, tmp_path, capsys, caplog):
    for _ in range(2):
        spanqa("setup_data", "--tagger none --data_dir", tmp_path)
    assert site.requests == [
        "/cs224n/train.json",
        "/cs224n/dev.json",
        "/cs224n/test.json",
        "/glove.zip",
    ]
    assert "glove.zip (about 1 MB)" in caplog.text
    out, err = capsys.readouterr()
    assert "\r" not in err  # Bars are for terminals.
    assert "train: 81 questions on 9 paragraphs, 27 unanswerable, vector coverage" in out
    assert "test: 18 questions on 2 paragraphs, unlabelled" in out
    assert WordVectors.load(tmp_path).vectors.shape[1] == 12


@pytest.mark.parametrize("dataset", ["squad1", "squad2"])
def test_a_flag_selects_the_dataset(site, tmp_path, dataset):
    spanqa(
        "setup_data", "--tagger none --glove_file none --dataset", dataset, "--data_dir", tmp_path
    )
    assert site.requests == [f"/{dataset}/train.json", f"/{dataset}/dev.json"]


def test_naming_one_question_file_downloads_no_other(site, corpus, tmp_path):
    spanqa("setup_data", "--tagger none --dev_file", corpus / "dev.json", "--data_dir", tmp_path)
    assert site.requests == ["/glove.zip"]
    assert sorted(path.name for path in tmp_path.glob("*.npz")) == ["dev.npz", "vectors.npz"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda path: path.write_text("{}"), "does not match its checksum"),
        (Path.unlink, "Could not download"),
    ],
)
def test_a_failed_download_leaves_no_file(site, tmp_path, fault, message):
    fault(site.directory / "cs224n/train.json")
    with pytest.raises(UserError, match=message):
        spanqa("setup_data", "--tagger none --data_dir", tmp_path)
    assert not [path for path in tmp_path.rglob("[!.]*") if path.is_file()]


@needs_nltk_data
def test_nltk_data_is_downloaded_and_usable_under_a_loose_umask(site, tmp_path, monkeypatch):
    for name in downloads.NLTK_PACKAGES:
        actual = [Path(root, name) for root in nltk.data.path if Path(root, name).is_dir()]
        source = actual[0] if actual else Path(str(nltk.data.find(f"{name}.zip")).rstrip("/"))
        downloads.NLTK_PACKAGES[name] = site.publish(f"{name}.zip", source, zipped=bool(actual))
    monkeypatch.setattr(nltk.data, "path", [])
    previous = os.umask(0)
    try:
        spanqa("setup_data", "--glove_file none --data_dir", tmp_path)
    finally:
        os.umask(previous)
        preprocessing._load_tools.cache_clear()
    assert len(site.requests) == 3 + 4
    assert "NNP" in Features.load(tmp_path, "train").pos_tags
    assert not any(
        path.stat().st_mode & 0o022 for path in (tmp_path / "downloads/nltk_data").rglob("*")
    )


@needs_nltk_data
def test_nltk_data_that_others_can_write_is_named(tmp_path, monkeypatch):
    tagger = "taggers/averaged_perceptron_tagger_eng"
    shutil.copytree(str(nltk.data.find(tagger)), tmp_path / tagger)
    tmp_path.chmod(0o775)
    monkeypatch.setattr(nltk.data, "path", [])
    with pytest.raises(UserError, match="chmod -R go-w"):
        NltkTagger(tmp_path)


def test_the_summary_says_what_training_leaves_out(tmp_path, capsys):
    questions = squad(
        "Ann has a cat.",
        qa("fine", "Who?", "Ann"),
        qa("lost", "Who?", "Bo"),
        qa("wordy", "so " * 31, "cat", 10),
        qa("blank", " ", "Ann"),
    )
    spanqa(
        "setup_data",
        "--tagger none --glove_file none --train_file",
        save_json(tmp_path / "q.json", questions),
        "--data_dir",
        tmp_path,
    )
    out = capsys.readouterr().out
    assert "1 whose answer is missing or not in the context (lost)" in out
    assert "1 with a question over --ques_limit 30 (wordy)" in out
    assert "1 with a blank context or question (blank)" in out
    assert len(Features.load(tmp_path, "train")) == 4


def test_a_failed_preparation_changes_nothing(corpus, data_dir, tmp_path):
    directory = shutil.copytree(data_dir, tmp_path / "data")
    before = {path.name: path.read_bytes() for path in directory.iterdir()}
    (tmp_path / "cut.txt").write_text((corpus / "vectors.txt").read_text()[:-20])
    with pytest.raises(UserError, match="cut short"):
        spanqa(
            "setup_data",
            "--tagger none --train_file",
            corpus / "train.json",
            "--glove_file",
            tmp_path / "cut.txt",
            "--data_dir",
            directory,
        )
    with pytest.raises(UserError, match="no answers to train on"):
        spanqa(
            "setup_data",
            "--tagger none --glove_file none --train_file",
            corpus / "test.json",
            "--data_dir",
            directory,
        )
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == before
