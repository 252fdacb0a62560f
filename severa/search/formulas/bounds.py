"""Reads an agent's `ensures` as conditional bounds on its results. The bounds imply the clauses that they came from.

The clause               Its bounds on `y`
2.0 * y - 1.0 <= x       y <= (x + 1.0) / 2.0
x > 0.0 ==> y >= x       y >= x, where x > 0.0
y != 0.0                 y > 0.0 or y < 0.0, whichever more of the data meets
y * y <= x               none: the clause is `unread`
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from severa.analysis.terms import (
    arithmetic,
    compare,
    is_number,
    negated,
    not_,
    number,
    opposite,
    unique,
    uses,
    variables,
)
from severa.lang import tree as t
from severa.lang.source import NOWHERE
from severa.lang.types import BOOL, NAT, REAL
from severa.lang.walk import join, split
from severa.search.formulas.intervals import IntervalAnalysis

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}

_Conditions = tuple[t.Expr, ...]


@dataclass(frozen=True)
class ResultBound:
    """`result op limit`, wherever all the conditions hold. They mention only inputs and earlier results."""

    result: t.Name
    op: str
    limit: t.Expr
    conditions: _Conditions = ()

    @property
    def is_lower(self) -> bool:
        return self.op.startswith(">")

    @property
    def is_strict(self) -> bool:
        return self.op in ("<", ">")

    @property
    def applies(self) -> t.Expr:
        """The conditions, as one."""
        return join("&&", self.conditions, NOWHERE)


@dataclass(frozen=True)
class ResultBounds:
    """An `ensures`, as far as it could be read as bounds."""

    bounds: tuple[ResultBound, ...]
    unread: tuple[t.Expr, ...]
    """The parts of clauses that are not bounds, such as `y * y <= x`."""


class _NotABound(Exception):
    """A condition cannot be put as bounds."""


def read_bounds(
    results: Sequence[t.Binder], clauses: Sequence[t.Expr], ranges: IntervalAnalysis, support: Callable[[t.Expr], float]
) -> ResultBounds:
    """Read the clauses as bounds, on the last result first.

    `support` gives the share of the data on which a condition holds. It chooses between alternatives.
    """
    stated = [part for clause in clauses for part in split("&&", clause)]
    stated += [compare(result, ">=", number(0)) for result in variables(results) if result.type == NAT]
    # Conditions that no clause states, but that follow for the earlier results once a later one is eliminated.
    derived: list[t.Expr] = []
    bounds: list[ResultBound] = []
    unread: list[t.Expr] = []
    for result in reversed(variables(results)):
        reader = _BoundReader(result, ranges, support)
        found: list[ResultBound] = []
        for clause in filter(reader.involves, [*stated, *derived]):
            try:
                found += reader.bounds(clause, ())
            except _NotABound:
                if clause in stated:
                    unread.append(clause)
        stated = [clause for clause in stated if not reader.involves(clause)]
        derived = [clause for clause in derived if not reader.involves(clause)]
        # Fourier-Motzkin elimination: the earlier results must leave room for this one.
        derived += [_room_between(low, high) for low, high in opposite_pairs(found)]
        bounds = [*unique(found), *bounds]
    return ResultBounds(tuple(bounds), tuple(unread))


def opposite_pairs(bounds: Sequence[ResultBound]) -> list[tuple[ResultBound, ResultBound]]:
    """Pair each lower bound with each upper one."""
    return [(low, high) for low, high in product(bounds, repeat=2) if low.is_lower and not high.is_lower]


def _room_between(low: ResultBound, high: ResultBound) -> t.Expr:
    """Build the condition that some value lies between two bounds, wherever both apply."""
    room = compare(low.limit, "<" if low.is_strict or high.is_strict else "<=", high.limit)
    for condition in reversed(low.conditions + high.conditions):
        room = compare(condition, "==>", room)
    return room


def _negation(e: t.Expr) -> t.Expr:
    """Negate through connectives and comparisons of numbers only: on other values `!=` is no pair of bounds."""
    match e:
        case t.Binary(op, left) if op in _MIRRORED and is_number(left.type):
            return negated(e)
        case t.Binary("&&" | "||" as op, left, right):
            return compare(_negation(left), "||" if op == "&&" else "&&", _negation(right))
        case t.Binary("==>", left, right):
            return compare(left, "&&", _negation(right))
    return not_(e)


@dataclass(frozen=True)
class _BoundReader:
    """Reads conditions as bounds on one result. Raises `_NotABound` where it cannot."""

    result: t.Name
    ranges: IntervalAnalysis
    support: Callable[[t.Expr], float]

    def involves(self, e: t.Expr) -> bool:
        return uses(e, [self.result.name])

    def bounds(self, e: t.Expr, conditions: _Conditions) -> list[ResultBound]:
        """Return bounds that make `e` true wherever the conditions hold."""
        if not self.involves(e):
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
                forwards = self._either(_negation(left), right, conditions)
                return forwards + self._either(_negation(right), left, conditions)
            case t.Unary("!", operand) if _negation(operand) != e:
                return self.bounds(_negation(operand), conditions)
            case t.Conditional(test, then, otherwise):
                return self._either(_negation(test), then, conditions) + self._either(test, otherwise, conditions)
            case t.Binary("==", left, right):
                return self.bounds(replace(e, op=">="), conditions) + self.bounds(replace(e, op="<="), conditions)
            case t.Binary("!=", left, right):
                return self._either(replace(e, op=">"), replace(e, op="<"), conditions)
            case t.Binary(op, left, right) if op in _MIRRORED and not self.involves(right):
                return self._isolate(left, op, right, conditions)
            case t.Binary(op, left, right) if op in _MIRRORED and not self.involves(left):
                return self._isolate(right, _MIRRORED[op], left, conditions)
        raise _NotABound

    def _either(self, left: t.Expr, right: t.Expr, conditions: _Conditions) -> list[ResultBound]:
        """Read `left || right`. If both are about the result, meet the one that the data meets more often."""
        for exemption, demand in ((left, right), (right, left)):
            if not self.involves(exemption):
                return self.bounds(demand, (*conditions, _negation(exemption)))
        return self.bounds(max(left, right, key=self.support), conditions)

    def _isolate(self, side: t.Expr, op: str, limit: t.Expr, conditions: _Conditions) -> list[ResultBound]:
        """Solve `side op limit` for the result, by undoing one operation at a time."""
        match side:
            case t.Name():
                return [ResultBound(self.result, op, limit, conditions)]
            case t.Convert(operand, to) if to == REAL:
                return self._isolate(operand, op, limit, conditions)
            case t.Unary("-", operand):
                return self._isolate(operand, _MIRRORED[op], opposite(limit), conditions)
            case t.Conditional(test, then, otherwise):
                # Where the result itself picks the branch, as in an absolute value, both branches must comply.
                if_true = conditions if self.involves(test) else (*conditions, test)
                if_false = conditions if self.involves(test) else (*conditions, _negation(test))
                of_then = self.bounds(compare(then, op, limit), if_true)
                return of_then + self.bounds(compare(otherwise, op, limit), if_false)
            case t.Binary(_, left, right) if self.involves(left) != self.involves(right):
                return self._undo(side, op, limit, conditions)
        raise _NotABound

    def _undo(self, side: t.Binary, op: str, limit: t.Expr, conditions: _Conditions) -> list[ResultBound]:
        """Move the operand that does not hold the result to the other side of `side op limit`."""
        is_on_left = self.involves(side.left)
        inner, other = (side.left, side.right) if is_on_left else (side.right, side.left)
        if side.op == "-" and not is_on_left:
            return self._isolate(inner, _MIRRORED[op], arithmetic(other, "-", limit), conditions)
        if side.op in ("+", "-"):
            return self._isolate(inner, op, arithmetic(limit, "-" if side.op == "+" else "+", other), conditions)
        # A factor can be undone only if its sign is known.
        factor = self.ranges.assuming(conditions).of(other)
        is_scaling = side.op == "*" or (side.op == "/" and is_on_left and side.type == REAL)
        if factor.nonzero and is_scaling:
            undone = arithmetic(limit, "/" if side.op == "*" else "*", other)
            return self._isolate(inner, op if factor.positive else _MIRRORED[op], undone, conditions)
        raise _NotABound
