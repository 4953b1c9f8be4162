import zipfile

import pytest

from spanqa.data.vectors import look_up, read_vectors
from spanqa.errors import UserError

GLOVE = """the 1 2
. . . 9 9
. 3 4
Paris 5 6
the 9 9
at name@domain.com 9 9
rare 7 8
1984 -1e-1 0.5
"""
EXPECTED = {
    "the": [1, 2],
    ".": [3, 4],
    "Paris": [5, 6],
    "1984": [pytest.approx(-0.1, abs=1e-4), 0.5],
}


def read(path, width=None):
    vectors = read_vectors(path, width, {"PARIS", "1984", "at", "absent"}, num_common=2)
    return dict(zip(vectors.words, vectors.vectors.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        GLOVE,
        GLOVE.rstrip(),
        "\ufeff" + GLOVE.replace("\n", "\r\n") + "\r\n",
        "8 2\n" + GLOVE.replace("\n", " \n"),
    ],
    ids=["glove", "no final newline", "windows", "word2vec and fasttext"],
)
def test_the_commonest_and_the_needed_words_are_kept(tmp_path, text):
    (tmp_path / "vectors.txt").write_bytes(text.encode())
    assert read(tmp_path / "vectors.txt") == EXPECTED


def test_a_zip_is_read_in_place_and_the_width_chooses_its_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("glove.6B.1d.txt", "the 1\n")
        archive.writestr("glove.6B.2d.txt", GLOVE)
    assert read(tmp_path / "glove.zip", 2) == EXPECTED
    with pytest.raises(UserError, match="Choose with --glove_dim"):
        read(tmp_path / "glove.zip")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "glove.zip").read_bytes()[:-30])
    with pytest.raises(UserError, match="damaged zip"):
        read(tmp_path / "cut.zip")


@pytest.mark.parametrize(
    ("text", "width", "message"),
    [
        (GLOVE + "cut 1", None, "line 9: 1 numbers where 2"),
        (GLOVE + "wide 1 2 3\n", None, "line 9: 3 numbers where 2"),
        ("a 1 2\nb 1 x\n", None, "line 2: expected a word and finite numbers"),
        ("a 1 2\nb 1 nan\n", None, "line 2: expected a word and finite numbers"),
        ("9 2\n" + GLOVE, None, "has 8 vectors but its first line says 9"),
        (GLOVE, 300, "width 2, not 300"),
        ("not vectors\n", None, "line 1: expected a word"),
        ("", None, "holds no vectors"),
    ],
)
def test_a_bad_file_is_named_with_the_place(tmp_path, text, width, message):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(UserError, match=rf"bad\.txt.*{message}"):
        read(tmp_path / "bad.txt", width)


def test_look_up_tries_as_written_then_lower_case_then_capitalised():
    rows = {"US": 0, "us": 1, "Us": 2, "Rome": 3}
    assert look_up(["US", "uS", "ROME", "rome", "Oslo"], rows, -1).tolist() == [0, 1, 3, 3, -1]


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_any_line_end_is_read_and_utf8_words_stay_whole(tmp_path, line_end):
    (tmp_path / "v.txt").write_bytes(f"Å 1 2{line_end}à 3 4{line_end}".encode())
    actual = read_vectors(tmp_path / "v.txt", None, set(), 9)
    assert (actual.words, actual.vectors.tolist()) == (["Å", "à"], [[1, 2], [3, 4]])
