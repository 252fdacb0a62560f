"""The condition under which working out an expression goes wrong. It only guides the search, so it may miss cases."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import count, pairwise
from typing import TypeVar

from severa.analysis.counterexamples.cases import instantiate
from severa.analysis.counterexamples.watching import mark_nats
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import NOWHERE
from severa.lang.types import ARROWS, BOOL, CHAR, INT, NAT, REAL, Type
from severa.lang.walk import children, free_variables, join, number, relation, rewrite, truth

R = TypeVar("R", bound=t.Routine)
TRUE, FALSE = truth(True, NOWHERE), truth(False, NOWHERE)
_ZERO = number(0, NOWHERE)
_MOST_CALLS_OPENED = 40


def negated(e: t.Expr) -> t.Expr:
    return t.Unary("!", e, type=BOOL)


def either(parts: Iterable[t.Expr]) -> t.Expr:
    return join("||", [part for part in parts if part != FALSE], NOWHERE)


def both(first: t.Expr, second: t.Expr) -> t.Expr:
    return FALSE if FALSE in (first, second) else relation("&&", first, second)


def let(names: Sequence[str], values: Sequence[t.Expr], body: t.Expr) -> t.Expr:
    """One binding after another. Z3 is told nothing of a variable that holds a function."""
    for name, value in reversed(list(zip(names, values, strict=True))):
        if body != FALSE and value.type.name not in ARROWS:
            body = t.Let((t.Binder(name, value.type),), (value,), body, type=body.type)
    return body


def violations(routine: t.Routine, clauses: Sequence[t.Clause]) -> list[t.Expr]:
    """For each of these clauses that needs no ghost argument or result, that it is false."""
    ghosts = {b.name for b in (*routine.params, *routine.results) if b.ghost}
    return [negated(c.condition) for c in clauses if ghosts.isdisjoint(free_variables(c))]


class Faults:
    def __init__(self, program: Program) -> None:
        self.program, self._copies, self._room = program, count(), _MOST_CALLS_OPENED

    def copy(self, routine: R, types: tuple[Type, ...] | None = None) -> R:
        """A routine that is not generic, and whose variables and labels no other copy has."""
        suffix = f" {next(self._copies)}"

        def change(n: t.Node) -> t.Node:
            if isinstance(n, t.Name) and n.type.name in ARROWS:
                return t.FunctionValue(n.name, type=n.type)
            if isinstance(n, t.Name | t.Binder):
                return replace(n, name=n.name + suffix)
            return mark_nats(self.program, n)

        return rewrite(instantiate(routine, types), change)

    def of(self, e: t.Expr, depth: int) -> t.Expr:
        """`depth` is how many calls deep to look."""
        match e:
            case t.Binary("&&" | "==>" | "||" as op, left, right):
                reached = negated(left) if op == "||" else left
                return either([self.of(left, depth), both(reached, self.of(right, depth))])
            case t.Conditional(test, then, otherwise):
                branches = both(test, self.of(then, depth)), both(negated(test), self.of(otherwise, depth))
                return either([self.of(test, depth), *branches])
            case t.Let([t.Binder(name)], [value], body):
                return either([self.of(value, depth), let([name], [value], self.of(body, depth))])
            case t.Comprehension(_, binders, range, body):
                inside = both(range or TRUE, self.of(body, depth))
                return FALSE if inside == FALSE else t.Comprehension("exists", binders, None, inside, type=BOOL)
            case t.Lambda() | t.LetSuchThat():
                return FALSE
        parts = [self.of(part, depth) for part in children(e) if isinstance(part, t.Expr)]
        return either([*parts, self._call(e, depth) if isinstance(e, t.Call) else self._operation(e)])

    def _call(self, call: t.Call, depth: int) -> t.Expr:
        function = self.copy(self.program.function(call.name), call.instance)
        wrong = violations(function, function.requires)
        if function.body and depth > 0 and self._room > 0:
            self._room -= 1
            broken = either(violations(function, function.ensures))
            wrong += [self.of(function.body, depth - 1), let([function.results[0].name], [function.body], broken)]
        return let([p.name for p in function.params], call.args, either(wrong))

    def _operation(self, e: t.Expr) -> t.Expr:
        match e:
            case t.Binary("/" | "%", _, divisor):
                zero = t.Literal("real", Fraction(0), type=REAL) if divisor.type == REAL else _ZERO
                return relation("==", divisor, zero)
            case t.Index(target, index) | t.Update(target, index) if target.type.name == "seq":
                return either([relation("<", index, _ZERO), relation(">=", index, _size(target))])
            case t.Index(target, key) if target.type.name == "map":
                return relation("!in", key, target)
            case t.Slice(target, low, high):
                ends = [_ZERO, low or _ZERO, high or _size(target), _size(target)]
                return either(relation(">", a, b) for a, b in pairwise(ends))
            case t.Convert(operand, to) if operand.type == REAL and to != REAL:
                return relation("!=", t.Convert(t.Field(operand, "Floor", type=INT), REAL, type=REAL), operand)
            case t.Convert(operand, to) if to in (NAT, CHAR):
                return relation("<", operand, _ZERO)
            case t.Field(target, name) if not name.endswith("?"):
                constructors = self.program.constructors(target.type).values()
                lacking = [c.name for c in constructors if all(f.name != name for f in c.fields)]
                return either(t.Field(target, f"{constructor}?", type=BOOL) for constructor in lacking)
        return FALSE


def _size(collection: t.Expr) -> t.Expr:
    return t.Unary("|", collection, type=INT)
