"""A retriever with a model, and how the fine-tuned router is asked for one and names it."""

from __future__ import annotations

import re
from typing import NamedTuple

from severa.models.chat import Message, Prompt
from severa.models.routing.files import Settings

_LONGEST_QUERY = 500
_REPLY_TOKENS = 16


class Pair(NamedTuple):
    """Places in the router's lists, from 0."""

    tier: int
    effort: int


def pair_prompt(query: str) -> Prompt:
    """It is short and lists no choices: its length is the router's latency, and tuning teaches the rest."""
    return Prompt((Message("user", query[:_LONGEST_QUERY]),), _REPLY_TOKENS, sampling={"temperature": 0})


def pair_text(pair: Pair) -> str:
    """
    >>> pair_text(Pair(2, 0))
    'C1'
    """
    return f"{chr(ord('A') + pair.tier)}{pair.effort + 1}"


def read_pair(text: str, settings: Settings) -> Pair | None:
    if not (found := re.fullmatch(r"([A-Z]) ?([1-9])\.?", text.strip().upper())):
        return None
    pair = Pair(ord(found[1]) - ord("A"), int(found[2]) - 1)
    return pair if pair.tier < len(settings.retrievers) and pair.effort < len(settings.models) else None
