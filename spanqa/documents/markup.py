"""HTML, Markdown and Word files as the text that a person sees.

All three go through HTML. Headings become "# Title", and list items and table rows "- …" lines.
"""

import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from itertools import accumulate
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from spanqa.data.files import decode_text
from spanqa.data.text import truncate_text
from spanqa.documents.superscripts import format_subscript, format_superscript
from spanqa.errors import UserError, require

MARKUP_LIMIT = 10_000_000
MAX_LABEL_LENGTH, MAX_SPAN, MAX_CELLS, MAX_DEPTH = 200, 50, 1_000_000, 5000
INVISIBLE = {
    "head",
    "iframe",
    "noscript",
    "script",
    "select",
    "style",
    "svg",
    "template",
    "-comment",
}
BLOCKS = re.compile(
    "address|article|aside|blockquote|caption|details|div|d[ldt]|fieldset|figcaption|figure|footer"
    "|form|header|hr|main|nav|p|section|summary|t[rdh]|[ou]l"
)
CONTAINER_TAG = re.compile(r"<(/?)(?:article|blockquote|div|nav|section|[dou]l)\b", re.IGNORECASE)
HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


def check_markup_size(size: int, name: str) -> None:
    require(size <= MARKUP_LIMIT, f"{name} has over {MARKUP_LIMIT:,} bytes of markup. Split it.")


def read_html(content: bytes, name: str) -> str:
    check_markup_size(len(content), name)
    return render_html(decode_text(content, name), name)


def read_markdown(content: bytes, name: str) -> str:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.footnote import footnote_plugin
    from mdit_py_plugins.front_matter import front_matter_plugin

    check_markup_size(len(content), name)
    parser = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])
    parser.use(front_matter_plugin).use(footnote_plugin)
    return render_html(parser.render(decode_text(content, name)), name)


def read_docx(content: bytes, name: str) -> str:
    import mammoth

    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:  # It reads no more than is declared.
            parts = [
                part for part in archive.filelist if not part.filename.startswith("word/media/")
            ]
        check_markup_size(sum(part.file_size for part in parts), name)
        result = mammoth.convert_to_html(
            BytesIO(content), convert_image=lambda _: [], style_map="p.Title => h1:fresh"
        )
    except UserError:
        raise
    except Exception as error:  # zipfile's, the XML parser's and mammoth's have no common base.
        raise UserError(f"{name} is a damaged or locked Word file ({error}).") from None
    return render_html(result.value, name)


def render_html(html: str, name: str) -> str:
    too_deep = f"{name} nests its elements too deeply. Save it as text."
    # The parser's time grows with the square of the depth.
    depths = accumulate(-1 if slash else 1 for slash in CONTAINER_TAG.findall(html))
    require(max(depths, default=0) <= MAX_DEPTH, too_deep)
    try:
        text = _render_children(LexborHTMLParser(html).root)
    except RecursionError:
        raise UserError(too_deep) from None
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.strip, text.split("\n")))).strip()


def _iterate_visible(parent: Any) -> Iterator[LexborNode]:
    for node in parent.iter(include_text=True):
        attributes = node.attributes if node.is_element_node else {}
        is_hidden = "hidden" in attributes or HIDDEN_STYLE.search(attributes.get("style") or "")
        if node.tag not in INVISIBLE and not is_hidden:
            yield node


def _render_children(parent: Any) -> str:
    parts, item_count = [""], 0
    for node in _iterate_visible(parent):
        if node.tag in ("sup", "sub"):
            formatter = format_superscript if node.tag == "sup" else format_subscript
            text = formatter("".join(parts[-3:]), _render_line(node))
        elif node.tag == "li":
            start = parent.attributes.get("start") or ""
            number, item_count = (
                (int(start) if start.isdecimal() else 1) + item_count,
                item_count + 1,
            )
            lines = filter(str.strip, _render_children(node).strip().split("\n"))
            text = (f"{number}. " if parent.tag == "ol" else "- ") + "\n".join(lines) + "\n"
        else:
            text = _render_node(node)
        parts.append(text.lstrip(" ") if parts[-1].endswith((" ", "\n")) else text)
    return "".join(parts)


def _render_line(node: LexborNode) -> str:
    """The blocks inside it are parted by commas."""
    return ", ".join(filter(None, map(str.strip, _render_children(node).split("\n"))))


def _render_node(node: LexborNode) -> str:
    tag = node.tag or ""
    if node.is_text_node:
        return re.sub(r"\s+", " ", node.text_content or "").replace("\N{SOFT HYPHEN}", "")
    if tag == "br":
        return "\n"
    if tag == "pre":  # A comment in code would pass for a heading.
        return "\n\n" + re.sub(r"(?m)^[ \t]*(#+) ", "\\1\N{NO-BREAK SPACE}", node.text()) + "\n\n"
    if tag == "table":
        return f"\n\n{_render_table(node)}\n\n"
    if re.fullmatch("h[1-6]", tag):
        return f"\n\n{'#' * int(tag[1])} {_render_line(node)}\n\n"
    return f"\n\n{_render_children(node)}\n\n" if BLOCKS.fullmatch(tag) else _render_children(node)


def _render_table(table: LexborNode) -> str:
    """One line a row, in which each cell follows its column's heading."""
    sections = list(_iterate_visible(table))
    rows = [
        [cell for cell in _iterate_visible(row) if cell.tag in ("td", "th")]
        for section in sections
        for row in _iterate_visible(section)
        if row.tag == "tr"
    ]
    if len(rows) < 2 or table.css_first("table table, h1, h2, h3") not in (None, table):
        return _render_children(table)  # It lays out a page.
    grid = _expand_spans(rows)
    # Word seldom marks its header row.
    has_header = all(cell.tag == "th" for cell in rows[0]) or (
        len(grid[0]) > 2
        and not any(re.fullmatch(r"[^a-zA-Z]*\d[^a-zA-Z]*", c) for c in grid[0][1:])
    )
    labels = [truncate_text(cell, MAX_LABEL_LENGTH) for cell in grid.pop(0)] if has_header else []
    lines = [_render_line(section) for section in sections if section.tag == "caption"]
    size = 0
    for cells in grid:
        pairs = zip([*labels, *[""] * len(cells)], cells, strict=False)
        fields = [f"{label}: {cell}" if label else cell for label, cell in pairs if cell]
        lines.append("- " + ("; " if labels or len(fields) > 2 else ": ").join(fields))
        check_markup_size(size := size + len(lines[-1]), "A table")
    return "\n".join(lines)


def _expand_spans(rows: list[list[LexborNode]]) -> list[list[str]]:
    """A merged cell is repeated down its rows, and along its columns in the first row."""
    grid: list[dict[int, str]] = [{} for _ in rows]
    cell_count = 0
    for index, cells in enumerate(rows):
        column = 0
        for cell in cells:
            while column in grid[index]:
                column += 1
            spans = (cell.attributes.get(name) or "" for name in ("rowspan", "colspan"))
            height, width = (min(int(s[:4]) or 1, MAX_SPAN) if s.isdecimal() else 1 for s in spans)
            cell_count += height * width
            require(cell_count <= MAX_CELLS, f"A table has over {MAX_CELLS:,} cells. Split it.")
            text = _render_line(cell)
            for row in grid[index : index + height]:
                row |= {column + i: text * (not i or not index) for i in range(width)}
    return [[row.get(column, "") for column in range(max(row, default=-1) + 1)] for row in grid]
