"""Guards terms with their well-formedness conditions, and prunes the tests that their context already settles.

The first makes a candidate provable, and the second keeps it short enough to read.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from severa.analysis.simplify import simplify_root
from severa.analysis.terms import (
    FALSE,
    TRUE,
    all_of,
    bound_by,
    compare,
    conjuncts,
    if_then_else,
    is_empty,
    length,
    let,
    negated,
    number,
    uses,
)
from severa.lang import tree as t
from severa.lang.types import BOOL, INT, NAT
from severa.lang.walk import map_children, rewrite, variable
from severa.search.fallbacks.linear import LinearForm, linear_constraint
from severa.search.fallbacks.workspace import PlannerWorkspace

# `_follows` tries every pair of known conditions, so it looks only at the innermost ones.
_RECENT_FACTS = 10


def total_test(space: PlannerWorkspace, condition: t.Expr) -> t.Expr:
    """Return a test that is always defined, and that agrees with the condition wherever that is.

    For `xs[i] > 0` that is `0 <= i && i < |xs| && xs[i] > 0`.
    """

    # Each comparison tests for itself: Dafny could not use a separate quantifier that only says what is in range.
    def guarded(e: t.Expr) -> t.Expr:
        match e:
            case t.Binary("&&" | "||" | "==>", left, right):
                return replace(e, left=guarded(left), right=guarded(right))
            case t.Comprehension("forall" | "exists", body=body):
                return replace(e, body=guarded(body))
            case t.Unary("!", t.Comprehension() as quantifier):
                return replace(e, operand=guarded(quantifier))
        return all_of([space.well_formed(e), e])

    return pruned(space, guarded(condition))


def with_total_elements(space: PlannerWorkspace, term: t.Expr) -> t.Expr:
    """Put a default wherever an element of a list or a map that the term builds would be undefined."""

    def visit(n: t.Node) -> t.Node:
        match n:
            case t.Lambda(_, t.Expr() as range, body) | t.Comprehension(_, _, t.Expr() as range, body):
                is_defined = definedness(space, body, [range])
                return replace(n, body=if_then_else(is_defined, body, space.default(body.type)))
        return n

    return rewrite(term, visit)


def definedness(space: PlannerWorkspace, e: t.Expr, known: Iterable[t.Expr] = ()) -> t.Expr:
    """Return what is left of a term's well-formedness condition where the `known` conditions hold."""
    return pruned(space, space.well_formed(e), known)


def pruned(space: PlannerWorkspace, e: t.Expr, known: Iterable[t.Expr] = ()) -> t.Expr:
    """Return a shorter term that has the value of `e` wherever the `known` conditions hold.

    Where `n >= 1` is known, `if n > 0 then AtLeast(n, 0) else 1` is just `n`.
    """
    return _prune(space, e, [part for condition in known for part in conjuncts(space.simplify(condition))])


def _prune(space: PlannerWorkspace, e: t.Expr, known: list[t.Expr]) -> t.Expr:
    """Prune a term. On the way down, each operand and branch learns the conditions under which it is evaluated."""
    shadowed = [binder.name for binder in bound_by(e)]
    known_inside = [condition for condition in known if not uses(condition, shadowed)] if shadowed else known

    def given(condition: t.Expr, part: t.Expr) -> t.Expr:
        return _prune(space, part, [*known_inside, *conjuncts(condition)])

    match e:
        case t.Name() | t.Literal():
            pass
        case t.Binary("&&" | "==>" | "||" as op, left, right):
            left = _prune(space, left, known)
            e = replace(e, left=left, right=given(negated(left) if op == "||" else left, right))
        case t.Conditional(test, then, otherwise):
            test = _prune(space, test, known)
            e = replace(e, condition=test, then=given(test, then), otherwise=given(negated(test), otherwise))
        case t.Let([t.Binder() as binder], [value], body):
            value = _prune(space, value, known)
            name = variable(binder)
            return let(name, value, given(search_postcondition(space, name, value), body))
        case t.Lambda(_, t.Expr() as range, body) | t.Comprehension(_, _, t.Expr() as range, body):
            return replace(e, body=given(range, body))
        case t.Lambda(body=body):
            # It may become a function of its own, which knows nothing of this place.
            return replace(e, body=_prune(space, body, []))
        case t.Hinted():
            return e
        case _:  # any other node evaluates all its operands, in the same context
            e = map_children(e, lambda n: _prune(space, n, known_inside) if isinstance(n, t.Expr) else n)
    return _settled(space, simplify_root(space.program, e), known)


def search_postcondition(space: PlannerWorkspace, name: t.Name, value: t.Expr) -> t.Expr:
    """Return what is known of a variable that holds this value: a search's result is at least its lower end."""
    if isinstance(value, t.FunctionCall) and space.is_call(value, "FirstInRange", "BestInRange"):
        low, high = value.args[:2]
        if _follows(compare(low, "<=", high), []):
            return compare(low, "<=", name)
    return TRUE


def _settled(space: PlannerWorkspace, e: t.Expr, known: Sequence[t.Expr]) -> t.Expr:
    """Replace a condition, a clamp or a truncation by its outcome, if what is known decides that."""
    if e.type == BOOL and not isinstance(e, t.Literal):
        if _follows(e, known):
            return TRUE
        return FALSE if _follows(negated(e), known) else e
    if not isinstance(e, t.FunctionCall):
        return e
    if space.is_call(e, "AtLeast", "AtMost"):
        op = ">=" if space.is_call(e, "AtLeast") else "<="
        for winner, other in (e.args, e.args[::-1]):
            if _follows(compare(winner, op, other), known):
                return winner
        return e
    if space.is_call(e, "Truncate"):
        whole, limit = e.args
        return whole if _follows(space.simplify(compare(length(whole), "<=", limit)), known) else e
    return e


def _follows(claim: t.Expr, known: Sequence[t.Expr]) -> bool:
    """Whether a claim is one of the known conditions or, for integers, follows from the sum of up to two of them."""
    if claim == TRUE or claim in known:
        return True
    goal = _at_most_zero(claim)
    if goal is None:
        return False
    forms = [form for form in map(_at_most_zero, known) if form][-_RECENT_FACTS:]
    # If `a <= 0` and `b <= 0` are known, and `goal - a - b` is never positive, then `goal <= 0`.
    remainders = [goal, *map(goal.minus, forms), *(goal.minus(a).minus(b) for a, b in combinations(forms, 2))]
    return any(map(_is_never_positive, remainders))


def _is_never_positive(form: LinearForm) -> bool:
    """Whether the form is a constant of at most 0, less some counts."""
    return form.offset <= 0 and all(factor < 0 and _is_count(term) for term, factor in form.factors.items())


def _at_most_zero(claim: t.Expr) -> LinearForm | None:
    """Return the integer form that the claim says is at most 0."""
    if isinstance(claim, t.Binary) and claim.op == "!=":
        if is_empty(claim.right):
            claim = compare(length(claim.left), ">", number(0))
        elif claim.right == number(0) and _is_count(claim.left):
            claim = replace(claim, op=">")
    constraint = linear_constraint(claim)
    return constraint.form if constraint and constraint.op == "<=" and constraint.type == INT else None


def _is_count(e: t.Expr) -> bool:
    """Whether the term is a variable or a field of type `nat`, or a size."""
    return (isinstance(e, t.Name | t.Field) and e.type == NAT) or (isinstance(e, t.Unary) and e.op == "|")
