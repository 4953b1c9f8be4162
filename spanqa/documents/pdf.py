"""A PDF's text, joined across hyphenated line ends and pages."""

import math
import re
import unicodedata
from collections import Counter
from io import BytesIO
from typing import Any

from spanqa.documents.superscripts import format_subscript, format_superscript
from spanqa.errors import UserError

PAGE_BREAK = "\f"
MAX_SCRIPT_SCALE = 0.85  # Of a raised mark's font size, relative to its line's.
LIGATURE = re.compile("[\ufb00-\ufb06]")
BROKEN_WORD = re.compile(r"\b(\w++)([-\u00ad\u2010]) ?([\n\f])(\w+)")


def read_pdf_pages(content: bytes, name: str, size_limit: int) -> list[str]:
    """It stops once it has more than size_limit characters."""
    import pypdf

    pages, size = [], 0
    try:
        for page in pypdf.PdfReader(BytesIO(content)).pages:
            pages.append(_extract_text(page).replace(PAGE_BREAK, " ").strip())
            if (size := size + len(pages[-1])) > size_limit:
                break
    except pypdf.errors.FileNotDecryptedError:
        raise UserError(f"{name} needs a password. Save a copy without one.") from None
    except Exception as error:  # pypdf raises all kinds on a broken file.
        raise UserError(f"{name} is a damaged PDF ({error}).") from None
    return pages


def join_pages(pages: list[str]) -> str:
    """One PAGE_BREAK parts each from the next. Only the end of a sentence also ends a paragraph."""
    text = PAGE_BREAK.join(
        page + "\n\n" * page.endswith((".", "!", "?")) for page in _remove_running_lines(pages)
    )
    text = LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    words = set(re.findall(r"\w+(?:-\w+)?", BROKEN_WORD.sub(" ", text).lower()))

    def join_word(match: re.Match[str]) -> str:
        head, hyphen, line_end, tail = match.groups()
        is_compound = hyphen != "\u00ad" and (
            not (head.isalpha() and tail.islower() and tail.isalpha())
            or f"{head}-{tail}".lower() in words
            or ((head + tail).lower() not in words and {head.lower(), tail} <= words)
        )
        return head + "-" * is_compound + tail + line_end.strip("\n")

    # Odd fonts leave halves of characters, which become "?".
    return BROKEN_WORD.sub(join_word, text).encode(errors="replace").decode()


def _extract_text(page: Any) -> str:
    """pypdf ends a run of text where the font changes, so a small raised mark is its own run."""
    parts, rise, line_size, baseline = [""], 0.0, 0.0, 0.0
    rise_when_shown = 0.0

    def visit_operator(operator: bytes, operands: list[Any], *_: object) -> None:
        nonlocal rise, rise_when_shown
        if operator == b"Ts":
            rise = float(operands[0])
        elif operator in (b"Tj", b"TJ"):
            rise_when_shown = rise

    def visit_text(text: str, matrix: Any, text_matrix: Any, _: object, font_size: float) -> None:
        nonlocal line_size, baseline
        size = font_size * math.hypot(*matrix[2:4]) * math.hypot(*text_matrix[2:4])
        height = text_matrix[5] * matrix[3] + matrix[5] + rise_when_shown
        is_small = size < MAX_SCRIPT_SCALE * line_size
        is_script = is_small and 0 < abs(height - baseline) < 0.7 * line_size
        if is_script and (mark := re.fullmatch(r"\s*([-−+]?\d[\d,]*)(\s*)", text)):
            before = "".join(parts).rstrip()
            formatter = format_superscript if height > baseline else format_subscript
            parts[:] = before, formatter(before, mark[1]) + mark[2].replace("\n", " ")
        else:
            parts.append(text)
            line_size, baseline = (size, height) if text.strip() else (line_size, baseline)

    page.extract_text(visitor_operand_before=visit_operator, visitor_text=visit_text)
    return "".join(parts)


def _remove_running_lines(pages: list[str]) -> list[str]:
    """Headers, footers and page numbers would cut sentences. One copy of each goes on page 1."""

    def get_key(line: str, index: int) -> str:
        return re.sub(rf"\b{index + 1}\b", "#", line.strip())

    page_lines = [page.split("\n") for page in pages]
    counts = Counter(
        key
        for index, lines in enumerate(page_lines)
        for key in {get_key(line, index) for line in (*lines[:2], *lines[-2:])}
    )
    removed: dict[str, str] = {}
    for index, lines in enumerate(page_lines):
        for edge in (0, 0, -1, -1):
            key = get_key(lines[edge], index) if len(lines) > 1 else ""
            if key and counts[key] >= max(2, len(pages) / 2):
                removed.setdefault(key, lines.pop(edge))
    titles = [f"{line}\n" for line in removed.values() if not line.strip().isdigit()]
    return ["\n".join(titles * (index == 0) + lines) for index, lines in enumerate(page_lines)]
