"""python -m benchmarks.documents FILE: each reader's time and memory on a question file's text."""

import html
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import docx
import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from benchmarks.measure import describe_cpu, measure, print_table
from spanqa.data.questions import read_examples

PARAGRAPH_COUNTS = (100, 1000)
PARAGRAPHS_PER_PAGE = 4
READ = """import pathlib, sys
from spanqa.documents.readers import read_documents
read_documents([pathlib.Path(sys.argv[1])])"""


def write_documents(directory: Path, paragraphs: list[str]) -> None:
    (directory / "a.md").write_text("\n\n".join(paragraphs), "utf-8")
    markup = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs)
    (directory / "a.html").write_text(markup, "utf-8")
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    document.save(str(directory / "a.docx"))
    with matplotlib.rc_context({"pdf.use14corefonts": True}), PdfPages(directory / "a.pdf") as pdf:
        for first in range(0, len(paragraphs), PARAGRAPHS_PER_PAGE):
            text = " ".join(paragraphs[first : first + PARAGRAPHS_PER_PAGE])
            figure = Figure()
            figure.text(0, 0, textwrap.fill(text, 90), size=6, parse_math=False)
            pdf.savefig(figure)


def time_readers(question_file: Path) -> Iterator[list[str]]:
    contexts = dict.fromkeys(e.context for e in read_examples(question_file) if e.context.isascii())
    for count in PARAGRAPH_COUNTS:
        paragraphs = list(islice(cycle(contexts), count))
        word_count = sum(len(paragraph.split()) for paragraph in paragraphs)
        with tempfile.TemporaryDirectory() as directory:
            write_documents(Path(directory), paragraphs)
            for path in sorted(Path(directory).iterdir()):
                result = measure("-c", READ, path)
                figures = f"{result.seconds:.2f} s", f"{result.peak_bytes / 1e6:.0f} MB"
                yield [path.suffix, f"{word_count:,}", *figures]


if __name__ == "__main__":
    print_table(["Format", "Words", "Time", "Peak memory"], time_readers(Path(sys.argv[1])))
    print(f"\n{describe_cpu()}")
