"""A `requires` or an `ensures` as it is checked at run time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import BOOL
from severa.lang.walk import walk
from severa.runtime.state import Compiled, State
from severa.runtime.values import Undecided, Undefined


@dataclass(frozen=True)
class Check:
    id: str
    """The name of the predicate that the clause calls, or else its text."""
    text: str
    error: str
    repair: bool
    test: Compiled
    note: bool = False
    """Whether a replay lists it apart from the breaches."""

    @staticmethod
    def of(written: t.Clause, core: t.Clause, test: Compiled) -> Check:
        text = " ".join(line.strip() for line in show(written).split("\n"))
        calls = (n.name for n in walk(core.condition) if isinstance(n, t.Call) and n.type == BOOL and not n.constant)
        return Check(next(calls, text), text, core.setting("error") or "", core.has("repair"), test, core.has("note"))

    @property
    def reason(self) -> str:
        """What a model is told when its sample breaks the clause."""
        return self.error or f"this must hold: {self.text}"

    def __str__(self) -> str:
        return f"`{self.text}` ({self.error})" if self.error else f"`{self.text}`"

    def holds(self, state: State, depth: int, args: Sequence[Any]) -> bool:
        """Raises `Undecided`. A clause that is undefined does not hold."""
        try:
            with state.budget():
                return bool(self.test(state, depth + 4, *args))
        except Undefined:
            return False


def first_broken(checks: Sequence[Check], owner: str, state: State, depth: int, args: Sequence[Any]) -> Check | None:
    """For clauses that are proved or trusted: one that cannot be decided is noted, and taken to hold."""
    for check in checks:
        try:
            if not check.holds(state, depth, args):
                return check
        except Undecided as why:
            state.trace.note(f"the clause `{check.text}` of `{owner}` was not checked, because {why}")
    return None
