"""Linear arithmetic on clauses: solving a comparison for one of its terms, and Fourier-Motzkin elimination."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from severa.analysis.simplify import simplify
from severa.analysis.terms import (
    ORDERS,
    all_of,
    any_of,
    as_real,
    combine,
    compare,
    floor,
    free_names,
    is_number,
    mentions,
    minus,
    negated,
    number,
    numeric_value,
    types_of,
    uses,
    variables,
)
from severa.analysis.witness import satisfy
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, INT, NAT, REAL, Type
from severa.lang.walk import rewrite, split, walk

_SOLVER_SECONDS = 1.0


@dataclass(frozen=True)
class LinearForm:
    """`offset` plus each term times its factor."""

    factors: dict[t.Expr, Fraction]
    offset: Fraction = Fraction(0)

    def plus(self, other: LinearForm, times: Fraction | int = 1) -> LinearForm:
        """Return `self + times * other`."""
        factors = dict(self.factors)
        for term, factor in other.factors.items():
            factors[term] = factors.get(term, 0) + times * factor
        nonzero = {term: factor for term, factor in factors.items() if factor}
        return LinearForm(nonzero, self.offset + times * other.offset)

    def minus(self, other: LinearForm) -> LinearForm:
        return self.plus(other, -1)

    def times(self, factor: Fraction | int) -> LinearForm:
        return LinearForm({}).plus(self, factor)

    def as_term(self, type: Type) -> t.Expr:
        """Write the form out, with what is added before what is subtracted."""
        added: list[t.Expr] = []
        subtracted: list[t.Expr] = []
        for term, factor in self.factors.items():
            scaled = term if abs(factor) == 1 else combine(number(abs(factor), type), "*", term)
            (added if factor > 0 else subtracted).append(scaled)
        if self.offset:
            (added if self.offset > 0 else subtracted).append(number(abs(self.offset), type))
        if not added and not subtracted:
            return number(0, type)
        result = added.pop(0) if added else t.Unary("-", subtracted.pop(0), type=type)
        for op, parts in (("+", added), ("-", subtracted)):
            for part in parts:
                result = combine(result, op, part)
        return result


def linear_form(e: t.Expr) -> LinearForm:
    """Read a term as a linear form. Whatever is not linear in it counts as one opaque term."""
    if (value := numeric_value(e)) is not None:
        return LinearForm({}, value)
    match e:
        case t.Binary("+" | "-" as op, left, right):
            return linear_form(left).plus(linear_form(right), 1 if op == "+" else -1)
        case t.Unary("-", operand):
            return linear_form(operand).times(-1)
        case t.Binary("*", left, right) if (factor := numeric_value(left)) is not None:
            return linear_form(right).times(factor)
        case t.Binary("*", left, right) if (factor := numeric_value(right)) is not None:
            return linear_form(left).times(factor)
        case t.Binary("/", left, right) if e.type == REAL and (factor := numeric_value(right)):
            return linear_form(left).times(1 / factor)
    return LinearForm({e: Fraction(1)})


class LinearConstraint(NamedTuple):
    """`form op 0`, with `op` one of `<`, `<=` and `==`. Between integers it is never strict."""

    form: LinearForm
    op: str
    type: Type


def linear_constraint(claim: t.Expr) -> LinearConstraint | None:
    """Put a comparison of numbers into normal form."""
    if not (isinstance(claim, t.Binary) and claim.op in (*ORDERS, "==") and is_number(claim.left.type)):
        return None
    form = linear_form(claim.left).minus(linear_form(claim.right))
    if ">" in claim.op:
        form = form.times(-1)
    op = claim.op.replace(">", "<")
    type = claim.left.type.widened()
    # Between integers, `form < 0` is `form + 1 <= 0`.
    if op == "<" and type == INT:
        return LinearConstraint(form.plus(LinearForm({}, Fraction(1))), "<=", type)
    return LinearConstraint(form, op, type)


class SolvedBound(NamedTuple):
    """`target op value`. Between integers `op` is never strict."""

    op: str
    value: t.Expr


def solve_for(claim: t.Expr, target: t.Expr) -> SolvedBound | None:
    """Solve a comparison for `target`. A factor that is not constant is taken to be positive: tests will tell.

    For the integer `r`, `3 * r + 1 <= n` gives `r <= (n - 1) / 3`, and `3 * r >= n` gives `r >= (n + 2) / 3`.
    """
    constraint = linear_constraint(claim)
    if constraint is None:
        return None
    form, op, type = constraint
    holders = [term for term in form.factors if mentions(term, target)]
    if len(holders) != 1:
        return None
    [term] = holders
    factor = form.factors[term]
    # Turn `factor * term + rest op 0` into `|factor| * term op rest`.
    rest = form.minus(LinearForm({term: factor}))
    if factor > 0:
        rest = rest.times(-1)
    else:
        op = op.replace("<", ">")
    if type == REAL:
        return _solve_inside(term, op, rest.times(1 / abs(factor)).as_term(type), target)
    if op == ">=":
        rest = rest.plus(LinearForm({}, abs(factor) - 1))  # so that the division rounds up
    value = rest.as_term(type)
    if abs(factor) != 1:
        value = combine(value, "/", number(abs(factor)))
    return _solve_inside(term, op, value, target)


def _solve_inside(term: t.Expr, op: str, value: t.Expr, target: t.Expr) -> SolvedBound | None:
    """Return the bound on `target` that follows from `term op value`, by undoing the term's outermost operation."""
    if term == target:
        return SolvedBound(op, value)
    is_whole = term.type != REAL
    match term:
        case t.Binary("*", left, right):
            inner, factor = (left, right) if mentions(left, target) else (right, left)
            if not mentions(factor, target):
                if op == ">=" and is_whole:
                    value = combine(combine(value, "+", factor), "-", 1)  # so that the division rounds up
                return solve_for(compare(inner, op, combine(value, "/", factor)), target)
        case t.Binary("/", left, right) if not mentions(right, target):
            if op == "<=" and is_whole:
                # Division rounds down, so `x / d <= v` holds up to just below `(v + 1) * d`.
                return solve_for(compare(left, "<", combine(combine(value, "+", 1), "*", right)), target)
            return solve_for(compare(left, op, combine(value, "*", right)), target)
        case t.Field(operand, "Floor") if operand.type == REAL:
            return solve_for(compare(operand, op, as_real(value)), target)
        case t.Convert(operand, to) if to == REAL and is_number(operand.type):
            # The ceiling of `v` is `-floor(-v)`.
            rounded = minus(floor(minus(as_real(value)))) if op in (">=", "<") else floor(value)
            return solve_for(compare(operand, op, rounded), target)
    return None


def project(claims: Sequence[t.Expr], unknown: t.Expr) -> Iterator[t.Expr]:
    """Yield what the claims demand of their other terms, if `unknown` is to have any value (Fourier-Motzkin).

    Without `x`, the claims `lo <= x` and `2 * x <= hi` leave `2 * lo <= hi`.
    """

    def is_linear_in_unknown(form: LinearForm) -> bool:
        return unknown in form.factors and not any(e != unknown and mentions(e, unknown) for e in form.factors)

    constraints = [c for c in map(linear_constraint, claims) if c and is_linear_in_unknown(c.form)]
    # An equation bounds the unknown from both sides.
    constraints += [c._replace(form=c.form.times(-1)) for c in constraints if c.op == "=="]
    for upper, lower in product(constraints, repeat=2):
        upper_factor = upper.form.factors[unknown]
        lower_factor = -lower.form.factors[unknown]
        if upper_factor <= 0 or lower_factor <= 0:
            continue
        # Add the two, each scaled so that the unknown cancels.
        form = upper.form.times(lower_factor).plus(lower.form, times=upper_factor)
        if not form.factors:
            continue
        if upper.type == INT:
            divisor = math.gcd(int(form.offset), *map(int, form.factors.values()))
            form = form.times(Fraction(1, divisor))
        # The negative terms and the offset move to the right, for the sake of whoever reads the candidate.
        right = LinearForm({term: -factor for term, factor in form.factors.items() if factor < 0}, -form.offset)
        op = "<" if "<" in (upper.op, lower.op) else "<="
        yield compare(form.plus(right).as_term(upper.type), op, right.as_term(upper.type))


def eliminate_quantifiers(program: Program, clause: t.Clause) -> t.Clause:
    """Restate a clause without its quantifiers over linear arithmetic, where Z3 agrees that it means the same.

    Dafny has no trigger for one, so it cannot even use a guard's check of it. Without them, code can also test a
    repair. Dafny still has to prove the original clause.
    """

    def visit(n: t.Node) -> t.Node:
        if not (isinstance(n, t.Comprehension) and n.kind == "forall" and _is_arithmetic(n)):
            return n
        # `forall x :: p` is `!exists x :: !p`, and `exists` is eliminated from each conjunction of `!p` in turn.
        ways_to_fail = _disjunctive_normal_form(negated(simplify(program, n.body)))
        plain = simplify(program, negated(any_of(_project_all(claims, n.binders) for claims in ways_to_fail)))
        types = {name: v.type for name, v in free_names(n).items()}
        # Over the integers, Fourier-Motzkin elimination may lose information, so Z3 must find no difference.
        differ = negated(compare(n, "<==>", plain))
        return plain if satisfy(program, [differ], types, _SOLVER_SECONDS) == "impossible" else n

    return replace(clause, condition=rewrite(clause.condition, visit))


def _is_arithmetic(e: t.Comprehension) -> bool:
    """Whether the bound variables occur only in arithmetic and logic."""
    names = types_of(e.binders)
    holders = (n for n in walk(e.body) if isinstance(n, t.Expr) and uses(n, names))
    return all(
        isinstance(n, t.Name | t.Unary | t.Binary)
        and (n.type == BOOL or is_number(n.type))
        and not (isinstance(n, t.Binary) and n.op in ("in", "!in"))
        for n in holders
    )


def _disjunctive_normal_form(e: t.Expr) -> list[list[t.Expr]]:
    """Return lists of claims, such that `e` holds just when all of some list do."""
    match e:
        case t.Binary("||"):
            return [claims for part in split("||", e) for claims in _disjunctive_normal_form(part)]
        case t.Binary("&&", left, right):
            return [a + b for a, b in product(_disjunctive_normal_form(left), _disjunctive_normal_form(right))]
        case t.Binary("!=", left, right) if is_number(left.type):
            return [[compare(left, op, right)] for op in "<>"]
    return [[e]]


def _project_all(claims: list[t.Expr], binders: tuple[t.Binder, ...]) -> t.Expr:
    """Return what follows for the other variables if some values of these meet the claims."""
    for name in variables(binders):
        if name.type == NAT:
            claims = [*claims, compare(name, ">=", number(0))]
        claims = [*(claim for claim in claims if not uses(claim, [name.name])), *project(claims, name)]
    return all_of(claims)
