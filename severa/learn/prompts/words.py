"""Text as words, so that two texts can be compared whatever their case, punctuation and way of writing numbers."""

from __future__ import annotations

import re
import unicodedata

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, Japanese and Chinese, in which each character counts as a word."""
_EMAIL = r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)*+"
_NUMBER = r"(?:\d{1,3}(?:,\d{3})++|\d++)(?:\.\d++)?(?!\w)"
_WORD = re.compile(rf"[{_UNSPACED}]|{_EMAIL}|(?P<number>{_NUMBER})|[^\W{_UNSPACED}]++")
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")

_PLAIN = """
a about after all also an and any are as at be been before but by can could did do does for from had has have he her
his how i if in into is it its just me more my no not of on one only or our please she should so some than that the
their them then there these they this to up us was we were what when where which who why will with would you your
"""
PLAIN_WORDS = frozenset(_PLAIN.split())


def words(text: str) -> list[str]:
    """
    >>> words("Refund $1,200.50 to Ann@Example.com, order #W12.")
    ['refund', '1200.5', 'to', 'ann@example.com', 'order', 'w12']
    """
    visible = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return [_number(found[0]) if found["number"] else found[0] for found in _WORD.finditer(visible.casefold())]


def phrase(text: str) -> str:
    """Its words with a space on either side of each, so that `in` finds only whole words."""
    return f" {' '.join(words(text))} "


def names(text: str) -> set[str]:
    """The words that have a digit, or a capital though they open no sentence."""
    capitalised = words(" ".join(_NAME.findall(text)))
    return {*capitalised, *(word for word in words(text) if re.search(r"[\d@]", word))}


def is_number(word: str) -> bool:
    return re.fullmatch(r"[\d.]+", word) is not None


def is_identifier(word: str, digits: int) -> bool:
    """An email, a mix of letters and digits, or a number of at least so many."""
    return len(word) >= digits if is_number(word) else re.search(r"[\d@]", word) is not None


def _number(text: str) -> str:
    plain = text.replace(",", "")
    return plain.rstrip("0").removesuffix(".") if "." in plain else plain
