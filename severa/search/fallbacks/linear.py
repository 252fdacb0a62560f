"""Linear arithmetic on clauses: the bound that a comparison puts on one of its terms, and its projection."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.types import INT, REAL, Type
from severa.search.fallbacks.terms import ORDERS, as_real, combine, compare, constant, is_number, mentions, number


@dataclass(frozen=True)
class Linear:
    """`offset` plus each term times its factor."""

    factors: dict[t.Expr, Fraction]
    offset: Fraction = Fraction(0)

    def plus(self, other: Linear, times: Fraction | int = 1) -> Linear:
        factors = dict(self.factors)
        for term, factor in other.factors.items():
            factors[term] = factors.get(term, 0) + times * factor
        return Linear({term: factor for term, factor in factors.items() if factor}, self.offset + times * other.offset)

    def times(self, factor: Fraction | int) -> Linear:
        return Linear({}).plus(self, factor)

    def written(self, type: Type) -> t.Expr:
        def product(term: t.Expr, factor: Fraction) -> t.Expr:
            return term if abs(factor) == 1 else combine(number(abs(factor), type), "*", term)

        parts = [(factor > 0, product(term, factor)) for term, factor in self.factors.items()]
        parts += [(self.offset > 0, number(abs(self.offset), type))] * bool(self.offset)
        parts.sort(key=lambda part: not part[0])
        if not parts:
            return number(0, type)
        result = parts[0][1] if parts[0][0] else t.Unary("-", parts[0][1], type=type)
        for positive, part in parts[1:]:
            result = combine(result, "+" if positive else "-", part)
        return result


def linear(e: t.Expr) -> Linear:
    if (value := constant(e)) is not None:
        return Linear({}, value)
    match e:
        case t.Binary("+" | "-" as op, left, right):
            return linear(left).plus(linear(right), 1 if op == "+" else -1)
        case t.Unary("-", operand):
            return linear(operand).times(-1)
        case t.Binary("*", left, right) if (factor := constant(left)) is not None:
            return linear(right).times(factor)
        case t.Binary("*", left, right) if (factor := constant(right)) is not None:
            return linear(left).times(factor)
        case t.Binary("/", left, right) if e.type == REAL and (factor := constant(right)):
            return linear(left).times(1 / factor)
    return Linear({e: Fraction(1)})


@dataclass(frozen=True)
class Bound:
    """`target op value`. Between integers `op` is never strict."""

    op: str
    value: t.Expr


def normal(claim: t.Expr) -> tuple[Linear, str, Type] | None:
    """A comparison of numbers as `form op 0`, with `op` one of `<`, `<=` and `==`."""
    if not (isinstance(claim, t.Binary) and claim.op in (*ORDERS, "==") and is_number(claim.left.type)):
        return None
    form = linear(claim.left).plus(linear(claim.right), -1).times(-1 if ">" in claim.op else 1)
    op, type = claim.op.replace(">", "<"), claim.left.type.widened()
    return (form.plus(Linear({}, Fraction(1))), "<=", type) if (op, type) == ("<", INT) else (form, op, type)


def isolate(claim: t.Expr, target: t.Expr) -> Bound | None:
    """Solve a comparison for `target`. A factor that is not constant is taken to be positive: tests will tell."""
    if (found := normal(claim)) is None:
        return None
    form, op, type = found
    holders = [term for term in form.factors if mentions(term, target)]
    if len(holders) != 1:
        return None
    [term] = holders
    factor = form.factors[term]
    rest = form.plus(Linear({term: factor}), -1).times(-1 if factor > 0 else 1)
    op = op if factor > 0 else op.replace("<", ">")
    if type == REAL:
        return _unwrap(term, op, rest.times(1 / abs(factor)).written(type), target)
    if op == ">=":
        rest = rest.plus(Linear({}, abs(factor) - 1))
    value = rest.written(type)
    return _unwrap(term, op, value if abs(factor) == 1 else combine(value, "/", number(abs(factor))), target)


def _unwrap(term: t.Expr, op: str, value: t.Expr, target: t.Expr) -> Bound | None:
    """The bound on `target` that follows from `term op value`."""
    if term == target:
        return Bound(op, value)
    match term:
        case t.Binary("*", left, right):
            inner, factor = (left, right) if mentions(left, target) else (right, left)
            if not mentions(factor, target):
                rounded = combine(combine(value, "+", factor), "-", 1) if op == ">=" and term.type != REAL else value
                return isolate(compare(inner, op, combine(rounded, "/", factor)), target)
        case t.Binary("/", left, right) if not mentions(right, target):
            if op == "<=" and term.type != REAL:
                return isolate(compare(left, "<", combine(combine(value, "+", 1), "*", right)), target)
            return isolate(compare(left, op, combine(value, "*", right)), target)
        case t.Field(operand, "Floor") if operand.type == REAL:
            return isolate(compare(operand, op, as_real(value)), target)
        case t.Convert(operand, to) if to == REAL and is_number(operand.type):
            floor = t.Field(value, "Floor", type=INT)
            ceiling = t.Unary("-", t.Field(t.Unary("-", as_real(value), type=REAL), "Floor", type=INT), type=INT)
            return isolate(compare(operand, op, ceiling if op in (">=", "<") else floor), target)
    return None


def project(claims: Sequence[t.Expr], unknown: t.Expr) -> Iterator[t.Expr]:
    """What the claims demand of their other terms, if `unknown` is to have any value (Fourier and Motzkin)."""
    forms = [found for claim in claims if (found := normal(claim)) and unknown in found[0].factors]
    forms = [f for f in forms if not any(term != unknown and mentions(term, unknown) for term in f[0].factors)]
    forms += [(form.times(-1), op, type) for form, op, type in forms if op == "=="]
    for upper, upper_op, type in forms:
        for lower, lower_op, _ in forms:
            a, b = upper.factors[unknown], -lower.factors[unknown]
            if a > 0 and b > 0 and (both := upper.times(b).plus(lower, a)).factors:
                if type == INT:
                    both = both.times(Fraction(1, math.gcd(*(int(n) for n in (both.offset, *both.factors.values())))))
                right = Linear({term: -factor for term, factor in both.factors.items() if factor < 0}, -both.offset)
                op = "<" if "<" in (upper_op, lower_op) else "<="
                yield compare(both.plus(right).written(type), op, right.written(type))
