"""A run's first error: which of several findings it is, and how runs rank by it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

Kind = Literal[
    "breach", "wrong write", "fallback", "error", "missing write", "wrong answer", "unfinished", "judged", "unreadable"
]

_AT_THE_END = ("missing write", "wrong answer", "unfinished")
_LONGEST = 600


@dataclass(frozen=True)
class FirstError:
    step: int | None
    """From 0: a message's position in a conversation, or else a guard call's in the trace. The result comes last.

    None if the only finding is that a judge's verdict could not be read.
    """
    kind: Kind
    reason: str
    """It holds nothing of the expected answer, and nor does `str()`, so both may go into a prompt."""
    expected: str = ""
    """What should have been done. This gives the answer away."""
    site: str = ""
    """The call site that made the step, where that is known."""
    later: tuple[int, ...] = ()
    """The other steps that were found wrong."""
    recovered: bool = False
    """Whether a later step undid it."""
    note: str = ""

    @property
    def evidence(self) -> Literal["exact", "judged"]:
        return "judged" if self.kind in ("judged", "unreadable") else "exact"

    @property
    def settled(self) -> bool:
        """Whether it leaves a judge nothing to find. What shows only at the end had its cause at some earlier step."""
        return not (self.recovered or self.kind in _AT_THE_END)

    @property
    def flagged(self) -> tuple[int, ...]:
        return () if self.step is None else (self.step, *self.later)

    def noting(self, text: str) -> FirstError:
        return replace(self, note="; ".join(filter(None, [self.note, text])))

    def to_json(self) -> dict[str, Any]:
        return {"step": self.step, "evidence": self.evidence, **vars(self), "later": list(self.later)}

    def text(self, *, expected: bool = False) -> str:
        """One line. With `expected`, it gives the answer away."""
        site = f" at {self.site}" * bool(self.site)
        place = "no step named" if self.step is None else f"step {self.step}{site} ({self.evidence})"
        parts = [self.reason, f"expected {self.expected}" * bool(expected and self.expected), self.note]
        return f"{place}: " + "; ".join(one_line(part, _LONGEST) for part in parts if part)

    def __str__(self) -> str:
        return self.text()


def earliest(found: Iterable[FirstError | None]) -> FirstError | None:
    """The first that lasted, or else the first. At one step, the one that is listed first."""
    errors = sorted(filter(None, found), key=lambda error: (not error.settled, error.recovered, error.step))
    if not errors:
        return None
    steps = {error.step or 0 for error in errors if error.kind not in _AT_THE_END}
    first = replace(errors[0], later=tuple(sorted(step for step in steps if step > (errors[0].step or 0))))
    undone = [error.step for error in errors[1:] if error.recovered and (error.step or 0) < (first.step or 0)]
    return first.noting(f"an earlier wrong write, at step {undone[0]}, was undone") if undone else first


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


def one_line(text: str, length: int) -> str:
    """With nothing in it that a terminal would act on."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text[:length])
    return " ".join(shown.split()) + "..." * (len(text) > length)
