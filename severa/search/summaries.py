"""A candidate's one-line summary, kept true as its weights are fitted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from severa.models.numeric.weights import Weights
from severa.search.problem import Attempt, Candidate


@dataclass(frozen=True)
class FormulaCandidate(Candidate):
    """A candidate whose summary is a formula, and so shows constants that fitting changes."""

    wording: Callable[[Weights], str] = field(kw_only=True, compare=False)
    """The summary under any weights."""


def with_fitted_summary(attempt: Attempt) -> Attempt:
    """The attempt, with a summary that shows the constants in its own `weights`."""
    candidate = attempt.candidate
    if not isinstance(candidate, FormulaCandidate):
        return attempt
    return replace(attempt, candidate=replace(candidate, summary=candidate.wording(attempt.weights)))
