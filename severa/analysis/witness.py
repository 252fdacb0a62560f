"""Asks Z3 for values that meet some conditions. They are guesses, which each caller confirms by running them."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from typing import Literal

import z3

from severa.analysis.terms import construct, display
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, COLLECTIONS, INT, NAT, REAL, Type
from severa.logic.collections import CollectionTerms
from severa.logic.solve import MAX_SLOWDOWN, SOLVER_FAILURES, check_unsat, with_deadline
from severa.logic.sorts import Term, Untranslatable, known_elements
from severa.logic.translate import TermScope, Translator

Solution = dict[str, t.Expr] | Literal["impossible", "unknown"]
"""A closed term for each variable, or why there is none."""

_SKETCH_WIDTHS = (2, 5)
"""A sketch is a value of bounded size with unknown leaves. These are the most elements in each of its collections."""
_SKETCH_DEPTH = 3
_LARGEST_COLLECTION = 100_000


def satisfy(program: Program, conditions: Sequence[t.Expr], variables: Mapping[str, Type], seconds: float) -> Solution:
    """Look for values of the variables that meet all the conditions, within `seconds` of CPU time.

    The values are a hint only, since Z3 may have given an extern a meaning that it does not have.
    """
    return with_deadline(lambda: _satisfy(program, conditions, variables, seconds), seconds * MAX_SLOWDOWN, "unknown")


def _satisfy(program: Program, conditions: Sequence[t.Expr], variables: Mapping[str, Type], seconds: float) -> Solution:
    """Ask first about values of any size, and then about ever wider sketches."""
    deadline = time.thread_time() + seconds
    for width in (None, *_SKETCH_WIDTHS):
        with suppress(*SOLVER_FAILURES):
            query = Translator(program, deadline, time.thread_time)
            unknowns: dict[str, Term] = {}
            goals: list[Term] = []
            for name, type in variables.items():
                term, constraints = _unknown(query, type) if width is None else _sketch(query, type, width)
                unknowns[name] = term
                goals += constraints
            goals += [query.term(condition, TermScope(unknowns, {})) for condition in conditions]

            # Each try leaves half of the time for the later ones.
            is_last_try = width == _SKETCH_WIDTHS[-1]
            is_unsat, model = check_unsat(query, goals, share=1 if is_last_try else 1 / 2)
            # That no sketch fits says nothing of larger values.
            if is_unsat and width is None:
                return "impossible"
            if model is not None:
                found = {name: _read(query, model, type, unknowns[name]) for name, type in variables.items()}
                if not _is_refuted(query, conditions, found):
                    return found
    return "unknown"


def _is_refuted(query: Translator, conditions: Sequence[t.Expr], values: Mapping[str, t.Expr]) -> bool:
    """Ask again with the values written out. More is then known of them, such as the size of a set."""
    terms = {name: query.term(value, TermScope({}, {})) for name, value in values.items()}
    scope = TermScope(terms, {})
    goals = [query.term(condition, scope) for condition in conditions]
    is_unsat, _ = check_unsat(query, goals, share=0.2)
    return is_unsat


def _unknown(query: CollectionTerms, type: Type) -> tuple[Term, list[Term]]:
    """Return a term for any value of a type, and the constraints on it."""
    term = query.fresh(type)
    return term, [query.within(type, term)]


def _sketch(query: CollectionTerms, type: Type, width: int, depth: int = _SKETCH_DEPTH) -> tuple[Term, list[Term]]:
    """Return a term for the values whose collections have up to `width` elements, and the constraints on its unknowns.

    Z3 finds these where it gets lost in sequences of any length, or would answer with an infinite set.
    """
    constraints: list[Term] = []

    def part(part_type: Type) -> Term:
        term, more = _sketch(query, part_type, width, depth - 1)
        constraints.extend(more)
        return term

    options = []
    if type.name in COLLECTIONS:
        # One option for each size, and each is the one before with an entry added.
        entries = [[part(arg) for arg in type.args] for _ in range(width if depth > 0 else 0)]
        for size in range(len(entries) + 1):
            options.append(query.display(type, list(chain.from_iterable(entries[:size]))))
    else:
        # One option for each constructor. A scalar has none, and a recursive datatype must stop somewhere.
        variants = query.variants(type)
        if not variants or (depth <= 0 and query.program.is_recursive(type)):
            return _unknown(query, type)
        for name, fields in variants.items():
            options.append(query.construct(type, name, [part(field_type) for field_type in fields.values()]))

    # Fresh booleans let Z3 choose among the options.
    result = options.pop()
    for option in reversed(options):
        result = z3.If(query.fresh(BOOL), option, result)
    return result, constraints


def _read(query: CollectionTerms, model: z3.ModelRef, type: Type, term: Term) -> t.Expr:
    """Return a term's value as a closed expression.

    Raises `Untranslatable` if it is irrational, infinite or ill-typed.
    """
    value = model.eval(term, model_completion=True)
    if type == BOOL and (z3.is_true(value) or z3.is_false(value)):
        return t.Literal("bool", z3.is_true(value), type=BOOL)
    if type in (INT, NAT, CHAR) and z3.is_int_value(value) and _holds(model, query.within(type, value)):
        if type == CHAR:
            return t.Literal("char", chr(_integer(value)), type=CHAR)
        return t.Literal("int", _integer(value), type=INT)
    if type == REAL and z3.is_rational_value(value):
        ratio = Fraction(_integer(value.numerator()), _integer(value.denominator()))
        return t.Literal("real", ratio, type=REAL)
    if type.name == "seq":
        elements = known_elements(value, _LARGEST_COLLECTION)
        if elements is not None:
            items = [_read(query, model, type.args[0], element) for element in elements]
            return display(type, *items)
    if type.name in COLLECTIONS and z3.is_array(value):
        return _read_array(query, model, type, value)
    for name, fields in query.variants(type).items():
        if _holds(model, query.field(type, value, f"{name}?")):
            args = []
            for field, field_type in fields.items():
                args.append(_read(query, model, field_type, query.field(type, value, field)))
            return construct(query.program, type, name, tuple(args))
    raise Untranslatable


def _read_array(query: CollectionTerms, model: z3.ModelRef, type: Type, array: Term) -> t.Expr:
    """Read a set, a multiset or a map, which must be written as finitely many changes to the empty one."""
    # Peel the stores off, down to the array that they started from.
    stored: dict[int, Term] = {}
    rest = array
    while z3.is_store(rest):
        rest, key, _ = rest.children()
        stored[key.get_id()] = key
    if not rest.eq(query.display(type, [])):
        raise Untranslatable

    # A store may have removed its key.
    present = [key for key in stored.values() if _holds(model, query.has(type, array, key))]
    parts: list[t.Expr] = []
    for key in present:
        copies = _integer(model.eval(array[key], model_completion=True)) if type.name == "multiset" else 1
        if copies > _LARGEST_COLLECTION:
            raise Untranslatable
        parts += [_read(query, model, type.args[0], key)] * copies
        if type.name == "map":
            parts.append(_read(query, model, type.args[1], query.index(type, array, key)))
    return display(type, *parts)


def _holds(model: z3.ModelRef, condition: Term) -> bool:
    return bool(z3.is_true(model.eval(condition, model_completion=True)))


def _integer(numeral: Term) -> int:
    return int(Decimal(numeral.as_string()))  # `int` refuses a string of over 4,300 digits
