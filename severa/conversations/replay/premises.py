"""When a rule applies: the condition under which it demands anything of a move.

`a.Cancel? ==> Pending(k, a.id)` applies to cancellations. A log that holds none says nothing about that rule.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from severa.conversations.predicates import inlined, predicate_body
from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.ghosts import erase
from severa.lang.program import Program
from severa.lang.types import BOOL
from severa.lang.walk import relation, truth

_MAX_UNFOLDED = 200


def premise(program: Program, clause: t.Expr) -> t.Expr:
    """An expression in the clause's variables. Where the clause holds, so does every condition on the way to it."""
    return _Premises(program).of(erase(program, clause))


def is_sorting(program: Program, e: t.Expr) -> bool:
    """Whether it only tells constructors apart, as `a.Say?` and `IsWrite(a)` do."""
    match e:
        case t.Literal():
            return True
        case t.Field(t.Name(), name):
            return name.endswith("?")
        case t.Unary("!", part) | t.Let(body=part):
            return is_sorting(program, part)
        case t.Binary("&&" | "||" | "==>", left, right):
            return is_sorting(program, left) and is_sorting(program, right)
        case t.Conditional(condition, then, otherwise):
            return all(is_sorting(program, part) for part in (condition, then, otherwise))
        case t.Call(_, [t.Name()]) if body := predicate_body(program, e):
            return is_sorting(program, body)
    return False


class _Premises:
    def __init__(self, program: Program) -> None:
        self._program, self._unfolded = program, count()

    def of(self, e: t.Expr) -> t.Expr:
        always = truth(True, e.span)
        match e:
            case t.Literal(_, value):
                return truth(not value, e.span)
            case t.Binary("==>", left, right):
                return _both(left, self.of(right))
            case t.Binary("||", left, right) if self._exempts(left, right):
                return _both(_negated(left), self.of(right))
            case t.Unary("!", t.Binary("&&", left, right)):
                return _both(left, self.of(_negated(right)))
            case t.Binary("&&", left, right):
                first, second = self.of(left), self.of(right)
                return always if always in (first, second) else relation("||", first, second)
            case t.Conditional(_, then, otherwise):
                first, second = self.of(then), self.of(otherwise)
                return always if first == second == always else replace(e, then=first, otherwise=second)
            case t.Let(body=body):
                return inner if (inner := self.of(body)) == always else replace(e, body=inner)
            case t.Comprehension("forall", body=body):
                some = replace(e, kind="exists", body=self.of(body))
                return some if stocks(self._program, some) else always
            case t.Call() if (n := next(self._unfolded)) < _MAX_UNFOLDED and (own := predicate_body(self._program, e)):
                return self.of(inlined(self._program, e, own, f"'{n}"))
        return always

    def _exempts(self, left: t.Expr, right: t.Expr) -> bool:
        """`!p || q` and `a.Say? || q` are implications; `x == 1 || x == 2` is one demand."""
        if isinstance(left, t.Unary) or (isinstance(left, t.Binary) and left.op in ("!=", "!in")):
            return True
        return is_sorting(self._program, left) and not is_sorting(self._program, right)


def _both(left: t.Expr, right: t.Expr) -> t.Expr:
    return left if right == truth(True, right.span) else relation("&&", left, right)


def _negated(e: t.Expr) -> t.Expr:
    return e.operand if isinstance(e, t.Unary) else t.Unary("!", e, type=BOOL, span=e.span)
