"""Small inputs and ways to call the commands."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from spanqa.commands import run_command
from spanqa.commands.train import parse_train_args
from spanqa.data.batches import BatchCollator, Windows
from spanqa.data.demo_corpus import generate_demo_corpus
from spanqa.data.downloads import list_missing_nltk_packages
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.data.vectors import WordVectors
from spanqa.data.vocabulary import Vocabulary
from spanqa.models import build_model
from spanqa.runs.checkpoints import read_tensors

ROOT = Path(__file__).parent.parent
CPU = torch.device("cpu")
SMALL_BATCHES = "--batch_size 16 --precision fp32 --device cpu"
TINY_MODELS = {
    "hybrid": "--use_tags False --hidden_size 8 --char_dim 4 --char_channels 8 --num_heads 2",
    "coattention": "--hidden_size 8",
    "fast": "--hidden_size 8",
}
TINY = f"{TINY_MODELS['hybrid']} {SMALL_BATCHES}"

needs_nltk_data = pytest.mark.skipif(
    bool(list_missing_nltk_packages()),
    reason="NLTK's data is missing: set NLTK_DATA to setup_data's downloads/nltk_data",
)


def words(*parts):
    """Strings are split at spaces. Anything else, such as a path, is one argument."""
    return [
        word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])
    ]


def spanqa(command, *parts):
    """Run a command in this process."""
    run_command(command, words(*parts))


def python(*parts, cwd=ROOT, **options):
    return subprocess.run(
        [sys.executable, *words(*parts)],
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=240,
        **options,
    )


def with_tiny_model(flags):
    """The flags, after those that shrink the model that they choose."""
    model = parse_train_args(words("-n a", flags)).model
    return f"{TINY_MODELS.get(model.architecture, '')} {SMALL_BATCHES} {flags}"


def train(data_dir, save_dir, flags="", name="run"):
    spanqa(
        "train", "-n", name, "--data_dir", data_dir, "--save_dir", save_dir, with_tiny_model(flags)
    )
    return max((save_dir / "train").glob(f"{name}-*"))


def load_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def save_json(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def squad(context, *qas):
    return {"data": [{"paragraphs": [{"context": context, "qas": list(qas)}]}]}


def qa(id, question, answer=None, start=0, **more):
    answers = [] if answer is None else [{"text": answer, "answer_start": start}]
    return {"id": id, "question": question, "answers": answers, **more}


def training_state(run):
    return read_tensors(run / "resume.safetensors")[0]


def real_data(name):
    directory = os.environ.get("SPANQA_REAL_DATA")
    if not directory:
        pytest.skip(f"SPANQA_REAL_DATA does not name a directory that holds {name}")
    return Path(directory, name)


def with_random_tags(features):
    random, count = np.random.default_rng(0), len(features.token_words)
    return replace(
        features,
        tagger="nltk",
        pos_tags=["", "NN", "VB", "DT"],
        ner_tags=["", "O", "GPE"],
        token_pos=random.integers(1, 4, count),
        token_ner=random.integers(1, 3, count),
    )


def model_and_batches(settings, examples):
    """A model with random weights and vectors, and a function from question numbers to a batch."""
    features = with_random_tags(featurize(examples, TextPreprocessor()))
    known = features.words[1::2]
    vectors = np.random.default_rng(0).normal(0, 0.4, (len(known), 10)).astype(np.float16)
    vocabulary = Vocabulary.build(features, WordVectors(known, vectors))
    collator = BatchCollator(features, vocabulary, settings, CPU)
    model = build_model(settings, vocabulary)
    return model, lambda *rows: collator[Windows.whole(features, np.array(rows))]


def lengths_mask(*lengths):
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def assert_same_function(fast, plain, inputs, mask=None, tolerance=1e-4):
    """Compare two results, and their gradients with respect to `inputs`, at the real tokens."""
    if mask is not None:
        fast, plain = fast[mask], plain[mask]
    torch.testing.assert_close(fast, plain, atol=tolerance, rtol=tolerance)
    direction = torch.randn_like(fast)
    gradients = [
        torch.autograd.grad(result, inputs, direction, retain_graph=True)
        for result in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, atol=tolerance, rtol=tolerance)


def evaluations(run, name="step"):
    return [evaluation[name] for evaluation in load_json(run / "metrics.json")["evaluations"]]


MILL = (
    "The Dunmere mill is a water mill on the river Ash. It was built in 1840 by Edith Marlow, a "
    "merchant from York, and it grinds rye for the bakers of the valley. A flood destroyed its "
    "wheel in 1912, and the parish council paid for a new one."
)
WHO_BUILT = "Who built the Dunmere mill?"
UNRELATED = "What is the boiling point of nitrogen?"


def filler(count):
    """Paragraphs about invented towns, none of which has a mill at Dunmere."""
    articles = generate_demo_corpus("train", count)["data"]
    return [article["paragraphs"][0]["context"] for article in articles]


def save_pdf(path, *pages):
    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(path) as pdf:
        for text in pages:
            figure = Figure()
            figure.text(0.05, 0.5, textwrap.fill(text, 60))
            pdf.savefig(figure)
    return path
