"""Audits one routine's contract: that it can be called and met, rules something out, and agrees with the data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations, islice, repeat
from pathlib import Path
from typing import Protocol

from severa.analysis.audit.cores import UnsatCore
from severa.analysis.audit.findings import AuditFinding, quoted, shown
from severa.analysis.audit.prober import NO_ANSWER, Prober
from severa.analysis.shrink import complexity
from severa.analysis.terms import (
    all_of,
    conditions,
    for_all,
    not_,
    subterms_over,
    types_of,
    unfolded,
    uninterpreted_functions,
)
from severa.analysis.values import Assignment, TypedValue
from severa.lang import tree as t
from severa.lang.source import NOWHERE, Source, Span, encoding_of
from severa.lang.types import BOOL
from severa.lang.walk import free_variables, split
from severa.runtime.values import Undefined

# How many inputs are drawn for a routine, and how many outputs for each. `samples` takes a few of those at each turn.
_INPUTS = 75
_OUTPUTS = 45
_SAMPLE_TURNS = 8
_OUTPUTS_A_TURN = 2

# The search for an input with no good output: how many conditions tell inputs apart, how many inputs are tried before
# Z3 is asked for other kinds, how many go to Z3, and how many of those it may fail to decide.
_MOST_CASES = 24
_DRAWN_INPUTS_FIRST = 8
_MOST_SUSPECTS = 12
_MOST_UNANSWERED = 4
_REUSED_OUTPUTS = 12

_CEGIS_ROUNDS = 4
_MOST_LINES = 8
# On a large policy Z3 runs out of time for clause after clause, so all of them share this many searches' time.
_VACUITY_SHARE = 10

_CaseValues = tuple[bool | None, ...]
"""Which of the conditions that a contract tells apart hold of an input."""


class ContractAuditor:
    """Asks each of the audit's questions of one routine's contract."""

    def __init__(self, prober: Prober, routine: t.Routine) -> None:
        self.prober = prober
        self.routine = routine
        self.name = routine.name
        self.requires = conditions(routine.requires)
        self.ensures = conditions(routine.ensures)
        self.params = types_of(routine.params)
        self.results = types_of(routine.results)
        self._admits = prober.tester(self.requires)
        self._holds = prober.tester(self.ensures)
        self._good_outputs: list[Assignment] = []
        """Outputs that have met the `ensures` for some input."""

    @cached_property
    def inputs(self) -> list[Assignment]:
        """Some inputs that meet the `requires`, the simplest first."""

        def total_complexity(row: Assignment) -> float:
            return sum(complexity(self.prober.values, *typed) for typed in self._typed(row))

        rows = self.prober.timed(self.prober.rows_meeting(self.requires, self.params, _INPUTS))
        return sorted(rows, key=total_complexity)

    def samples(self) -> Iterator[Assignment]:
        """Yield inputs with outputs, which need not meet the `ensures`. The inputs take turns."""
        streams = [(row, self._outputs_for(row)) for row in self.inputs]
        turns = chain.from_iterable(repeat(streams, _SAMPLE_TURNS))
        return (row | output for row, outputs in turns for output in islice(outputs, _OUTPUTS_A_TURN))

    def _outputs_for(self, row: Assignment) -> Iterator[Assignment]:
        return self.prober.sampler.rows(self.results, _OUTPUTS, known=self._typed(row))

    def _typed(self, row: Assignment) -> list[TypedValue]:
        return [(row[name], type) for name, type in self.params.items()]

    def clash_finding(
        self, clauses: Sequence[t.Clause], code: str, message: str, help: str, values: Assignment | None = None
    ) -> AuditFinding:
        """Return a finding at the last of some clauses that cannot hold together, which names them all."""
        spans = [clause.span for clause in clauses]
        *others, last = spans or [self.routine.span]
        if spans:
            message += f": {' and '.join(map(quoted, spans))} cannot {'hold together' if others else 'hold'}"
        related = tuple((span, "it clashes with this") for span in others)
        return AuditFinding(code, message, last, help, related, values=values)

    # Can it be called?

    def unsatisfiable_requires(self) -> AuditFinding | None:
        """Find that no input meets the `requires`."""
        prober = self.prober
        if not self.requires:
            return None
        drawn = prober.timed(prober.sampler.rows(self.params, count=60))
        if any(map(self._admits, drawn)):
            return None
        core = prober.refute(self.requires, self.routine.params)
        if isinstance(core, list):
            message = f"no input meets the `requires` of `{self.name}`"
            help = "loosen or remove a clause: as it stands, nothing can call this, and any proof about it is empty"
            return self.clash_finding([self.routine.requires[i] for i in core], "unsatisfiable-requires", message, help)
        if core == "unknown" and not self.inputs:
            prober.undecided.append(f"whether any input meets the `requires` of `{self.name}`")
        return None

    # Can it be met?

    def impossible_ensures(self) -> AuditFinding | None:
        """Find an input for which no output meets the `ensures`."""
        prober = self.prober
        # First ask Z3 the whole question: is there an input such that every output breaks the `ensures`?
        no_output = [*self.requires, for_all(self.routine.results, not_(all_of(self.ensures)))]
        answer = prober.unsat_core([all_of(no_output)], self.params, with_lemmas=False)
        if isinstance(answer, list):
            return None
        guess = prober.solve(no_output, self.params) if answer == "possible" else None
        guesses = [guess] if guess is not None and self._admits(guess) else []

        # Alternating quantifiers often defeat it, and its guess is only a hint. With the input fixed, one is gone.
        has_time = prober.timer(share=2.5)
        unanswered = 0
        for row in islice(chain(guesses, self._suspect_inputs()), _MOST_SUSPECTS):
            core = self._clashing_ensures(row)
            if isinstance(core, list):
                return self._impossible_finding(row, core)
            if core == "unknown":
                unanswered += 1
            if not has_time() or unanswered == _MOST_UNANSWERED:
                break
        prober.undecided.append(f"whether every input of `{self.name}` has an output that meets its `ensures`")
        return None

    def _suspect_inputs(self) -> Iterator[Assignment]:
        """Yield inputs for which no output that was tried meets the `ensures`, the most varied first."""
        # The cases are the conditions on the input alone that the `ensures` tells apart.
        bodies = [unfolded(self.prober.program, e) for e in self.ensures]
        cases = [e for e in subterms_over(self.params, bodies) if e.type == BOOL][:_MOST_CASES]
        testers = [self.prober.tester([case]) for case in cases]
        covered: set[_CaseValues] = set()

        def is_new(row: Assignment) -> bool:
            """Whether no earlier input fell in the same cases. This one then covers them."""
            values = tuple(holds(row) for holds in testers)
            was_covered = values in covered
            covered.add(values)
            return not was_covered

        # Inputs that are too small and inputs that are too large are the usual trouble.
        extremes = [*self.inputs[:2], *reversed(self.inputs[-2:])]
        for row in extremes:
            is_new(row)
        varied = extremes + [row for row in self.inputs if is_new(row)]
        solved = filter(is_new, self._inputs_for_uncovered(cases, covered))
        tried: list[Assignment] = []
        for row in chain(varied[:_DRAWN_INPUTS_FIRST], solved, varied[_DRAWN_INPUTS_FIRST:], self.inputs):
            if row not in tried and not self._has_good_output(row):
                yield row
            tried.append(row)

    def _inputs_for_uncovered(self, cases: list[t.Expr], covered: set[_CaseValues]) -> Iterator[Assignment]:
        """Yield inputs from Z3 for each case, and each pair of cases, that is not `covered`. That grows meanwhile."""
        # Pairwise coverage. Each target gives, by position, the truth values that some of the cases must have.
        wanted = [{i: truth} for i in range(len(cases)) for truth in (True, False)]
        wanted += [{i: True, j: True} for i, j in combinations(range(len(cases)), 2)]
        for truths in self.prober.timed(wanted):
            if any(all(values[i] is truth for i, truth in truths.items()) for values in covered):
                continue
            goal = [cases[i] if truth else not_(cases[i]) for i, truth in truths.items()]
            row = self.prober.solve([*self.requires, *goal], self.params)
            if row is not None and self._admits(row):
                yield row

    def _has_good_output(self, row: Assignment) -> bool:
        """Whether testing finds an output that meets the `ensures` for this input."""
        # An output that was good for another input, such as a refusal, is often good for this one.
        outputs = chain(self._good_outputs[-_REUSED_OUTPUTS:], self._outputs_for(row))
        for output in self.prober.timed(outputs, share=0.1):
            if self._holds(row | output):
                if output not in self._good_outputs:
                    self._good_outputs.append(output)
                return True
        return False

    def _clashing_ensures(self, row: Assignment) -> UnsatCore:
        """Return the clauses of the `ensures` that no output meets together, for this input."""
        claims = self.prober.specialise(self.ensures, row, self.params)
        return self.prober.refute(claims, self.routine.results, known=self._typed(row))

    def _impossible_finding(self, row: Assignment, core: list[int]) -> AuditFinding:
        """Shrink the input, and report it with the clauses that clash on the shrunk one."""

        def is_impossible(smaller: Assignment) -> bool:
            nonlocal core
            if not self._admits(smaller) or self._has_good_output(smaller):
                return False
            found = self._clashing_ensures(smaller)
            if isinstance(found, str):
                return False
            core = found
            return True

        row = self.prober.shrink(row, self.params, is_impossible)
        message = f"for the input {shown(row)}, no output of `{self.name}` meets its `ensures`"
        help = "exclude this input with a `requires`, or allow a result for it"
        return self.clash_finding([self.routine.ensures[i] for i in core], "impossible-ensures", message, help, row)

    # Is it well-formed?

    def undefined_clause(self) -> AuditFinding | None:
        """Find a clause that divides by zero or reads past an end, where those before it allow that.

        Dafny refuses it.
        """
        prober = self.prober
        clauses = [*self.routine.requires, *self.routine.ensures]
        evaluators = [prober.evaluator(clause.condition) for clause in clauses]
        types = self.params | self.results

        def first_undefined(row: Assignment) -> tuple[t.Clause, Undefined] | None:
            for clause, evaluate in zip(clauses, evaluators, strict=True):
                try:
                    if not evaluate(row):
                        break
                except Undefined as error:
                    return clause, error
                except NO_ANSWER:
                    break
            return None

        # Arbitrary values test the `requires`, and the samples, which meet it, test the `ensures`.
        rows = prober.timed(chain(prober.sampler.rows(types, count=30), self.samples()), share=0.05)
        row = next(filter(first_undefined, rows), None)
        if row is None:
            return None
        row = prober.shrink(row, types, lambda smaller: first_undefined(smaller) is not None, share=1)
        found = first_undefined(row)
        if found is None:  # an extern has run out of time since
            return None
        clause, error = found
        row = {name: row[name] for name in types if name in free_variables(clause.condition)}
        message = f"{quoted(clause.span)} has no meaning for {shown(row)}: {error}"
        help = "exclude this case in an earlier clause, or with `==>`; `severa verify` shows the very place"
        return AuditFinding("undefined-clause", message, clause.span, help, values=row)

    # Does it rule anything out?

    def vacuous_clauses(self) -> list[t.Clause]:
        """Return the clauses of the `ensures` that every output meets, for every input."""
        prober = self.prober
        # Testing clears most clauses cheaply. Only those that no sample breaks go to Z3.
        unbroken = [(clause, prober.tester([clause.condition])) for clause in self.routine.ensures]
        for row in prober.timed(self.samples(), share=0.3):
            unbroken = [(clause, holds) for clause, holds in unbroken if holds(row) is not False]
            if not unbroken:
                break
        suspects = [clause for clause, _ in unbroken]
        is_vacuous = {clause: self._is_vacuous(clause) for clause in prober.timed(suspects, _VACUITY_SHARE)}
        prober.undecided += [_vacuity_question(clause) for clause in suspects if clause not in is_vacuous]
        return [clause for clause in suspects if is_vacuous.get(clause)]

    def _is_vacuous(self, clause: t.Clause) -> bool:
        """Whether it is certain that the `requires` and the types imply each conjunct of a clause."""
        prober = self.prober
        for part in split("&&", clause.condition):
            core = prober.refute([not_(part)], (*self.routine.params, *self.routine.results), self.requires)
            if isinstance(core, list):
                continue
            # Z3's "possible" may rest on a meaning that an extern does not have, so an example is wanted.
            is_in_doubt = core == "unknown" or uninterpreted_functions(prober.program, [part])
            if is_in_doubt and not self._can_be_broken(clause):
                prober.undecided.append(_vacuity_question(clause))
            return False
        return True

    def _can_be_broken(self, clause: t.Clause) -> bool:
        row = self.prober.solve([*self.requires, not_(clause.condition)], self.params | self.results)
        return row is not None and not self.prober.tester([clause.condition])(row)

    def constant_output(self) -> Assignment | None:
        """Find one output that certainly meets the `ensures` for every input."""
        prober = self.prober
        outputs = chain(prober.sampler.rows(self.results, _OUTPUTS), self._solved_constants())
        for output in prober.timed(outputs, share=0.5):
            # One that passes on all the drawn inputs is then proved for every input.
            if self.inputs and all(self._holds(row | output) for row in self.inputs):
                broken = not_(all_of(prober.specialise(self.ensures, output, self.results)))
                if prober.is_unsatisfiable(broken, self.params, self.requires):
                    return output
        return None

    def _solved_constants(self) -> Iterator[Assignment]:
        """Yield Z3's outputs for a few inputs at once. As in CEGIS, an input on which one fails joins those inputs."""
        goals: list[t.Expr] = []
        row = next(iter(self.inputs), None)
        for _ in range(_CEGIS_ROUNDS):
            if row is None:
                return
            goals += self.prober.specialise(self.ensures, row, self.params)
            output = self.prober.solve(goals, self.results)
            if output is None:
                return
            yield output
            row = next((other for other in reversed(self.inputs) if not self._holds(other | output)), None)


def _vacuity_question(clause: t.Clause) -> str:
    return f"whether any output breaks {quoted(clause.span)}"


# Does the data meet it?


class DataRow(Protocol):
    """One row of an agent's data, as public values."""

    @property
    def inputs(self) -> Mapping[str, object]: ...

    @property
    def outputs(self) -> Mapping[str, object]: ...

    @property
    def line(self) -> int: ...


@dataclass(frozen=True)
class AuditData:
    """An agent's data, and the file that it came from."""

    rows: Sequence[DataRow] = ()
    file: Path | None = None


def rows_breaking_spec(contract: ContractAuditor, data: AuditData) -> Iterator[AuditFinding]:
    """Yield a finding for each clause that some rows break. Data may be noisy, so these are only warnings."""
    prober, agent = contract.prober, contract.routine
    clauses = [*agent.requires, *agent.ensures]
    # A row may lack the outputs, so each clause comes with the variables that it needs.
    testers = [(free_variables(condition).keys(), prober.tester([condition])) for condition in conditions(clauses)]
    breaking: dict[int, list[DataRow]] = {}
    checked = 0
    for row in prober.timed(data.rows, share=10 if prober.budget.thorough else 2):
        checked += 1
        values = {**row.inputs, **row.outputs}
        for i, (needed, holds) in enumerate(testers):
            if needed <= values.keys() and holds(values) is False:
                breaking.setdefault(i, []).append(row)
                if i < len(agent.requires):
                    break  # nothing is promised for this input
    if checked < len(data.rows):
        prober.undecided.append(f"whether the last {len(data.rows) - checked:,} rows of the data meet the spec")
    for i, rows in breaking.items():
        yield _rows_finding(clauses[i], rows, checked, data.file)


def _rows_finding(clause: t.Clause, rows: Sequence[DataRow], checked: int, file: Path | None) -> AuditFinding:
    lines = ", ".join(str(row.line) for row in rows[:_MOST_LINES])
    if len(rows) > _MOST_LINES:
        lines += ", ..."
    if len(rows) == 1:
        summary = f"a row of the data breaks {quoted(clause.span)}, on line {lines}"
    else:
        summary = f"{len(rows):,} of {checked:,} rows break {quoted(clause.span)}, on lines {lines}"
    values = {**rows[0].inputs, **rows[0].outputs}
    return AuditFinding(
        "row-breaks-spec",
        f"{summary}: {shown(values)}",
        _line_span(file, rows[0].line) if file else NOWHERE,
        "correct the data or the clause: no agent can take, or give, what the spec forbids",
        related=((clause.span, "the clause"),),
        severity="warning",
        values=values,
    )


def _line_span(file: Path, line: int) -> Span:
    """Return the span of one line of a data file. The other lines are left blank, as the file may be large."""
    try:
        raw = file.read_bytes()
    except OSError:
        return NOWHERE
    lines = Source("", raw.decode(encoding_of(raw), "replace")).text.split("\n")
    text = "\n" * (line - 1) + "".join(lines[line - 1 : line])
    return Span(Source(str(file), text), line - 1, len(text))
