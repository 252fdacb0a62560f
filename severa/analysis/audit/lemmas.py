"""True things that Z3 does not see by itself: how sizes relate, and what induction shows of recursive functions."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice, permutations

from severa.analysis.audit.cores import clash
from severa.analysis.audit.terms import (
    all_of,
    conditions,
    fresh_name,
    implication,
    negation,
    quantified,
    types_of,
    unfolded,
    with_routines,
)
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import NOWHERE
from severa.lang.types import BOOL, INT, NAT, REAL, Type
from severa.lang.walk import free_variables, number, relation, variable, walk

_MOST_PAIRS = 20


def collection_lemmas(program: Program, about: Sequence[t.Expr], types: Mapping[str, Type]) -> list[t.Expr]:
    """Each is about parts of these expressions that use only the given variables."""
    nodes = dict.fromkeys(n for e in about for n in walk(unfolded(program, e)) if isinstance(n, t.Expr))
    parts = [n for n in nodes if free_variables(n).keys() <= types.keys()]
    found = [lemma for part in parts for lemma in _about(part, nodes)]
    arrays = [part for part in parts if part.type.name in ("set", "multiset", "map")]
    if not any(isinstance(n, t.Unary) and (n.op == "multiset" or n.operand in arrays) for n in nodes):
        return found
    keys = [t.Field(part, "Keys", type=Type("set", part.type.args[:1])) for part in arrays if part.type.name == "map"]
    found += [relation("==", size(view), size(view.target)) for view in keys]
    sized = dict.fromkeys(part for part in [*arrays, *keys] if part.type.name != "map")
    pairs = ((a, b) for a, b in permutations(sized, 2) if a.type.widened() == b.type.widened())
    for a, b in islice(pairs, _MOST_PAIRS):
        found += [implication([relation(op, a, b)], relation(op, size(a), size(b))) for op in ("==", "<")]
    return found


def _about(part: t.Expr, nodes: Collection[t.Expr]) -> Iterator[t.Expr]:
    match part:
        case t.Unary("multiset", sequence) if sequence.type.name == "seq":
            yield relation("==", size(part), size(sequence))
            yield each_in(sequence, part)
        case t.Binary("<" | "<=" | "==" as op, left, right) if left.type.name == "seq":
            yield implication([part], relation(op, size(left), size(right)))
        case t.Name() if part.type.name == "seq":
            if any(isinstance(n, t.Binary) and n.op in ("in", "!in") and n.right == part for n in nodes):
                yield each_in(part, part)


def each_in(sequence: t.Expr, holder: t.Expr) -> t.Expr:
    place = t.Binder(fresh_name("i"), NAT)
    member = t.Index(sequence, variable(place), type=sequence.type.args[0])
    inside = implication([relation("<", variable(place), size(sequence))], relation("in", member, holder))
    return quantified("forall", [place], inside)


def size(e: t.Expr) -> t.Expr:
    return t.Unary("|", e, type=INT)


def summarized(program: Program, steps: int, seconds: float) -> Program:
    """With each recursive function's body put aside, and in its place what can be shown of it by induction."""
    recursive = [
        r for r in program.routines.values() if isinstance(r, t.Function) and r.name in program.reached(r.name)
    ]
    summaries = {f.name: replace(f, body=None, ensures=()) for f in recursive}
    for function in (f for f in recursive if not f.type_params):
        assert function.body is not None
        for guess in _guesses(function):
            supposed = replace(summaries[function.name], ensures=(*summaries[function.name].ensures, t.Clause(guess)))
            step = t.Let(function.results, (function.body,), guess, type=BOOL)
            goal = all_of([*conditions(function.requires), negation(step)])
            hypothesis = with_routines(program, (summaries | {function.name: supposed}).values())
            if isinstance(clash(hypothesis, [goal], types_of(function.params), steps=steps, seconds=seconds), list):
                summaries[function.name] = supposed
    return with_routines(program, summaries.values())


def _guesses(function: t.Function) -> Iterator[t.Expr]:
    result = variable(function.results[0])
    lengths = [size(variable(param)) for param in function.params if param.type.name == "seq"]
    yield from conditions(function.ensures)
    if result.type == BOOL:
        yield from (result, negation(result))
        yield from (implication([result], relation("<=", a, b)) for a, b in permutations(lengths, 2))
    if result.type == REAL:
        yield relation(">=", result, t.Literal("real", Fraction(0), type=REAL))
    if result.type in (INT, NAT):
        yield relation(">=", result, number(0, NOWHERE))
        yield from (relation("<=", result, length) for length in lengths)
