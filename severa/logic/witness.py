"""Reads values out of Z3's models, and sketches small values for it to fill in. No verdict rests on this file."""

from __future__ import annotations

from decimal import Decimal
from fractions import Fraction

import z3

from severa.lang import tree as t
from severa.lang.types import BOOL, CHAR, COLLECTIONS, INT, NAT, REAL, STRING, TUPLE, Type
from severa.logic.collections import Collections
from severa.logic.sorts import Term, Untranslatable, items

_SKETCH_DEPTH = 3
_LONGEST = 100_000


def sketch(query: Collections, type: Type, width: int, depth: int = _SKETCH_DEPTH) -> tuple[Term, list[Term]]:
    """A term for the values whose collections have up to `width` elements, and the conditions on its unknowns.

    Z3 finds these where it gets lost in sequences of any length, or would answer with an infinite set.
    """
    conditions: list[Term] = []

    def part(of: Type) -> Term:
        term, more = sketch(query, of, width, depth - 1)
        conditions.extend(more)
        return term

    if type.name in COLLECTIONS:
        rows = [[part(arg) for arg in type.args] for _ in range(width if depth > 0 else 0)]
        options = [query.display(type, [x for row in rows[:size] for x in row]) for size in range(len(rows) + 1)]
    elif (variants := query.variants(type)) and (depth > 0 or not query.program.is_recursive(type)):
        options = [query.construct(type, name, list(map(part, fields.values()))) for name, fields in variants.items()]
    else:
        options = [query.fresh(type)]
        conditions.append(query.within(type, options[0]))
    result = options.pop()
    for option in reversed(options):
        result = z3.If(query.fresh(BOOL), option, result)
    return result, conditions


def read(query: Collections, model: z3.ModelRef, type: Type, term: Term) -> t.Expr:
    """A term's value as a closed expression. Raises `Untranslatable` if it is irrational, infinite or ill-typed."""

    def evaluated(of: Term) -> Term:
        return model.eval(of, model_completion=True)

    def part(of: Type, inner: Term) -> t.Expr:
        return read(query, model, of, inner)

    value = evaluated(term)
    if type == BOOL and (z3.is_true(value) or z3.is_false(value)):
        return t.Literal("bool", z3.is_true(value), type=BOOL)
    if type in (INT, NAT, CHAR) and z3.is_int_value(value) and z3.is_true(evaluated(query.within(type, value))):
        number = _integer(value)
        return t.Literal("char", chr(number), type=CHAR) if type == CHAR else t.Literal("int", number, type=INT)
    if type == REAL and z3.is_rational_value(value):
        return t.Literal("real", Fraction(_integer(value.numerator()), _integer(value.denominator())), type=REAL)
    if type.name == "seq" and (known := items(value, _LONGEST)) is not None:
        elements = tuple(part(type.args[0], item) for item in known)
        if type == STRING:
            return t.Literal("string", "".join(str(e.value) for e in elements if isinstance(e, t.Literal)), type=type)
        return t.Display("seq", elements, type=type)
    if type.name in COLLECTIONS and z3.is_array(value):
        members: list[t.Expr] = []
        for key in _keys(query, model, type, value):
            copies = _integer(evaluated(value[key])) if type.name == "multiset" else 1
            if copies > _LONGEST:
                raise Untranslatable
            members += [part(type.args[0], key)] * copies
            members += [part(type.args[1], query.index(type, value, key))] if type.name == "map" else []
        return t.Display(type.name, tuple(members), type=type)
    for name, fields in query.variants(type).items():
        if z3.is_true(evaluated(query.field(type, value, f"{name}?"))):
            args = tuple(part(of, query.field(type, value, field)) for field, of in fields.items())
            return t.Display(TUPLE, args, type=type) if name == TUPLE else query.program.construct(type, name, args)
    raise Untranslatable


def _keys(query: Collections, model: z3.ModelRef, type: Type, array: Term) -> list[Term]:
    """The members of an array that is written as changes to the empty one."""
    keys, rest = dict[int, Term](), array
    while z3.is_store(rest):
        rest, key, _ = rest.children()
        keys[key.get_id()] = key
    if not rest.eq(query.display(type, [])):
        raise Untranslatable
    return [key for key in keys.values() if z3.is_true(model.eval(query.has(type, array, key), model_completion=True))]


def _integer(numeral: Term) -> int:
    return int(Decimal(numeral.as_string()))
