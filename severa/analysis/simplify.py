"""Rewrites that keep a term's value: local variables are substituted, and constants are folded."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

from severa.analysis.terms import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    bind,
    bound_by,
    combine,
    compare,
    if_then_else,
    implies,
    length,
    negated,
    number,
    numeric_value,
    text,
    with_types,
)
from severa.lang import tree as t
from severa.lang.bounds import finite_domains
from severa.lang.program import Program, instantiation
from severa.lang.types import BOOL, CHAR, REAL, TUPLE
from severa.lang.walk import map_children, rewrite

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def simplify(program: Program, e: t.Expr) -> t.Expr:
    """Simplify a term from its leaves up. Its proof hints are dropped.

    The result is equal to the term wherever that is defined. It may be defined in more places: `s[i] in s` is `true`.
    """
    if isinstance(e, t.Hinted):
        return simplify(program, e.body)
    if isinstance(e, t.Let):
        return simplify(program, bind(e.body, bound_by(e), e.values))

    def simplify_child(child: t.Node) -> t.Node:
        return simplify(program, child) if isinstance(child, t.Expr) else child

    return simplify_root(program, map_children(e, simplify_child))


def instantiate(program: Program, call: t.FunctionCall, part: t.Expr) -> t.Expr:
    """Return the body or a clause of the called function for this call's types and arguments, simplified."""
    function = program.function(call.name)
    if types := instantiation(function, call.instance):
        # Type arguments that were written out may name the function's own type parameters.
        part = rewrite(part, lambda n: replace(n, type_args=()) if isinstance(n, t.FunctionCall) else n)
        part = with_types(part, types)
    return simplify(program, bind(part, function.params, call.args))


def simplify_root(program: Program, e: t.Expr) -> t.Expr:
    """Apply one rewrite to a node whose children are already simplified. Most nodes have none."""
    match e:
        case t.Unary():
            return _simplify_unary(e)
        case t.Binary("+" | "-" | "*" | "/" | "%"):
            return _simplify_arithmetic(e)
        case t.Binary():
            return _simplify_relation(program, e)
        case t.Index():
            return _simplify_index(program, e)
        case t.Field():
            return _simplify_field(program, e)
        case t.Comprehension():
            return _simplify_quantifier(program, e)
        case t.Conditional(condition, then, otherwise):
            return if_then_else(condition, then, otherwise)
        case t.Convert(operand, to) if to == REAL and (value := numeric_value(operand)) is not None:
            return number(value, REAL)
        case t.Slice(target, low, high) if low in (None, number(0)) and high in (None, length(target)):
            return target
    return e


def _truth(value: bool) -> t.Expr:
    return TRUE if value else FALSE


def _simplify_unary(e: t.Unary) -> t.Expr:
    match e.op, e.operand:
        case "!", t.Comprehension():
            return e
        case "!", operand:
            return negated(operand)
        case "-", operand if (value := numeric_value(operand)) is not None:
            return number(-value, e.type)
        case "|", t.Literal("string", str(content)):
            return number(len(content))
        # The items of a set or a map may be equal, so only a sequence's can be counted.
        case "|", t.Display(kind, items) if kind == "seq" or not items:
            return number(len(items))
        case "|", t.Tabulate(size):
            return size
    return e


def _simplify_index(program: Program, e: t.Index) -> t.Expr:
    match e.target, e.index:
        case t.Tabulate(_, t.Lambda(binders, _, body)), index:
            return simplify(program, bind(body, binders, [index]))
        case t.Display("seq", items), t.Literal(_, int(position)) if position < len(items):
            return items[position]
        case t.Display("map", items), key:
            # A key that is not a literal might be equal to this one, and override it.
            entries = dict(zip(items[::2], items[1::2], strict=True))
            if key in entries and all(isinstance(other, t.Literal) for other in entries):
                return entries[key]
    return e


def _simplify_quantifier(program: Program, e: t.Comprehension) -> t.Expr:
    if (e.kind, e.body) in (("forall", TRUE), ("exists", FALSE)):
        return e.body
    match e.kind, e.body:
        case "forall", t.Binary("&&" | "<==>" | "==" as op, left, right) if left.type == BOOL:
            if finite_domains(program, e) is None:
                # Each half may have the finite domain that the whole lacks.
                halves = (left, right) if op == "&&" else (implies(left, right), implies(right, left))
                return all_of(simplify_root(program, replace(e, body=half)) for half in halves)
    return e


def _simplify_field(program: Program, e: t.Field) -> t.Expr:
    is_test = e.name.endswith("?")
    match e.target:
        case t.Construct(name) if is_test:
            return _truth(e.name == f"{name}?")
        case t.Construct(name, args):
            fields = program.constructors(e.target.type)[name].fields
            by_name = {field.name: arg for field, arg in zip(fields, args, strict=True)}
            return by_name.get(e.name, e)
        case t.Display(kind, items) if kind == TUPLE:
            return items[int(e.name)]
        case t.Display("map", items) if e.name == "Keys":
            return t.Display("set", items[::2], type=e.type)
        case t.Conditional(condition, t.Construct() as then, otherwise):
            # Push the field into the branches, where at least the first one folds.
            return if_then_else(
                condition,
                _simplify_field(program, replace(e, target=then)),
                _simplify_field(program, replace(e, target=otherwise)),
            )
    if is_test and len(program.constructors(e.target.type)) == 1:
        return TRUE
    return e


def _simplify_relation(program: Program, e: t.Binary) -> t.Expr:
    left, right = e.left, e.right
    match e.op:
        case "&&":
            return all_of([left, right])
        case "||":
            return any_of([left, right])
        case "==>":
            return implies(left, right)
        case "<==>" | "==" | "!=" if left in (TRUE, FALSE) or right in (TRUE, FALSE):
            # `x == true` and `x != false` are `x`, and the other two are `!x`.
            known, other = (left, right) if left in (TRUE, FALSE) else (right, left)
            keeps_sense = (known == TRUE) == (e.op != "!=")
            return other if keeps_sense else negated(other)
        case "in" | "!in":
            return _simplify_membership(e)
        case op if op in _COMPARISONS:
            return _simplify_comparison(program, e)
    return e


def _simplify_membership(e: t.Binary) -> t.Expr:
    member, collection = e.left, e.right
    if isinstance(collection, t.Display) and not collection.items:
        return _truth(e.op == "!in")
    if isinstance(member, t.Index) and member.target == collection and collection.type.name == "seq":
        return _truth(e.op == "in")
    if isinstance(collection, t.Field) and collection.name == "Keys" and collection.target.type.name == "map":
        return replace(e, right=collection.target)
    return e


def _simplify_comparison(program: Program, e: t.Binary) -> t.Expr:
    left, right = e.left, e.right
    is_equality = e.op in ("==", "!=")
    left_value = numeric_value(left)
    right_value = numeric_value(right)
    if left_value is not None and right_value is not None:
        return _truth(_COMPARISONS[e.op](left_value, right_value))
    # On strings Dafny's `<` tests for a prefix, so Python's cannot stand in for it.
    if isinstance(left, t.Literal) and isinstance(right, t.Literal) and (is_equality or left.kind == "char"):
        return _truth(_COMPARISONS[e.op](left.value, right.value))
    if left == right:
        return _truth(e.op in ("==", "<=", ">="))
    if is_equality and isinstance(left, t.Construct) and isinstance(right, t.Construct):
        # Two datatype values are equal if they have one constructor, and equal fields.
        same: t.Expr = FALSE
        if left.name == right.name:
            pairs = zip(left.args, right.args, strict=True)
            same = all_of(simplify(program, compare(mine, "==", theirs)) for mine, theirs in pairs)
        return same if e.op == "==" else negated(same)
    return e


def _simplify_arithmetic(e: t.Binary) -> t.Expr:
    if e.type == CHAR:
        return e
    # Concatenation of two literals, or with an empty collection.
    match e:
        case t.Binary("+", t.Literal("string", str(front)), t.Literal("string", str(back))):
            return text(front + back)
        case t.Binary("+", t.Literal("string", "") | t.Display(_, ()), other):
            return other
        case t.Binary("+", other, t.Literal("string", "") | t.Display(_, ())):
            return other

    # Constant folding. Only for a positive divisor is Dafny's Euclidean division the same as Python's.
    left = numeric_value(e.left)
    right = numeric_value(e.right)
    if left is not None and right is not None and (e.op in "+-*" or right > 0):
        return number(_calculate(left, e.op, right, is_real=e.type == REAL), e.type)

    # Identities: x + 0, x - 0, x * 1, x / 1; 0 + x, 1 * x; and then x * 0, 0 * x, x - x.
    if (right == 0 and e.op in "+-") or (right == 1 and e.op in "*/"):
        return e.left
    if (left == 0 and e.op == "+") or (left == 1 and e.op == "*"):
        return e.right
    if e.op == "*" and 0 in (left, right):
        return number(0, e.type)
    is_collection = bool(e.type.args)
    if e.op == "-" and e.left == e.right and not is_collection:
        return number(0, e.type)

    if right is not None and e.op in "+-":
        return _shifted(e, right if e.op == "+" else -right)
    return e


def _calculate(left: Fraction, op: str, right: Fraction, *, is_real: bool) -> Fraction:
    """Apply an arithmetic operator. A divisor must be positive."""
    if op == "+":
        return left + right
    if op == "-":
        return left - right
    if op == "*":
        return left * right
    quotient = left / right if is_real else Fraction(left // right)
    return quotient if op == "/" else left - quotient * right


def _shifted(e: t.Binary, offset: Fraction) -> t.Expr:
    """Return the left operand plus `offset`, with `(x + 1) + 2` folded into `x + 3`."""
    base = e.left
    if isinstance(base, t.Binary) and base.op in "+-" and (inner := numeric_value(base.right)) is not None:
        offset += inner if base.op == "+" else -inner
        base = base.left
    if not offset:
        return base
    return combine(base, "+" if offset > 0 else "-", number(abs(offset), e.type))
