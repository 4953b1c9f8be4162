"""The Python API, mostly with the bundled model."""

import itertools
import math
import pickle
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from spanqa import Reader, UserError
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.data.questions import read_examples
from spanqa.data.text import normalize
from spanqa.documents.passages import LONGEST, split_passages
from spanqa.documents.readers import SIZE_LIMIT
from spanqa.inference import reader as reader_module
from spanqa.inference.answers import Span, choose_answers
from spanqa.runs.decoding_config import DecodingConfig
from tests.helpers import (
    MILL,
    UNRELATED,
    WHO_BUILT,
    filler,
    load_json,
    needs_nltk_data,
    python,
    spanqa,
    train,
)

QUESTIONS = {
    WHO_BUILT: "Edith Marlow",
    "When was the mill built?": "1840",
    "What destroyed the wheel in 1912?": "flood",
    UNRELATED: "",
}


def assert_same(answers, others):
    assert [(a.text, a.start, a.end) for a in answers] == [(a.text, a.start, a.end) for a in others]
    assert [a.score for a in answers] == pytest.approx([a.score for a in others], abs=1e-4)


@pytest.mark.parametrize("question, expected", QUESTIONS.items())
def test_an_answer_has_exact_offsets_and_a_score(reader, question, expected):
    answer = reader.ask(question, MILL)
    assert normalize(answer.text) == normalize(expected) and bool(answer) == bool(expected)
    assert answer.text == MILL[answer.start : answer.end]
    assert 0.3 < answer.score < 1 and answer.document is None


def test_batches_and_threads_answer_as_single_calls_do(reader, monkeypatch):
    monkeypatch.setattr(reader_module, "QUESTIONS_PER_CHUNK", 50)
    contexts = [MILL, "A mill.", "", " ".join([*filler(6), MILL]), *filler(20)]
    pairs = list(itertools.product(QUESTIONS, contexts))
    alone, cores = [reader.ask(*pair) for pair in pairs], torch.get_num_threads()
    assert_same(reader.ask_many(*zip(*pairs, strict=True)), alone)
    with ThreadPoolExecutor(8) as pool:
        batches = [pool.submit(reader.ask_many, *zip(*pairs, strict=True)) for _ in range(3)]
        assert_same(list(pool.map(lambda pair: reader.ask(*pair), pairs)), alone)
    for batch in batches:
        assert_same(batch.result(), alone)
    assert torch.get_num_threads() == cores


def test_many_questions_of_one_passage_analyse_it_once(reader, monkeypatch):
    seen, analyze = [], TextPreprocessor.analyze
    monkeypatch.setattr(
        TextPreprocessor, "analyze", lambda self, texts: seen.extend(texts) or analyze(self, texts)
    )
    assert reader.ask_many(QUESTIONS, MILL)[1].text == "1840"
    assert seen.count(MILL) == 1
    assert reader.ask_many([], MILL) == []


@pytest.mark.parametrize("question", QUESTIONS)
def test_top_k_starts_with_the_answer_and_goes_on_with_distinct_ones(reader, question):
    text = " ".join([*filler(12), MILL, MILL])
    answers = reader.ask(question, text, top_k=8)
    assert len(answers) == 8 and answers[0] == reader.ask(question, text)
    assert len({tuple(normalize(answer.text)) for answer in answers}) == 8
    assert all(a.score >= b.score for a, b in itertools.pairwise(answers))
    spans = sorted((answer.start, answer.end) for answer in answers)
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(spans))
    assert all(answer.text == text[answer.start : answer.end] for answer in answers)


def test_top_k_ends_with_the_text(reader):
    assert [a.text for a in reader.ask("Who?", "Edith", top_k=99) if a] == ["Edith"]


@pytest.mark.parametrize("separator", ["\n\n", "\r\n\r\n", "\n", " "])
@pytest.mark.parametrize("index", [0, 137, 300])
def test_irrelevant_text_does_not_drown_the_answer(reader, separator, index):
    paragraphs = filler(300)
    text = separator.join([*paragraphs[:index], MILL, *paragraphs[index:]])
    answer = reader.ask(WHO_BUILT, text)
    assert (answer.text, answer.start) == ("Edith Marlow", text.index("Edith Marlow"))


def test_irrelevant_text_does_not_add_up_to_an_answer(reader):
    assert not reader.ask(UNRELATED, "\n\n".join(filler(300)))
    near_misses = [iter([Span(n, 0, 3, "rye", 0.4, 0.9)]) for n in range(1000)]
    assert choose_answers(near_misses, 1, DecodingConfig(15, True, 1.0))[0].text == ""


def test_passages_share_one_chance_and_copies_count_once(reader):
    actual = reader.index(dict(enumerate([*filler(30), MILL, MILL]))).search(UNRELATED)
    assert sum(math.exp(-passage.retrieval_nll) for passage in actual) == pytest.approx(1, abs=1e-4)
    assert reader.ask(WHO_BUILT, [MILL] * 50).score == reader.ask(WHO_BUILT, MILL).score


def test_an_answer_names_its_document(reader):
    others = filler(3)
    assert reader.ask(WHO_BUILT, [*others, MILL]).document == 3
    named = {"towns": others[0], "mill": MILL, "empty": ""}
    for context in (named, reader.index(named)):
        assert [answer.document for answer in reader.ask_many([WHO_BUILT], context)] == ["mill"]


@pytest.mark.parametrize(
    "text",
    [
        textwrap.fill(MILL, 50).replace("\n", "\r\n"),
        f"🙂👩‍👩‍👧 水車小屋 مطحنة e\u0301\u200b {MILL}",
        f"{'x' * 10_000} {MILL}",
        f"{MILL} {'!?' * 5000}",
        f"\ufeff\t \0 {MILL}\u2028",
    ],
    ids=["crlf", "scripts", "long word", "long punctuation", "controls"],
)
def test_odd_text_keeps_its_offsets(reader, text):
    answer = reader.ask("When was the mill built?", text)
    assert (answer.text, answer.start) == ("1840", text.index("1840"))


@pytest.mark.parametrize("context", ["", " \r\n\t", [], ["", " "], {}])
def test_blank_text_has_no_answer(reader, context):
    assert [(a.text, a.score) for a in reader.ask(WHO_BUILT, context, top_k=3)] == [("", 1)]


@pytest.mark.parametrize("question", ["🙂", "?", "Is it?", "誰が建てた?", "Who " * 400])
@pytest.mark.parametrize("context", [["A mill."], ["🙂", "!"], ["the", "mill"], ["水" * 50_000]])
def test_any_question_meets_any_text(reader, question, context):
    for answer in reader.ask(question, context, top_k=2):
        assert answer.text == context[answer.document or 0][answer.start : answer.end]
        assert 0 <= answer.score <= 1


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda r: r.ask(" \n", MILL), "is blank"),
        (lambda r: r.ask("x" * 10_000, MILL), "Shorten it to 2,000"),
        (lambda r: r.ask(None, MILL), "must be a string"),
        (lambda r: r.ask("Who\ud83d?", MILL), "not valid Unicode"),
        (lambda r: r.ask("Who?", "\ud83d"), "surrogate"),
        (lambda r: r.ask("Who?", MILL.encode()), "must be strings"),
        (lambda r: r.ask("Who?", None), "must be strings"),
        (lambda r: r.ask("Who?", "a" * (SIZE_LIMIT + 1)), "limit of 50,000,000 characters"),
        (lambda r: r.ask("Who?", MILL, top_k=0), "at least 1"),
        (lambda r: r.ask_many("Who?", MILL), "list of questions"),
        (lambda r: r.ask_many(["Who?", ""], MILL), "Question 1 is blank"),
        (lambda r: r.ask_many(["Who?"], [MILL, MILL]), "1 questions but 2 contexts"),
        (lambda r: r.index(MILL * 9), "does not exist"),
        (lambda r: r.index(""), "No path"),
        (lambda r: r.load("absent"), "absent does not exist"),
    ],
)
def test_bad_input_is_named(reader, call, message):
    with pytest.raises(UserError, match=message):
        call(reader)


@pytest.mark.parametrize("line_end", ["\n", "\r\n\r\n"])
def test_an_answer_never_runs_from_a_heading_into_its_paragraph(reader, line_end):
    text = f"# Mills{line_end}The café’s owner wrote this.\n\n{MILL}"
    assert next(filter(None, reader.ask("Who wrote this?", text, 2))).text == "The café’s owner"


def test_passages_cover_every_word_and_headings_join_their_paragraph():
    body, endless = "word " * 50, " ".join(f"w{n}" for n in range(LONGEST + 333))
    text = f"\n\n# Title\n\n{body}\r\n \r\n{endless}\n\n{body}\n\nThe end."
    passages = [text[start:end] for start, end in split_passages(text)]
    assert passages[0].split()[:3] == ["#", "Title", "word"] and "w0" not in passages[0]
    assert passages[-1] == f"{body}\n\nThe end."
    words = endless.split()
    for first in range(len(words) - 40):
        assert any(" ".join(words[first : first + 40]) in passage for passage in passages)


@pytest.mark.parametrize("flags", ["--preset fast", "--preset dcn --use_squad_v2 False", ""])
def test_runs_and_ensembles_answer_as_test_does(flags, run, corpus, data_dir, tmp_path):
    other = train(data_dir, tmp_path, f"{flags} --max_steps 2 --para_limit 400 --seed 1")
    examples = read_examples(corpus / "dev.json")
    for runs in ([other], [run, other]):
        spanqa(
            "ensemble", "-n a --data_dir", data_dir, "--save_dir", tmp_path, "--load_paths", *runs
        )
        expected = load_json(max(tmp_path.glob("test/*")) / "predictions.json")
        answers = Reader.load(runs).ask_many(
            *zip(*[(e.question, e.context) for e in examples], strict=True)
        )
        assert [answer.text for answer in answers] == list(expected.values())


@needs_nltk_data
def test_a_run_that_reads_tags_gets_them_beside_one_that_does_not(corpus, tmp_path, monkeypatch):
    files = ["--train_file", corpus / "train.json", "--dev_file", corpus / "dev.json"]
    spanqa("setup_data", *files, "--glove_file none --glove_dim 8 --data_dir", tmp_path)
    tagged = train(tmp_path, tmp_path, "--use_tags True --max_steps 1")
    answers = Reader.load(tagged, "bundled").ask(WHO_BUILT, MILL, top_k=2)
    assert "Edith Marlow" in [answer.text for answer in answers]
    monkeypatch.setattr("spanqa.data.downloads.list_missing_nltk_packages", lambda: ["absent"])
    with pytest.raises(UserError, match="Set NLTK_DATA"):
        Reader.load(tagged)


def test_a_reader_and_a_library_can_be_pickled(reader):
    library, expected = reader.index({"a": MILL, "b": "Rye."}), reader.ask(WHO_BUILT, MILL).text
    copied_reader, copied_library = pickle.loads(pickle.dumps((reader, library)))
    assert copied_reader.ask(WHO_BUILT, copied_library).text == expected


FORKING = f"""
import multiprocessing, torch
from spanqa import Reader
from spanqa.inference.reader import _get_inference_lock
torch.set_num_threads(2)
readers = [Reader.load("bundled", onnx=onnx) for onnx in (True, False)]
def ask(index):
    return readers[index].ask({WHO_BUILT!r}, {MILL!r}).text
expected = [ask(0), ask(1)]
with _get_inference_lock(), multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(ask, [0, 1]).get(60) == expected)
"""


def test_a_reader_answers_after_a_fork():
    assert python("-", input=FORKING).stdout == "True\n"


def test_ranking_never_imports_jax(tmp_path):
    (tmp_path / "jax").mkdir()
    (tmp_path / "jax/__init__.py").write_text("print('imported')")
    (tmp_path / "jax/lax.py").touch()
    script = f"import sys; sys.path.append({str(tmp_path)!r}); import spanqa.documents.library"
    assert (
        python("-", input=f"{script}; print('done'); import jax.lax").stdout == "done\nimported\n"
    )
