"""Asks Z3 for values that meet some conditions. They are guesses, which each caller confirms by running them."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Literal

import z3

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, COLLECTIONS, INT, NAT, REAL, STRING, TUPLE, Type
from severa.logic.collections import Collections
from severa.logic.solve import GIVING_UP, HEAVIEST_LOAD, by_the_clock, check
from severa.logic.sorts import Term, Untranslatable, items
from severa.logic.translate import Scope, Translator

Solution = dict[str, t.Expr] | Literal["impossible", "unknown"]

_SKETCH_WIDTHS = (2, 5)
_SKETCH_DEPTH = 3
_LONGEST = 100_000


def satisfy(program: Program, conditions: Sequence[t.Expr], variables: Mapping[str, Type], seconds: float) -> Solution:
    """Values that meet all the conditions. They are a hint only: confirm them by running the conditions."""
    return by_the_clock(lambda: _satisfy(program, conditions, variables, seconds), seconds * HEAVIEST_LOAD, "unknown")


def _satisfy(program: Program, conditions: Sequence[t.Expr], variables: Mapping[str, Type], seconds: float) -> Solution:
    deadline = time.thread_time() + seconds
    for attempt, width in enumerate((None, *_SKETCH_WIDTHS)):
        with suppress(*GIVING_UP):
            query = Translator(program, deadline, time.thread_time)
            values, goals = dict[str, Term](), list[Term]()
            for name, type in variables.items():
                if width is None:
                    values[name] = query.fresh(type)
                    goals.append(query.within(type, values[name]))
                else:
                    values[name], typed = sketch(query, type, width)
                    goals += typed
            goals += [query.term(condition, Scope(values, {})) for condition in conditions]
            refuted, model = check(query, goals, share=1 / 2 if attempt < len(_SKETCH_WIDTHS) else 1)
            if refuted and width is None:
                return "impossible"
            if model is not None:
                found = {name: read(query, model, type, values[name]) for name, type in variables.items()}
                # More is known of values that are written out, such as the size of a set.
                written = Scope({name: query.term(value, Scope({}, {})) for name, value in found.items()}, {})
                if not check(query, [query.term(condition, written) for condition in conditions], share=0.2)[0]:
                    return found
    return "unknown"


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
