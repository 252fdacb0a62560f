"""Runs terms on test inputs and asks Z3 about them, within a time limit. This only weeds: nothing here is a proof."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Any, Literal

from severa.analysis.generate import ValueGenerator, inputs
from severa.analysis.terms import all_of, conditions, free_names, tidy_names, types_of
from severa.analysis.values import Assignment
from severa.analysis.witness import satisfy
from severa.errors import ContractError, ExternError
from severa.lang import tree as t
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import Data
from severa.runtime.values import Undecided, Undefined
from severa.search.fallbacks.workspace import FallbackGoal, PlannerWorkspace
from severa.search.problem import SynthesisProblem

Evaluator = Callable[[Assignment], Any]
"""A compiled term. It gives None where the term has no value."""

_GENERATED_ROWS = 70
_EXAMPLE_ROWS = 10
_CHECK_SECONDS = 0.25
_SOLVER_SECONDS = 0.6


class PlannerTimeout(Exception):
    """The planner has used the CPU time that it was allowed."""


class TermTester:
    """Holds the test inputs of one problem, and the deadline for the work on it."""

    def __init__(self, space: PlannerWorkspace, problem: SynthesisProblem) -> None:
        self._space = space
        self._deadline = math.inf
        self._machine = Machine(space.program, problem.folder, check_seconds=_CHECK_SECONDS)
        self._contracts: dict[t.Expr, Evaluator] = {}
        self.generator = ValueGenerator(problem.spec, problem.seed)
        spec = Machine(problem.spec, problem.folder, check_seconds=_CHECK_SECONDS)
        self._rows = inputs(spec, _GENERATED_ROWS, problem.seed)
        # Generated inputs are small, so add some larger ones, and some real ones.
        params = space.agent.params
        larger = [{p.name: self.generator.perturbed(row[p.name], p.type) for p in params} for row in self._rows[::2]]
        self._rows += [row for row in larger if row not in self._rows and spec.admits(row)]
        self._rows += [dict(example.inputs) for example in problem.train[:_EXAMPLE_ROWS] if spec.admits(example.inputs)]

    def allow(self, seconds: float) -> None:
        """Set the deadline to this much CPU time from now."""
        self._deadline = time.process_time() + seconds

    def check_time(self) -> None:
        """Raise `PlannerTimeout` if the deadline has passed."""
        if time.process_time() > self._deadline:
            raise PlannerTimeout

    @contextmanager
    def optional_work(self, share: float) -> Iterator[None]:
        """Cut the block short, with no error, after this share of the time that is left."""
        deadline = self._deadline
        self.allow(share * (deadline - time.process_time()))
        try:
            with suppress(PlannerTimeout):
                yield
        finally:
            self._deadline = deadline

    def evaluator(self, e: t.Expr) -> Evaluator:
        """Compile a term. Each of its values is computed once."""
        types = {name: v.type for name, v in free_names(e).items()}
        # A listing is a variable that the candidate sets before the term runs, so here it is added to each row.
        listings = {v.name: self.evaluator(members) for members, v in self._space.listings.items() if v.name in types}
        evaluate = self._machine.evaluator(tidy_names(e, types), types)
        values: dict[tuple[Any, ...], Any] = {}

        def run(row: Assignment) -> Any:
            self.check_time()
            row = row | {name: _listed(members(row) or ()) for name, members in listings.items()}
            key = tuple(row[name] for name in types)
            if key not in values:
                try:
                    values[key] = evaluate(row)
                except (Undefined, Undecided, Mismatch, ContractError, ExternError):
                    values[key] = None
            return values[key]

        return run

    def checked_evaluator(self, goal: FallbackGoal, term: t.Expr) -> Evaluator:
        """Compile a term so that it gives None unless it is well-formed and its value meets the goal."""
        if goal.contract not in self._contracts:
            self._contracts[goal.contract] = self.evaluator(goal.contract)
        meets_goal = self._contracts[goal.contract]
        is_defined = self.evaluator(self._space.well_formed(term))
        evaluate = self.evaluator(term)

        def run(row: Assignment) -> Any:
            value = evaluate(row) if is_defined(row) else None
            return value if value is not None and meets_goal(row | {goal.answer.name: value}) else None

        return run

    def rows_for(self, goal: FallbackGoal) -> list[Assignment]:
        """Return the test inputs that meet a goal's premises. All of them meet the agent's own."""
        required = conditions(self._space.agent.requires)
        admits = self.evaluator(all_of(premise for premise in goal.premises if premise not in required))
        return list(filter(admits, self._rows))

    def with_sample(self, row: Assignment, results: Sequence[t.Binder], good: Sequence[Any] = ()) -> Assignment:
        """Add to the inputs a reply that a model might give, which may be near to the `good` one."""
        known = [(row[param.name], param.type) for param in self._space.agent.params]
        known += zip(good, (result.type for result in results), strict=False)
        return row | {result.name: self.generator.value_near(result.type, known) for result in results}

    def solve(self, goal: FallbackGoal, claims: Sequence[t.Expr]) -> Assignment | Literal["impossible", "unknown"]:
        """Return inputs that meet the goal's premises and these claims, in Z3's opinion."""
        self.check_time()
        stated = all_of([*goal.premises, *claims])
        types = {name: v.type for name, v in free_names(stated).items()} | types_of(goal.inputs)
        # Z3 does not know how a listing relates to its set.
        if any(listed.name in types for listed in self._space.listings.values()):
            return "unknown"
        model = satisfy(self._space.program, [tidy_names(stated, types)], types, _SOLVER_SECONDS)
        if isinstance(model, str):
            return model
        row = {binder.name: self.evaluator(model[binder.name])({}) for binder in goal.inputs}
        # Z3 may have misread a function that it cannot see into, so the premises are checked by running them.
        if None in row.values() or not self.evaluator(all_of(goal.premises))(row):
            return "unknown"
        return row


def _listed(members: Iterable[Any]) -> tuple[Any, ...]:
    """Return what the library's `ListIntegers` and `ListStrings` give."""
    return tuple(sorted(x for x in members if not isinstance(x, str) or max(x, default="") < "\ud800"))


def similarity(sample: Any, result: Any) -> float:
    """Measure how much of a sample a result keeps: 1 for the same value, and 0 for one that has nothing of it.

    >>> similarity(9, 19)
    0.5
    >>> similarity(frozenset({1, 2, 3}), frozenset({1}))
    0.5
    """
    if sample == result:
        return 1.0
    match sample:
        case bool():
            return 0.0
        case int() | Fraction():
            scale = 1 + abs(Fraction(sample))
            return float(scale / (scale + abs(Fraction(sample - result))))
        case str():
            length_ratio = min(len(sample), len(result)) / max(len(sample), len(result))
            return 0.9 * math.sqrt(_overlap(sample.casefold(), result.casefold()) + length_ratio / 10)
        case Data():
            if sample.constructor != result.constructor:
                return 0.0
            return 0.2 + 0.8 * similarity(sample.fields, result.fields)
        case Counter() | frozenset():
            return _overlap(sample, result)
        case dict():
            shared = sum(similarity(sample[key], result[key]) for key in sample if key in result)
            return 2 * shared / (len(sample) + len(result))
    # A sequence or a tuple: compare it position by position, or else as a bag that was reordered.
    in_place = 2 * sum(map(similarity, sample, result)) / (len(sample) + len(result))
    return max(in_place, 0.8 * _overlap(sample, result) + 0.2 * in_place)


def _overlap(a: Any, b: Any) -> float:
    """Return the Dice coefficient of two bags."""
    left, right = Counter(a), Counter(b)
    return 2 * (left & right).total() / (left.total() + right.total())
