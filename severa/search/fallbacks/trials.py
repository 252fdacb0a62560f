"""Runs terms on test cases and asks Z3 about them, within a time limit. This only weeds: nothing here is a proof."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

from severa.analysis import generate
from severa.analysis.witness import satisfy
from severa.errors import ContractError, ExternError
from severa.lang import tree as t
from severa.lang.walk import variable
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.values import Undecided, Undefined
from severa.search.fallbacks.defined import defined
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.samples import Sampler
from severa.search.fallbacks.terms import all_of, free, tidy
from severa.search.fallbacks.workspace import Workspace
from severa.search.problem import Problem

Case = dict[str, Any]
"""Values by the names of their variables."""

_ROWS = 70
_EXAMPLES = 10
_CHECK_SECONDS = 0.25
_SOLVER_SECONDS = 0.6


class OutOfTime(Exception):
    pass


class Trials:
    def __init__(self, space: Workspace, problem: Problem) -> None:
        self.space, self.deadline = space, float("inf")
        self.machine = Machine(space.program, problem.folder, check_seconds=_CHECK_SECONDS)
        self.sampler = Sampler(problem.spec, problem.seed)
        spec = Machine(problem.spec, problem.folder, check_seconds=_CHECK_SECONDS)
        self.rows: list[Case] = generate.inputs(spec, _ROWS, problem.seed)
        larger = (
            {p.name: self.sampler.varied(row[p.name], p.type) for p in space.agent.params} for row in self.rows[::2]
        )
        self.rows += [row for row in larger if row not in self.rows and spec.admits(row)]
        self.rows += [dict(example.inputs) for example in problem.train[:_EXAMPLES] if spec.admits(example.inputs)]
        self._known: dict[t.Expr, Callable[[Case], Any]] = {}

    def allow(self, seconds: float) -> None:
        self.deadline = time.process_time() + seconds

    @contextmanager
    def spending(self, share: float) -> Iterator[None]:
        """Work that can be done without, and is cut short after this share of the time that is left."""
        deadline, now = self.deadline, time.process_time()
        self.deadline = now + share * (deadline - now)
        try:
            with suppress(OutOfTime):
                yield
        finally:
            self.deadline = deadline

    def keep_time(self) -> None:
        if time.process_time() > self.deadline:
            raise OutOfTime

    def runner(self, e: t.Expr) -> Callable[[Case], Any]:
        """The expression as a function that gives None where it has no value."""
        variables = {name: v.type for name, v in free(e).items()}
        listings = {v.name: self.runner(of) for of, v in self.space.listings.items() if v.name in variables}
        evaluate = self.machine.evaluator(tidy(e, variables), variables)
        seen: dict[tuple[Any, ...], Any] = {}

        def run(case: Case) -> Any:
            self.keep_time()
            case = case | {name: _listed(members(case) or ()) for name, members in listings.items()}
            key = tuple(case[name] for name in variables)
            if key not in seen:
                try:
                    seen[key] = evaluate(case)
                except (Undefined, Undecided, Mismatch, ContractError, ExternError):
                    seen[key] = None
            return seen[key]

        return run

    def outcome(self, goal: Goal, term: t.Expr) -> Callable[[Case], Any]:
        """The term as a function that gives None unless its value meets the goal."""
        if goal.contract not in self._known:
            self._known[goal.contract] = self.runner(goal.contract)
        legal, value, good = self.runner(defined(self.space, term)), self.runner(term), self._known[goal.contract]

        def run(case: Case) -> Any:
            found = value(case) if legal(case) else None
            return found if found is not None and good(case | {goal.answer.name: found}) else None

        return run

    def rows_of(self, goal: Goal) -> list[Case]:
        own = [premise for premise in goal.premises if t.Clause(premise) not in map(_bare, self.space.agent.requires)]
        return list(filter(self.runner(all_of(own)), self.rows))

    def with_sample(self, row: Case, unknowns: Sequence[t.Binder], good: Sequence[Any] = ()) -> Case:
        """The inputs and a model's reply to them, which may be near to the `good` one."""
        known = [(row[param.name], param.type) for param in self.space.agent.params]
        known += zip(good, (unknown.type for unknown in unknowns), strict=False)
        return row | {unknown.name: self.sampler.sample(unknown.type, known) for unknown in unknowns}

    def solve(self, goal: Goal, conditions: Sequence[t.Expr]) -> Case | Literal["impossible", "unknown"]:
        """Inputs that meet the premises and the conditions, in Z3's opinion."""
        self.keep_time()
        stated = all_of([*goal.premises, *conditions])
        variables = free(stated) | {binder.name: variable(binder) for binder in goal.inputs}
        if any(listed.name in variables for listed in self.space.listings.values()):
            return "unknown"
        types = {name: v.type for name, v in variables.items()}
        found = satisfy(self.space.program, [tidy(stated, types)], types, _SOLVER_SECONDS)
        if isinstance(found, str):
            return found
        row = {binder.name: self.runner(found[binder.name])({}) for binder in goal.inputs}
        return row if None not in row.values() and self.runner(all_of(goal.premises))(row) else "unknown"


def _bare(clause: t.Clause) -> t.Clause:
    return t.Clause(clause.condition)


def _listed(members: Iterable[Any]) -> tuple[Any, ...]:
    """What `ListIntegers` and `ListStrings` give."""
    return tuple(sorted(x for x in members if not isinstance(x, str) or max(x, default="") < "\ud800"))
