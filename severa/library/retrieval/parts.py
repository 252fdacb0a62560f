"""Takes a question apart without a language model. The rules are for English; other text stays whole."""

from __future__ import annotations

import re

from severa.library.retrieval.words import terms

_NAME = r"[A-Z0-9][\w'.&-]*(?: (?:(?:of|the|de) )*[A-Z0-9][\w'.&-]*)*"
_TWO_NAMES = re.compile(rf"\b({_NAME}),? (?:and|or) (?:the )?({_NAME})")
_MOST_NAMES = 12
_LONGEST = 2_000


def sides(question: str) -> list[str]:
    """A question about two named things, as one about each.

    >>> sides("Which is older, Port Elling or New Varn?")
    ['Which is older, Port Elling?', 'Which is older, New Varn?']
    """
    found = _TWO_NAMES.search(question[:_LONGEST], 1)
    return [question[: found.start()] + name + question[found.end() :] for name in found.groups()] if found else []


def next_hop(question: str, passage: str) -> str:
    """What the passage leaves of the question, and the names that it brings in.

    >>> next_hop("Where was the founder of Varn born?", "Varn had one founder, Ida Holt.")
    'where was the of born Ida Holt'
    """
    asked, told = set(terms(question)), set(terms(passage))
    names = dict.fromkeys(name.rstrip(".") for name in re.findall(rf"(?<=[^.] ){_NAME}", passage[:_LONGEST]))
    new = [name for name in names if not (asked.issuperset(terms(name)) or name.isdigit())]
    return " ".join([*(term for term in terms(question) if term not in told), *new[:_MOST_NAMES]])
