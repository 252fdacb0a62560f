"""The formulas: how redundant an answer is, what its length costs, and which checkpoint is kept."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from severa.learn.metrics import MetricValues, gave_up
from severa.learn.shorten.settings import LengthSettings


class Shape(NamedTuple):
    """Of the reasoning in one correct answer."""

    review_nodes: int
    nodes: int
    tokens: int


def redundancies(shapes: Sequence[Shape]) -> list[float]:
    """For the correct answers to one question."""
    mean = fmean(shape.tokens for shape in shapes) or 1
    return [shape.review_nodes / max(shape.nodes, 1) + shape.tokens / mean for shape in shapes]


def pair(shapes: Sequence[Shape]) -> tuple[int, int] | None:
    """The places of the answer to choose and the one to reject, unless there is nothing between them."""
    scores = redundancies(shapes) if shapes else []
    return (scores.index(min(scores)), scores.index(max(scores))) if len(set(scores)) > 1 else None


def preference(margin: float, beta: float) -> tuple[float, float]:
    """DPO's loss for a pair, and how fast it falls as the margin grows.

    The margin is by how much more the policy favours the chosen answer than the reference does, in log-probability.
    """
    logit = beta * margin
    loss = max(-logit, 0) + math.log1p(math.exp(-abs(logit)))
    return loss, -beta * math.expm1(-loss)


def penalties(correct: Sequence[bool], lengths: Sequence[int], settings: LengthSettings) -> list[float]:
    """The share of its reward that each run of a group loses. A wrong one loses nothing, and sets no standard."""
    shortest = min((length for right, length in zip(correct, lengths, strict=True) if right), default=0)
    free = max(shortest + min(settings.slack, settings.slack_share * shortest or math.inf), 1)
    excesses = [max(length - free, 0) / free * right for right, length in zip(correct, lengths, strict=True)]
    return [min(settings.weight * excess**settings.power, settings.cap) for excess in excesses]


def is_better(new: MetricValues, best: MetricValues, start: MetricValues, top: MetricValues) -> bool:
    """The shortest wins, of those that score no less than the start and cannot be told from the `top` scorer."""
    bar = max(start["score"], top["score"] - 2 * top["score_error"])
    if new["score"] < bar or gave_up(new, start):
        return False

    def rank(found: MetricValues) -> tuple[float, float]:
        return -found["reasoning_tokens"], found["score"]

    return best["score"] < bar or rank(new) > rank(best)
