"""Cuts text into clauses and words, in any script."""

from __future__ import annotations

import re
import unicodedata

_MARKS = "\u0300-\u036f\u064b-\u0652\u0900-\u0963\u0981-\u09cd\u0e31-\u0e4e"
"""The vowel signs and accents of the scripts that have phrases here. `\\w` does not take them."""
_UNSPACED = "\u0e01-\u0e4e\u3041-\u30fa\u30fc\u4e00-\u9fff\U0001f44c\U0001f44d\U0001f44e\u2705\u274c"
"""Thai, Japanese and Chinese put no spaces between words, so each character is one. So is a thumb, tick or cross."""
_LETTERS = rf"(?:(?![{_UNSPACED}_])[\w{_MARKS}])+"
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:(?:'|(?<=\d)[.,:](?=\d)){_LETTERS})*")
# A semicolon after a Greek word is a question mark.
_PAUSE = re.compile(r"(?:[.,:](?!\d)|(?<!\d)[.,:]|(?<![\u0370-\u03ff ]);|(?<!\w)-|-(?!\w)|[!¡()\n\u2013—。、،।])+")
_DECORATION = re.compile(r"[\s*_\"'“”«»#$€£\-\ufe0f\U0001f3fb-\U0001f3ff🙂😊😀🙏]*")


def words_of(text: str) -> list[str]:
    """Return the words, in lower case and without punctuation.

    >>> words_of("That\\u2019s gift_card_12: $8.50, 是的")
    ["that's", 'gift', 'card', '12', '8.50', '是', '的']
    """
    return _WORD.findall(_folded(text))


def clauses_of(text: str) -> list[list[str]] | None:
    """Return the words between pauses, or None if there is a sign that may carry meaning, such as a question mark."""
    parts = _PAUSE.split(_folded(text))
    if not all(_DECORATION.fullmatch(_WORD.sub("", part)) for part in parts):
        return None
    return [words for part in parts if (words := _WORD.findall(part))]


def _folded(text: str) -> str:
    """In lower case, with one kind of apostrophe and hyphen, and no invisible character that could split a word."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").replace("\u2010", "-")
    return "".join(c for c in text if unicodedata.category(c) != "Cf")
