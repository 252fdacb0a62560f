"""Chooses among the proved candidates."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from severa.search.problem import Attempt


def best(attempts: Sequence[Attempt]) -> Attempt | None:
    """The lowest loss on held-out examples or, of those too close to it to tell apart, the planner's favourite."""
    pool = [attempt for attempt in attempts if attempt.proved]
    scored = [(a, a.scores) for a in pool if a.scores and math.isfinite(a.scores.loss)]
    if scored:
        lowest = min((scores for _, scores in scored), key=lambda scores: scores.loss)
        pool = [attempt for attempt, scores in scored if _is_close(scores.each, lowest.each)]
    return min(pool, key=lambda attempt: attempt.candidate.rank, default=None)


def _is_close(losses: Sequence[float], lowest: Sequence[float]) -> bool:
    gaps = [mine - theirs for mine, theirs in zip(losses, lowest, strict=True)]
    # The paired test alone would excuse one huge error, which widens the standard error as much as the mean.
    return statistics.fmean(gaps) <= min(2 * _standard_error(gaps), _standard_error(lowest))


def _standard_error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0
