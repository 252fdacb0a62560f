"""Symbolic regression: a best-first search over formulas, ranked by cross-validated error and simplicity."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from severa.search.formulas.fitting import Array, fit, linearise, magnitude, snapped
from severa.search.formulas.formula import Sum, Term, complexity, constants, normal_form
from severa.search.formulas.moves import PieceDictionary, neighbours
from severa.search.formulas.seeds import seeds

_SEARCH_ROWS = 500
"""Structure is searched on a sample of this size. The finalists are fitted and ranked on up to _FINAL_ROWS."""
_FINAL_ROWS = 20_000
_FINALISTS = 12
_FITTED_SEEDS = 60
_FITTED_NEIGHBOURS = 14
_COMPLEXITY_CEILINGS = (math.inf, 0.5, math.inf, 0.75, math.inf, 0.95)
"""For each turn in a cycle, how complex the formula to expand may be, as a share of the best one's complexity."""
_PATIENCE = 14
"""The search ends when this many expansions in a row find nothing clearly better; more, for a long formula."""
_EXACT = 1e-24
"""A relative squared error below this is rounding, and no reason to prefer one formula to another."""
_NEARLY_EXACT = 1e-20
"""Below this error only a simpler formula can be better, and that is soon found."""
_PARTIAL_PENALTY = 10.0
"""Added to the score of a formula that is undefined on some input that is allowed but outside the data."""


@dataclass(frozen=True)
class RegressionData:
    """What a search sees. Each table has a row for each feature."""

    table: Array
    target: Array
    between: Array
    """Allowed inputs within the range of the data. A formula must be defined and steady on all of them."""
    beyond: Array
    """Allowed inputs outside it, where a formula had better be defined."""


@dataclass(frozen=True)
class FittedFormula:
    """A fitted formula. Scores are on the scale of -2 log likelihood: lower is better, and 2 apart is a near tie."""

    formula: Sum
    score: float
    error: float
    """The leave-one-out squared error, as a share of the targets' mean square."""


def regress(
    data: RegressionData, functions: frozenset[str], *, seed: int, effort: float = 150_000
) -> list[FittedFormula]:
    """Return the formulas that best explain the data, best first. They may call these `functions` of the library.

    `effort` bounds the summed complexity of the formulas tried, so that a seed fixes the result on any machine.
    """
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        search = _Search(_sample(data, _SEARCH_ROWS, rng), functions)
        search.run(effort)
        final = _sample(data, _FINAL_ROWS, rng)
        finalists = (_snapped(found, final) for found in _finalists(search.ranked(), final))
        distinct = {found.formula.key: found for found in finalists}
        return sorted(distinct.values(), key=lambda found: found.score)


def _finalists(ranked: list[FittedFormula], data: RegressionData) -> list[FittedFormula]:
    """Fit the best formulas again, closely and on more rows. The constant is always among them."""
    constant = _constant(data)
    finalists = [constant]
    for formula in (found.formula for found in ranked if found.formula.key != constant.formula.key):
        polished, _ = fit(formula, data.table, data.target, steps=200, tolerance=1e-12)
        found = assess(polished, data) or assess(formula, data)
        # One curve can be written in several ways, and they all have the same error.
        if found and not any(math.isclose(found.error, other.error, rel_tol=1e-4) for other in finalists):
            finalists.append(found)
        if len(finalists) > _FINALISTS:
            break
    return finalists


def _snapped(found: FittedFormula, data: RegressionData) -> FittedFormula:
    """Fix the constants that are simple fractions, and credit the score with the odds of that."""
    formula, gain = snapped(found.formula, data.table, data.target)
    simpler = assess(formula, data) if gain else None
    return FittedFormula(formula, found.score - gain, simpler.error) if simpler else found


def assess(formula: Sum, data: RegressionData) -> FittedFormula | None:
    """Score a fitted formula, or refuse one that is undefined within the range of the data.

    Leave-one-out error comes from the leverages of the linearised fit, with no refitting. The same linearisation
    gives the variance of predictions between the examples, which exposes a spike that hides in a gap.
    """
    rows = len(data.target)
    predicted, jacobian = linearise(formula, np.hstack([data.table, data.between]))
    sizes = np.abs(jacobian[:, :rows]).max(axis=1, keepdims=True)
    if not (np.isfinite(predicted).all() and np.isfinite(jacobian).all() and (sizes > 1e-200).all()):
        return None
    jacobian /= sizes
    directions, singular_values, _ = np.linalg.svd(jacobian[:, :rows], full_matrices=False)
    if len(singular_values) and singular_values[-1] < 1e-9 * singular_values[0]:
        return None  # some constant is redundant
    # The diagonal of the hat matrix, for the examples and then for the points between them.
    leverage = (((directions / singular_values).T @ jacobian) ** 2).sum(axis=0)
    scale = magnitude(data.target)
    # The PRESS residuals: what each would be if its row were left out of the fit.
    left_out = (predicted[:rows] - data.target) / scale / np.maximum(1 - leverage[:rows], 1e-3)
    error = max(float(np.mean(left_out**2)), _EXACT)
    # No example has a leverage above 1. Beyond that, a prediction is less certain than a measurement.
    unsteady = max(float(np.mean(leverage[rows:])) - 1, 0.0) if data.between.size else 0.0
    score = _score(formula, error * (1 + unsteady), rows)
    if np.isnan(linearise(formula, data.beyond)[0]).any():
        score += _PARTIAL_PENALTY
    share = error / (float(np.mean((data.target / scale) ** 2)) or 1.0)
    return FittedFormula(formula, score, share) if math.isfinite(score) else None


def _score(formula: Sum, error: float, rows: int) -> float:
    """Return a formula's score, from its mean squared error on so many rows. Lower is better."""
    # Leave-one-out error alone would pick whichever of thousands of formulas was luckiest, so size is charged as BIC
    # charges it, and more steeply as the constants come near the number of rows (the correction of AICc).
    count = len(constants(formula))
    crowding = 2 * count * (count + 1) / max(rows - count - 1, 1)
    return rows * math.log(max(error, _EXACT)) + max(math.log(rows), 3.0) * complexity(formula) + crowding


def _constant(data: RegressionData) -> FittedFormula:
    """Return the formula of last resort, which every table admits."""
    scale = magnitude(data.target)
    formula = Sum((Term(float(np.mean(data.target / scale)) * scale),))
    return assess(formula, data) or FittedFormula(formula, math.inf, 1.0)


def _sample(data: RegressionData, rows: int, rng: np.random.Generator) -> RegressionData:
    if len(data.target) <= rows:
        return data
    chosen = rng.choice(len(data.target), rows, replace=False)
    return RegressionData(data.table[:, chosen], data.target[chosen], data.between, data.beyond)


class _Search:
    """The best fit found for each structure, and which of them have had their neighbours tried."""

    def __init__(self, data: RegressionData, functions: frozenset[str]) -> None:
        self.data = data
        self.pieces = PieceDictionary(data.table, functions)
        self._most_constants = max(1, min(2 * len(data.target) // 3, 12 + len(data.table)))
        start = _constant(data)
        self._found = {start.formula.key: start}
        self._expanded: set[str] = set()
        self.effort = 0.0

    def run(self, effort: float) -> None:
        """Try the seeds, and then neighbours, until the search stalls or has spent this effort."""
        self.consider(seeds(self.pieces, self.data.target), limit=_FITTED_SEEDS)
        turns_without_gain = 0
        for turn in itertools.count():
            best = self.ranked()[0]
            if best.error > _NEARLY_EXACT:
                patience = max(_PATIENCE, min(2 * complexity(best.formula), 2 * _PATIENCE))
            else:
                patience = _PATIENCE // 4
            if turns_without_gain >= patience or self.effort > effort or not self.expand(turn):
                return
            if self.ranked()[0].score < best.score - 1:
                turns_without_gain = 0
            else:
                turns_without_gain += 1

    def ranked(self) -> list[FittedFormula]:
        """Return all the formulas found so far, best first."""
        return sorted(self._found.values(), key=lambda found: found.score)

    def expand(self, turn: int) -> bool:
        """Try the neighbours of one more formula, unless none is left."""
        ranked = self.ranked()
        # Every other turn goes to a simpler formula, so that one lucky family cannot take the whole search.
        share = _COMPLEXITY_CEILINGS[turn % len(_COMPLEXITY_CEILINGS)]
        ceiling = complexity(ranked[0].formula) * share
        waiting = [found.formula for found in ranked if found.formula.key not in self._expanded]
        if not waiting:
            return False
        formula = next((formula for formula in waiting if complexity(formula) <= ceiling), waiting[0])
        self._expanded.add(formula.key)
        self.consider(neighbours(formula, self.pieces, self.data.target), limit=_FITTED_NEIGHBOURS)
        return True

    def consider(self, formulas: Iterable[Sum], *, limit: int) -> None:
        """Give each new structure a few steps of fitting, and the `limit` most promising a full fit."""
        table, target = self.data.table, self.data.target
        trials: dict[str, tuple[float, Sum]] = {}
        for raw in formulas:
            try:
                formula = normal_form(raw)
            except (OverflowError, ZeroDivisionError):
                continue
            constant_count = formula.key.count("?")
            if formula.key in self._found or not 0 < constant_count <= self._most_constants:
                continue
            self.effort += complexity(formula)
            formula, error = fit(formula, table, target, steps=5)
            score = _score(formula, error, len(target))
            best_score, _ = trials.get(formula.key, (math.inf, None))
            if score < best_score:
                trials[formula.key] = score, formula
        for _, formula in sorted(trials.values(), key=lambda trial: trial[0])[:limit]:
            fitted, _ = fit(formula, table, target, steps=60)
            if (found := assess(fitted, self.data)) is not None:
                self._found[formula.key] = found
