"""The formulas of length control: how redundant an answer is, what its length costs, and which checkpoint is kept."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from severa.learn.metrics import MetricValues, gave_up
from severa.learn.shorten.settings import LengthSettings


class ReasoningSize(NamedTuple):
    """The size of one correct answer: the nodes of its reasoning graph, and its tokens."""

    review_nodes: int
    nodes: int
    tokens: int


def redundancies(sizes: Sequence[ReasoningSize]) -> list[float]:
    """For each correct answer to one question, its share of review nodes plus its length over the mean length."""
    mean_tokens = fmean(size.tokens for size in sizes) or 1
    return [size.review_nodes / max(size.nodes, 1) + size.tokens / mean_tokens for size in sizes]


def preference_pair(sizes: Sequence[ReasoningSize]) -> tuple[int, int] | None:
    """The positions of the least and the most redundant answer. None if there is nothing between them."""
    scores = redundancies(sizes) if sizes else []
    if len(set(scores)) < 2:
        return None
    return scores.index(min(scores)), scores.index(max(scores))


def dpo_loss(margin: float, beta: float) -> tuple[float, float]:
    """DPO's loss for a pair, and how fast it falls as the margin grows.

    The margin is by how much more the policy favours the chosen answer than the reference does, in log-probability.
    """
    logit = beta * margin
    loss = max(-logit, 0) + math.log1p(math.exp(-abs(logit)))  # -log sigmoid(logit), in a form that cannot overflow
    return loss, -beta * math.expm1(-loss)


def length_penalties(correct: Sequence[bool], lengths: Sequence[int], settings: LengthSettings) -> list[float]:
    """The share of its credit that each rollout of a group loses. A wrong one loses nothing, and sets no standard."""
    shortest = min((length for right, length in zip(correct, lengths, strict=True) if right), default=0)
    relative_slack = settings.slack_share * shortest
    slack = min(settings.slack, relative_slack) if relative_slack else settings.slack
    free_length = max(shortest + slack, 1)
    penalties = []
    for right, length in zip(correct, lengths, strict=True):
        excess = max(length - free_length, 0) / free_length if right else 0.0
        penalties.append(min(settings.weight * excess**settings.power, settings.cap))
    return penalties


def is_better_checkpoint(new: MetricValues, best: MetricValues, start: MetricValues, top: MetricValues) -> bool:
    """Whether a validation beats the best so far.

    The shortest wins, of those that score no less than the start and cannot be told from the `top` scorer.
    """
    min_score = max(start["score"], top["score"] - 2 * top["score_error"])
    if new["score"] < min_score or gave_up(new, start):
        return False

    def rank(metrics: MetricValues) -> tuple[float, float]:
        return -metrics["reasoning_tokens"], metrics["score"]

    return best["score"] < min_score or rank(new) > rank(best)
