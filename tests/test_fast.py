"""The fast preset: its layers, its crops, Muon, and the fitted threshold."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from spanqa.args import TrainingConfig
from spanqa.data import selection
from spanqa.data.examples import Answer, Example
from spanqa.data.features import Features
from spanqa.data.featurize import featurize
from spanqa.data.forms import SHAPES, get_match_forms, get_word_shapes
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.evaluation.threshold import fit_threshold
from spanqa.inference.decoding import SpanLogProbs, decode_all
from spanqa.layers.matching import find_matches
from spanqa.models import PRESETS
from spanqa.runs.decoding_config import Calibration, DecodingConfig
from spanqa.runs.loading import load_run
from spanqa.training.crops import Cropper
from spanqa.training.muon import Muon
from spanqa.training.optimizers import step_optimizers
from tests.helpers import load_json, model_and_batches, spanqa, train

SMALL = replace(PRESETS["fast"].model, hidden_size=8)


def test_word_shapes():
    expected = {"": "", "1840": "0000", "12": "00?", "120": "0+", "3.5%": "0.*", "B12": ".*0.*"}
    expected |= {"I": "X", "U.S.": "X[^x]*", "Émile": "X.*", "iPhone": ".*X.*", "rye": ".*x.*"}
    expected |= {"?": ".*", "東京": ".*"}
    assert [SHAPES[shape] for shape in get_word_shapes(list(expected))] == list(expected.values())


def test_each_kind_of_match():
    words = ["", "Mills", "mills", "mill", "grind", "rye"]
    forms = torch.from_numpy(np.column_stack([range(6), get_match_forms(words, "en")]))
    context, question = forms[None, [0, 1, 4, 2, 5, 0]], forms[None, [0, 2, 4, 0]]
    matches = find_matches(context, question)[0].int()
    actual = {(i, j): matches[i, j].tolist() for i, j in matches.any(-1).nonzero().tolist()}
    assert actual == {(1, 1): [0, 1, 1, 1], (2, 2): [1, 1, 1, 1], (3, 1): [1, 1, 1, 0]}


def test_outputs_are_probabilities_and_every_weight_learns(examples):
    blank = Example("e", "Why?", " ", is_impossible=True)
    model, batch_of = model_and_batches(SMALL, [*examples, blank])
    batch = batch_of(0, 1, 2, 3, 4)
    output = model(batch)
    for pointer in (output.start, output.end):
        torch.testing.assert_close(pointer[:4].exp().sum(1), torch.ones(4))
    output.loss(batch.spans).sum().backward()
    assert [n for n, p in model.named_parameters() if not 0 < p.grad.norm() < torch.inf] == []


def crops(examples, **changes):
    settings = replace(PRESETS["fast"].training, **{"crop_prob": 0.999, "decoy_prob": 0, **changes})
    features = featurize(examples, TextPreprocessor())
    questions = np.repeat(np.arange(len(examples)), 200)
    longest = np.full(len(questions), settings.para_limit)
    windows = Cropper(features, settings).draw(questions, longest, np.random.default_rng(0))
    assert (windows.start_indices >= 0).all()
    assert (windows.start_indices + windows.lengths <= features.context_lengths[questions]).all()
    start, end = (features.spans[questions] - windows.start_indices[:, None]).T
    return windows, start, end


def numbered(answer):
    context = " ".join(f"w{number}" for number in range(100))
    return Example(answer, "w50?", context, (Answer(answer, context.index(answer)),))


def test_a_crop_holds_its_answer_and_a_decoy_none_of_it():
    examples = [
        numbered(answer) for answer in ("w0", "w99", "w48 w49", "w1 w2 w3 w4 w5 w6 w7 w8 w9")
    ]
    windows, start, end = crops(examples, crop_size=8)
    assert ((start >= 1) & (end <= windows.lengths)).all()
    assert np.median(windows.lengths) == 7 and len(set(windows.start_indices[400:600])) > 3
    windows, start, end = crops(examples, crop_size=8, decoy_prob=0.999)
    assert ((end < 1) | (start > windows.lengths)).mean() > 0.99
    windows, start, end = crops(examples, crop_prob=0.001, para_limit=50)
    assert windows.lengths.max() == 50 and ((start >= 1) & (end <= windows.lengths)).all()
    assert crops(examples, crop_prob=0.5, para_limit=30)[0].lengths.max() == 30


def test_a_document_s_windows_hold_the_answer_or_miss_it_and_never_cut_it():
    windows, start, end = crops([numbered("w47 w48 w49")], crop_prob=0, para_limit=20, crop_size=8)
    holds, misses = (start >= 1) & (end <= windows.lengths), (end < 1) | (start > windows.lengths)
    assert (holds | misses).all() and 0.2 < misses.mean() < 0.4


def test_an_unanswerable_question_is_cropped_to_where_it_points():
    context = "filler " * 9000 + "the Dunmere mill grinds rye " + "filler " * 50
    example = Example("a", "Which Dunmere mill grinds oats?", context, is_impossible=True)
    windows, *_ = crops([example], crop_size=16)
    assert (
        (windows.start_indices <= 9001) & (windows.start_indices + windows.lengths >= 9004)
    ).mean() > 0.5


def test_muon_agrees_with_pytorchs():
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(16, 48), (64, 16), (16, 48)]]
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)
    optimizers = [
        Muon(ours, 0.1, 0.2, bf16=False),
        torch.optim.Muon(theirs, 0.1, 0.2, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        step_optimizers(optimizers[:1], torch.tensor(0.1), is_finite=torch.tensor(True))
        optimizers[1].step()
    for a, b, before in zip(ours, theirs, start, strict=True):
        assert (a - b).norm() < 0.03 * (b - before).norm()  # Theirs is in bf16.


def test_the_threshold_weighs_both_kinds_of_question_equally():
    """Margins are normal around 1 and -1, so equal weights meet at 0, and these counts at -1.1."""
    answered = Example("", "Q?", "rye", (Answer("rye", 0),))
    features = featurize(
        [answered] * 9000 + [replace(answered, answers=())] * 1000, TextPreprocessor()
    )
    margins = np.random.default_rng(0).normal(np.repeat([1, -1], [9000, 1000]))
    readings = SpanLogProbs([np.array([[0, margin], [0, 0]]) for margin in margins], [])
    assert (
        abs(fit_threshold(features, decode_all(features, readings, DecodingConfig(15, True))))
        <= 0.2
    )


@pytest.fixture
def few_suffice(monkeypatch):
    monkeypatch.setattr(selection, "MIN_QUESTIONS_TO_FIT", 1)


def test_held_out_articles_are_whole_untrained_and_the_same_for_every_seed(data_dir, few_suffice):
    features, settings = Features.load(data_dir, "train"), TrainingConfig(held_out=0.3)
    rows = selection.select_held_out_questions(features, settings)
    kept = selection.select_for_training(features, settings).kept
    assert len(rows) == 18 and len(rows) + len(kept) == len(features)
    assert not set(features.articles[rows]) & set(features.articles[kept])
    assert list(selection.select_held_out_questions(features, replace(settings, seed=1))) == list(
        rows
    )


def test_too_few_questions_to_fit_on_are_trained_on(data_dir):
    features = Features.load(data_dir, "train")
    assert not len(selection.select_held_out_questions(features, TrainingConfig(held_out=0.3)))


def test_runs_exports_and_ensembles_use_a_threshold_fitted_without_dev(
    data_dir, run, tmp_path, few_suffice, monkeypatch
):
    fitted_on, thresholds = [], iter([-50.0, 150.0])

    def fit(held_out, predictions):
        fitted_on.append(held_out.ids)
        return next(thresholds)

    monkeypatch.setattr("spanqa.training.evaluator.fit_threshold", fit)
    flags = "--preset fast --held_out 0.3 --crop_size 16 --max_steps 8"
    runs = [train(data_dir, tmp_path, f"{flags} --seed {seed}") for seed in (1, 2)]
    export = tmp_path / "a.spanqa"
    spanqa("export", "--load_path", runs[0], "--out", export)
    assert load_run(runs[0]).decoding.threshold == load_run(export).decoding.threshold == -50
    continued = train(data_dir, tmp_path, f"--load_path {export} --held_out 0 --max_steps 1")
    assert load_run(continued).decoding.threshold == -50
    assert len({load_run(path).decoding.calibration for path in (runs[0], export, continued)}) == 1
    assert (
        load_run(export).decoding.calibration != load_run(run).decoding.calibration == Calibration()
    )

    def answered(command, *parts):
        spanqa(command, *parts, "-n out --data_dir", data_dir, "--save_dir", tmp_path)
        return load_json(max(tmp_path.glob("test/*")) / "metrics.json")["answered"]

    assert answered("test", "--load_path", runs[0]) == 100
    # An averaging ensemble takes the mean threshold. In a vote each run keeps its own.
    assert answered("ensemble", "--load_paths", export, runs[1]) == 0
    assert answered("ensemble", "--vote --load_paths", runs[0], *runs) == 100
    assert len(fitted_on) == 2 and fitted_on[0] == fitted_on[1]
    assert set(fitted_on[0]) < set(Features.load(data_dir, "train").ids)
