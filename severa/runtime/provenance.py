"""Compiles what a program says of its abstract functions, so that a run can keep their `Facts`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.ghosts import erase
from severa.lang.program import Program, callees
from severa.lang.types import ARROWS, BOOL
from severa.lang.walk import truth
from severa.runtime.state import Compiled, State

_FORCES_BOTH = {("&&", True), ("||", False), ("==>", False)}


class Provenance:
    """`compile` makes Python of an expression over variables, and `define` gives a variable to all compiled code."""

    def __init__(
        self,
        program: Program,
        compile: Callable[[t.Expr, Iterable[str]], Compiled],
        define: Callable[[str, Compiled], None],
    ) -> None:
        self.program, self._compile, self._define = program, compile, define
        self.abstract = frozenset(name for name, routine in program.routines.items() if _is_abstract(routine))
        self._defined: set[str] = set()

    def used_by(self, e: t.Expr) -> frozenset[str]:
        """The abstract functions that evaluating an expression may read or, through an extern, establish."""
        seen, waiting = set[str](), [e] if self.abstract else []
        while waiting:
            for name in callees(erase(self.program, waiting.pop())) - seen:
                seen.add(name)
                function = self.program.function(name)
                clauses = [clause.condition for clause in (*function.requires, *function.ensures)]
                waiting += [function.body] if function.body else clauses
        return self.abstract & seen

    def reader(self, function: t.Function) -> Compiled:
        """What stands for an abstract function in compiled code."""
        options = self._options(function)

        def read(state: State, depth: int, *args: Any) -> Any:
            return state.facts.value((function.name, args), [option(state, depth) for option in options])

        return read

    def _options(self, function: t.Function) -> list[Compiled]:
        """The values that it may be taken to have where no extern gave it one. The last is tried first."""
        [result] = function.results
        if function.name in self._axiomatised or any(self.program.contains(p.type, *ARROWS) for p in function.params):
            return []
        if result.type == BOOL:
            return [self._compile(truth(value, function.span), []) for value in (True, False)]
        default = self.program.default(result.type)
        return [self._compile(default, [])] if default else []

    @cached_property
    def _axiomatised(self) -> frozenset[str]:
        """Those of which a proof may know more than any run does. An axiom lemma counts only if something calls it."""
        called = frozenset[str]().union(*self.program.calls.values())
        found = set[str]()
        for name, routine in self.program.routines.items():
            bodyless_lemma = isinstance(routine, t.Method) and routine.ghost and routine.body is None
            if routine.ensures and (name in self.abstract or (bodyless_lemma and name in called)):
                found |= {name, *self.program.reached(name)}
        return self.abstract & found

    def establishing(self, e: t.Expr, wanted: bool = True) -> t.Expr:
        """A condition that is trusted to be `wanted`, rewritten to record each fact without which it could not be.

        A part that is not forced in that way, such as the left side of `||`, is only read.
        """
        if not self.used_by(e):
            return e
        match e:
            case t.Hinted(_, body):
                return self.establishing(body, wanted)
            case t.Unary("!", operand):
                return replace(e, operand=self.establishing(operand, not wanted))
            case t.Binary("&&" | "||" | "==>" as op, left, right):
                if (op, wanted) in _FORCES_BOTH:
                    left = self.establishing(left, op != "||")
                return replace(e, left=left, right=self.establishing(right, wanted))
            case t.Binary("==" | "<==>"):
                return self._equation(e, wanted)
            case t.Binary("!="):
                return _negated(self._equation(replace(e, op="=="), not wanted))
            case t.Conditional(_, then, otherwise):
                return replace(e, then=self.establishing(then, wanted), otherwise=self.establishing(otherwise, wanted))
            case t.Let(body=body):
                return replace(e, body=self.establishing(body, wanted))
            case t.Comprehension(kind, body=body) if wanted == (kind == "forall"):
                rewritten = replace(e, body=self.establishing(body, wanted))
                return rewritten if stocks(self.program, rewritten) else e
            case t.Call(name) if name in self.abstract:
                fact = self._fact(e, truth(wanted, e.span))
                return fact if wanted else _negated(fact)
            case t.Call(name) if (definition := self.program.function(name).body) is not None:
                return self._establishing_call(e, definition, wanted)
        return e

    def _equation(self, e: t.Binary, wanted: bool) -> t.Expr:
        for known, other in ((e.left, e.right), (e.right, e.left)):
            if e.left.type == BOOL and not self.used_by(known):
                branches = self.establishing(other, wanted), _negated(self.establishing(other, not wanted))
                return t.Conditional(known, *branches, type=BOOL, span=e.span)
        for known, other in ((e.left, e.right), (e.right, e.left)):
            if wanted and isinstance(other, t.Call) and other.name in self.abstract:
                return self._fact(other, known)
        return e

    def _fact(self, call: t.Call, value: t.Expr) -> t.Expr:
        def establish(state: State, depth: int, *args: Any) -> bool:
            return state.facts.establish((call.name, args[:-1]), args[-1])

        self._define(name := f"{call.name} equals", establish)
        return _applied(name, [*call.args, value])

    def _establishing_call(self, call: t.Call, definition: t.Expr, wanted: bool) -> t.Expr:
        """A call of a copy of a predicate, whose body is rewritten in the same way."""
        name, params = f"{call.name} is {wanted}", self.program.function(call.name).params
        if any(param.ghost for param in params):
            return call
        if name not in self._defined:
            self._defined.add(name)
            self._define(name, self._compile(self.establishing(definition, wanted), [p.name for p in params]))
        return _applied(name, call.args)


def _is_abstract(routine: t.Routine) -> bool:
    return isinstance(routine, t.Function) and routine.ghost and routine.body is None


def _applied(name: str, args: Sequence[t.Expr]) -> t.Expr:
    return t.Apply(t.Name(name), tuple(args), type=BOOL)


def _negated(e: t.Expr) -> t.Expr:
    return t.Unary("!", e, type=BOOL, span=e.span)
