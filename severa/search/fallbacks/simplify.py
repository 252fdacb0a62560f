"""Rewrites that keep an expression's value: local variables are put in, and what is constant is worked out."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, REAL, TUPLE
from severa.lang.walk import map_children
from severa.search.fallbacks.terms import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    bind,
    bound_by,
    choice,
    combine,
    compare,
    constant,
    implies,
    length,
    negated,
    number,
    text,
)

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def simplify(program: Program, e: t.Expr) -> t.Expr:
    if isinstance(e, t.Hinted):
        return simplify(program, e.body)
    if isinstance(e, t.Let):
        return simplify(program, bind(e.body, bound_by(e), e.values))
    return simplify_top(program, map_children(e, lambda n: simplify(program, n) if isinstance(n, t.Expr) else n))


def _truth(value: bool) -> t.Expr:
    return TRUE if value else FALSE


def simplify_top(program: Program, e: t.Expr) -> t.Expr:
    """One rewrite of a node whose children are already simple."""
    match e:
        case t.Unary("!", t.Comprehension()):
            return e
        case t.Unary("!", operand):
            return negated(operand)
        case t.Unary("-", operand) if (value := constant(operand)) is not None:
            return number(-value, e.type)
        case t.Unary("|", t.Literal("string", str(content))):
            return number(len(content))
        case t.Unary("|", t.Display(kind, items)) if kind == "seq" or not items:
            return number(len(items))
        case t.Index(t.Tabulate(_, t.Lambda(binders, _, body)), index):
            return simplify(program, bind(body, binders, [index]))
        case t.Index(t.Display("seq", items), t.Literal(_, int(at))) if at < len(items):
            return items[at]
        case t.Index(t.Display("map", items), key) if key in (names := items[::2]) and all(
            isinstance(name, t.Literal) for name in names
        ):
            return dict(zip(names, items[1::2], strict=True))[key]
        case t.Unary("|", t.Tabulate(size)):
            return size
        case t.Conditional(condition, then, otherwise):
            return choice(condition, then, otherwise)
        case t.Comprehension("forall", body=body) if body == TRUE:
            return TRUE
        case t.Comprehension("forall", body=t.Binary("&&" | "<==>" | "==" as op, left, right)) if (
            left.type == BOOL and stocks(program, e) is None
        ):
            # Each half may have the bounds that the whole lacks.
            halves = (left, right) if op == "&&" else (implies(left, right), implies(right, left))
            return all_of(simplify_top(program, replace(e, body=half)) for half in halves)
        case t.Comprehension("exists", body=body) if body == FALSE:
            return FALSE
        case t.Convert(operand, to) if (value := constant(operand)) is not None and to == REAL:
            return number(value, REAL)
        case t.Slice(target, low, high) if low in (None, number(0)) and high in (None, length(target)):
            return target
        case t.Field():
            return _field(program, e)
        case t.Binary(op) if op in ("+", "-", "*", "/", "%"):
            return _arithmetic(e)
        case t.Binary():
            return _relation(program, e)
    return e


def _field(program: Program, e: t.Field) -> t.Expr:
    match e.target:
        case t.Construct(name) if e.name.endswith("?"):
            return _truth(e.name == f"{name}?")
        case t.Construct(name, args):
            fields = program.constructors(e.target.type)[name].fields
            return next((arg for field, arg in zip(fields, args, strict=True) if field.name == e.name), e)
        case t.Display(kind, items) if kind == TUPLE:
            return items[int(e.name)]
        case t.Display("map", items) if e.name == "Keys":
            return t.Display("set", items[::2], type=e.type)
        case t.Conditional(condition, t.Construct() as then, otherwise):
            return choice(condition, *(_field(program, replace(e, target=branch)) for branch in (then, otherwise)))
    return TRUE if e.name.endswith("?") and len(program.constructors(e.target.type)) == 1 else e


def _relation(program: Program, e: t.Binary) -> t.Expr:
    left, right = e.left, e.right
    match e.op:
        case "&&":
            return all_of([left, right])
        case "||":
            return any_of([left, right])
        case "==>":
            return implies(left, right)
        case "<==>" | "==" | "!=" if {left, right} & {TRUE, FALSE}:
            known, other = (left, right) if left in (TRUE, FALSE) else (right, left)
            return other if (known == TRUE) == (e.op != "!=") else negated(other)
        case "in" | "!in" if isinstance(right, t.Display) and not right.items:
            return _truth(e.op == "!in")
        case "in" | "!in" if isinstance(left, t.Index) and left.target == right and right.type.name == "seq":
            return _truth(e.op == "in")
        case "in" | "!in" if isinstance(right, t.Field) and right.name == "Keys" and right.target.type.name == "map":
            return replace(e, right=right.target)
    if e.op not in _COMPARISONS:
        return e
    a, b = constant(left), constant(right)
    if a is not None and b is not None:
        return _truth(_COMPARISONS[e.op](a, b))
    if isinstance(left, t.Literal) and isinstance(right, t.Literal) and (left.kind == "char" or e.op in ("==", "!=")):
        return _truth(_COMPARISONS[e.op](left.value, right.value))
    if left == right:
        return _truth(e.op in ("==", "<=", ">="))
    if e.op in ("==", "!=") and isinstance(left, t.Construct) and isinstance(right, t.Construct):
        pairs = zip(left.args, right.args, strict=False)
        same = all_of(simplify(program, compare(a, "==", b)) for a, b in pairs) if left.name == right.name else FALSE
        return same if e.op == "==" else negated(same)
    return e


def _arithmetic(e: t.Binary) -> t.Expr:
    if e.type == CHAR:
        return e
    match e:
        case t.Binary("+", t.Literal("string", str(front)), t.Literal("string", str(back))):
            return text(front + back)
        case t.Binary("+", t.Literal("string", "") | t.Display(_, ()), other):
            return other
        case t.Binary("+", other, t.Literal("string", "") | t.Display(_, ())):
            return other
    a, b = constant(e.left), constant(e.right)
    if a is not None and b is not None and (e.op in "+-*" or b > 0):
        quotient = (a / b if e.type == REAL else Fraction(a // b)) if b else b
        return number({"+": a + b, "-": a - b, "*": a * b, "/": quotient, "%": a - quotient * b}[e.op], e.type)
    if (b == 0 and e.op in "+-") or (b == 1 and e.op in "*/"):
        return e.left
    if (a == 0 and e.op == "+") or (a == 1 and e.op == "*"):
        return e.right
    if (e.op == "*" and 0 in (a, b)) or (e.op == "-" and e.left == e.right and not e.type.args):
        return number(0, e.type)
    if b is not None and e.op in "+-":
        offset = b if e.op == "+" else -b
        inner: t.Expr = e.left
        if isinstance(inner, t.Binary) and inner.op in "+-" and (c := constant(inner.right)) is not None:
            offset += c if inner.op == "+" else -c
            inner = inner.left
        return combine(inner, "+" if offset > 0 else "-", number(abs(offset), e.type)) if offset else inner
    return e
