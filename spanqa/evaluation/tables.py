"""Tables of text as Markdown, CSV or LaTeX. The first row is the header."""

import csv
import io
import re
from collections.abc import Sequence

Table = Sequence[Sequence[str]]

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\^{}", "[": "{[}"}
    | {"*": "{*}", "±": r"$\pm$"}
)


def format_markdown(table: Table) -> str:
    rows = [[re.sub(r"[\\|*`<\[]", r"\\\g<0>", cell) for cell in row] for row in table]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def format_csv(table: Table) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    text = io.StringIO()
    rows = ([re.sub(r"^(?=[=+@-])(?!-[\d.]+$)", "'", cell) for cell in row] for row in table)
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().rstrip("\n")


def format_latex(table: Table) -> str:
    header, *rows = (" & ".join(c.translate(LATEX_ESCAPES) for c in row) + r" \\" for row in table)
    opening = rf"\begin{{tabular}}{{{'l' * len(table[0])}}}"
    return "\n".join([opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])
