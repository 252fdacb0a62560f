"""Rule 23 of docs/guarantee.md: hides from Dafny's interval analysis the terms that it gets wrong.

Dafny infers bounds for variables from all that it evaluates on the way to a loop, and there assumes them with no proof.
Both disguises vanish when Z3 simplifies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.inference import Names
from severa.lang.types import INT, REAL, SCALARS, Type
from severa.lang.walk import map_children, rewrite, walk

_NO_INTERVAL = Type("set", (INT,))


def hide_from_intervals(declarations: Sequence[t.Declaration], names: Names) -> list[t.Declaration]:
    """Lowered declarations, with those terms disguised before a loop and in the clauses of what is called there."""
    routines = [d for d in declarations if isinstance(d, t.Routine)]
    leading = [part for routine in routines for part in _up_to_last_loop(routine)]
    called = {n.name for part in leading for n in walk(part) if isinstance(n, t.Call | t.Invoke)}
    clauses = [clause for r in routines if r.name in called for clause in (*r.requires, *r.ensures)]
    evaluated = {id(part) for part in (*leading, *clauses)}

    def hidden(n: t.Node) -> t.Node:
        if id(n) in evaluated:
            return rewrite(n, lambda part: _disguised(part, names))
        return map_children(n, hidden) if isinstance(n, t.Block) else n

    return [map_children(d, hidden) for d in declarations]


def _up_to_last_loop(r: t.Routine) -> list[t.Node]:
    assert isinstance(r, t.Function | t.Method)
    body = r.body.statements if isinstance(r.body, t.Block) else [r.body] if r.body else []
    parts: list[t.Node] = [*r.requires, *r.decreases, *r.ensures, *body]
    while parts and not any(isinstance(n, t.While) for n in walk(parts[-1])):
        parts.pop()
    return parts


def _disguised(n: t.Node, names: Names) -> t.Node:
    match n:
        case t.Binary("*", left, right) if n.type == REAL and t.Literal not in (type(left), type(right)):
            # If both factors may be negative, the product of their lower bounds is taken for its upper bound.
            one = t.Literal("real", Fraction(1), type=REAL, span=right.span)
            return replace(n, right=t.Binary("/", right, one, type=REAL, span=right.span))
        case t.Let(_, [value]) if value.type.name in SCALARS and not isinstance(value, t.Call | t.Field | t.Index):
            # On 2.3, a `var` expression is given the interval of its outermost variable, and not that of its body.
            unused = t.Binder(names.fresh("unused"), _NO_INTERVAL, span=n.span)
            return t.Let((unused,), (t.Display("set", (), type=_NO_INTERVAL),), n, type=n.type, span=n.span)
    return n
