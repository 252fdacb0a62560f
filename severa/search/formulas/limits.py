"""Reads an agent's `ensures` as conditional bounds on its results. The bounds imply the clauses that they came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from severa.lang import tree as t
from severa.lang.source import NOWHERE
from severa.lang.types import BOOL, NAT, REAL
from severa.lang.walk import number, relation, split, variable
from severa.search.formulas.expressions import arithmetic, mentions, negative
from severa.search.formulas.intervals import Ranges

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


@dataclass(frozen=True)
class Bound:
    """`result op limit`, wherever all the conditions hold. They mention only inputs and earlier results."""

    result: t.Name
    op: str
    limit: t.Expr
    conditions: tuple[t.Expr, ...] = ()

    @property
    def lower(self) -> bool:
        return self.op.startswith(">")

    @property
    def strict(self) -> bool:
        return self.op in ("<", ">")


@dataclass(frozen=True)
class Limits:
    bounds: tuple[Bound, ...]
    unread: tuple[t.Expr, ...]
    """The parts of clauses that are not bounds, such as `y * y <= x`."""


class _Unread(Exception):
    """A condition cannot be put as bounds."""


def read_limits(
    results: Sequence[t.Binder], clauses: Sequence[t.Expr], ranges: Ranges, support: Callable[[t.Expr], float]
) -> Limits:
    """`support` is the share of the data on which a condition holds. It chooses between alternatives."""
    pending = [part for clause in clauses for part in split("&&", clause)]
    pending += [relation(">=", variable(r), number(0, NOWHERE)) for r in results if r.type == NAT]
    derived: list[t.Expr] = []
    bounds: list[Bound] = []
    unread: list[t.Expr] = []
    for result in map(variable, reversed(results)):
        found: list[Bound] = []
        for clause in [clause for clause in (*pending, *derived) if mentions(clause, result.name)]:
            try:
                found += _Reader(result, ranges, support).bounds(clause, ())
            except _Unread:
                unread += [clause] * (clause in pending)
        pending, derived = ([c for c in group if not mentions(c, result.name)] for group in (pending, derived))
        # Fourier-Motzkin elimination: the earlier results must leave room for this one.
        derived += [_room(low, high) for low in found if low.lower for high in found if not high.lower]
        bounds = [*dict.fromkeys(found), *bounds]
    return Limits(tuple(bounds), tuple(unread))


def _room(low: Bound, high: Bound) -> t.Expr:
    room = relation("<" if low.strict or high.strict else "<=", low.limit, high.limit)
    for condition in reversed(low.conditions + high.conditions):
        room = relation("==>", condition, room)
    return room


def _negation(e: t.Expr) -> t.Expr:
    match e:
        case t.Unary("!", operand):
            return operand
        case t.Binary(op, left, right) if op in _OPPOSITE and left.type.widened().name in ("int", "real"):
            return relation(_OPPOSITE[op], left, right)
        case t.Binary("&&" | "||" | "==>" as op, left, right):
            return relation("||" if op == "&&" else "&&", left if op == "==>" else _negation(left), _negation(right))
    return t.Unary("!", e, type=BOOL)


@dataclass(frozen=True)
class _Reader:
    result: t.Name
    ranges: Ranges
    support: Callable[[t.Expr], float]

    def bounds(self, e: t.Expr, conditions: tuple[t.Expr, ...]) -> list[Bound]:
        if not self._involves(e):
            # The result cannot make this true, so the spec's own `requires` must.
            return []
        match e:
            case t.Binary("&&", left, right):
                return self.bounds(left, conditions) + self.bounds(right, conditions)
            case t.Binary("==>", left, right):
                return self._either(_negation(left), right, conditions)
            case t.Binary("||", left, right):
                return self._either(left, right, conditions)
            case t.Binary("<==>" | "==", left, right) if left.type == BOOL:
                return self._either(_negation(left), right, conditions) + self._either(
                    _negation(right), left, conditions
                )
            case t.Unary("!", operand) if _negation(operand) != e:
                return self.bounds(_negation(operand), conditions)
            case t.Conditional(test, then, otherwise):
                return self._either(_negation(test), then, conditions) + self._either(test, otherwise, conditions)
            case t.Binary("==", left, right):
                return self.bounds(relation("&&", replace(e, op=">="), replace(e, op="<=")), conditions)
            case t.Binary("!=", left, right):
                return self._either(replace(e, op=">"), replace(e, op="<"), conditions)
            case t.Binary(op, left, right) if op in _MIRRORED and not self._involves(right):
                return self._isolate(left, op, right, conditions)
            case t.Binary(op, left, right) if op in _MIRRORED and not self._involves(left):
                return self._isolate(right, _MIRRORED[op], left, conditions)
        raise _Unread

    def _involves(self, e: t.Expr) -> bool:
        return mentions(e, self.result.name)

    def _either(self, left: t.Expr, right: t.Expr, conditions: tuple[t.Expr, ...]) -> list[Bound]:
        for excuse, duty in ((left, right), (right, left)):
            if not self._involves(excuse):
                return self.bounds(duty, (*conditions, _negation(excuse)))
        return self.bounds(max(left, right, key=self.support), conditions)

    def _isolate(self, side: t.Expr, op: str, limit: t.Expr, conditions: tuple[t.Expr, ...]) -> list[Bound]:
        """Solve `side op limit` for the result, by undoing one operation at a time."""
        match side:
            case t.Name():
                return [Bound(self.result, op, limit, conditions)]
            case t.Convert(operand, to) if to == REAL:
                return self._isolate(operand, op, limit, conditions)
            case t.Unary("-", operand):
                return self._isolate(operand, _MIRRORED[op], negative(limit), conditions)
            case t.Conditional(test, then, otherwise):
                # Where the result itself picks the branch, as in an absolute value, both branches must comply.
                tests = [(), ()] if self._involves(test) else [(test,), (_negation(test),)]
                pairs = zip((then, otherwise), tests, strict=True)
                return [b for part, more in pairs for b in self.bounds(relation(op, part, limit), conditions + more)]
            case t.Binary(_, left, right) if self._involves(left) != self._involves(right):
                return self._undo(side, op, limit, conditions)
        raise _Unread

    def _undo(self, side: t.Binary, op: str, limit: t.Expr, conditions: tuple[t.Expr, ...]) -> list[Bound]:
        first = self._involves(side.left)
        inner, other = (side.left, side.right) if first else (side.right, side.left)
        if side.op == "-" and not first:
            return self._isolate(inner, _MIRRORED[op], arithmetic("-", other, limit), conditions)
        if side.op in ("+", "-"):
            return self._isolate(inner, op, arithmetic("-" if side.op == "+" else "+", limit, other), conditions)
        factor = self.ranges.assuming(conditions).of(other)
        if factor.nonzero and (side.op == "*" or (side.op == "/" and first and side.type == REAL)):
            undone = arithmetic("/" if side.op == "*" else "*", limit, other)
            return self._isolate(inner, op if factor.positive else _MIRRORED[op], undone, conditions)
        raise _Unread
