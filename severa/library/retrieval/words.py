"""Text as retrieval sees it: words, how rare they are, and whether two short answers are the same."""

from __future__ import annotations

import math
import re
import string
import unicodedata
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def terms(text: str) -> list[str]:
    """
    >>> terms("Où est l'Eiffel-Turm?")
    ['où', 'est', 'l', 'eiffel', 'turm']
    """
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())


def average_idf(passages: int, frequencies: Sequence[int]) -> float:
    """`frequencies` has, for each term of a query, the number of passages that hold it."""
    if not (passages and frequencies):
        return 0.0
    return math.fsum(math.log(passages / max(frequency, 1)) for frequency in frequencies) / len(frequencies)


def same_answer(one: str, other: str) -> bool:
    """SQuAD's exact match: letter case, punctuation, spacing and English articles do not count."""
    return _bare(one) == _bare(other)


def _bare(answer: str) -> list[str]:
    words = answer.lower().translate(_NO_PUNCTUATION).split()
    return [word for word in words if word not in ("a", "an", "the")] or words or [answer.strip()]
