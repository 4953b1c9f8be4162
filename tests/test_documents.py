"""Documents as people save them, and the passages that are read from them."""

import html
import io
import random
import zipfile

import docx
import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from spanqa import Library, UserError
from spanqa.documents import markup
from spanqa.documents.pdf import join_pages
from spanqa.documents.readers import read_stream
from tests.helpers import MILL, filler

WORDS = ["rye", "2½", "10⁶", "€3.50", "Zoë", "a<b", "R&D", "水車", "x_y", "1,200", "🙂"]


def read(name, content, skipped=None):
    content = content.encode() if isinstance(content, str) else content
    return read_stream(io.BytesIO(content), name, [] if skipped is None else skipped)


def build_pdf(*pages, password=None):
    """Each page is the operators of one text object, in which /F is Helvetica."""
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    entries = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    entries["/Encoding"] = "/WinAnsiEncoding"
    resources = DictionaryObject({NameObject(k): NameObject(v) for k, v in entries.items()})
    for key in ("/F", "/Font"):
        resources = DictionaryObject({NameObject(key): resources})
    for operators in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        stream.set_data(f"BT /F 12 Tf 14 TL 50 700 Td {operators} ET".encode("cp1252"))
        page[NameObject("/Resources")] = resources
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-256")
    writer.write(file)
    return file.getvalue()


def build_docx(title, paragraph, items, table):
    document, file = docx.Document(), io.BytesIO()
    document.add_heading(title, 1)
    document.add_paragraph(paragraph)
    for item in items:
        document.add_paragraph(item, "List Bullet")
    for cells, row in zip(table, document.add_table(len(table), 3).rows, strict=True):
        for text, cell in zip(cells, row.cells, strict=True):
            cell.text = text
    document.save(file)
    return file.getvalue()


def build_html(title, paragraph, items, table):
    def wrap(tag, texts):
        return "".join(f"<{tag}>\n  {html.escape(text)}</{tag}>" for text in texts)

    rows = "".join(f"<tr>{wrap('td' if i else 'th', cells)}" for i, cells in enumerate(table))
    body = f"{wrap('h1', [title])}{wrap('p', [paragraph])}<ul>{wrap('li', items)}</ul>"
    return f"<title>No</title><script>no()</script>{body}<p hidden>No<p><table>{rows}</table>"


def build_markdown(title, paragraph, items, table):
    rows = [f"| {' | '.join(cells)} |" for cells in [table[0], ["---"] * 3, *table[1:]]]
    bullets = [f"* [{item}](https://example.com)" for item in items]
    lines = ["---", "author: No", "---", f"# {title}", f"**{paragraph}**", "", *bullets, "", *rows]
    return "\r\n".join(lines)


BUILDERS = {"a.docx": build_docx, "a.HTML": build_html, "a.md": build_markdown}


@pytest.mark.parametrize("name", BUILDERS)
def test_every_format_gives_the_same_text_and_damage_gets_a_message(name):
    draw = random.Random(name)
    for _ in range(8):
        texts = [f"w {' '.join(draw.choices(WORDS, k=3))} w" for _ in range(10)]
        title, paragraph, *items = texts[:4]
        table = [texts[4:7], texts[7:]]
        content = BUILDERS[name](title, paragraph, items, table)
        row = "; ".join(map(": ".join, zip(*table, strict=True)))
        expected = f"# {title}\n\n{paragraph}\n\n- {items[0]}\n- {items[1]}\n\n- {row}"
        assert read(name, content) == expected
        cut = draw.randrange(len(content))
        try:
            read(name, content[:cut] + content[cut + 9 :])
        except UserError as error:
            assert name in str(error)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("5 × 10<sup>-3</sup> m<sup>2</sup> of CO<sub>2</sub>", "5 × 10⁻³ m² of CO2"),
        ("$870<sup><a href=#n>[3]</a></sup> on the 4<sup>th</sup>", "$870 ³ on the 4th"),
        ("<ol start=4><li>a<ul><li>b</ul><li>c</ol>", "4. a\n- b\n5. c"),
        ("<table><tr><td>Fee<td>1<tr><td>Tax<td><p>2<p>3</table>", "- Fee: 1\n- Tax: 2, 3"),
        (
            "<table><tr><th>Day<th>Time<tr><td rowspan=2>Mon<td>9<tr><td>11</table>",
            "- Day: Mon; Time: 9\n- Day: Mon; Time: 11",
        ),
        ("<table><tr><td><h1>News</h1><tr><td>Text</table>", "# News\n\nText"),
        ("Run<pre><code># no heading\nmake -j</code></pre>", "Run\n\n#\u00a0no heading\nmake -j"),
        ("<div>1</div><div style='display: none'>2</div>3<br>4<!-- 5 -->", "1\n\n3\n4"),
    ],
)
def test_html_reads_as_it_looks(source, expected):
    assert read("a.html", source) == expected


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ("(2½ miles of 4 m²) Tj", "2½ miles of 4 m²"),
        ("(It cost $512) Tj /F 7 Tf 4 Ts (14) Tj /F 12 Tf 0 Ts ( then) Tj", "It cost $512 ¹⁴ then"),
        ("(of 10) Tj /F 8 Tf 28 4 Td (6) Tj /F 12 Tf 5 -4 Td ( cells) Tj", "of 10⁶ cells"),
        ("(Total) Tj /F 7 Tf 0 -14 Td (25) Tj", "Total\n25"),
    ],
)
def test_a_pdf_s_numbers_never_change(operators, expected):
    assert read("a.pdf", build_pdf(operators)) == expected


def test_a_pdf_s_words_and_sentences_continue_across_lines_and_pages():
    pages = [
        "Report\nA well-known ﬁrm, Ander-\nsen, was well-\nknown in 1914-\n1918 "
        "to Anglo-\nSaxons and\n1",
        "Report\nto the far north-\n2",
        "Report\nern isles.\n3",
    ]
    expected = "A well-known firm, Andersen, was well-known in 1914-1918 to Anglo-Saxons and"
    assert join_pages(pages) == f"Report\n\n{expected}\fto the far northern\f isles.\n\n"


def test_a_pdf_opens_without_a_password_and_names_its_empty_pages():
    skipped = []
    assert read("a.pdf", build_pdf("(Rye) Tj", "", password=""), skipped).strip() == "Rye"
    assert "no text on page 2" in skipped[0]
    with pytest.raises(UserError, match="needs a password"):
        read("a.pdf", build_pdf("(Rye) Tj", password="secret"))


def test_oversized_and_unreadable_files_are_named():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", b" " * (markup.MARKUP_LIMIT + 1))
    for name, content, message in [
        ("a.docx", file.getvalue(), "bytes of markup"),
        ("a.html", "<div>" * 2000, "too deeply"),
        ("a.html", "<div>" * 1_000_000, "too deeply"),
        ("a.html", "<table>" + ("<tr>" + "<td rowspan=50 colspan=50>" * 500) * 2, "cells"),
        ("a.txt", "Rye".encode("utf-16"), "Save it as UTF-8"),
        ("a.txt", "Rye".encode("utf-16-le"), "Save it as UTF-8"),
    ]:
        with pytest.raises(UserError, match=f"{name}.*{message}"):
            read(name, content)


def test_a_passage_is_ranked_and_read_with_its_headings(reader):
    owned = "The team is led by {}. " + "It meets every week to plan and review its work. " * 4
    people = {"Payroll": "Ada Byrne", "Shipping": "Omar Reyes", "Catering": "Ines Falk"}
    text = "# Teams\n\n" + "".join(
        f"## {team}\n\n{MILL * 6}\n\n{owned.format(name)}\n\n" for team, name in people.items()
    )
    question = "Who leads the Shipping team?"
    assert Library({"a": text}).search(question)[0].headings == "# Teams\n\n# Shipping\n\n"
    answers = reader.ask(question, text, 9)
    assert next(filter(None, answers)).text == "Omar Reyes"
    assert all(answer.text == text[answer.start : answer.end] for answer in answers)


@pytest.mark.parametrize("question", ["Who is Will?", "who is will", "who kept the lighthuose"])
def test_stop_words_and_misspellings_find_their_passage(question):
    library = Library(dict(enumerate([*filler(40), "Will is the lighthouse keeper."])))
    assert library.search(question)[0].document == 40


@pytest.mark.parametrize("line", ["{}: {}", "- {} {}", "{}\t{}", "| {} | {} |"])
def test_no_answer_runs_from_one_item_into_the_next(reader, line):
    fields = {"Power": "650 W", "Weight": "3.1 kg", "Hose length": "180 cm"}
    text = "\n".join(line.format(*field) for field in fields.items())
    assert not any("\n" in answer.text for answer in reader.ask("What is the weight?", text, 20))
