"""Compiled code that notes each contract it breaks on the way, and otherwise does just what the real code does."""

from __future__ import annotations

import ast
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from severa.errors import ExternError
from severa.lang import tree as t
from severa.lang.bounds import Stock
from severa.lang.program import Program
from severa.lang.source import Span
from severa.lang.types import NAT, REAL, Type
from severa.lang.walk import free_variables, rewrite
from severa.runtime import syntax as py
from severa.runtime.boundary import Boundary
from severa.runtime.clauses import Check
from severa.runtime.compiler import Compiler
from severa.runtime.expressions import ExpressionCompiler
from severa.runtime.guards import Guard, Model
from severa.runtime.provenance import Provenance
from severa.runtime.state import Compiled, State
from severa.runtime.values import Undecided, Undefined

_STEPS = 20_000
_FRAMES = 300
_CHECK_SECONDS = 0.5
NEGATIVE_NAT = "a `nat` is negative"


@dataclass(frozen=True)
class Breach:
    """What went wrong in a run. For a fault, `text` is what happened, and otherwise the clause."""

    kind: Literal["ensures", "requires", "fault"]
    routine: str
    span: Span
    text: str
    args: tuple[Any, ...] = ()
    """The routine's arguments and any results, as compiled code holds them."""
    error: str = ""
    """The clause's `{:error}` text."""


class Watch(State):
    """Limits a run by its steps, so that it ends at the same place on any machine."""

    def __init__(self, models: Mapping[str, Model], seconds: float) -> None:
        super().__init__(models, check_seconds=_CHECK_SECONDS, seconds=seconds)
        self.first: Breach | None = None
        self.watching, self.cut_short, self.steps = True, False, 0
        self.active: set[tuple[str, tuple[Any, ...]]] = set()

    def tick(self) -> bool:
        self.steps += 1
        if self.steps > _STEPS:
            raise self.cut()
        try:
            return super().tick()
        except Undecided:
            raise self.cut() from None

    def is_deep(self, depth: int) -> bool:
        if depth > _FRAMES:
            raise self.cut()
        return not self.tick()

    def cut(self) -> Undecided:
        """A guard carries on after a limit, along a path that it might not take with more time."""
        self.cut_short, self.watching = True, False
        return Undecided("it took too many steps")

    def note(self, breach: Breach) -> None:
        if self.watching and not self.cut_short:
            self.first = self.first or breach

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        before, self.watching = self.watching, False
        try:
            yield
        finally:
            self.watching = before


def broken_clause(
    routine: t.Routine,
    keyword: Literal["requires", "ensures"],
    checks: Sequence[tuple[t.Clause, Check]],
    state: State,
    depth: int,
    args: tuple[Any, ...],
) -> Breach | None:
    """The first clause that is known to be false."""
    for clause, check in checks:
        with suppress(Undecided, ExternError):
            # A run has all the facts that the agent's proof had. A lemma's proof may have had others.
            if not (check.follows if routine.has("agent") else check.holds)(state, depth, args):
                return Breach(keyword, routine.name, clause.condition.span, check.text, args, check.error)
    return None


def without(names: Iterable[str], clauses: Sequence[t.Clause], checks: Sequence[Check]) -> list[tuple[t.Clause, Check]]:
    """The clauses that can be checked although these variables have no values."""
    unknown = set(names)
    return [pair for pair in zip(clauses, checks, strict=True) if unknown.isdisjoint(free_variables(pair[0]))]


class _SureGuard(Guard):
    def _objection(self, state: State, depth: int, args: tuple[Any, ...]) -> tuple[str, str, bool]:
        """A real guard rejects a sample that it cannot check, but that may be a good one: the run ends there."""
        assert isinstance(state, Watch)
        try:
            broken = next((check for check in self.ensures if not check.holds(state, depth, args)), None)
        except Undecided:
            raise state.cut() from None
        return (broken.id, broken.reason, broken.repair) if broken else ("", "", False)


class WatchingCompiler(Compiler):
    """Its code takes a `Watch` for its state."""

    def __init__(self, boundary: Boundary, find_extern: Callable[[t.Routine], Callable[..., Any]]) -> None:
        super().__init__(boundary, find_extern, _SureGuard)
        self._expressions = self._placed = _PlacedExpressions(boundary, self._provenance)
        self._namespace = self._placed.namespace

    def fault(self, error: Undefined, otherwise: t.Routine) -> Breach:
        """Where an operation failed."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_globals is self._namespace and line in self._placed.places]
        routine, span = self._placed.places[lines[-1]] if lines else ("", otherwise.span)
        return Breach("fault", routine or otherwise.name, span, str(error))

    def _expression(self, e: t.Expr, variables: Iterable[str]) -> Compiled:
        """What a clause calls is not watched: a function's `ensures` may call that function."""
        compiled = super()._expression(e, variables)

        def unwatched(state: Watch, *args: Any) -> Any:
            with state.looking_away():
                return compiled(state, *args)

        return unwatched

    def _routine(self, r: t.Routine) -> Compiled:
        self._placed.owner = r.name
        if r.has("extern"):
            return super()._routine(r)
        compiled = super()._routine(rewrite(r, partial(mark_nats, self.program)))
        ghosts = [b.name for b in (*r.params, *r.results) if b.ghost]
        requires = without(ghosts, r.requires, self._clauses(r, "requires"))
        ensures = without(ghosts, r.ensures, self._clauses(r, "ensures"))
        is_method, repeats = isinstance(r, t.Method), self._repeats(r)
        if not (requires or ensures or repeats):
            return compiled

        def watched(state: Watch, depth: int, *given: Any) -> Any:
            if not state.watching or state.first:
                return compiled(state, depth + 1, *given)
            args = given[is_method:]
            if breach := broken_clause(r, "requires", requires, state, depth, args):
                state.note(breach)
            if repeats and (r.name, args) in state.active:
                state.note(Breach("fault", r.name, r.span, "it calls itself with the same arguments for ever", args))
                raise state.cut()
            state.active.add((r.name, args))
            try:
                answer = compiled(state, depth + 1, *given)
            finally:
                state.active.discard((r.name, args))
            results = answer if is_method else (answer,)
            if breach := broken_clause(r, "ensures", ensures, state, depth, (*args, *results)):
                state.note(breach)
            return answer

        return watched

    def _repeats(self, r: t.Routine) -> bool:
        """Whether it is recursive, and must do the same again when it is given the same arguments."""
        reached = [self.program.routines[name] for name in self.program.reached(r.name)]
        varies = any(isinstance(other, t.Method) and not (other.body or other.ghost) for other in reached)
        return r.name in self.program.reached(r.name) and not varies


def mark_nats(program: Program, n: t.Node) -> t.Node:
    """Write `as nat` wherever a value must be one."""

    def marked(values: Sequence[t.Expr], places: Sequence[t.Pattern | t.Name]) -> tuple[t.Expr, ...]:
        return tuple(
            t.Convert(value, NAT, type=NAT, span=value.span) if getattr(place, "type", None) == NAT else value
            for value, place in zip(values, places, strict=False)
        )

    match n:
        case t.Assign(places, values) | t.Declare(places, values) | t.Let(places, values):
            return replace(n, values=marked(values, places))
        case t.Call(name, args) | t.Invoke(_, name, args):
            return replace(n, args=marked(args, program.routines[name].params))
        case t.Construct(name, args):
            return replace(n, args=marked(args, program.constructors(Type(n.type.name))[name].fields))
        case t.Function(results=results, body=t.Expr() as body):
            return replace(n, body=marked([body], results)[0])
    return n


class _PlacedExpressions(ExpressionCompiler):
    """Gives each expression a line number of its own, by which a traceback leads back to it."""

    def __init__(self, boundary: Boundary, provenance: Provenance) -> None:
        super().__init__(boundary, provenance)
        self.places: dict[int, tuple[str, Span]] = {}
        self.owner = ""

    def expr(self, e: t.Expr) -> ast.expr:
        if isinstance(e, t.Convert) and e.to == NAT and e.operand.type != REAL:
            watch = partial(_natural, Breach("fault", self.owner, e.span, NEGATIVE_NAT))
            return self.apply(watch, py.load("state"), self.expr(e.operand))
        compiled, line = super().expr(e), len(self.places) + 2
        self.places[line] = (self.owner, e.span)
        compiled.lineno = compiled.end_lineno = line
        return compiled

    def _inlined(self, call: t.Call) -> None:
        """A fault is laid at the function that holds it, so each keeps a frame of its own."""

    def _stock(self, stock: Stock) -> ast.expr:
        """A quantifier's bounds may be worked out before the conditions that make them legal."""
        return self.apply(_unwatched, py.load("state"), py.closure([], super()._stock(stock)))


def _natural(breach: Breach, state: Watch, value: int) -> int:
    if value < 0:
        state.note(breach)
    return value


def _unwatched(state: Watch, work: Callable[[], Any]) -> Any:
    with state.looking_away():
        return work()
