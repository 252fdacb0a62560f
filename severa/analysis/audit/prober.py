"""The two ways to question a program, by running its clauses and by Z3, within one budget."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice, product, takewhile
from typing import Any, TypeVar

from severa.analysis.audit.cores import (
    UnsatCore,
    calls_recursion,
    collection_lemmas,
    each_element_in,
    unsat_core,
    with_summaries,
)
from severa.analysis.audit.sampling import AssignmentSampler
from severa.analysis.audit.sandbox import Sandbox
from severa.analysis.generate import ValueGenerator
from severa.analysis.shrink import Shrinker
from severa.analysis.terms import (
    all_of,
    compare,
    exists,
    length,
    not_,
    number,
    size,
    types_of,
    uninterpreted_functions,
    unique,
)
from severa.analysis.values import Assignment, TypedValue
from severa.analysis.witness import satisfy
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.bounds import finite_domains
from severa.lang.program import Program
from severa.lang.types import Type
from severa.lang.walk import free_variables, map_children, substitute, variable
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.values import Undecided, Undefined

T = TypeVar("T")
Tester = Callable[[Assignment], bool | None]
"""Says whether a condition holds, or None if that could not be decided."""

NO_ANSWER = (Undecided, Mismatch, SeveraError)
"""What running a clause raises when that shows nothing of the clause."""

_SOLVED_ROWS = 4
_LARGEST_SOLUTION = 2_000
_MOST_ENUMERATED = 400
_MOST_MEMBERS = 8


@dataclass(frozen=True)
class AuditBudget:
    """How much work an audit may do."""

    rows: int
    """How many assignments to try on each extern and axiom."""
    seconds: float
    """For one search among values."""
    steps: int
    """For one question to Z3. `solver_seconds` matters only where it fails to count them."""
    solver_seconds: float
    import_seconds: float
    call_seconds: float
    thorough: bool
    """Whether to audit helpers, tools, and externs of which nothing is claimed."""


FULL = AuditBudget(
    rows=600, seconds=0.6, steps=60_000, solver_seconds=1.5, import_seconds=30, call_seconds=3, thorough=True
)
QUICK = AuditBudget(
    rows=120, seconds=0.25, steps=40_000, solver_seconds=0.5, import_seconds=3, call_seconds=1, thorough=False
)


class Prober:
    """Asks questions of one program. Z3 takes the `ensures` of its externs as true, and the `axioms` too."""

    def __init__(
        self, program: Program, sandbox: Sandbox, budget: AuditBudget, seed: int, axioms: Sequence[t.Expr] = ()
    ) -> None:
        self.program = program
        self.sandbox = sandbox
        self.budget = budget
        self.generator = ValueGenerator(program, seed)
        self.values = self.generator.values
        self.sampler = AssignmentSampler(self.generator)
        self.undecided: list[str] = []
        """The questions that got no answer, in words."""
        self._axioms = axioms
        self._machine = Machine(program, externs=sandbox.externs(), check_seconds=budget.seconds)

    # Time

    def timer(self, share: float = 1) -> Callable[[], bool]:
        """Start a search that gets this multiple of the budget's `seconds`.

        The result says whether it has time left.
        """

        def clock() -> float:
            # Waiting for a busy processor does not count, and the externs' wall time only in part.
            return time.process_time() + sum(self.sandbox.spent.values()) / 4

        deadline = clock() + self.budget.seconds * share
        return lambda: clock() < deadline

    def timed(self, items: Iterable[T], share: float = 1) -> Iterator[T]:
        """Yield the items for as long as a `timer` allows."""
        has_time = self.timer(share)
        return takewhile(lambda _: has_time(), items)

    # Running

    def evaluator(self, e: t.Expr) -> Callable[[Assignment], Any]:
        """Compile a term. The result may raise `Undefined`, or one of `NO_ANSWER`."""
        return self._machine.evaluator(e, {name: n.type.widened() for name, n in free_variables(e).items()})

    def tester(self, conditions: Sequence[t.Expr]) -> Tester:
        """Compile the conjunction of some conditions."""
        evaluate = self.evaluator(all_of(conditions))

        def holds(row: Assignment) -> bool | None:
            try:
                return bool(evaluate(row))
            except (Undefined, *NO_ANSWER):
                return None

        return holds

    def with_values(self, e: t.Expr, row: Assignment, types: Mapping[str, Type]) -> t.Expr:
        """Put values in place of these variables."""
        return substitute(e, {name: self.values.literal(row[name], type) for name, type in types.items()})

    def specialise(self, conditions: Sequence[t.Expr], row: Assignment, types: Mapping[str, Type]) -> list[t.Expr]:
        """Put values in place of these variables, and evaluate every call that they settle."""
        return [self._evaluate_closed_parts(self.with_values(condition, row, types)) for condition in conditions]

    def _evaluate_closed_parts(self, n: Any) -> Any:
        """Partial evaluation. It is how Z3 comes to know what an extern really returns."""
        if isinstance(n, t.FunctionCall | t.Comprehension) and not free_variables(n):
            with suppress(Undefined, *NO_ANSWER):
                return self.values.literal(self.evaluator(n)({}), n.type)
        return map_children(n, self._evaluate_closed_parts)

    def shrink(
        self, row: Assignment, types: Mapping[str, Type], fails: Callable[[Assignment], bool], share: float = 2
    ) -> Assignment:
        """Return the simplest assignment that can be found in time, and that still `fails`."""
        shrinker = Shrinker[str](self.values, types.__getitem__)
        return shrinker.shrink(row, lambda smaller: smaller if fails(smaller) else None, self.timer(share))

    # Z3

    def unsat_core(
        self,
        claims: Sequence[t.Expr],
        types: Mapping[str, Type],
        given: Sequence[t.Expr] = (),
        *,
        with_lemmas: bool = True,
    ) -> UnsatCore:
        """Return the positions of claims that certainly cannot hold together beside `given`.

        Z3 is asked plainly, then with axioms and lemmas, and then with summaries in place of recursive functions.
        """
        steps, seconds = self.budget.steps, self.budget.solver_seconds

        def ask(program: Program, lemmas: Sequence[t.Expr]) -> UnsatCore:
            return unsat_core(program, claims, types, given=[*given, *lemmas], steps=steps, seconds=seconds)

        answer = ask(self.program, [])
        if isinstance(answer, list) or not with_lemmas:
            return answer

        # Quantified facts slow Z3 down, so it gets only the axioms on the functions that the question depends on.
        everything = [*claims, *given]
        topics = uninterpreted_functions(self.program, everything)
        lemmas = [axiom for axiom in self._axioms if topics & uninterpreted_functions(self.program, [axiom])]
        lemmas += collection_lemmas(self.program, everything, types)
        if lemmas:
            core = ask(self.program, lemmas)
            if isinstance(core, list):
                return core

        # Z3 does no induction.
        if answer == "unknown" and calls_recursion(self.program, everything):
            core = ask(self._summarised, lemmas)
            if isinstance(core, list):
                return core
        return answer

    def is_unsatisfiable(self, claim: t.Expr, types: Mapping[str, Type], given: Sequence[t.Expr] = ()) -> bool:
        """Whether Z3 shows that a claim cannot hold beside `given`."""
        return isinstance(self.unsat_core([claim], types, given), list)

    @cached_property
    def _summarised(self) -> Program:
        return with_summaries(self.program, self.budget.steps, self.budget.solver_seconds)

    def solve(self, conditions: Sequence[t.Expr], types: Mapping[str, Type]) -> Assignment | None:
        """Return Z3's guess at values that meet the conditions."""
        model = satisfy(self.program, conditions, types, self.budget.seconds)
        if isinstance(model, str) or sum(map(size, model.values())) > _LARGEST_SOLUTION:
            return None
        try:
            return {name: self.values.public(self.evaluator(model[name])({}), type) for name, type in types.items()}
        except (Undefined, *NO_ANSWER):
            return None

    # Both

    def rows_meeting(self, premises: Sequence[t.Expr], types: Mapping[str, Type], count: int) -> Iterator[Assignment]:
        """Yield assignments that meet the premises. If few of the `count` that are drawn do, Z3 finds some to vary."""
        admits = self.tester(premises)
        found: list[Assignment] = []

        def new_and_admitted(rows: Iterable[Assignment]) -> Iterator[Assignment]:
            for row in rows:
                if row not in found and admits(row):
                    found.append(row)
                    yield row

        for row in filter(admits, self.sampler.rows(types, count)):
            found.append(row)
            yield row
        if premises and types and len(found) < count / 8:
            yield from new_and_admitted(self._solved_rows(premises, types, _SOLVED_ROWS - len(found)))
            if found:
                choose = self.generator.random.choice
                yield from new_and_admitted(self.sampler.neighbour(choose(found), types) for _ in range(count))

    def _solved_rows(self, premises: Sequence[t.Expr], types: Mapping[str, Type], count: int) -> Iterator[Assignment]:
        """Yield Z3's guesses, each different from the last in one variable, where that variable can differ."""
        names = list(types)
        differences: list[t.Expr] = []
        for turn in self.timed(range(count), share=0.5):
            row = self.solve([*premises, *differences], types)
            if row is not None:
                # A blocking clause, on each variable in turn.
                name = names[turn % len(names)]
                old_value = self.values.literal(row[name], types[name])
                differences.append(compare(t.Name(name, type=types[name]), "!=", old_value))
                yield row
            elif differences:
                differences.pop()  # the premises fix that variable
            else:
                return

    def refute(
        self,
        claims: Sequence[t.Expr],
        binders: Sequence[t.Binder],
        given: Sequence[t.Expr] = (),
        known: Sequence[TypedValue] = (),
    ) -> UnsatCore:
        """Return the positions of claims that no values meet: by Z3, or else by running them on every value that might.

        A collection may prove to be made of the `known` values.
        """
        enumeration = _Enumeration(self, [*given, *claims], binders, known)
        if enumeration.found_a_witness:
            return "possible"
        core = self.unsat_core(claims, types_of(binders), given)
        if isinstance(core, list) or not enumeration.refutes():
            return core
        # Only the enumeration shows it, so minimise the core by deletion in the same way.
        needed = list(range(len(claims)))
        for spare in reversed(range(len(claims))):
            rest = [i for i in needed if i != spare]
            if _Enumeration(self, [*given, *(claims[i] for i in rest)], binders, known).refutes():
                needed = rest
        return needed


class _Enumeration:
    """Bounded exhaustive testing: runs some claims on a short list of values, up to the first that meets them.

    If none does, and Z3 shows that the claims allow no value outside the list, then no value at all meets them.
    """

    def __init__(
        self, prober: Prober, claims: Sequence[t.Expr], binders: Sequence[t.Binder], known: Sequence[TypedValue]
    ) -> None:
        self._prober = prober
        self._claims = claims
        self._question = exists(binders, all_of(claims))
        used = free_variables(all_of(claims))
        used_binders = [binder for binder in binders if binder.name in used]
        self._types = types_of(used_binders)
        self._scope: list[t.Expr] = []
        """The conditions under which the list has all the values that the variables can have."""
        domains = []
        for binder in used_binders:
            values, conditions = self._domain(variable(binder), known)
            domains.append(values)
            self._scope += conditions
        rows = list(islice(product(*domains), _MOST_ENUMERATED + 1))
        self._outcomes = self._run(rows)

    @property
    def found_a_witness(self) -> bool:
        return True in self._outcomes

    def refutes(self) -> bool:
        """Whether it is certain that no values at all meet the claims."""
        prober, question = self._prober, self._question
        # If the claims bound their own variables, the runtime can decide the whole `exists`.
        if self._types and isinstance(question, t.Comprehension) and finite_domains(prober.program, question):
            return prober.tester([question])({}) is False
        if self._outcomes != {False}:
            return False
        return all(prober.is_unsatisfiable(not_(condition), self._types, self._claims) for condition in self._scope)

    def _run(self, rows: Sequence[tuple[Any, ...]]) -> set[bool | None]:
        """Return the outcomes up to the first that is not False. None stands for a row that was not decided."""
        if len(rows) > _MOST_ENUMERATED:
            return {None}
        holds = self._prober.tester(self._claims)
        has_time = self._prober.timer(share=0.3)
        outcomes = set()
        for row in rows:
            outcome = holds(dict(zip(self._types, row, strict=True))) if has_time() else None
            outcomes.add(outcome)
            if outcome is not False:
                break
        return outcomes

    def _domain(self, name: t.Name, known: Sequence[TypedValue]) -> tuple[list[Any], list[t.Expr]]:
        """Return values for a variable, and the conditions under which they are all that it can have."""
        values, type = self._prober.values, name.type
        if type.name not in ("seq", "set"):
            return values.all_values(type) or [], []

        # Its members are all the values of their type or, if those are too many, the known ones.
        [member_type] = type.args
        known_parts = [part for whole in known for part in values.descendants(*whole)]
        known_members = unique(part for part, part_type in known_parts if part_type.widened() == member_type.widened())
        candidates = values.all_values(member_type) or known_members
        members = [member for member in candidates if values.fits(member, member_type)]
        if len(members) > _MOST_MEMBERS:
            return [], []
        universe = values.literal(frozenset(members), Type("set", type.args))
        if type.name == "set":
            contents = [parts for count in range(len(members) + 1) for parts in combinations(members, count)]
            scope = [compare(name, "<=", universe)]
        else:
            longest = max(n for n in range(_MOST_MEMBERS + 1) if len(members) ** n <= _MOST_ENUMERATED / 2)
            contents = [parts for count in range(longest + 1) for parts in product(members, repeat=count)]
            scope = [compare(length(name), "<=", number(longest)), each_element_in(name, universe)]
        return [values.assemble(parts, type) for parts in contents], scope
