"""Checks a `requires` or an `ensures` at run time. It is true, false, or else `Undecided` is raised."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import BOOL
from severa.lang.walk import walk
from severa.runtime.facts import FactConstraint
from severa.runtime.state import Compiled, RunState
from severa.runtime.values import Undecided, Undefined

_FRAMES_OF_A_CHECK = 5
"""The Python frames between compiled code and a clause that is checked on its behalf."""


@dataclass(frozen=True)
class ClauseCheck:
    """One clause, compiled."""

    id: str
    """The name of the predicate that the clause calls, or else its text."""
    text: str
    error: str
    """Its `{:error}` text, if it has one."""
    repair: bool
    """Whether a sample that breaks it goes straight to the fallback."""
    test: Compiled
    note: bool = False
    """Whether a replay lists it apart from the breaches."""
    abstract: frozenset[str] = frozenset()
    """The abstract functions that it uses."""
    establish: Compiled | None = None
    """For such a clause of an extern's `ensures`: `test`, as it also records the facts that the clause gives."""

    @staticmethod
    def of(written: t.Clause, core: t.Clause, test: Compiled, abstract: frozenset[str]) -> ClauseCheck:
        """The check for a clause, given as it was written and in its core form."""
        text = " ".join(line.strip() for line in show(written).split("\n"))
        calls = (node for node in walk(core.condition) if isinstance(node, t.FunctionCall))
        predicates = (call.name for call in calls if call.type == BOOL and not call.constant)
        return ClauseCheck(
            id=next(predicates, text),
            text=text,
            error=core.setting("error") or "",
            repair=core.has("repair"),
            test=test,
            note=core.has("note"),
            abstract=abstract,
        )

    @property
    def reason(self) -> str:
        """What a model is told when its sample breaks the clause."""
        return self.error or f"this must hold: {self.text}"

    def __str__(self) -> str:
        return f"`{self.text}` ({self.error})" if self.error else f"`{self.text}`"

    def holds(self, state: RunState, depth: int, args: Sequence[Any]) -> bool:
        """Whether the clause is true of these values. One that is undefined is not. Raises `Undecided`."""
        return _is_true(self.test, state, depth, args)

    def follows(self, state: RunState, depth: int, args: Sequence[Any]) -> bool:
        """For a clause that is proved or trusted: whether it holds, given the facts that this run has established.

        An extern's `ensures` adds to those facts. Raises `Undecided`.
        """
        if not self.abstract:
            return _is_true(self.test, state, depth, args)
        holds = partial(self.holds, state, depth, args)
        # A proved clause must hold whatever the unknown facts are. A trusted one is where facts come from.
        if self.establish is None:
            with state.budget():
                return state.facts.imply(holds, self.abstract)
        try:
            with state.facts.choosing({}):
                return _is_true(self.establish, state, depth, args)
        except Undecided:
            # It is trusted all the same, so it limits which values the unknown facts can have.
            state.facts.constraints.append(FactConstraint(self.abstract, holds))
            raise


def first_broken(
    checks: Sequence[ClauseCheck], owner: str, state: RunState, depth: int, args: Sequence[Any]
) -> ClauseCheck | None:
    """The first of these clauses of `owner` that is false.

    It is for clauses that are proved or trusted: one that cannot be decided is noted in the trace, and taken to hold.
    """
    for check in checks:
        try:
            if not check.follows(state, depth, args):
                return check
        except Undecided as why:
            state.trace.note(f"the clause `{check.text}` of `{owner}` was not checked, because {why}")
    return None


def _is_true(test: Compiled, state: RunState, depth: int, args: Sequence[Any]) -> bool:
    try:
        with state.budget():
            return bool(test(state, depth + _FRAMES_OF_A_CHECK, *args))
    except Undefined:
        return False
