"""Text as retrieval sees it: its terms, how rare they are, and whether two short answers are the same.

It also takes a question apart without a language model. Those rules are for English; other text stays whole.
"""

from __future__ import annotations

import math
import re
import string
import unicodedata
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

# A run of capitalised words, such as "Bank of Varn".
_NAME = r"[A-Z0-9][\w'.&-]*(?: (?:(?:of|the|de) )*[A-Z0-9][\w'.&-]*)*"
_TWO_NAMES = re.compile(rf"\b({_NAME}),? (?:and|or) (?:the )?({_NAME})")
_NAME_WITHIN_SENTENCE = re.compile(rf"(?<=[^.] ){_NAME}")
_MAX_NEW_NAMES = 12
_MAX_SCANNED_LENGTH = 2_000


def terms(text: str) -> list[str]:
    """Return the words of a text, in lower case.

    >>> terms("Où est l'Eiffel-Turm?")
    ['où', 'est', 'l', 'eiffel', 'turm']
    """
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())


def average_idf(passages: int, frequencies: Sequence[int]) -> float:
    """Return the mean inverse document frequency of a query's terms, in a corpus of this many `passages`.

    `frequencies` has, for each term of a query, the number of passages that hold it.
    """
    if not (passages and frequencies):
        return 0.0
    return math.fsum(math.log(passages / max(frequency, 1)) for frequency in frequencies) / len(frequencies)


def same_answer(one: str, other: str) -> bool:
    """SQuAD's exact match: letter case, punctuation, spacing and English articles do not count."""
    return _answer_words(one) == _answer_words(other)


def _answer_words(answer: str) -> list[str]:
    """Normalize an answer. One made only of articles or punctuation keeps them, or all such would be equal."""
    words = answer.lower().translate(_NO_PUNCTUATION).split()
    content_words = [word for word in words if word not in ("a", "an", "the")]
    return content_words or words or [answer.strip()]


def comparison_sides(question: str) -> list[str]:
    """Split a question about two named things into one about each.

    >>> comparison_sides("Which is older, Port Elling or New Varn?")
    ['Which is older, Port Elling?', 'Which is older, New Varn?']
    """
    # The search starts after the first letter, which is a capital whether or not it begins a name.
    found = _TWO_NAMES.search(question[:_MAX_SCANNED_LENGTH], pos=1)
    if not found:
        return []
    before = question[: found.start()]
    after = question[found.end() :]
    return [before + name + after for name in found.groups()]


def next_hop(question: str, passage: str) -> str:
    """Return the query for a second hop: what a passage leaves of the question, and the names that it brings in.

    >>> next_hop("Where was the founder of Varn born?", "Varn had one founder, Ida Holt.")
    'where was the of born Ida Holt'
    """
    asked = set(terms(question))
    told = set(terms(passage))
    found = _NAME_WITHIN_SENTENCE.findall(passage[:_MAX_SCANNED_LENGTH])
    names = dict.fromkeys(name.rstrip(".") for name in found)  # an ordered set
    new = [name for name in names if not (asked.issuperset(terms(name)) or name.isdigit())]
    unanswered = [term for term in terms(question) if term not in told]
    return " ".join([*unanswered, *new[:_MAX_NEW_NAMES]])
