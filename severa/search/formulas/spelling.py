"""A formula as an expression in the spec's own words: its inputs, its externs, and the four operations."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from severa.lang import tree as t
from severa.lang.types import REAL
from severa.lang.walk import relation
from severa.search.formulas.expressions import arithmetic, negative, real
from severa.search.formulas.shapes import RAMP, Call, Factor, Sum, Term
from severa.search.formulas.task import Task


def spell(task: Task, shape: Sum, sizes: Sequence[t.Expr]) -> t.Expr:
    """`sizes` stand for the absolute values of the fitted constants. Their signs become part of the expression."""
    supply = iter(sizes)

    def call(name: str, *args: t.Expr) -> t.Expr:
        return t.Call(task.functions[name], args, type=REAL)

    def total(part: Sum) -> t.Expr:
        terms = [(term.coefficient < 0, product(term)) for term in part.terms]
        (minus, result), *rest = sorted(terms, key=lambda pair: pair[0])
        result = negative(result) if minus else result
        for minus, term in rest:
            result = arithmetic("-" if minus else "+", result, term)
        return result

    def product(term: Term) -> t.Expr:
        coefficient = [next(supply)] if term.fitted else [real(abs(term.coefficient))] * (abs(term.coefficient) != 1)
        powers = [(factor.power < 0, power(factor)) for factor in term.factors]
        above = _product([*coefficient, *(e for divides, e in powers if not divides)])
        below = [e for divides, e in powers if divides]
        return arithmetic("/", above, _product(below)) if below else above

    def power(factor: Factor) -> t.Expr:
        inside = base(factor.base)
        if factor.fitted:
            return call("pow", inside, next(supply))
        whole, fraction = divmod(abs(factor.power), 1)
        parts = [_raised(inside, int(whole))] if whole else []
        if fraction == 0.5 and "sqrt" in task.functions:
            parts.append(call("sqrt", inside))
        elif fraction:
            parts.append(call("pow", inside, real(fraction)))
        return _product(parts)

    def base(part: int | Sum | Call) -> t.Expr:
        if isinstance(part, int):
            return task.features[part]
        if isinstance(part, Sum):
            return total(part)
        argument = total(part.argument)
        if part.name == RAMP:
            return t.Conditional(relation(">", argument, real(0)), argument, real(0), type=REAL)
        return call(part.name, argument)

    return total(shape)


def _product(factors: Sequence[t.Expr]) -> t.Expr:
    return functools.reduce(functools.partial(arithmetic, "*"), factors) if factors else real(1)


def _raised(e: t.Expr, power: int) -> t.Expr:
    """By squaring, so that an even power is plainly not negative."""
    if power == 1:
        return e
    half = _raised(e, power // 2)
    return _product([half, half, *[e] * (power % 2)])
