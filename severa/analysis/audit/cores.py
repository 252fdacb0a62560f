"""Asks Z3 for an unsatisfiable core: which of some conditions cannot hold together.

Here too are true things that Z3 does not see by itself: how sizes relate, and what induction shows of recursion.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, permutations
from typing import Literal

import z3

from severa.analysis.terms import (
    all_of,
    binder_of,
    compare,
    conditions,
    element,
    for_all,
    fresh_variable,
    implies,
    is_number,
    is_recursive,
    keys,
    length,
    not_,
    number,
    reachable_routines,
    types_of,
    unfolded,
    unique,
)
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, INT, NAT, Type
from severa.lang.walk import free_variables, variable, walk
from severa.logic.solve import SOLVER_FAILURES, with_deadline
from severa.logic.sorts import Term
from severa.logic.translate import TermScope, Translator

UnsatCore = list[int] | Literal["possible", "unknown"]
"""The positions of conditions that cannot hold together, or why there are none."""

_MOST_PAIRS = 20


def unsat_core(
    program: Program,
    claims: Sequence[t.Expr],
    variables: Mapping[str, Type],
    *,
    given: Sequence[t.Expr] = (),
    steps: int,
    seconds: float,
) -> UnsatCore:
    """Return a minimal set of the claims that no values of the variables meet beside `given`.

    Z3's own count of `steps` is the limit that is meant to bite, so that a busy machine gives the same answer.
    "possible" is a hint only, as Z3 may have given an extern or a size a meaning that it does not have.
    """

    def work() -> UnsatCore:
        with suppress(*SOLVER_FAILURES):
            query = Translator(program, time.monotonic() + seconds)
            scope = TermScope({name: query.fresh(type) for name, type in variables.items()}, {})
            # A recursive function is defined in terms of the stepwise form, which Z3 cannot derive from the other.
            forms = (False, True) if calls_recursion(program, [*claims, *given]) else (False,)
            goals = []
            for name, type in variables.items():
                goals += [query.within(type, scope.values[name], stepwise=stepwise) for stepwise in forms]
            goals += [query.term(condition, scope) for condition in given]
            # Each claim is behind an assumption literal, and Z3's core is a set of those.
            switches = {i: query.fresh(BOOL) for i in range(len(claims))}
            goals += [z3.Implies(switches[i], query.term(claim, scope)) for i, claim in enumerate(claims)]
            return _minimal_core(query, goals, switches, steps)
        return "unknown"

    late: UnsatCore = "unknown"
    return with_deadline(work, seconds, late)


def calls_recursion(program: Program, terms: Iterable[t.Expr]) -> bool:
    """Whether any of these terms depends on a recursive function."""
    return any(is_recursive(program, name) for name in reachable_routines(program, terms))


def _minimal_core(query: Translator, goals: Sequence[Term], switches: Mapping[int, Term], steps: int) -> UnsatCore:
    """Return a core, minimised by deletion: Z3's need not be minimal, so try to do without each of its members."""
    first = _core(query, goals, switches, steps)
    if isinstance(first, str):
        return first
    core = first
    for spare in first:
        if spare in core and len(core) > 1:
            smaller = _core(query, goals, {i: switches[i] for i in core if i != spare}, steps)
            if isinstance(smaller, list):
                core = smaller
    return core


def _core(query: Translator, goals: Sequence[Term], switches: Mapping[int, Term], steps: int) -> UnsatCore:
    """Ask Z3 once, with only these of the claims switched on."""
    milliseconds = int((query.deadline - time.monotonic()) * 1000)
    if milliseconds <= 0:
        return "unknown"
    solver = z3.SimpleSolver(ctx=query.context)
    solver.set(timeout=milliseconds, rlimit=steps, ctrl_c=False)
    solver.add(*query.facts, *goals)
    outcome = solver.check(*switches.values())
    if outcome != z3.unsat:
        return "possible" if outcome == z3.sat else "unknown"
    used = {switch.get_id() for switch in solver.unsat_core()}
    return [i for i, switch in switches.items() if switch.get_id() in used]


def collection_lemmas(program: Program, about: Sequence[t.Expr], types: Mapping[str, Type]) -> list[t.Expr]:
    """Return lemmas on the sizes and members of those subterms of `about` that use only the given variables."""
    nodes: list[t.Expr] = []
    for e in about:
        nodes += [node for node in walk(unfolded(program, e)) if isinstance(node, t.Expr)]
    nodes = unique(nodes)
    subterms = [node for node in nodes if free_variables(node).keys() <= types.keys()]
    lemmas = [lemma for subterm in subterms for lemma in _sequence_lemmas(subterm, nodes)]

    # Z3 holds these as arrays, which have no size of their own. That matters only if a size is taken.
    arrays = [subterm for subterm in subterms if subterm.type.name in ("set", "multiset", "map")]
    if any(isinstance(node, t.Unary) and (node.op == "multiset" or node.operand in arrays) for node in nodes):
        lemmas += _cardinality_lemmas(arrays)
    return lemmas


def _cardinality_lemmas(arrays: Sequence[t.Expr]) -> list[t.Expr]:
    """Say that a map is as large as its keys, equal sets are as large as each other, and a proper subset is smaller."""
    maps = [array for array in arrays if array.type.name == "map"]
    lemmas = [compare(length(keys(each)), "==", length(each)) for each in maps]
    sets = [array for array in arrays if array.type.name != "map"]
    sets = unique(sets + [keys(each) for each in maps])
    pairs = ((a, b) for a, b in permutations(sets, 2) if a.type.widened() == b.type.widened())
    for a, b in islice(pairs, _MOST_PAIRS):
        lemmas += [implies(compare(a, op, b), compare(length(a), op, length(b))) for op in ("==", "<")]
    return lemmas


def _sequence_lemmas(subterm: t.Expr, nodes: Collection[t.Expr]) -> Iterator[t.Expr]:
    """Yield what relates a sequence to its multiset, a prefix to its length, and indexing to `in`."""
    match subterm:
        case t.Unary("multiset", sequence) if sequence.type.name == "seq":
            yield compare(length(subterm), "==", length(sequence))
            yield each_element_in(sequence, subterm)
        case t.Binary("<" | "<=" | "==" as op, left, right) if left.type.name == "seq":
            yield implies(subterm, compare(length(left), op, length(right)))
        case t.Name() if subterm.type.name == "seq":
            if any(isinstance(n, t.Binary) and n.op in ("in", "!in") and n.right == subterm for n in nodes):
                yield each_element_in(subterm, subterm)


def each_element_in(sequence: t.Expr, collection: t.Expr) -> t.Expr:
    """Build `forall i: nat :: i < |sequence| ==> sequence[i] in collection`."""
    index = fresh_variable("i", NAT)
    is_member = compare(element(sequence, index), "in", collection)
    return for_all([binder_of(index)], implies(compare(index, "<", length(sequence)), is_member))


def with_summaries(program: Program, steps: int, seconds: float) -> Program:
    """Return a copy in which each recursive function has no body, and as its `ensures` what induction shows of it."""
    functions = [routine for routine in program.routines.values() if isinstance(routine, t.Function)]
    recursive = [function for function in functions if is_recursive(program, function.name)]
    summaries = {function.name: replace(function, body=None, ensures=()) for function in recursive}
    # Guess and check: a guess that is inductive joins the summary, and the later ones may lean on it.
    for function in recursive:
        if function.type_params:
            continue
        assert function.body is not None
        for guess in _summary_guesses(function):
            # Suppose the guess of the recursive calls, and ask whether the body can break it.
            summary = summaries[function.name]
            supposed = replace(summary, ensures=(*summary.ensures, t.Clause(guess)))
            hypothesis = with_routines(program, (summaries | {function.name: supposed}).values())
            step = t.Let(function.results, (function.body,), guess, type=BOOL)
            broken = all_of([*conditions(function.requires), not_(step)])
            core = unsat_core(hypothesis, [broken], types_of(function.params), steps=steps, seconds=seconds)
            if isinstance(core, list):
                summaries[function.name] = supposed
    return with_routines(program, summaries.values())


def _summary_guesses(function: t.Function) -> Iterator[t.Expr]:
    """Yield what may be true of a function's result: its own `ensures`, and simple bounds by its type."""
    result = variable(function.results[0])
    lengths = [length(variable(param)) for param in function.params if param.type.name == "seq"]
    yield from conditions(function.ensures)
    if result.type == BOOL:
        yield from (result, not_(result))
        yield from (implies(result, compare(a, "<=", b)) for a, b in permutations(lengths, 2))
    if is_number(result.type):
        yield compare(result, ">=", number(0, result.type))
    if result.type in (INT, NAT):
        yield from (compare(result, "<=", each) for each in lengths)


def with_routines(program: Program, changed: Iterable[t.Routine]) -> Program:
    """Return a copy of a program in which these stand for the routines of the same names."""
    by_name = {routine.name: routine for routine in changed}
    # The runtime pairs each clause with its written form.
    written = tuple(by_name.get(d.name, d) if isinstance(d, t.Routine) else d for d in program.written)
    return Program(written, program.datatypes, program.synonyms, program.routines | by_name)
