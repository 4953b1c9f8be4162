"""The ask and predict commands, and the files that they read."""

import io
import json
import sys

import pytest

from spanqa import Reader, UserError
from spanqa.commands import run_command
from spanqa.documents import readers
from spanqa.documents.readers import read_documents
from spanqa.inference.answers import Answer
from spanqa.inference.excerpts import make_excerpt
from tests.helpers import (
    MILL,
    UNRELATED,
    WHO_BUILT,
    filler,
    load_json,
    qa,
    save_json,
    save_pdf,
    spanqa,
    squad,
)

SENTENCE = MILL.split(". ")[1] + "."


@pytest.fixture
def ask(reader, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Reader, "load", lambda *_, **__: reader)

    def run(*argv, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        run_command("ask", list(map(str, argv)))
        return capsys.readouterr().out

    return run


def test_a_directory_is_searched_and_what_is_skipped_is_named(ask, tmp_path, caplog):
    (tmp_path / "notes/deep").mkdir(parents=True)
    contents = {
        "deep/Mill.MD": f"# Mills\n\n{MILL}".encode(),
        "towns.txt": filler(1)[0].encode(),
        "photo.png": b"\x89PNG",
        ".secret.txt": b"hidden",
        "empty.txt": b" ",
        "latin.txt": "café".encode("cp1252"),
        "wide.txt": "wide".encode("utf-16-le"),
        "broken.pdf": b"%PDF-1.4 and no more",
    }
    for name, content in contents.items():
        (tmp_path / "notes" / name).write_bytes(content)
    (tmp_path / "notes/loop").symlink_to(tmp_path / "notes")
    answer, sentence, source = ask(WHO_BUILT, "notes").splitlines()
    assert answer.startswith("Edith Marlow (score 0.")
    assert sentence == "  " + SENTENCE.replace("Edith Marlow", "[[Edith Marlow]]")
    assert source == "  notes/deep/Mill.MD, under “Mills”"
    skipped = [r.message.split()[1] for r in caplog.records if r.message.startswith("Skipped")]
    assert sorted(skipped) == sorted(f"notes/{name}" for name in [*list(contents)[2:], "loop"])


@pytest.mark.parametrize("mark, line_end", [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_json_gives_offsets_into_the_text_as_saved(ask, mark, line_end):
    text = f"Café 🙂{line_end}{line_end}{MILL}{line_end}"
    result = json.loads(ask(WHO_BUILT, "--json", "--top_k", 3, stdin=(mark + text).encode()))
    best, _, _ = result["answers"]
    assert text[best["start"] : best["end"]] == best["text"] == "Edith Marlow"
    assert (best["sentence"], best["document"]) == (SENTENCE, "standard input")


def test_a_pdf_names_its_page(ask, tmp_path):
    save_pdf(tmp_path / "a.pdf", filler(1)[0], MILL)
    lines = ask("When was the Dunmere mill built?", "a.pdf").splitlines()
    assert lines[0].startswith("1840 (") and lines[2] == "  a.pdf, page 2"
    with pytest.raises(UserError, match="run OCR"):
        ask(WHO_BUILT, save_pdf(tmp_path / "scan.pdf", ""))


@pytest.mark.parametrize("first", [[], [WHO_BUILT]])
def test_interactive_goes_on_after_a_bad_question(ask, tmp_path, caplog, first):
    (tmp_path / "a.txt").write_text(MILL)
    typed = b"When was the mill built?\r\n\n\xff?\n" + UNRELATED.encode()
    lines = ask(*first, "--interactive", "a.txt", "--json", stdin=typed).splitlines()
    texts = [json.loads(line)["answers"][0]["text"] for line in lines]
    assert texts == ["Edith Marlow"] * len(first) + ["1840", ""]
    assert "not valid Unicode" in caplog.text


def test_a_document_cannot_drive_the_terminal(ask, tmp_path, caplog):
    (tmp_path / "\x1b[2J.txt").write_text(MILL.replace("York", "York \x1b]0;title\x07 \x9b2J"))
    (tmp_path / "\x1b[2J.png").touch()
    shown = ask(WHO_BUILT, ".") + "".join(caplog.messages)
    assert "0;title" in shown and "2J.png" in shown and not set(shown) & set("\x1b\x07\x9b")


@pytest.mark.parametrize(
    "argv, message",
    [
        ([], "question is blank"),
        (["Who?"], "Standard input holds no text"),
        (["Who?", "absent.txt"], "absent.txt does not exist"),
        (["Who?", "."], "nothing to read"),
        (["Who?", "--interactive"], "Name a file"),
        (["Who?", "--top_k", "0"], "above 0"),
    ],
)
def test_mistakes_are_named(ask, argv, message):
    with pytest.raises(UserError, match=message):
        ask(*argv)


def test_too_much_text_is_refused_unread(ask, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "SIZE_LIMIT", 300)
    with pytest.raises(UserError, match="limit of 300 bytes"):
        ask(WHO_BUILT, stdin=b"a " * 200)
    with pytest.raises(UserError, match="limit of 300 characters"):
        ask(WHO_BUILT, save_pdf(tmp_path / "a.pdf", MILL, MILL, MILL))
    paths = [tmp_path / name for name in ("a.txt", "b.txt")]
    for path in paths:
        path.write_text(MILL)
    assert len(read_documents([paths[0], paths[0]])[0]) == 1
    monkeypatch.delattr(readers, "read_stream")
    with pytest.raises(UserError, match="limit of 300 bytes"):
        read_documents(paths)


@pytest.mark.parametrize(
    "text, sentence",
    [
        (
            'He said "Go." Then Dr. Ash saw RYE, at 3.5 miles! No more.',
            "Then Dr. Ash saw RYE, at 3.5 miles!",
        ),
        (
            "Go on. See Sec. 4, No. 2 or Apt. B for RYE. Stop.",
            "See Sec. 4, No. 2 or Apt. B for RYE.",
        ),
        ("Buy:\n- oats\n- RYE, milled\n  finely\n- salt", "- RYE, milled\n  finely"),
        ("Heading\r\n\r\nRYE\r\nand oats\r\n\r\nNext", "RYE\r\nand oats"),
        ("a" * 999 + " RYE " + "b" * 999, f"…{'a' * 299} RYE {'b' * 299}…"),
    ],
)
def test_the_sentence_around_an_answer(reader, text, sentence):
    start = text.index("RYE")
    assert (
        make_excerpt(Answer("RYE", start, start + 3, 1, "a"), reader.index({"a": text})).sentence
        == sentence
    )


def test_predict_answers_every_question_and_keeps_its_input(tmp_path, capsys, caplog):
    questions = [
        qa(7, WHO_BUILT, "Edith Marlow"),
        qa("blank", " "),
        qa("c", UNRELATED),
    ]
    file = save_json(tmp_path / "q.json", squad(MILL, *questions))
    spanqa("predict", "--load_path bundled", file, "--out", tmp_path / "new/a.json")
    assert load_json(tmp_path / "new/a.json") == {"7": "Edith Marlow", "blank": "", "c": ""}
    assert "F1 100.00" in capsys.readouterr().out and "'blank' gets no answer" in caplog.text
    with pytest.raises(UserError, match="is not a predictions file"):
        spanqa("predict", file, "--out", file)


def test_predict_takes_an_ensemble(run, corpus, tmp_path):
    answers = []
    for more in ([], ["--load_path bundled"]):
        spanqa("predict", "--load_path", run, *more, corpus / "test.json", "--out", tmp_path / "a")
        answers.append(load_json(tmp_path / "a"))
    assert answers[0].keys() == answers[1].keys() and answers[0] != answers[1]
