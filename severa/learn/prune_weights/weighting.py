"""From a reply's sentences and their causal scores to a weight for each of its tokens."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from severa.learn.prune_weights.settings import Settings
from severa.models.prompting.replies import CLOSE, OPEN

MOST_SENTENCES = 256
_FLOOR = 0.1
_LINE_END = rb"(?:\r?\n|\\n)"  # as it is, or within a string of JSON
_PARAGRAPH = re.compile(_LINE_END + rb"(?:[ \t]*" + _LINE_END + rb")+")
_SENTENCE = re.compile(_LINE_END + rb"+|[.!?](?=[ \t])|" + "\u3002|\uff01|\uff1f".encode())
_TAGS = re.compile(f"{OPEN}|{CLOSE}".encode())
"""Never a sentence alone: hiding one upsets the reply's form, and would outscore all that was said."""


def sentence_ends(pieces: Sequence[bytes]) -> list[int]:
    """After how many tokens, given as their bytes, each sentence ends. The last ends with the reply.

    The sentences are its paragraphs, if it has three or more. Otherwise they end at a full stop or a line's end.

    >>> sentence_ends([b"Two", b".", b" Three", b".\\n", b"5"])
    [2, 4, 5]
    """
    text, offsets = b"".join(pieces), list(accumulate(map(len, pieces)))
    for mark in (_PARAGRAPH, _SENTENCE):
        ends, start = [], 0
        for found in mark.finditer(text):
            last = bisect_left(offsets, found.end())
            if _TAGS.sub(b"", text[start : found.end()]).strip() and last + 1 < len(pieces):
                ends.append(last + 1)
                start = offsets[last]
        if len(ends) >= 2:
            break
    joined = math.ceil((len(ends) + 1) / MOST_SENTENCES)
    return [*ends[joined - 1 :: joined], len(pieces)]


def shares(raw: Sequence[float], temperature: float) -> list[float]:
    """Early sentences sway more tokens, so each score is taken less the mean of those before it. Then a softmax."""
    totals = [0.0, *accumulate(raw)]
    effects = [score - totals[k] / max(k, 1) for k, score in enumerate(raw)]
    top = max(effects)
    powers = [math.exp((effect - top) / temperature) for effect in effects]
    whole = math.fsum(powers)
    return [power / whole for power in powers]


def token_weights(ends: Sequence[int], raw: Sequence[float], right: bool, settings: Settings) -> list[float]:
    weights: list[float] = []
    for end, share in zip(ends, shares(raw, settings.softmax_temperature), strict=True):
        weight = 1 + settings.beta * share if right else max(_FLOOR, 1 - settings.gamma * share)
        weights += [weight] * (end - len(weights))
    return weights
