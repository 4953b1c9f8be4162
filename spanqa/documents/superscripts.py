"""Raised and lowered digits, written so that they never join the number before them."""

import re

SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# What takes an exponent: a short number that is no price, a unit or a variable.
BASE = re.compile(r"(?<![\d$€£.,])\d{1,2}$|(?<![^\W\d])(?:[^\W\d]|[ckm]m|ft)$")


def format_superscript(before: str, raised: str) -> str:
    """An exponent stays with its base. A footnote mark becomes a word of its own."""
    if not re.search(r"\d", raised):
        return raised
    is_exponent = BASE.search(before[-8:]) and "[" not in raised
    return " " * (not is_exponent) + raised.strip("[]").translate(SUPERSCRIPTS)


def format_subscript(before: str, lowered: str) -> str:
    """People type CO2, so only the base of a number stays lowered."""
    return lowered.translate(SUBSCRIPTS) if before[-1:].isdigit() else lowered
