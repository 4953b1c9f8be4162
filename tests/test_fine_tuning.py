"""Training on users' own data: new words, long documents, no dev file, other languages."""

import csv

import numpy as np
import pytest

from spanqa import Reader, UserError
from spanqa.data.features import Features
from spanqa.data.selection import select_for_training
from spanqa.runs.decoding_config import Calibration
from spanqa.runs.loading import load_run
from tests.helpers import MILL, WHO_BUILT, evaluations, filler, spanqa, train

LONG_ANSWER = MILL[MILL.index("Edith") : MILL.index(" A flood")]


def prepare(directory, rows, flags="--glove_file none --glove_dim 8"):
    with (directory / "mine.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("context", "question", "answer"), *rows])
    spanqa(
        "setup_data",
        "--tagger none --train_file",
        directory / "mine.csv",
        "--data_dir",
        directory,
        flags,
    )
    return directory


def fine_tune(source, data_dir, flags=""):
    directories = ["--data_dir", data_dir, "--save_dir", data_dir]
    spanqa("train", "-n tuned --device cpu --max_steps 2 --load_path", source, *directories, flags)
    return max(data_dir.glob("train/tuned-*"))


def test_the_bundled_model_learns_from_a_table_of_long_documents(tmp_path, caplog):
    papers = [" ".join([*filler(14 + n), MILL]) for n in range(6)]
    rows = [(paper, question, LONG_ANSWER) for paper in papers for question in (WHO_BUILT, "Who?")]
    tuned = fine_tune("bundled", prepare(tmp_path, rows))
    assert "on 10 questions" in caplog.text and "2 set aside for evaluation" in caplog.text
    assert "stay unknown" in caplog.text
    assert evaluations(tuned) == [0, 2] and evaluations(tuned, "answered") == [100, 100]
    run = load_run(tuned)
    assert (run.settings.training.max_ans_len, run.settings.training.ans_limit) == (19, 38)
    assert not run.settings.abstains and run.decoding.calibration == Calibration()
    assert Reader.load(tuned).ask("What is the boiling point of nitrogen?", MILL)
    assert fine_tune("bundled", tmp_path, "--resume") == tuned


def test_any_preset_takes_windows_if_many_contexts_are_long(data_dir, tmp_path):
    run = train(data_dir, tmp_path, "--para_limit 40 --num_epochs 1")
    assert load_run(run).settings.training.use_windows and evaluations(run, "examples") == [81]


@pytest.mark.parametrize("documents", [1, 2, 30])
def test_dev_is_whole_documents_unless_there_is_only_one(documents, tmp_path, run):
    rows = [(f"Mill {n} grinds rye.", f"What {q}?", "rye") for n in range(documents) for q in "abc"]
    features = Features.load(prepare(tmp_path, rows), "train")
    selection = select_for_training(features, load_run(run).settings.training, needs_dev=True)
    assert len(selection.dev) == {1: 1, 2: 3, 30: 9}[documents]
    assert sorted([*selection.dev, *selection.kept]) == list(range(len(rows)))
    shared = set(features.contexts[selection.dev]) & set(features.contexts[selection.kept])
    assert len(shared) == (documents == 1)


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_new_words_get_their_vectors_only_from_the_same_space(exported, sign, run, tmp_path):
    old = load_run(run).vocabulary
    vectors = [*(sign * old.vectors), np.ones(12)]
    lines = [
        " ".join([w, *map(str, v)]) for w, v in zip([*old.words, "quern"], vectors, strict=True)
    ]
    (tmp_path / "vectors.txt").write_text("\n".join(lines))
    if exported:
        spanqa("export", "--load_path", run, "--out", run := tmp_path / "a.spanqa")
    rows = [(f"Mill {n} has a quern.", "What?", "quern") for n in range(4)]
    prepare(tmp_path, rows, f"--glove_file {tmp_path / 'vectors.txt'}")
    new = load_run(fine_tune(run, tmp_path)).vocabulary
    assert new.words == old.words + ["quern"] * (sign == 1)
    assert (new.vectors[len(old.words) :] == 1).all()


@pytest.mark.parametrize("preset", ["fast", "bidaf", "dcn"])
def test_new_learned_words_start_as_unknown_ones(preset, squad1_dir, tmp_path):
    source = train(squad1_dir, tmp_path, f"--preset {preset} --max_steps 1")
    prepare(tmp_path, [(f"Mill {n} has a quern.", "What?", "quern") for n in range(4)])
    start = fine_tune(source, tmp_path) / "step-0.safetensors"
    assert "quern" in set(load_run(start).vocabulary.words) - set(load_run(source).vocabulary.words)
    if preset != "fast":  # It also embeds a word's place in the vocabulary.
        before, after = (Reader.load(run).ask("What?", "A quern.").score for run in (source, start))
        assert after == pytest.approx(before, abs=1e-6)


def test_a_language_has_its_own_tokens_and_stays_with_the_run(run, tmp_path):
    rows = [
        (f"Mühle {n} mahlt z.B. bzw. Roggen.", "Was mahlen Mühlen?", "Roggen") for n in range(4)
    ]
    prepare(tmp_path, rows, "--language de --glove_file none --glove_dim 8")
    features = Features.load(tmp_path, "train")
    assert "bzw." in features.words
    stems = dict(zip(features.words, features.word_forms[:, 1], strict=True))
    assert stems["Mühle"] == stems["Mühlen"]
    german = train(tmp_path, tmp_path, "--preset fast --max_steps 1")
    spanqa("export", "--load_path", german, "--out", tmp_path / "de.spanqa")
    assert Reader.load(tmp_path / "de.spanqa").ask("Was?", "bzw.").text == "bzw."
    with pytest.raises(UserError, match="reads --language en"):
        fine_tune(run, tmp_path)
    with pytest.raises(UserError, match="different languages"):
        Reader.load(run, german)
    with pytest.raises(UserError, match="cannot tokenise --language zz"):
        prepare(tmp_path, rows, "--language zz --glove_file none")
    with pytest.raises(UserError, match="default vectors are English"):
        prepare(tmp_path, rows, "--language de")
