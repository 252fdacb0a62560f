"""Audits one routine's contract: that it can be called, that it can be met, and that it rules something out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, combinations, islice, product
from typing import Any

from severa.analysis.audit.bench import NO_ANSWER, Bench
from severa.analysis.audit.cores import Core
from severa.analysis.audit.exhaustion import refuted
from severa.analysis.audit.findings import Finding, quoted, shown
from severa.analysis.audit.terms import (
    all_of,
    conditions,
    negation,
    opaque,
    parts_over,
    quantified,
    types_of,
    unfolded,
)
from severa.analysis.audit.values import Row
from severa.lang import tree as t
from severa.lang.types import BOOL, Type
from severa.lang.walk import free_variables, split
from severa.runtime.values import Undefined

_INPUTS = 75
_OUTPUTS = 45
_MOST_CASES = 24
_MOST_DOUBTS = 12
_MOST_UNANSWERED = 4
_VACUITY_SHARE = 10
"""On a large policy Z3 runs out of time for clause after clause, so all of them share this many searches' time."""


def _vacuity(clause: t.Clause) -> str:
    return f"whether any output breaks {quoted(clause.span)}"


class Contract:
    def __init__(self, bench: Bench, routine: t.Routine) -> None:
        self.bench, self.routine, self.name = bench, routine, routine.name
        self.requires, self.ensures = conditions(routine.requires), conditions(routine.ensures)
        self.params, self.results = types_of(routine.params), types_of(routine.results)
        self.admits, self.holds = bench.test(self.requires), bench.test(self.ensures)
        self._met: list[Row] = []
        """Outputs that have met the `ensures` for some input."""

    @cached_property
    def inputs(self) -> list[Row]:
        """Some that meet the `requires`, the smallest first."""
        rows = self.bench.while_time(self.bench.meeting(self.requires, self.params, _INPUTS))
        return sorted(rows, key=lambda row: self.bench.values.row_size(row, self.params))

    def outputs(self, row: Row) -> Iterator[Row]:
        return self.bench.sampler.rows(self.results, _OUTPUTS, beside=self._typed(row))

    def _typed(self, row: Row) -> list[tuple[Any, Type]]:
        return [(row[name], type) for name, type in self.params.items()]

    def samples(self) -> Iterator[Row]:
        """Inputs with outputs, which need not meet the `ensures`."""
        streams = [(row, self.outputs(row)) for row in self.inputs]
        return (row | output for _, (row, outputs) in product(range(8), streams) for output in islice(outputs, 2))

    def blamed(
        self, clauses: Sequence[t.Clause], core: list[int], code: str, message: str, help: str, **more: Any
    ) -> Finding:
        """A finding at the last of the clauses that clash, which names them all."""
        *others, last = [clauses[i].span for i in core] or [self.routine.span]
        texts = " and ".join(quoted(span) for span in [*others, last])
        cause = f": {texts} cannot {'hold together' if others else 'hold'}" if core else ""
        return Finding(
            code, message + cause, last, help, tuple((span, "it clashes with this") for span in others), **more
        )

    def unsatisfiable(self) -> Finding | None:
        if not self.requires or any(map(self.admits, self.bench.while_time(self.bench.sampler.rows(self.params, 60)))):
            return None
        core = refuted(self.bench, self.requires, self.routine.params)
        if isinstance(core, list):
            message = f"no input meets the `requires` of `{self.name}`"
            help = "loosen or remove a clause: as it stands, nothing can call this, and any proof about it is empty"
            return self.blamed(self.routine.requires, core, "unsatisfiable-requires", message, help)
        if core == "unknown" and not self.inputs:
            self.bench.undecided.append(f"whether any input meets the `requires` of `{self.name}`")
        return None

    def impossible(self) -> Finding | None:
        """An input for which no output meets the `ensures`."""
        settled = self._symbolic_doubt()
        if settled == []:
            return None
        more, unanswered = self.bench.timer(2.5), 0
        for row in islice(chain(settled or [], self._doubtful()), _MOST_DOUBTS):
            core = self._unmet(row)
            if isinstance(core, list):
                return self._impossible_at(row, core)
            unanswered += core == "unknown"
            if not more() or unanswered == _MOST_UNANSWERED:
                break
        self.bench.undecided.append(f"whether every input of `{self.name}` has an output that meets its `ensures`")
        return None

    def _symbolic_doubt(self) -> list[Row] | None:
        """Z3's guess at such an input; no guess if there is certainly none; None if it cannot tell."""
        stuck = [*self.requires, quantified("forall", self.routine.results, negation(all_of(self.ensures)))]
        answer = self.bench.clash([all_of(stuck)], self.params, plainly=True)
        if isinstance(answer, list):
            return []
        row = self.bench.solve(stuck, self.params) if answer == "possible" else None
        return [row] if row is not None and self.admits(row) else None

    def _doubtful(self) -> Iterator[Row]:
        """Inputs for which no output that was tried meets the `ensures`, the most varied first."""
        cases = self._cases()
        tests = [self.bench.test([case]) for case in cases]
        kinds: dict[tuple[bool | None, ...], list[Row]] = {}

        def is_new(row: Row) -> bool:
            alike = kinds.setdefault(tuple(test(row) for test in tests), [])
            alike.append(row)
            return len(alike) == 1

        # Inputs that are too small and inputs that are too large are the usual trouble.
        ends = [*self.inputs[:2], *self.inputs[:-3:-1]]
        first = [row for i, row in enumerate(ends + self.inputs) if is_new(row) or i < len(ends)]
        rows = chain(first[:8], filter(is_new, self._rare(cases, list(kinds))), first[8:], self.inputs)
        tried: list[Row] = []
        for row in rows:
            if row not in tried and not self._sampled(row):
                yield row
            tried.append(row)

    def _cases(self) -> list[t.Expr]:
        """The conditions on the input alone that the `ensures` tells apart."""
        bodies = [unfolded(self.bench.program, e) for e in self.ensures]
        parts = [part for part in parts_over(self.params, bodies) if part.type == BOOL]
        return parts[:_MOST_CASES]

    def _rare(self, cases: list[t.Expr], seen: list[tuple[bool | None, ...]]) -> Iterator[Row]:
        """Inputs from Z3 for each case, and each pair of cases, that none of those drawn falls in."""
        wanted = [[(i, side)] for i in range(len(cases)) for side in (True, False)]
        wanted += [[(i, True), (j, True)] for i, j in combinations(range(len(cases)), 2)]
        tests = [self.bench.test([case]) for case in cases]
        for sides in self.bench.while_time(wanted):
            if not any(all(kind[i] is side for i, side in sides) for kind in seen):
                goal = [*self.requires, *(cases[i] if side else negation(cases[i]) for i, side in sides)]
                if (row := self.bench.solve(goal, self.params)) is not None and self.admits(row):
                    seen.append(tuple(test(row) for test in tests))
                    yield row

    def _sampled(self, row: Row) -> bool:
        for output in self.bench.while_time(chain(self._met[-12:], self.outputs(row)), 0.1):
            if self.holds(row | output):
                self._met += [output] * (output not in self._met)
                return True
        return False

    def _unmet(self, row: Row) -> Core:
        claims = self.bench.at(self.ensures, row, self.params)
        return refuted(self.bench, claims, self.routine.results, beside=self._typed(row))

    def _impossible_at(self, row: Row, core: list[int]) -> Finding:
        cores = {tuple(row.values()): core}

        def fails(smaller: Row) -> bool:
            if self.admits(smaller) and not self._sampled(smaller) and isinstance(found := self._unmet(smaller), list):
                cores[tuple(smaller.values())] = found
            return tuple(smaller.values()) in cores

        row = self.bench.values.shrunk(row, self.params, fails, self.bench.timer(2))
        message = f"for the input {shown(row)}, no output of `{self.name}` meets its `ensures`"
        help = "exclude this input with a `requires`, or allow a result for it"
        return self.blamed(
            self.routine.ensures, cores[tuple(row.values())], "impossible-ensures", message, help, values=row
        )

    def undefined(self) -> Iterator[Finding]:
        """Dafny refuses a clause that divides by zero, or reads past an end, where the clauses before it allow that."""
        clauses = [*self.routine.requires, *self.routine.ensures]
        evaluators, types = [self.bench.evaluator(c.condition) for c in clauses], self.params | self.results

        def fault(row: Row) -> tuple[int, str] | None:
            for i, evaluate in enumerate(evaluators):
                try:
                    if not evaluate(row):
                        break
                except Undefined as error:
                    return i, str(error)
                except NO_ANSWER:
                    break
            return None

        rows = chain(self.bench.sampler.rows(types, 30), self.samples())
        if (row := next(filter(fault, self.bench.while_time(rows, 0.05)), None)) is not None:
            row = self.bench.values.shrunk(row, types, lambda r: fault(r) is not None, self.bench.timer())
            if found := fault(row):
                clause = clauses[found[0]]
                row = {name: row[name] for name in types if name in free_variables(clause.condition)}
                message = f"{quoted(clause.span)} has no meaning for {shown(row)}: {found[1]}"
                help = "exclude this case in an earlier clause, or with `==>`; `severa verify` shows the very place"
                yield Finding("undefined-clause", message, clause.span, help, values=row)

    def vacuous(self) -> list[t.Clause]:
        """The clauses that every output meets, for every input."""
        unbroken = {i: self.bench.test([e]) for i, e in enumerate(self.ensures)}
        for row in self.bench.while_time(self.samples(), 0.3):
            unbroken = {i: holds for i, holds in unbroken.items() if holds(row) is not False}
            if not unbroken:
                break
        suspects = [self.routine.ensures[i] for i in unbroken]
        asked = {clause: self._always(clause) for clause in self.bench.while_time(suspects, _VACUITY_SHARE)}
        self.bench.undecided += [_vacuity(clause) for clause in suspects if clause not in asked]
        return [clause for clause in suspects if asked.get(clause)]

    def _always(self, clause: t.Clause) -> bool:
        binders = (*self.routine.params, *self.routine.results)
        for part in split("&&", clause.condition):
            core = refuted(self.bench, [negation(part)], binders, self.requires)
            if isinstance(core, str):
                if core == "unknown" or opaque(self.bench.program, [part]):
                    self._doubt_vacuity(clause, types_of(binders))
                return False
        return True

    def _doubt_vacuity(self, clause: t.Clause, types: dict[str, Type]) -> None:
        row = self.bench.solve([*self.requires, negation(clause.condition)], types)
        if row is None or self.bench.test([clause.condition])(row):
            self.bench.undecided.append(_vacuity(clause))

    def constant(self) -> Row | None:
        """One output that certainly meets the `ensures` for every input."""
        plain = self.bench.sampler.rows(self.results, _OUTPUTS)
        for output in self.bench.while_time(chain(plain, self._solved_constant()), 0.5):
            if self.inputs and all(self.holds(row | output) for row in self.inputs):
                broken = negation(all_of(self.bench.at(self.ensures, output, self.results)))
                if isinstance(self.bench.clash([broken], self.params, self.requires), list):
                    return output
        return None

    def _solved_constant(self) -> Iterator[Row]:
        """What Z3 offers for a few inputs at once, with each input that an offer fails joining them."""
        goals: list[t.Expr] = []
        row = next(iter(self.inputs), None)
        for _ in range(4):
            goals += self.bench.at(self.ensures, row, self.params) if row is not None else []
            if row is None or (output := self.bench.solve(goals, self.results)) is None:
                return
            yield output
            row = next((other for other in reversed(self.inputs) if not self.holds(other | output)), None)
