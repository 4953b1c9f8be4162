"""Plain operations on text. Nothing here imports NumPy."""

import re
import string

from spanqa.errors import require

QUESTION_LIMIT = 2000
ARTICLES = re.compile(r"\b(a|an|the)\b")
WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


def normalize(text: str) -> list[str]:
    """The words that count when answers are compared."""
    return ARTICLES.sub(" ", text.lower().translate(WITHOUT_PUNCTUATION)).split()


def truncate_text(text: str, limit: int = 16) -> str:
    return text[:limit] + "…" * (len(text) > limit)


def replace_control_characters(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return re.sub("[\x00-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def is_whole_unicode(text: str) -> bool:
    """JSON and Python can spell half of a surrogate pair, which spaCy and UTF-8 cannot hold."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def check_question(question: str, name: str = "The question") -> None:
    require(isinstance(question, str), f"{name} must be a string, not {type(question).__name__}.")
    require(
        len(question) <= QUESTION_LIMIT,
        f"{name} has {len(question):,} characters. Shorten it to {QUESTION_LIMIT:,}.",
    )
    require(question.strip(), f"{name} is blank. Ask something.")
    require(is_whole_unicode(question), f"{name} is not valid Unicode. Give it as UTF-8.")
