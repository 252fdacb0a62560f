"""The neighbours of a fitted formula: one piece more, one piece less, or one piece changed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from severa.search.formulas.curves import Array, evaluate, linearise, size_of
from severa.search.formulas.pieces import Piece, Pieces
from severa.search.formulas.shapes import ONE, Call, Factor, Sum, Term, sums_within, with_factor, with_term
from severa.search.formulas.trimming import thinned

_Suggest = Callable[[Array, int], list[tuple[Piece, float]]]

_NUDGE = 1e-3
"""A new piece starts at this share of its estimated size: the fit is kept, and the piece's constants have a slope."""


def neighbours(shape: Sum, pieces: Pieces, target: Array) -> Iterator[Sum]:
    """Formulas one edit away, not yet in normal form, with constants that start near the present fit."""
    table = pieces.table
    predicted, jacobian = linearise(shape, table)
    basis = np.linalg.qr(jacobian.T)[0]
    residuals = target - predicted
    residuals -= basis @ (basis.T @ residuals)

    yield from thinned(shape, table, target)
    for part, rebuild in sums_within(shape):
        nudge = 1e-7 * size_of(evaluate(part, table))
        effect = (evaluate(rebuild(Sum((*part.terms, Term(nudge)))), table) - predicted) / nudge

        def suggest(weight: Array, count: int, effect: Array = effect) -> list[tuple[Piece, float]]:
            return pieces.best(effect * weight, residuals, basis, count)

        yield from map(rebuild, _edits_of_sum(part, pieces, suggest, outermost=part is shape))


def _edits_of_sum(part: Sum, pieces: Pieces, suggest: _Suggest, *, outermost: bool) -> Iterator[Sum]:
    for piece, step in suggest(np.ones(pieces.table.shape[1]), 6):
        yield Sum((*part.terms, Term(_NUDGE * step, piece)))
    yield Sum((*part.terms, Term(0.0)))
    if len(part.terms) > 1:
        whole = Term(1.0, (Factor(part),), fitted=False)
        yield from (Sum((term,)) for term in _grown(whole, pieces, suggest))
        yield from (with_term(part, index) for index in range(len(part.terms)))
    for index, term in enumerate(part.terms):
        if term.fitted and not outermost:
            yield with_term(part, index, Term(math.copysign(1.0, term.coefficient), term.factors, fitted=False))
        for edited in _grown(term, pieces, suggest):
            yield with_term(part, index, edited)
        for edited in _changed(term, pieces):
            yield with_term(part, index, _rescaled(edited, term, pieces.table))


def _grown(term: Term, pieces: Pieces, suggest: _Suggest) -> Iterator[Term]:
    """The term times something that is nearly 1, or times a piece outright."""
    for piece, step in suggest(evaluate(Sum((term,)), pieces.table), 4):
        if not piece:
            yield replace(term, fitted=True)
            continue
        plain = all(factor.inner is None for factor in piece)
        for power in (1.0, -1.0, *((-2.0, 2.0) if plain else ()), *((0.5, -0.5) if plain and pieces.roots else ())):
            yield _times(term, Factor(Sum((ONE, Term(_NUDGE * step / power, piece))), power))
        if plain and "exp" in pieces.functions:
            yield _times(term, Factor(Call("exp", Sum((Term(_NUDGE * step, piece),)))))
        yield _rescaled(_times(term, *piece), term, pieces.table)


def _changed(term: Term, pieces: Pieces) -> Iterator[Term]:
    """The term with one factor added, dropped, raised to another power or put through another function."""
    if len(pieces.table) <= 8:
        for feature in range(len(pieces.table)):
            yield from (_times(term, Factor(feature, power)) for power in pieces.powers(feature) if abs(power) == 1)
    for index, factor in enumerate(term.factors):
        yield with_factor(term, index)
        yield from (with_factor(term, index, other) for other in _other_factors(factor, pieces))


def _other_factors(factor: Factor, pieces: Pieces) -> Iterator[Factor]:
    step = 0.5 if pieces.roots else 1.0
    if factor.fitted:
        powers = {float(round(factor.power)), round(factor.power * 2) / 2}
    else:
        powers = {factor.power + change for change in (-1.0, -step, step, 1.0)}
        if "pow" in pieces.functions:
            yield replace(factor, fitted=True)
    yield from (Factor(factor.base, power) for power in sorted(powers) if 0 < abs(power) <= 8)
    if isinstance(factor.base, Call):
        yield replace(factor, base=factor.base.argument)
        for name in sorted(pieces.functions & {"sin", "cos", "tanh", "atan"} - {factor.base.name}):
            yield replace(factor, base=Call(name, factor.base.argument))
    elif isinstance(factor.base, int):
        feature = Term(1.0, (Factor(factor.base),), fitted=False)
        shift = Term(_NUDGE * size_of(pieces.table[factor.base]))
        yield replace(factor, base=Sum((shift, feature)))
        if "log" in pieces.functions:
            scale = 1 / size_of(pieces.table[factor.base])
            yield Factor(Call("log", Sum((ONE, Term(scale, feature.factors)))))


def _times(term: Term, *factors: Factor) -> Term:
    return Term(term.coefficient, (*term.factors, *factors), term.fitted)


def _rescaled(new: Term, old: Term, table: Array) -> Term:
    """`new` with the coefficient that brings it nearest to `old`, if it has one to fit."""
    if not new.fitted:
        return new
    values = evaluate(Sum((new,)), table)
    ratio = float(values @ evaluate(Sum((old,)), table) / (values @ values))
    return replace(new, coefficient=new.coefficient * ratio) if math.isfinite(ratio) and ratio else new
