"""Statements that move any guess to the nearest value within its bounds. Their proof is linear, whatever the guess."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.source import NOWHERE
from severa.lang.types import INT, REAL
from severa.lang.walk import join, number, relation
from severa.search.formulas.expressions import Names, arithmetic, as_real, negative, real
from severa.search.formulas.limits import Bound


def clamp(result: t.Name, bounds: Sequence[Bound], margin: Fraction, names: Names) -> list[str]:
    """Raise `result` to its lower bounds, then lower it to its upper ones. A strict bound is cleared by `margin`."""
    bounds = [replace(b, limit=as_real(b.limit)) if result.type == REAL else _whole(b) for b in bounds]
    lower, upper = [b for b in bounds if b.lower], [b for b in bounds if not b.lower]
    raising, lowering = ([_push(result, bound, margin) for bound in side] for side in (lower, upper))
    if not (lower and any(bound.strict for bound in upper)) and not (upper and any(bound.strict for bound in lower)):
        return raising + lowering
    # The bounds may be closer together than the margin. Then the middle of the gap is the one safe place.
    low, high = (t.Name(names.fresh(stem), type=REAL) for stem in ("low", "high"))
    middle = [
        f"var {low.name} := {result.name};",
        *(_push(low, replace(bound, op=">="), margin) for bound in lower),
        *(_push(high, replace(bound, op="<="), margin) for bound in upper),
        f"{result.name} := ({low.name} + {high.name}) / 2.0;",
    ]
    squeezed = join("||", [_broken(result, bound) for bound in lower], NOWHERE)
    keep = f"var {high.name} := {result.name};"
    return [*raising, keep, *lowering, f"if {show(squeezed)} {{", *(f"  {line}" for line in middle), "}"]


def nearest_whole(e: t.Expr) -> t.Expr:
    return _floor(arithmetic("+", e, real(0.5)))


def _broken(value: t.Name, bound: Bound) -> t.Expr:
    op = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}[bound.op]
    return join("&&", [*bound.conditions, relation(op, value, bound.limit)], NOWHERE)


def _push(value: t.Name, bound: Bound, margin: Fraction) -> str:
    inside = arithmetic("+" if bound.lower else "-", bound.limit, real(margin)) if bound.strict else bound.limit
    return f"if {show(_broken(value, bound))} {{ {value.name} := {show(inside)}; }}"


def _whole(bound: Bound) -> Bound:
    """The same bound on an integer, as a weak one with a whole limit."""
    limit = bound.limit
    if limit.type == REAL:
        limit = _floor(limit) if bound.lower == bound.strict else negative(_floor(negative(limit)))
    if bound.strict:
        limit = arithmetic("+" if bound.lower else "-", limit, number(1, NOWHERE))
    return replace(bound, op=">=" if bound.lower else "<=", limit=limit)


def _floor(e: t.Expr) -> t.Expr:
    return t.Field(e, "Floor", type=INT)
