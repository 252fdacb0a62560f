"""Chooses among the proved candidates. One that a planner model wrote must earn its place over the built-in one."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence

from severa.rollouts.metrics import Scores
from severa.search.problem import SearchAttempt

_RESPONSIVE_ENOUGH = 0.75
"""The share of the built-in candidate's responsiveness that a planner model's must reach."""


def best(attempts: Sequence[SearchAttempt], responsiveness: Callable[[SearchAttempt], float]) -> SearchAttempt | None:
    """The proved attempt with the lowest held-out loss or, of those too close to tell apart, the planners' favourite.

    Where there are no scores to go by, a planner model's candidate wins if it is responsive enough.
    """
    proved = sorted((attempt for attempt in attempts if attempt.proved), key=_preference)
    if not proved:
        return None
    favourite = proved[0]

    scored = leaders(proved, len(proved))
    lowest = scored[0].scores if scored else None
    # A favourite that could not be scored, for want of its model, is beaten only by one that makes no mistake.
    is_flawless = lowest is not None and not any(lowest.each)
    if lowest and (favourite.scores or is_flawless):
        tied = [attempt for attempt in scored if attempt.scores and _is_tied(attempt.scores, lowest)]
        return min(tied, key=_preference)

    written = [attempt for attempt in proved if attempt.candidate.written_by_model]
    challenger = max(written, key=responsiveness, default=None)
    if challenger and responsiveness(challenger) >= _RESPONSIVE_ENOUGH * responsiveness(favourite):
        return challenger
    return favourite


def leaders(attempts: Sequence[SearchAttempt], count: int) -> list[SearchAttempt]:
    """The distinct proved programs with the fewest errors and then the lowest held-out loss, best first."""
    # In reverse, so that a text which was proposed again is represented by its first attempt.
    distinct = {attempt.candidate.text: attempt for attempt in reversed(attempts) if attempt.proved and attempt.scores}
    return sorted(distinct.values(), key=_errors_and_loss)[:count]


def _errors_and_loss(attempt: SearchAttempt) -> tuple[int, float]:
    assert attempt.scores is not None
    return attempt.scores.errors, attempt.scores.loss


def _preference(attempt: SearchAttempt) -> tuple[bool, float]:
    """A built-in planner's candidates come first, in its own order."""
    return attempt.candidate.written_by_model, attempt.candidate.rank


def _is_tied(scores: Scores, lowest: Scores) -> bool:
    """Whether a loss is within the noise of the lowest, by a paired test and by the one-standard-error rule."""
    if scores.errors != lowest.errors:
        return False
    differences = [loss - other for loss, other in zip(scores.each, lowest.each, strict=True)]
    # The paired test alone would excuse one huge error, which widens the standard error as much as the mean.
    noise = min(2 * _standard_error(differences), _standard_error(lowest.each))
    return statistics.fmean(differences) <= noise


def _standard_error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0
