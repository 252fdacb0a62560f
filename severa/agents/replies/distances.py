"""How far a clause is from being met, as a count of its unmet conjuncts. A search can descend on that."""

from __future__ import annotations

from itertools import count

from severa.agents.predicates import inlined, predicate_body
from severa.lang import tree as t
from severa.lang.ghosts import erase
from severa.lang.program import Program
from severa.lang.source import NOWHERE
from severa.lang.types import INT
from severa.lang.walk import number, relation, variable

_MAX_UNFOLDED = 40
_MAX_DEPTH = 25
_CONSENT = "Covers"
"""From contracts/confirmation.dfy. It counts as met, since a user can always say yes, and no search would think to."""


def distance(program: Program, clause: t.Expr) -> t.Expr:
    """An integer in the clause's variables, which is 0 where the clause holds."""
    return _Distances(program).of(erase(program, clause), 0)[0]


class _Distances:
    def __init__(self, program: Program) -> None:
        self._program, self._unfolded, self._names = program, count(), count()

    def of(self, e: t.Expr, depth: int) -> tuple[t.Expr, int]:
        """The distance, and the most that it can be."""
        depth += 1
        match e if depth < _MAX_DEPTH else None:
            case t.Call(name, [consent, _]) if name == _CONSENT and consent.type.name == "multiset":
                return _count(0), 0
            case t.Binary("&&", left, right):
                # The right side may be undefined until the left holds, so until then all of it counts as unmet.
                (first, most_first), (second, most_second) = self.of(left, depth), self.of(right, depth)
                held = t.Binder(f"unmet'{next(self._names)}", INT)
                both = t.Binary("+", variable(held), _count(most_second), type=INT)
                body = _either(relation("==", variable(held), _count(0)), second, both)
                return t.Let((held,), (first,), body, type=INT), most_first + most_second
            case t.Binary("==>" | "||" as op, left, right):
                inner, most = self.of(right, depth)
                return (_either(left, inner, _count(0)) if op == "==>" else _either(left, _count(0), inner)), most
            case t.Conditional(condition, then, otherwise):
                (first, most_first), (second, most_second) = self.of(then, depth), self.of(otherwise, depth)
                return _either(condition, first, second), max(most_first, most_second)
            case t.Let(patterns, values, body):
                inner, most = self.of(body, depth)
                return t.Let(patterns, values, inner, type=INT), most
            case t.Call() as call if (unfolded := self._body(call)) is not None:
                return self.of(unfolded, depth)
        return _either(e, _count(0), _count(1)), 1

    def _body(self, call: t.Call) -> t.Expr | None:
        serial, body = next(self._unfolded), predicate_body(self._program, call)
        if body is None or serial >= _MAX_UNFOLDED or call.instance:
            return None
        return inlined(self._program, call, body, f"'{serial}")


def _count(value: int) -> t.Expr:
    return number(value, NOWHERE)


def _either(condition: t.Expr, then: t.Expr, otherwise: t.Expr) -> t.Expr:
    return t.Conditional(condition, then, otherwise, type=INT)
