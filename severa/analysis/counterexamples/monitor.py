"""Instrumented code: it notes the first contract that it breaks, and otherwise does just what the real code does."""

from __future__ import annotations

import ast
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from severa.analysis.terms import is_recursive
from severa.errors import ExternError
from severa.lang import tree as t
from severa.lang.bounds import FiniteDomain
from severa.lang.program import Program
from severa.lang.source import Span
from severa.lang.types import NAT, REAL, Type
from severa.lang.walk import free_variables, rewrite
from severa.runtime import syntax as py
from severa.runtime.boundary import Boundary
from severa.runtime.clauses import ClauseCheck
from severa.runtime.compiler import Compiler
from severa.runtime.expressions import ExpressionCompiler
from severa.runtime.guards import Guard
from severa.runtime.model import Model
from severa.runtime.provenance import Provenance
from severa.runtime.state import Compiled, RunState
from severa.runtime.values import Undecided, Undefined

NEGATIVE_NAT = "a `nat` is negative"

_MOST_STEPS = 20_000
_MOST_FRAMES = 300
_CHECK_SECONDS = 0.5

CheckedClause = tuple[t.Clause, ClauseCheck]


@dataclass(frozen=True)
class ObservedViolation:
    """What went wrong in a run: a broken clause, or an operation that failed (the kind "fault")."""

    kind: Literal["ensures", "requires", "fault"]
    routine: str
    span: Span
    text: str
    """The clause, or else what happened."""
    args: tuple[Any, ...] = ()
    """The routine's arguments and any results, as compiled code holds them."""
    error: str = ""
    """The clause's `{:error}` text."""


class Monitor(RunState):
    """The state of an instrumented run. It limits the run by steps, so that it ends at one place on any machine."""

    def __init__(self, models: Mapping[str, Model], seconds: float) -> None:
        super().__init__(models, check_seconds=_CHECK_SECONDS, seconds=seconds)
        self.first: ObservedViolation | None = None
        self.watching = True
        self.cut_short = False
        self.steps = 0
        self.active_calls: set[tuple[str, tuple[Any, ...]]] = set()

    def tick(self) -> bool:
        """Count a step. Any limit, on steps or on time, cuts the run short."""
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise self.cut()
        try:
            return super().tick()
        except Undecided:
            raise self.cut() from None

    def is_deep(self, depth: int) -> bool:
        """Count a call as a step. Where the runtime would go on with a new stack, this cuts the run short."""
        if depth > _MOST_FRAMES:
            raise self.cut()
        return not self.tick()

    def cut(self) -> Undecided:
        """Mark the rest of the run as no evidence, and return the exception that ends it.

        A guard carries on after a limit, along a path that it might not take with more time.
        """
        self.cut_short = True
        self.watching = False
        return Undecided("it took too many steps")

    def note(self, violation: ObservedViolation) -> None:
        """Record a violation, if it is the first."""
        if self.watching and not self.cut_short and self.first is None:
            self.first = violation

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Note nothing within this block."""
        was_watching = self.watching
        self.watching = False
        try:
            yield
        finally:
            self.watching = was_watching


def first_broken_clause(
    routine: t.Routine,
    keyword: Literal["requires", "ensures"],
    checks: Sequence[CheckedClause],
    state: RunState,
    depth: int,
    args: tuple[Any, ...],
) -> ObservedViolation | None:
    """Return the first of these clauses that is known to be false."""
    for clause, check in checks:
        # A run has all the facts that the agent's proof had. A lemma's proof may have had others.
        test = check.follows if routine.has("agent") else check.holds
        with suppress(Undecided, ExternError):
            if not test(state, depth, args):
                return ObservedViolation(keyword, routine.name, clause.condition.span, check.text, args, check.error)
    return None


def checks_without(
    names: Iterable[str], clauses: Sequence[t.Clause], checks: Sequence[ClauseCheck]
) -> list[CheckedClause]:
    """Return the clauses, with their checks, that can be checked although these variables have no values."""
    unknown = set(names)
    pairs = zip(clauses, checks, strict=True)
    return [(clause, check) for clause, check in pairs if unknown.isdisjoint(free_variables(clause))]


def with_nat_conversions(program: Program, n: t.Node) -> t.Node:
    """Write `as nat` round each value that this node stores as a `nat`, so that there is an operation to check."""

    def converted(values: Sequence[t.Expr], places: Sequence[t.Pattern | t.Name]) -> tuple[t.Expr, ...]:
        return tuple(
            t.Convert(value, NAT, type=NAT, span=value.span) if place.type == NAT else value
            for value, place in zip(values, places, strict=False)
        )

    match n:
        case t.Assign(places, values) | t.Declare(places, values) | t.Let(places, values):
            return replace(n, values=converted(values, places))
        case t.FunctionCall(name, args) | t.Invoke(_, name, args):
            return replace(n, args=converted(args, program.routines[name].params))
        case t.Construct(name, args):
            return replace(n, args=converted(args, program.constructors(Type(n.type.name))[name].fields))
        case t.Function(results=results, body=t.Expr() as body):
            return replace(n, body=converted([body], results)[0])
    return n


class MonitoringCompiler(Compiler):
    """Compiles instrumented code, which takes a `Monitor` for its state."""

    def __init__(self, boundary: Boundary, find_extern: Callable[[t.Routine], Callable[..., Any]]) -> None:
        super().__init__(boundary, find_extern, _DecisiveGuard)
        self._expressions = self._located = _LocatedExpressions(boundary, self._provenance)
        self._namespace = self._located.namespace

    def locate(self, error: Undefined, entry: t.Routine) -> ObservedViolation:
        """Find the operation that raised an error. If it is in no expression, the entry as a whole is blamed."""
        places = self._located.places
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_globals is self._namespace and line in places]
        if not lines:
            return ObservedViolation("fault", entry.name, entry.span, str(error))
        routine, span = places[lines[-1]]  # the innermost frame
        return ObservedViolation("fault", routine or entry.name, span, str(error))

    def _expression(self, e: t.Expr, variables: Iterable[str]) -> Compiled:
        """Compile a clause. What it calls is not monitored, since a function's `ensures` may call that function."""
        compiled = super()._expression(e, variables)

        def unmonitored(state: Monitor, *args: Any) -> Any:
            with state.paused():
                return compiled(state, *args)

        return unmonitored

    def _routine(self, r: t.Routine) -> Compiled:
        """Compile a routine, wrapped so that each call checks its contract and notices endless recursion."""
        self._located.owner = r.name
        if r.has("extern"):
            return super()._routine(r)
        compiled = super()._routine(rewrite(r, partial(with_nat_conversions, self.program)))
        ghosts = [binder.name for binder in (*r.params, *r.results) if binder.ghost]
        requires = checks_without(ghosts, r.requires, self._clauses(r, "requires"))
        ensures = checks_without(ghosts, r.ensures, self._clauses(r, "ensures"))
        may_loop = self._is_deterministic_recursion(r)
        if not (requires or ensures or may_loop):
            return compiled
        is_method = isinstance(r, t.Method)

        def monitored(state: Monitor, depth: int, *given: Any) -> Any:
            if not state.watching or state.first:
                return compiled(state, depth + 1, *given)
            args = given[1:] if is_method else given  # a method is given its call site first
            if violation := first_broken_clause(r, "requires", requires, state, depth, args):
                state.note(violation)
            if may_loop and (r.name, args) in state.active_calls:
                text = "it calls itself with the same arguments for ever"
                state.note(ObservedViolation("fault", r.name, r.span, text, args))
                raise state.cut()
            state.active_calls.add((r.name, args))
            try:
                answer = compiled(state, depth + 1, *given)
            finally:
                state.active_calls.discard((r.name, args))
            results = answer if is_method else (answer,)
            if violation := first_broken_clause(r, "ensures", ensures, state, depth, (*args, *results)):
                state.note(violation)
            return answer

        return monitored

    def _is_deterministic_recursion(self, r: t.Routine) -> bool:
        """Whether it is recursive, and must do the same again when it is given the same arguments."""
        reached = [self.program.routines[name] for name in self.program.reached(r.name)]
        # A model or a tool may answer otherwise the next time.
        asks_outside = any(isinstance(other, t.Method) and not (other.body or other.ghost) for other in reached)
        return is_recursive(self.program, r.name) and not asks_outside


class _DecisiveGuard(Guard):
    """A guard that ends the run at a sample that it cannot check. A real one rejects it, but it may be a good one."""

    def _objection(self, state: RunState, depth: int, args: tuple[Any, ...]) -> tuple[str, str, bool]:
        assert isinstance(state, Monitor)
        try:
            broken = next((check for check in self.ensures if not check.holds(state, depth, args)), None)
        except Undecided:
            raise state.cut() from None
        return (broken.id, broken.reason, broken.repair) if broken else ("", "", False)


class _LocatedExpressions(ExpressionCompiler):
    """Gives each expression a line number of its own, by which a traceback leads back to it."""

    def __init__(self, boundary: Boundary, provenance: Provenance) -> None:
        super().__init__(boundary, provenance)
        self.places: dict[int, tuple[str, Span]] = {}
        """The routine and the span of each line number."""
        self.owner = ""
        """The routine that is being compiled."""

    def expr(self, e: t.Expr) -> ast.expr:
        if isinstance(e, t.Convert) and e.to == NAT and e.operand.type != REAL:
            check = partial(_check_nat, ObservedViolation("fault", self.owner, e.span, NEGATIVE_NAT))
            return self.apply(check, py.load("state"), self.expr(e.operand))
        compiled = super().expr(e)
        line = len(self.places) + 2  # line 1 is that of all other generated code
        self.places[line] = (self.owner, e.span)
        compiled.lineno = compiled.end_lineno = line
        return compiled

    def _inlined(self, call: t.FunctionCall) -> None:
        """Inline nothing: a failed operation is blamed on the function that holds it, so each needs its own frame."""

    def _domain_values(self, domain: FiniteDomain) -> ast.expr:
        """Do not monitor a quantifier's domain, which may be computed before the conditions that make it defined."""
        return self.apply(_unmonitored, py.load("state"), py.closure([], super()._domain_values(domain)))


def _check_nat(violation: ObservedViolation, state: Monitor, value: int) -> int:
    if value < 0:
        state.note(violation)
    return value


def _unmonitored(state: Monitor, work: Callable[[], Any]) -> Any:
    with state.paused():
        return work()
