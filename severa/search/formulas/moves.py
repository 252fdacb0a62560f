"""The moves of the search: the pieces that a formula can grow by, and the formulas that are one edit away."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from severa.search.formulas.fitting import Array, evaluate, linearise, magnitude, thinned
from severa.search.formulas.formula import (
    ONE,
    RAMP,
    Factor,
    MathCall,
    Sum,
    Term,
    complexity,
    sums_within,
    with_factor,
    with_term,
)

Piece = tuple[Factor, ...]
"""A product that can be added to a formula, or multiplied into one of its terms."""

_MONOMIALS = 1500
_ARGUMENTS = 120
"""How many of the simplest monomials are also tried inside each function."""

_Suggest = Callable[[Array, int], list[tuple[Piece, float]]]
"""Gives so many of the best pieces to multiply by a weight, each with its coefficient."""

# With more features than these, pairs of them and edits by each of them are too many to try.
_MOST_FEATURES_FOR_DISTANCES = 12
_MOST_FEATURES_FOR_EDITS = 8

_NUDGE = 1e-3
"""A new piece starts at this share of its estimated size: the fit is kept, and the piece's constants have a slope."""


class PieceDictionary:
    """Monomials, and functions of monomials on a grid of scales, with their values on the data.

    `functions` holds names from severa.library.math; `sqrt` and `pow` there allow half and fitted powers.
    """

    def __init__(self, table: Array, functions: frozenset[str]) -> None:
        self.table = table
        self.functions = functions
        self.has_roots = bool(functions & {"sqrt", "pow"})
        plain = list(monomials([self.powers(feature) for feature in range(len(table))], _MONOMIALS))
        pieces: list[Piece] = [(), *plain, *_distances(table)]
        for monomial in plain[:_ARGUMENTS]:
            pieces += [(factor,) for factor in self._functions_of(monomial)]
        formulas = [Sum((Term(1.0, piece, fitted=False),)) for piece in pieces]
        values = np.array([evaluate(formula, table) for formula in formulas])
        sizes = np.abs(values).max(axis=1)
        # A piece that is undefined anywhere has the size NaN, and is dropped too. The rest are scaled to a size of 1.
        usable = np.flatnonzero((sizes > 1e-100) & (sizes < 1e100))
        self._pieces = [pieces[i] for i in usable]
        self._sizes = sizes[usable]
        self._values = values[usable] / self._sizes[:, None]
        self._squares = self._values**2
        self._costs = np.array([complexity(formulas[i]) for i in usable])

    def powers(self, feature: int) -> list[float]:
        """Return the fixed powers of a feature that are defined on the data and differ there."""
        values = self.table[feature]
        distinct = len(np.unique(values))
        if distinct <= 2:
            return [1.0] if distinct == 2 else []
        halves = [0.5] if self.has_roots and values.min() >= 0 else []
        inverses = [-1.0, -2.0, *(-half for half in halves)] if values.min() > 0 else []
        return [1.0, 2.0, 3.0, 4.0, *halves, *inverses]

    def best(self, effect: Array, residuals: Array, basis: Array, count: int) -> list[tuple[Piece, float]]:
        """Return the pieces g for which adding `c * effect * g` to a fit would help most, each with its c.

        This is the score test: `basis` spans what the present constants can already do, so only the rest of a
        piece counts. One matrix product ranks the whole dictionary.
        """
        scale = np.abs(effect).max()
        if not 0 < scale < np.inf:
            return []
        effect = effect / scale
        products = self._values @ (effect[:, None] * np.column_stack([residuals, basis]))
        along_residuals = products[:, 0]
        along_basis = products[:, 1:]
        # Each piece's squared length, the part of that outside the basis, and the share of the error it would leave.
        whole = self._squares @ effect**2
        new = np.maximum(whole - (along_basis**2).sum(axis=1), 0) + 1e-11 * whole + 1e-300
        left = np.maximum(1 - along_residuals**2 / new / (residuals @ residuals + 1e-300), 1e-6)
        # The estimate is only linear, so its gains are discounted against simplicity.
        order = np.argsort(min(len(residuals), 30) * np.log(left) + 2 * self._costs, kind="stable")
        chosen: dict[str, tuple[Piece, float]] = {}
        # Half of the places go to pieces with no constant of their own.
        plain = (i for i in order if "?" not in Term(1.0, self._pieces[i]).product_key)
        for i in itertools.chain(itertools.islice(plain, (count + 1) // 2), order):
            step = float(along_residuals[i] / new[i] / scale / self._sizes[i])
            chosen.setdefault(Term(1.0, self._pieces[i]).key, (self._pieces[i], step))
            if len(chosen) == count:
                break
        return list(chosen.values())

    def _functions_of(self, monomial: Piece) -> Iterator[Factor]:
        """Yield functions of a monomial, each at a few scales that suit its values on the data."""
        values = evaluate(Sum((Term(1.0, monomial),)), self.table)
        spread = float(np.ptp(values))
        reach = float(np.abs(values).max())
        if not 1e-100 < spread < 1e100 or len(np.unique(values)) <= 2:
            return
        typical = float(np.median(np.abs(values))) or reach
        is_feature = len(monomial) == 1 and monomial[0].power == 1

        def call(name: str, scale: float, *offset: Term) -> Factor:
            return Factor(MathCall(name, Sum((*offset, Term(scale, monomial)))))

        if "exp" in self.functions:
            yield from (call("exp", scale) for scale in (-1 / typical, -4 / typical, 2 / spread))
        if "log" in self.functions and values.min() > 0 and len(monomial) == 1:
            yield Factor(MathCall("log", Sum((Term(1.0, monomial, fitted=False),))))
        for name in sorted(self.functions & {"tanh", "atan"}):
            yield call(name, 1 / typical)
        if "asin" in self.functions:
            yield call("asin", 0.9 / reach)
        for name in sorted(self.functions & {"sin", "cos"}):
            # A fit finds a frequency only from within about a radian of phase, so the grid must be that fine.
            turns = range(2, min(60, len(values) // 2), 2) if is_feature else (3, 6)
            yield from (call(name, radians / spread) for radians in turns)
        if is_feature:
            # Hinges, as in MARS, and saturating curves `1 / (1 + k*x)`.
            for knot in np.quantile(values, [0.15, 0.3, 0.5, 0.7, 0.85]).tolist():
                yield Factor(MathCall(RAMP, Sum((Term(-knot), Term(1.0, monomial, fitted=False)))))
            if values.min() >= 0:
                for scale in (0.3, 3.0):
                    yield Factor(Sum((ONE, Term(scale / typical, monomial))), -1.0)


def _distances(table: Array) -> Iterator[Piece]:
    """Yield the squared difference of each two features whose ranges overlap, as those of two positions would."""
    if len(table) > _MOST_FEATURES_FOR_DISTANCES:
        return
    for i, j in itertools.combinations(range(len(table)), 2):
        if (table[i] < table[j]).any() and (table[i] > table[j]).any():
            difference = Sum((Term(1.0, (Factor(i),), fitted=False), Term(-1.0, (Factor(j),), fitted=False)))
            yield (Factor(difference, 2.0),)


def monomials(powers: Sequence[Sequence[float]], limit: int) -> Iterator[tuple[Factor, ...]]:
    """Yield products of features, each to one of its own `powers`: the `limit` simplest, and every single feature."""
    count = 0
    varying = [feature for feature, own in enumerate(powers) if own]
    # A monomial's weight is the sum of the sizes of its powers, where a half counts as 3.
    for weight in range(1, 9):
        for width in range(1, weight + 1):
            for features in itertools.combinations(varying, width):
                for chosen in itertools.product(*(powers[f] for f in features)):
                    if sum(abs(p) if p.is_integer() else 3 for p in chosen) == weight:
                        yield tuple(Factor(f, p) for f, p in zip(features, chosen, strict=True))
                        count += 1
                        if count >= limit and weight > 1:
                            return


# Neighbours: one piece more, one piece less, or one piece changed


def neighbours(formula: Sum, pieces: PieceDictionary, target: Array) -> Iterator[Sum]:
    """Yield the formulas one edit away, not yet in normal form, with constants that start near the present fit."""
    table = pieces.table
    predicted, jacobian = linearise(formula, table)
    basis = np.linalg.qr(jacobian.T)[0]
    residuals = target - predicted
    # Only the error that no change of the present constants could remove is of interest.
    residuals -= basis @ (basis.T @ residuals)

    yield from thinned(formula, table, target)
    for part, rebuild in sums_within(formula):
        # How the formula responds to a change in this sum, by a finite difference.
        nudge = 1e-7 * magnitude(evaluate(part, table))
        effect = (evaluate(rebuild(Sum((*part.terms, Term(nudge)))), table) - predicted) / nudge

        def suggest(weight: Array, count: int, effect: Array = effect) -> list[tuple[Piece, float]]:
            return pieces.best(effect * weight, residuals, basis, count)

        yield from map(rebuild, _edits_of_sum(part, pieces, suggest, outermost=part is formula))


def _edits_of_sum(part: Sum, pieces: PieceDictionary, suggest: _Suggest, *, outermost: bool) -> Iterator[Sum]:
    """Yield the sums that are one edit away from `part`, which is the whole formula if `outermost`."""
    # Add a piece, or a constant.
    for piece, step in suggest(np.ones(pieces.table.shape[1]), 6):
        yield Sum((*part.terms, Term(_NUDGE * step, piece)))
    yield Sum((*part.terms, Term(0.0)))
    # Multiply the whole sum by something, or drop one of its terms.
    if len(part.terms) > 1:
        whole = Term(1.0, (Factor(part),), fitted=False)
        yield from (Sum((term,)) for term in _grown(whole, pieces, suggest))
        yield from (with_term(part, index) for index in range(len(part.terms)))
    # Edit one term: fix its coefficient at 1 or -1, multiply it by something, or change one of its factors.
    for index, term in enumerate(part.terms):
        if term.fitted and not outermost:
            yield with_term(part, index, Term(math.copysign(1.0, term.coefficient), term.factors, fitted=False))
        for edited in _grown(term, pieces, suggest):
            yield with_term(part, index, edited)
        for edited in _changed(term, pieces):
            yield with_term(part, index, _rescaled(edited, term, pieces.table))


def _grown(term: Term, pieces: PieceDictionary, suggest: _Suggest) -> Iterator[Term]:
    """Yield the term times something that is nearly 1, or times a piece outright.

    The first kind is `(1 + c*g)^p` or `exp(c*g)`, for a piece `g` and a small `c`.
    """
    for piece, step in suggest(evaluate(Sum((term,)), pieces.table), 4):
        if not piece:
            yield replace(term, fitted=True)
            continue
        plain = all(factor.inner is None for factor in piece)
        powers = [1.0, -1.0]
        if plain:
            powers += [-2.0, 2.0, 0.5, -0.5] if pieces.has_roots else [-2.0, 2.0]
        for power in powers:
            yield _times(term, Factor(Sum((ONE, Term(_NUDGE * step / power, piece))), power))
        if plain and "exp" in pieces.functions:
            yield _times(term, Factor(MathCall("exp", Sum((Term(_NUDGE * step, piece),)))))
        yield _rescaled(_times(term, *piece), term, pieces.table)


def _changed(term: Term, pieces: PieceDictionary) -> Iterator[Term]:
    """Yield the term with one factor added, dropped, raised to another power or put through another function."""
    if len(pieces.table) <= _MOST_FEATURES_FOR_EDITS:
        for feature in range(len(pieces.table)):
            yield from (_times(term, Factor(feature, power)) for power in pieces.powers(feature) if abs(power) == 1)
    for index, factor in enumerate(term.factors):
        yield with_factor(term, index)
        yield from (with_factor(term, index, other) for other in _other_factors(factor, pieces))


def _other_factors(factor: Factor, pieces: PieceDictionary) -> Iterator[Factor]:
    """Yield the factor with a nearby power, with another function or none, or with its feature shifted."""
    step = 0.5 if pieces.has_roots else 1.0
    if factor.fitted:
        powers = {float(round(factor.power)), round(factor.power * 2) / 2}
    else:
        powers = {factor.power + change for change in (-1.0, -step, step, 1.0)}
        if "pow" in pieces.functions:
            yield replace(factor, fitted=True)
    yield from (Factor(factor.base, power) for power in sorted(powers) if 0 < abs(power) <= 8)
    if isinstance(factor.base, MathCall):
        yield replace(factor, base=factor.base.argument)
        for name in sorted(pieces.functions & {"sin", "cos", "tanh", "atan"} - {factor.base.name}):
            yield replace(factor, base=MathCall(name, factor.base.argument))
    elif isinstance(factor.base, int):
        feature = Term(1.0, (Factor(factor.base),), fitted=False)
        shift = Term(_NUDGE * magnitude(pieces.table[factor.base]))
        yield replace(factor, base=Sum((shift, feature)))
        if "log" in pieces.functions:
            scale = 1 / magnitude(pieces.table[factor.base])
            yield Factor(MathCall("log", Sum((ONE, Term(scale, feature.factors)))))


def _times(term: Term, *factors: Factor) -> Term:
    return Term(term.coefficient, (*term.factors, *factors), term.fitted)


def _rescaled(new: Term, old: Term, table: Array) -> Term:
    """Return `new` with the coefficient that brings it nearest to `old`, if it has one to fit."""
    if not new.fitted:
        return new
    values = evaluate(Sum((new,)), table)
    ratio = float(values @ evaluate(Sum((old,)), table) / (values @ values))
    return replace(new, coefficient=new.coefficient * ratio) if math.isfinite(ratio) and ratio else new
