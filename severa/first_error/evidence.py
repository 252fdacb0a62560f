"""Weighs the evidence about a run: which of its errors is the first, what a judge may add, and how runs rank."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from severa.conversations.run_text import RunText
from severa.first_error.judges import Judge
from severa.rollouts.first_errors import FirstError


@dataclass(frozen=True)
class RunEvidence:
    """What is known of a run before any judge has seen it."""

    exact: FirstError | None
    """Its first error by exact evidence: the contract, the guards and the environment's state."""
    text: Callable[[], RunText]
    """Writes the run out for a judge. Most runs never need that."""
    unchecked: str = ""
    """Why its writes could not be checked, if they could not."""

    @property
    def needs_judge(self) -> bool:
        """Whether a judge could still find something."""
        return not (self.exact and self.exact.settled)

    def first_error(self, judge: Judge | None) -> FirstError | None:
        """Combine the exact evidence with the judge's verdict, which counts only if it names an earlier step."""
        exact = self.exact
        judged = judge(self.text()) if judge and self.needs_judge else None
        if exact is None or judged is None:
            return exact or judged
        if judged.step is None:
            return exact.with_note(judged.reason)
        if judged.step > _step(exact):
            return exact
        if judged.step == exact.step:
            return exact.with_note(f"the judge agrees: {judged.reason}")
        return replace(judged, expected=exact.expected).with_note(f"exact, at step {exact.step}: {exact.reason}")


def earliest(found: Iterable[FirstError | None]) -> FirstError | None:
    """Return the first error that lasted, or else the first. Of several at one step, the one that is listed first."""
    errors = sorted(filter(None, found), key=lambda error: (not error.settled, error.recovered, error.step))
    if not errors:
        return None
    first, *others = errors
    later = {_step(error) for error in others if not error.seen_at_end and _step(error) > _step(first)}
    first = replace(first, later=tuple(sorted(later)))
    undone = [error for error in others if error.recovered and _step(error) < _step(first)]
    if undone:
        return first.with_note(f"an earlier wrong write, at step {undone[0].step}, was undone")
    return first


def rank(errors: Sequence[FirstError | None]) -> list[int]:
    """Order several runs of one task by their first errors, and return their positions, best first.

    Clean runs lead; then those that recovered; then those with the fewest wrong steps, and the latest first one. A run
    without a readable verdict comes last. Ties keep their order.

    >>> rank([FirstError(2, "judged", ""), None, FirstError(5, "judged", "")])
    [1, 2, 0]
    """

    def badness(error: FirstError | None) -> tuple[float, ...]:
        if error is None:
            return ()
        if error.step is None:
            return (math.inf,)
        return not error.recovered, len(error.later), -error.step

    return sorted(range(len(errors)), key=lambda position: badness(errors[position]))


def breach_reason(rules: Iterable[str]) -> str:
    """Word the `reason` of a step that broke these rules."""
    return "it broke " + " and ".join(f"`{rule}`" for rule in dict.fromkeys(rules))


def _step(error: FirstError) -> int:
    """Exact evidence always names a step. Only an unreadable verdict does not."""
    return error.step or 0
