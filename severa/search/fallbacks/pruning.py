"""Drops the tests that their surroundings already settle, so that a candidate is short enough to read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from severa.lang import tree as t
from severa.lang.types import BOOL, INT, NAT
from severa.lang.walk import map_children, variable
from severa.search.fallbacks.linear import Linear, normal
from severa.search.fallbacks.simplify import simplify_top
from severa.search.fallbacks.terms import (
    FALSE,
    TRUE,
    bound_by,
    compare,
    conjuncts,
    is_empty,
    length,
    let,
    negated,
    number,
    uses,
)
from severa.search.fallbacks.workspace import Workspace

_RECENT = 10


def pruned(space: Workspace, e: t.Expr, known: Iterable[t.Expr] = ()) -> t.Expr:
    """An expression that has the value of `e` wherever the `known` conditions hold."""
    return _prune(space, e, [part for condition in known for part in conjuncts(space.simplify(condition))])


def _prune(space: Workspace, e: t.Expr, known: list[t.Expr]) -> t.Expr:
    hidden = [binder.name for binder in bound_by(e)]
    inside = [condition for condition in known if not uses(condition, hidden)] if hidden else known

    def given(condition: t.Expr, part: t.Expr) -> t.Expr:
        return _prune(space, part, [*inside, *conjuncts(condition)])

    match e:
        case t.Name() | t.Literal():
            pass
        case t.Binary("&&" | "==>" | "||" as op, left, right):
            left = _prune(space, left, known)
            e = replace(e, left=left, right=given(negated(left) if op == "||" else left, right))
        case t.Conditional(condition, then, otherwise):
            condition = _prune(space, condition, known)
            e = replace(
                e, condition=condition, then=given(condition, then), otherwise=given(negated(condition), otherwise)
            )
        case t.Let([t.Binder() as binder], [value], body):
            value, name = _prune(space, value, known), variable(binder)
            return let(name, value, given(promised(space, name, value), body))
        case t.Lambda(_, t.Expr() as range, body) | t.Comprehension(_, _, t.Expr() as range, body):
            return replace(e, body=given(range, body))
        case t.Lambda(body=body):
            # It may become a function of its own, which knows nothing of this place.
            return replace(e, body=_prune(space, body, []))
        case t.Hinted():
            return e
        case _:
            e = map_children(e, lambda n: _prune(space, n, inside) if isinstance(n, t.Expr) else n)
    return _settled(space, simplify_top(space.program, e), known)


def promised(space: Workspace, name: t.Name, value: t.Expr) -> t.Expr:
    is_search = space.is_call(value, "FirstInRange") or space.is_call(value, "BestInRange")
    if is_search and isinstance(value, t.Call) and _follows(compare(value.args[0], "<=", value.args[1]), []):
        return compare(value.args[0], "<=", name)
    return TRUE


def _settled(space: Workspace, e: t.Expr, known: Sequence[t.Expr]) -> t.Expr:
    if e.type == BOOL and not isinstance(e, t.Literal):
        return TRUE if _follows(e, known) else FALSE if _follows(negated(e), known) else e
    if isinstance(e, t.Call) and (space.is_call(e, "AtLeast") or space.is_call(e, "AtMost")):
        op = ">=" if space.is_call(e, "AtLeast") else "<="
        return next((a for a, b in (e.args, e.args[::-1]) if _follows(compare(a, op, b), known)), e)
    if isinstance(e, t.Call) and space.is_call(e, "Truncate"):
        return e.args[0] if _follows(space.simplify(compare(length(e.args[0]), "<=", e.args[1])), known) else e
    return e


def _follows(claim: t.Expr, known: Sequence[t.Expr]) -> bool:
    """By being one of the known conditions or, for integers, by adding up to two of them."""
    if claim == TRUE or claim in known:
        return True
    if (goal := _at_most_zero(claim)) is None:
        return False
    forms = [form for condition in known if (form := _at_most_zero(condition))][-_RECENT:]
    rests = [
        goal,
        *(goal.plus(a, -1) for a in forms),
        *(goal.plus(a, -1).plus(b, -1) for a, b in combinations(forms, 2)),
    ]
    return any(rest.offset <= 0 and all(n < 0 and _is_natural(e) for e, n in rest.factors.items()) for rest in rests)


def _at_most_zero(claim: t.Expr) -> Linear | None:
    if isinstance(claim, t.Binary) and claim.op == "!=":
        if is_empty(claim.right):
            claim = compare(length(claim.left), ">", number(0))
        elif claim.right == number(0) and _is_natural(claim.left):
            claim = replace(claim, op=">")
    found = normal(claim)
    return found[0] if found and found[1:] == ("<=", INT) else None


def _is_natural(e: t.Expr) -> bool:
    return (isinstance(e, t.Name | t.Field) and e.type == NAT) or (isinstance(e, t.Unary) and e.op == "|")
