"""The two ways to question a program, by running its clauses and by Z3, within one budget."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeVar

from severa.analysis.audit.cores import Core, clash
from severa.analysis.audit.lemmas import collection_lemmas, summarized
from severa.analysis.audit.sampling import Sampler
from severa.analysis.audit.sandbox import Sandbox
from severa.analysis.audit.terms import all_of, opaque, reached
from severa.analysis.audit.values import Row, Values
from severa.analysis.witness import satisfy
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import Type
from severa.lang.walk import free_variables, map_children, substitute, walk
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.values import Undecided, Undefined

T = TypeVar("T")
Test = Callable[[Row], bool | None]
"""Whether a condition holds, or None if that could not be decided."""

NO_ANSWER = (Undecided, Mismatch, SeveraError)
_SOLVED_ROWS = 4
_LARGEST_SOLUTION = 2_000


@dataclass(frozen=True)
class Effort:
    rows: int
    """How many to try on each extern and axiom."""
    seconds: float
    """For one search among values."""
    steps: int
    """For one question to Z3. Its clock matters only where it fails to count them."""
    solver_seconds: float
    import_seconds: float
    call_seconds: float
    thorough: bool


FULL = Effort(rows=600, seconds=0.6, steps=60_000, solver_seconds=1.5, import_seconds=30, call_seconds=3, thorough=True)
QUICK = Effort(
    rows=120, seconds=0.25, steps=40_000, solver_seconds=0.5, import_seconds=3, call_seconds=1, thorough=False
)


class Bench:
    """Z3 takes the `ensures` of this program's externs as true, and the `axioms` too."""

    def __init__(
        self, program: Program, sandbox: Sandbox, effort: Effort, seed: int, axioms: Sequence[t.Expr] = ()
    ) -> None:
        self.program, self.sandbox, self.effort, self.axioms = program, sandbox, effort, axioms
        self.values = Values(program)
        self.sampler = Sampler(self.values, seed)
        self.machine = Machine(program, externs=sandbox.externs(), check_seconds=effort.seconds)
        self.undecided: list[str] = []

    def timer(self, share: float = 1) -> Callable[[], bool]:
        """Tells whether a search has time left. Waiting for a busy processor does not count."""

        def clock() -> float:
            return time.process_time() + sum(self.sandbox.spent.values()) / 4

        end = clock() + self.effort.seconds * share
        return lambda: clock() < end

    def while_time(self, items: Iterable[T], share: float = 1) -> Iterator[T]:
        more = self.timer(share)
        return takewhile(lambda _: more(), items)

    def evaluator(self, e: t.Expr) -> Callable[[Row], Any]:
        """May raise `Undefined`, or one of `NO_ANSWER`."""
        return self.machine.evaluator(e, {name: n.type.widened() for name, n in free_variables(e).items()})

    def test(self, conditions: Sequence[t.Expr]) -> Test:
        evaluate = self.evaluator(all_of(conditions))

        def holds(row: Row) -> bool | None:
            try:
                return bool(evaluate(row))
            except (Undefined, *NO_ANSWER):
                return None

        return holds

    def at(self, conditions: Sequence[t.Expr], row: Row, types: Mapping[str, Type]) -> list[t.Expr]:
        """With these values put in, and every call that they settle worked out."""
        literals = {name: self.values.literal(row[name], type) for name, type in types.items()}
        return [self._worked_out(substitute(condition, literals)) for condition in conditions]

    def _worked_out(self, n: Any) -> Any:
        if isinstance(n, t.Call | t.Comprehension) and not free_variables(n):
            try:
                return self.values.literal(self.evaluator(n)({}), n.type)
            except (Undefined, *NO_ANSWER):
                pass
        return map_children(n, self._worked_out)

    def clash(
        self,
        conditions: Sequence[t.Expr],
        types: Mapping[str, Type],
        given: Sequence[t.Expr] = (),
        *,
        plainly: bool = False,
    ) -> Core:
        """The positions of conditions that certainly cannot hold together beside `given`."""
        everything = [*conditions, *given]

        def ask(program: Program, more: Sequence[t.Expr]) -> Core:
            steps, seconds = self.effort.steps, self.effort.solver_seconds
            return clash(program, conditions, types, given=[*given, *more], steps=steps, seconds=seconds)

        answer = ask(self.program, [])
        if isinstance(answer, list) or plainly:
            return answer
        about = opaque(self.program, everything)
        known = [axiom for axiom in self.axioms if about & opaque(self.program, [axiom])]
        known += collection_lemmas(self.program, everything, types)
        recurs = any(name in self.program.reached(name) for name in reached(self.program, everything))
        if known and isinstance(informed := ask(self.program, known), list):
            return informed
        if recurs and answer == "unknown" and isinstance(informed := ask(self._summarized, known), list):
            return informed
        return answer

    @cached_property
    def _summarized(self) -> Program:
        return summarized(self.program, self.effort.steps, self.effort.solver_seconds)

    def solve(self, conditions: Sequence[t.Expr], types: Mapping[str, Type]) -> Row | None:
        """Z3's guess at values that meet the conditions."""
        model = satisfy(self.program, conditions, types, self.effort.seconds)
        if isinstance(model, str) or sum(1 for value in model.values() for _ in walk(value)) > _LARGEST_SOLUTION:
            return None
        try:
            return {name: self.values.public(self.evaluator(model[name])({}), of) for name, of in types.items()}
        except (Undefined, *NO_ANSWER):
            return None

    def meeting(self, premises: Sequence[t.Expr], types: Mapping[str, Type], count: int) -> Iterator[Row]:
        """Rows that meet the premises. If few of the `count` that are drawn do, Z3 finds some to vary."""
        admits, found = self.test(premises), list[Row]()
        for row in self.sampler.rows(types, count):
            if admits(row):
                found.append(row)
                yield row
        if premises and types and len(found) < count / 8:
            yield from self._narrowly(premises, types, found, count)

    def _narrowly(
        self, premises: Sequence[t.Expr], types: Mapping[str, Type], found: list[Row], count: int
    ) -> Iterator[Row]:
        admits, names, different = self.test(premises), list(types), list[t.Expr]()
        for turn in self.while_time(range(_SOLVED_ROWS - len(found)), 0.5):
            row = self.solve([*premises, *different], types)
            if row is None and not different:
                break
            if row is None:
                different.pop()
                continue
            name = names[turn % len(names)]
            sides = t.Name(name, type=types[name]), self.values.literal(row[name], types[name])
            different.append(t.Binary("!=", *sides, type=premises[0].type))
            if row not in found and admits(row):
                found.append(row)
                yield row
        for _ in range(count if found else 0):
            row = self.sampler.varied(self.sampler.random.choice(found), types)
            if row not in found and admits(row):
                found.append(row)
                yield row
