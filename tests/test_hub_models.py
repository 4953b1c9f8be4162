"""Hugging Face models as readers."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from spanqa import Reader, UserError
from spanqa.data.batches import BatchCollator, Windows
from spanqa.data.examples import Example
from spanqa.data.features import Features
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.inference.predictor import Predictor
from spanqa.inference.windows import plan_windows
from spanqa.models.transformer import SHARED, sum_token_probabilities
from spanqa.runs.directory import is_hub_model
from spanqa.runs.loading import load_run
from spanqa.web.app import build_app
from tests.encoders import POSITIONS, save_encoder
from tests.helpers import CPU, MILL, WHO_BUILT, filler, load_json, python, save_json, spanqa

ODD_TEXTS = [
    "",
    " \n ",
    "It don't (rise 5%). Naïve café, 東京 😀 and\u200b \u200b a [SEP] or </s> too.",
    "A blob " + "qz" * 45 + " " + "x7" * 3000 + " ends here.",
    "Before" + "\n \t" * 500 + "after.",
    " ".join(filler(6)),
]


@pytest.fixture(scope="module", params=["bert", "roberta"])
def directory(request, tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp(request.param), request.param)


def build_collator(run, *pairs):
    features = featurize([Example("", *pair) for pair in pairs], TextPreprocessor())
    return features, BatchCollator(features, run.vocabulary, run.settings.model, CPU)


def changed_copy(directory, tmp_path, **config):
    copy = shutil.copytree(directory, tmp_path / "copy")
    save_json(copy / "config.json", load_json(copy / "config.json") | config)
    return copy


def test_each_token_has_the_probability_of_its_subwords_in_a_direct_call(directory):
    context = "The Dunmere mill was built in 1840 by Edith Marlow"
    inputs = AutoTokenizer.from_pretrained(directory)(WHO_BUILT, context, return_tensors="pt")
    with torch.no_grad():
        direct = AutoModelForQuestionAnswering.from_pretrained(directory)(**inputs)
    odds = torch.cat([direct.start_logits, direct.end_logits]).exp().numpy()
    expected = np.zeros((2, 1 + len(context.split())))
    expected[:, 0] = odds[:, 0]
    for index, side in enumerate(inputs.sequence_ids()):
        if side == 1 and (span := inputs.token_to_chars(index)).start < span.end:
            expected[:, len(context[: span.end].split())] += odds[:, index]

    run = load_run(directory)
    features, collator = build_collator(run, (WHO_BUILT, context))
    ids = collator[Windows.whole(features, np.arange(1))].subwords.ids
    assert ids.tolist() == inputs["input_ids"].tolist()
    [actual] = Predictor([run], 8).predict_log_probs(features).log_probs
    np.testing.assert_allclose(np.exp(actual), expected / expected.sum(1, keepdims=True), rtol=1e-4)


def test_a_subword_over_two_tokens_starts_on_the_first_and_ends_on_the_last():
    # No answer, "do", "n't" and padding, spelled as [CLS], "don" and "'t".
    ranges = torch.tensor([[[0, 1], [1, 2], [1, 3], [3, 3]]])
    start, end = sum_token_probabilities(torch.tensor([0.2, 0.5, 0.3]).expand(1, 2, 3), ranges)[0]
    assert start.tolist() == pytest.approx([0.2, 0.5, SHARED * 0.5 + 0.3, 0])
    assert end.tolist() == pytest.approx([0.2, SHARED * 0.5, 0.8, 0])


def test_batch_mates_change_nothing_and_odd_text_is_read_whole(directory):
    run = load_run(directory)
    pairs = [(question, text) for text in ODD_TEXTS for question in (WHO_BUILT, "Why so? " * 200)]
    features, _ = build_collator(run, *pairs)
    alone, together = (
        Predictor([run], size).predict_log_probs(features).log_probs for size in (1, 64)
    )
    for single, other, length in zip(alone, together, features.context_lengths, strict=True):
        assert single.shape == (2, 1 + length) and np.isfinite(single).all()
        np.testing.assert_allclose(single, other, atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_agrees_with_the_cpu(hub_model):
    runs = [load_run(hub_model, torch.device(name)) for name in ("cpu", "cuda")]
    features, _ = build_collator(runs[0], *((WHO_BUILT, text) for text in ODD_TEXTS))
    expected, actual = (
        np.hstack(Predictor([run], 8).predict_log_probs(features).log_probs) for run in runs
    )
    np.testing.assert_allclose(actual, expected, atol=1e-2)


@pytest.mark.parametrize("text", ODD_TEXTS[3:])
def test_windows_fit_the_encoder_and_spell_every_token(directory, text):
    features, collator = build_collator(load_run(directory), (WHO_BUILT, text))
    questions = np.arange(1)
    sizes = collator.get_max_window_lengths(questions, 400)
    windows = plan_windows(features.context_lengths, questions, sizes)
    batch = collator[windows]
    first, stop = batch.subwords.ranges[batch.context.mask].T
    assert (first < stop).all() and batch.subwords.ids.size(1) <= POSITIONS - 2
    if len(windows.start_indices) > 1:
        assert collator.get_sizes(windows).max() > 0.9 * POSITIONS
    assert (len(windows.start_indices) > 1) == (text == ODD_TEXTS[-1])


def test_special_tokens_in_a_text_are_only_text(directory):
    tokenizer = AutoTokenizer.from_pretrained(directory)
    features, collator = build_collator(
        load_run(directory), ("[SEP] </s>?", "[SEP] </s>"), ("A?", "b")
    )
    ids = collator[Windows.whole(features, np.arange(2))].subwords.ids
    separators = (ids == tokenizer.sep_token_id).sum(1)
    assert separators[0] == separators[1]


def test_it_answers_alone_in_an_ensemble_as_an_export_and_on_the_page(hub_model, tmp_path):
    spanqa("export", "--load_path", hub_model, "--out", tmp_path / "a.spanqa")
    runs = hub_model, tmp_path / "a.spanqa", [hub_model, "bundled"]
    alone, exported, mixed = (
        Reader.load(run, onnx=False).ask(WHO_BUILT, MILL, top_k=3) for run in runs
    )
    assert all(answer.text == MILL[answer.start : answer.end] for answer in alone + mixed)
    assert exported[0].text == alone[0].text
    assert exported[0].score == pytest.approx(alone[0].score, rel=0.05)
    assert "Edith Marlow" in [answer.text for answer in mixed]
    client = build_app(Reader.load(hub_model, onnx=False)).test_client()
    reply = client.post("/ask", json={"question": WHO_BUILT, "documents": {"mill": MILL}})
    assert alone[0].text in reply.json["html"]


def test_every_command_takes_it(hub_model, run, corpus, data_dir, tmp_path, capsys):
    directories = "--data_dir", data_dir, "--save_dir", tmp_path
    spanqa("test", "-n alone --load_path", hub_model, *directories)
    spanqa("ensemble", "-n mixed --load_paths", hub_model, run, Path("bundled"), *directories)
    alone, mixed = (
        load_json(tmp_path / "test" / name / "predictions.json")
        for name in ("alone-01", "mixed-01")
    )
    assert alone != mixed and list(alone) == list(mixed) == Features.load(data_dir, "dev").ids
    spanqa("predict", corpus / "dev.json", "--load_path", hub_model, "--out", tmp_path / "p.json")
    in_int8 = load_json(tmp_path / "p.json")
    assert sum(in_int8[key] == alone[key] for key in alone) > 0.7 * len(alone)
    page = tmp_path / "report.html"
    spanqa("report", "--load_path", run, "--compare", hub_model, *directories[:2], "--out", page)
    assert f"B: {hub_model.name}" in page.read_text()
    (tmp_path / "mill.txt").write_text(MILL)
    capsys.readouterr()
    spanqa("ask", "Who?", tmp_path / "mill.txt", "--json --load_path", hub_model)
    [answer] = json.loads(capsys.readouterr().out)["answers"]
    assert answer["text"] == Reader.load(hub_model).ask("Who?", MILL).text


def test_code_that_comes_with_a_model_is_never_run(hub_model, tmp_path):
    names = {"AutoConfig": "own.Config", "AutoModelForQuestionAnswering": "own.Model"}
    kernel = {"attn_implementation": "kernels-community/flash-attn2"}
    copy = changed_copy(hub_model, tmp_path, auto_map=names, **kernel)
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert load_run(copy).model.network.config._attn_implementation == "sdpa"
    save_json(copy / "config.json", load_json(copy / "config.json") | {"model_type": "own"})
    with pytest.raises(UserError, match="code of its own"):
        load_run(copy)
    assert not (tmp_path / "ran").exists()


def test_an_unusable_model_is_refused_with_its_cause(hub_model, tmp_path):
    with pytest.raises(UserError, match=r"not learned to answer.*--encoder"):
        load_run(save_encoder(tmp_path / "bare", head=False))
    copy = changed_copy(hub_model, tmp_path, num_hidden_layers=2)
    with pytest.raises(UserError, match="lacks some of its encoder's weights"):
        load_run(copy)
    bare = load_json(copy / "tokenizer.json") | {"post_processor": None}
    save_json(copy / "tokenizer.json", bare)
    save_json(copy / "tokenizer_config.json", {"tokenizer_class": "TokenizersBackend"})
    with pytest.raises(UserError, match="does not begin with a token"):
        load_run(copy)
    (copy / "tokenizer_config.json").unlink()
    (copy / "tokenizer.json").unlink()
    with pytest.raises(UserError, match="no tokeniser"):
        load_run(copy)
    (copy / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="neither a run nor a Hugging Face model"):
        load_run(copy)


def test_only_what_looks_like_a_hub_name_is_looked_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "save").mkdir()
    assert is_hub_model(Path("deepset/roberta-base-squad2")) and is_hub_model(Path("a/b-v1.1"))
    for slip in ("save/fast-01", "sav/train/fast-01", "fast-01", "/a/b", "../b", "out/a.spanqa"):
        assert not is_hub_model(Path(slip))


def test_without_transformers_the_remedy_is_named(hub_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UserError, match="pip install transformers"):
        Reader.load(hub_model)


def test_the_bundled_model_never_imports_transformers(tmp_path):
    (tmp_path / "use.py").write_text(
        "import sys, spanqa, spanqa.training.launch\n"
        "spanqa.Reader.load('bundled').ask('Who?', 'Nobody.')\n"
        "print({'transformers', 'tokenizers'} & set(sys.modules))"
    )
    assert (
        python("-c", Path(f"exec(open({str(tmp_path / 'use.py')!r}).read())")).stdout == "set()\n"
    )


@pytest.mark.parametrize("name", ["saves/paper", "checkpoint/best", "elsewhere/paper-01"])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "checkpoints").mkdir()
    monkeypatch.setattr("spanqa.runs.loading.read_hub_model", None)
    with pytest.raises(UserError, match=f"{name} does not exist"):
        load_run(name)


@pytest.mark.parametrize(("logit_shift", "abstains"), [(30, True), (-30, False)])
def test_a_model_abstains_only_if_it_learned_to(hub_model, monkeypatch, logit_shift, abstains):
    forward = transformers.BertForQuestionAnswering.forward

    def shift_position_0(*arguments, **options):
        scores = forward(*arguments, **options)
        scores.start_logits[:, 0] += logit_shift
        scores.end_logits[:, 0] += logit_shift
        return scores

    monkeypatch.setattr(transformers.BertForQuestionAnswering, "forward", shift_position_0)
    assert load_run(hub_model).decoding.abstains == abstains


def test_a_pickled_tokenizer_still_reads_special_tokens_as_text(hub_model):
    tokenizer = load_run(hub_model).vocabulary.subword_tokenizer
    copied = pickle.loads(pickle.dumps(tokenizer))
    [actual], [expected] = (each.tokenize_texts(["[SEP]"]) for each in (copied, tokenizer))
    assert actual.ids == expected.ids and len(actual.ids) > 1


def test_loading_never_starts_the_hub_s_conversion_service(hub_model, monkeypatch):
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    load_run(hub_model)
    assert transformers.utils.import_utils.is_env_variable_true("DISABLE_SAFETENSORS_CONVERSION")
