"""A run's first error: which of several findings it is, and how runs rank by it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from severa.rollouts.first_errors import FirstError as FirstError  # MOVED
from severa.rollouts.first_errors import one_line as one_line  # MOVED


def earliest(found: Iterable[FirstError | None]) -> FirstError | None:
    """The first that lasted, or else the first. At one step, the one that is listed first."""
    errors = sorted(filter(None, found), key=lambda error: (not error.settled, error.recovered, error.step))
    if not errors:
        return None
    steps = {error.step or 0 for error in errors if not error.seen_at_end}
    first = replace(errors[0], later=tuple(sorted(step for step in steps if step > (errors[0].step or 0))))
    undone = [error.step for error in errors[1:] if error.recovered and (error.step or 0) < (first.step or 0)]
    return first.with_note(f"an earlier wrong write, at step {undone[0]}, was undone") if undone else first


def rank(errors: Sequence[FirstError | None]) -> list[int]:
    """The places of several runs of one task, best first. Ties keep their order.

    Clean runs lead; then those that recovered; then those with the fewest wrong steps, and the latest first one. A run
    without a readable verdict comes last.

    >>> rank([FirstError(2, "judged", ""), None, FirstError(5, "judged", "")])
    [1, 2, 0]
    """

    def badness(error: FirstError | None) -> tuple[float, ...]:
        if error is None:
            return ()
        return (math.inf,) if error.step is None else (not error.recovered, len(error.later), -error.step)

    return sorted(range(len(errors)), key=lambda place: badness(errors[place]))
