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
    """The positions of the least and the most redundant answer. None if all are equally redundant."""
    scores = redundancies(sizes) if sizes else []
    if len(set(scores)) < 2:
        return None
    return scores.index(min(scores)), scores.index(max(scores))


def dpo_loss(margin: float, beta: float) -> tuple[float, float]:
    """DPO's loss for a pair, and its slope: how fast it falls as the margin grows.

    The margin is by how much more the policy favours the chosen answer than the reference does, in log-probability.

        loss = -log sigmoid(beta * margin)
        slope = -d loss / d margin = beta * (1 - sigmoid(beta * margin)) = beta * (1 - exp(-loss))
    """
    logit = beta * margin
    loss = max(-logit, 0) + math.log1p(math.exp(-abs(logit)))  # softplus(-logit), in a form that cannot overflow
    slope = -beta * math.expm1(-loss)
    return loss, slope


def length_penalties(correct: Sequence[bool], lengths: Sequence[int], settings: LengthSettings) -> list[float]:
    """The share of its credit that each rollout of a group loses (arXiv 2604.05643).

    With L its length, and L* that of the shortest correct rollout:

        penalty = min(cap, weight * (max(L - L* - slack, 0) / (L* + slack)) ^ power)

    A wrong rollout loses nothing, and does not count as the shortest.

    >>> length_penalties([True, True, False], [100, 220, 50], LengthSettings(weight=0.1, slack=10))
    [0.0, 0.1, 0.0]
    """
    correct_lengths = [length for right, length in zip(correct, lengths, strict=True) if right]
    shortest = min(correct_lengths, default=0)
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

    The shortest wins, of those that score no less than the start and are within two standard errors of the `top`.
    """
    min_score = max(start["score"], top["score"] - 2 * top["score_error"])
    if new["score"] < min_score or gave_up(new, start):
        return False

    def rank(metrics: MetricValues) -> tuple[float, float]:
        return -metrics["reasoning_tokens"], metrics["score"]

    # The best so far may have fallen below the bar, which rises with the top score.
    return best["score"] < min_score or rank(new) > rank(best)
