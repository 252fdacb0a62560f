"""Cuts text into clauses and words, in any script."""

from __future__ import annotations

import re
import unicodedata

_MARKS = "\u0300-\u036f\u064b-\u0652\u0900-\u0963\u0981-\u09cd\u0e31-\u0e4e"
"""The vowel signs and accents of the scripts that have phrases here. `\\w` does not take them."""
_UNSPACED = "\u0e01-\u0e4e\u3041-\u30fa\u30fc\u4e00-\u9fff\U0001f44c\U0001f44d\U0001f44e\u2705\u274c"
"""Thai, Japanese and Chinese put no spaces between words, so each character is one. So is a thumb, tick or cross."""
_LETTERS = rf"(?:(?![{_UNSPACED}_])[\w{_MARKS}])+"
# An apostrophe does not end a word, and neither does the punctuation inside a number such as 8.50 or 10:30.
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:(?:'|(?<=\d)[.,:](?=\d)){_LETTERS})*")
# What ends a clause. A semicolon after a Greek word does not, as it is a question mark.
_PAUSE = re.compile(r"(?:[.,:](?!\d)|(?<!\d)[.,:]|(?<![\u0370-\u03ff ]);|(?<!\w)-|-(?!\w)|[!¡()\n\u2013—。、،।])+")
# What may stand between words and changes no meaning: Markdown, quotes, currency signs, skin tones and friendly emoji.
_DECORATION = re.compile(r"[\s*_\"'“”«»#$€£\-\ufe0f\U0001f3fb-\U0001f3ff🙂😊😀🙏]*")


def words_of(text: str) -> list[str]:
    """Return the words, in lower case and without punctuation.

    >>> words_of("That\\u2019s gift_card_12: $8.50, 是的")
    ["that's", 'gift', 'card', '12', '8.50', '是', '的']
    """
    return _WORD.findall(_normalized(text))


def clauses_of(text: str) -> list[list[str]] | None:
    """Return the words between pauses, or None if there is a sign that may carry meaning, such as a question mark.

    >>> clauses_of("**Yes**, go ahead!"), clauses_of("Yes?")
    ([['yes'], ['go', 'ahead']], None)
    """
    clauses = []
    for part in _PAUSE.split(_normalized(text)):
        between_words = _WORD.sub("", part)
        if not _DECORATION.fullmatch(between_words):
            return None
        words = _WORD.findall(part)
        if words:
            clauses.append(words)
    return clauses


def _normalized(text: str) -> str:
    """Return the text in lower case, with one kind of apostrophe and hyphen, and no invisible character."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = text.replace("\u2019", "'").replace("\u2010", "-")
    # A format character, such as a zero-width space, could split a word.
    return "".join(character for character in text if unicodedata.category(character) != "Cf")
