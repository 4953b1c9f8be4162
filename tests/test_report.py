"""The report's numbers, its figures, and the page in a browser."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from spanqa.data.batches import BatchCollator
from spanqa.data.examples import Answer, Example
from spanqa.data.featurize import featurize
from spanqa.data.preprocessing import TextPreprocessor
from spanqa.errors import UserError
from spanqa.evaluation.report.groups import build_groupings, get_question_type
from spanqa.evaluation.report.outcomes import Outcomes
from spanqa.evaluation.report.statistics import bootstrap, compute_reliability
from spanqa.evaluation.threshold import THRESHOLDS, compute_f1_by_threshold
from spanqa.inference.attention import predict_attention
from spanqa.inference.decoding import SpanLogProbs, decode_all
from spanqa.inference.windows import plan_windows
from spanqa.runs.decoding_config import DecodingConfig
from spanqa.runs.loading import load_run
from tests.helpers import CPU, load_json, qa, save_json, spanqa, squad, train

MARKUP = (
    '</script><script>window.ran = 1</script><img src=x onerror="window.ran = 1"> '
    r"$\frac{$ {{ 7*7 }}"
)
PASSAGE = f"🦊🦊 {MARKUP} 東京 The mill grinds rye."


@pytest.mark.parametrize(
    "question, kind",
    [
        ("In WHAT year?", "what"),
        ("By whom, and when?", "who"),
        ("How  many mills?", "how many"),
        ("How is it done?", "how"),
        ("Somewhat showy, is it?", "other"),
    ],
)
def test_question_types(question, kind):
    assert get_question_type(question) == kind


def test_every_grouping_holds_each_question_once(examples):
    lost = Example("e", "", "A fox ran.", (Answer("wolf", 0),))
    sortings = build_groupings(featurize([*examples, lost], TextPreprocessor()))
    for groups in sortings.values():
        assert sorted(np.concatenate(list(groups.values()))) == [0, 1, 2, 3, 4]
    by_answer = {name: list(rows) for name, rows in sortings["answer length"].items()}
    assert by_answer == {"1": [0, 3], "2": [2], "no answer": [1], "not in context": [4]}


def test_bootstrap_agrees_with_the_normal_interval():
    values = np.random.default_rng(1).choice([0, 40, 100.0], 2500)
    mean, low, high = bootstrap(values)
    half = 1.96 * values.std() / 50
    assert (mean - low, high - mean) == pytest.approx((half, half), rel=0.1)
    assert bootstrap(np.array([3.0])) == (3, 3, 3)


def test_reliability():
    bins = compute_reliability(
        np.array([0.02, 0.08, 0.9, 1.0]), np.array([False, False, True, False])
    )
    assert np.array(bins) == pytest.approx(np.array([[0.05, 0.95], [0, 0.5], [2, 2]]))
    assert bins.calibration_error == pytest.approx(0.25)


def test_kinds_of_error_and_the_threshold_curve():
    context = "Old rye grows near new rye"
    gold = (Answer("new rye", 19),)
    cases = [
        (gold, (5, 6), "correct"),
        ((), (0, 0), "correct"),
        ((), (1, 1), "answered the unanswerable"),
        (gold, (0, 0), "wrongly abstained"),
        (gold, (4, 5), "boundary"),
        (gold, (1, 2), "wrong place"),  # Though it shares a word with the answer.
        ((*gold, Answer("grows", 8)), (2, 3), "boundary"),
    ]
    features = featurize(
        [Example(str(i), "What?", context, case[0]) for i, case in enumerate(cases)],
        TextPreprocessor(),
    )
    log_probs = [np.log(0.02 + 0.86 * np.eye(7)[list(span)]) for _, span, _ in cases]
    predictions = decode_all(features, SpanLogProbs(log_probs, []), DecodingConfig(15, True))
    outcomes = Outcomes("A", None, features, predictions)
    assert outcomes.kinds == [kind for *_, kind in cases]

    curve = dict(zip(THRESHOLDS, compute_f1_by_threshold(features, predictions), strict=True))
    assert curve[0] == pytest.approx(outcomes.scores["F1"].mean())
    assert curve[8] == pytest.approx(100 * 2 / 7)  # It always abstains.


def test_attention_maps_hold_only_real_tokens(run, examples):
    features = featurize(examples, TextPreprocessor())
    windows = plan_windows(features.context_lengths, np.arange(4), np.full(4, 400))
    loaded = load_run(run, CPU)
    collator = BatchCollator(features, loaded.vocabulary, loaded.settings.model, CPU)
    for row, maps in enumerate(predict_attention(loaded, collator, windows)):
        shape = (1 + features.context_lengths[row], 1 + features.question_lengths[row])
        assert maps["similarity"].shape == shape
        assert maps["over_question"].sum(1) == pytest.approx(1, abs=1e-5)
        assert maps["over_context"].sum(0) == pytest.approx(1, abs=1e-5)


@pytest.fixture(scope="module")
def compared(run, corpus, data_dir, tmp_path_factory):
    """A report on two runs. The second has no attention, never abstains and has lost its events."""
    directory = tmp_path_factory.mktemp("report")
    flags = "--preset dcn-baseline --use_squad_v2 False --max_steps 2"
    other = train(data_dir, directory, flags, name="<b>other")
    for events in other.glob("events.*"):
        events.unlink()
    dev = load_json(corpus / "dev.json")
    dev["data"] += squad(PASSAGE, qa("../<i>", MARKUP, "rye", PASSAGE.index("rye")))["data"]
    file = save_json(directory / "dev.json", dev)
    spanqa(
        "setup_data", "--dev_file", file, "--glove_file none --tagger none --data_dir", directory
    )
    shutil.copy(data_dir / "train.npz", directory)
    for name, path in {"a": run, "b": other}.items():
        spanqa(
            "test",
            "-n",
            name,
            "--load_path",
            path,
            "--data_dir",
            directory,
            "--save_dir",
            directory,
        )

    figures = directory / "out/page-figures"
    figures.mkdir(parents=True)
    for name in ("attention-9a.png", "mine.png"):
        (figures / name).write_bytes(b"\x89PNG")
    out = directory / "out/page.html"
    runs = ["--load_path", run, "--compare", other]
    spanqa("report", *runs, "--ids ../<i> --data_dir", directory, "--out", out)
    return SimpleNamespace(out=out, figures=figures, results=directory / "test")


def test_figures_are_saved_too(compared):
    assert {path.stem for path in compared.figures.iterdir()} == {
        *("data", "question-type", "context-length", "question-length", "answer-length"),
        *("difference", "training", "threshold", "reliability", "attention-1a", "mine"),
    }
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in compared.figures.iterdir())


@pytest.fixture
def page(browser, compared):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda r: r.url.startswith(("data:", compared.out.as_uri())) or faults.append(r)
    )
    page.goto(compared.out.as_uri())
    yield page
    assert faults == []


def test_the_page_agrees_with_the_test_command(page, compared):
    a, b = (load_json(compared.results / f"{name}-01/metrics.json") for name in "ab")
    shown = [float(text.split()[0]) for text in page.locator("#totals td").all_inner_texts()]
    a, b = ([metrics[name] for name in ("EM", "F1", "AvNA", "span_F1")] for metrics in (a, b))
    assert shown == pytest.approx([*a, *b, *np.subtract(a, b)], abs=0.006)

    a, b = (load_json(compared.results / f"{name}-01/predictions.json") for name in "ab")
    page.click("#show-differences")
    assert page.inner_text("#count") == f"{sum(a[id] != b[id] for id in a)} of {len(a)}"


def test_text_stays_text_and_spans_are_marked_where_they_are(page, compared):
    page.select_option("#filter", "all")
    assert page.locator("article").count() == 20
    page.click("#more")
    assert page.locator("article").count() == 28
    page.fill("#search", "ONERROR")
    assert page.locator(".passage").all_text_contents() == [PASSAGE]
    assert "".join(page.locator(".passage .gold").all_text_contents()) == "rye"
    predicted = load_json(compared.results / "b-01/predictions.json")["../<i>"]
    assert "".join(page.locator(".passage .run1").all_text_contents()) == predicted
    assert page.locator("summary b").first.text_content() == MARKUP
    assert "B: <b>other-01" in page.inner_text("#totals")
    assert page.evaluate("window.ran") is None


def test_the_verdict_names_the_better_run_and_missing_curves_are_explained(page, compared):
    a, b = (load_json(compared.results / f"{name}-01/metrics.json")["F1"] for name in "ab")
    verdict = page.inner_text("#verdict")
    assert verdict.startswith("AB"[b > a]) and f"{abs(a - b):.2f} F1 more" in verdict
    assert "chance" in verdict
    [note] = page.locator(".missing-curve").all_inner_texts()
    assert note.startswith("B: <b>other-01 has no training curve")


def test_search_focus_and_history_keep_the_controls_and_the_list_together(page):
    page.select_option("#filter", "all")
    page.press("#more", "Enter")
    assert page.locator("article").nth(20).evaluate("node => node === document.activeElement")
    page.fill("#search", "rye  onerror")
    assert page.locator(".passage").all_text_contents() == [PASSAGE]
    page.click("#show-differences")
    assert page.input_value("#search") == ""
    page.go_back()
    page.wait_for_timeout(200)
    shown = page.inner_text("#count")
    page.dispatch_event("#filter", "change")
    assert page.inner_text("#count") == shown


def test_the_page_fits_a_phone_and_has_a_dark_mode(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(255, 255, 255)"


def test_a_report_on_one_run_of_answerable_questions(squad1_dir, tmp_path):
    dcn_run = train(squad1_dir, tmp_path, "--preset dcn --pool_size 2 --max_steps 2")
    [checkpoint] = dcn_run.glob("step-*")
    flags = "--figure_format svg --load_path", checkpoint, "--data_dir", squad1_dir
    spanqa("report", *flags, "--out", tmp_path / "r.html")
    assert all(b"<svg" in path.read_bytes() for path in (tmp_path / "r-figures").iterdir())
    names = {path.stem for path in (tmp_path / "r-figures").iterdir()}
    assert "attention-1a" in names and not names & {"threshold", "difference"}


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--split test", "no answers to compare with"),
        ("--ids missing", "no id 'missing'"),
        ("--out dev.json", "name of an .html file"),
    ],
)
def test_mistakes(run, data_dir, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        spanqa("report", "--load_path", run, "--data_dir", data_dir, flags)
    assert not list(tmp_path.iterdir())
