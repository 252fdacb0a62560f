"""Symbolic regression: a best-first search over formulas, ranked by cross-validated error and simplicity."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from severa.search.formulas.curves import Array, fit, linearise, size_of
from severa.search.formulas.moves import neighbours
from severa.search.formulas.pieces import Pieces
from severa.search.formulas.seeds import seeds
from severa.search.formulas.shapes import Sum, Term, complexity, constants, tidy
from severa.search.formulas.trimming import snapped

_SEARCH_ROWS = 500
"""Structure is searched on a sample of this size. The finalists are fitted and ranked on up to _FINAL_ROWS."""
_FINAL_ROWS = 20_000
_FINALISTS = 12
_FITTED_NEIGHBOURS = 14
_PATIENCE = 14
"""The search ends when this many expansions in a row find nothing clearly better; more, for a long formula."""
_EXACT = 1e-24
"""A relative squared error below this is rounding, and no reason to prefer one formula to another."""
_NEARLY_EXACT = 1e-20
"""Below this error only a simpler formula can be better, and that is soon found."""
_PARTIAL_PENALTY = 10.0
"""Added to the score of a formula that is undefined on some input that is allowed but outside the data."""


@dataclass(frozen=True)
class Data:
    """What a search sees. Each table has a row for each feature."""

    table: Array
    target: Array
    between: Array
    """Allowed inputs within the range of the data. A formula must be defined and steady on all of them."""
    beyond: Array
    """Allowed inputs outside it, where a formula had better be defined."""


@dataclass(frozen=True)
class Found:
    """A fitted formula. Scores are on the scale of -2 log likelihood: lower is better, and 2 apart is a near tie."""

    shape: Sum
    score: float
    error: float
    """The leave-one-out squared error, as a share of the targets' mean square."""


def regress(
    data: Data,
    functions: frozenset[str],
    *,
    seed: int,
    effort: float = 150_000,
) -> list[Found]:
    """The best formulas, best first.

    `effort` bounds the summed complexity of the formulas tried, so that a seed fixes the result on any machine.
    """
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        search = _Search(_sample(data, _SEARCH_ROWS, rng), functions)
        search.consider(seeds(search.pieces, search.data.target), limit=60)
        stale = 0
        for turn in itertools.count():
            best = search.ranked()[0]
            patience = max(_PATIENCE, min(2 * complexity(best.shape), 2 * _PATIENCE))
            patience = patience if best.error > _NEARLY_EXACT else _PATIENCE // 4
            if stale >= patience or search.effort > effort or not search.expand(turn):
                break
            stale = 0 if search.ranked()[0].score < best.score - 1 else stale + 1
        final = _sample(data, _FINAL_ROWS, rng)
        finalists = [_constant(final)]
        for shape in [found.shape for found in search.ranked() if found.shape.key != finalists[0].shape.key]:
            polished, _ = fit(shape, final.table, final.target, steps=200, tolerance=1e-12)
            found = assess(polished, final) or assess(shape, final)
            # One curve can be written in several ways, and they all have the same error.
            if found and not any(math.isclose(found.error, other.error, rel_tol=1e-4) for other in finalists):
                finalists.append(found)
            if len(finalists) > _FINALISTS:
                break
        simplest = {found.shape.key: found for found in (_snapped(found, final) for found in finalists)}
        return sorted(simplest.values(), key=lambda found: found.score)


def _snapped(found: Found, data: Data) -> Found:
    shape, gain = snapped(found.shape, data.table, data.target)
    simpler = assess(shape, data) if gain else None
    return Found(shape, found.score - gain, simpler.error) if simpler else found


def assess(shape: Sum, data: Data) -> Found | None:
    """Score a fitted formula, or refuse one that is undefined within the range of the data.

    Leave-one-out error comes from the leverages of the linearised fit, with no refitting. The same linearisation
    gives the variance of predictions between the examples, which exposes a spike that hides in a gap.
    """
    rows = len(data.target)
    predicted, jacobian = linearise(shape, np.hstack([data.table, data.between]))
    sizes = np.abs(jacobian[:, :rows]).max(axis=1, keepdims=True)
    if not (np.isfinite(predicted).all() and np.isfinite(jacobian).all() and (sizes > 1e-200).all()):
        return None
    jacobian /= sizes
    directions, strengths, _ = np.linalg.svd(jacobian[:, :rows], full_matrices=False)
    if len(strengths) and strengths[-1] < 1e-9 * strengths[0]:
        return None
    leverage = (((directions / strengths).T @ jacobian) ** 2).sum(axis=0)
    scale = size_of(data.target)
    left_out = (predicted[:rows] - data.target) / scale / np.maximum(1 - leverage[:rows], 1e-3)
    error = max(float(np.mean(left_out**2)), _EXACT)
    unsteady = max(float(np.mean(leverage[rows:])) - 1, 0.0) if data.between.size else 0.0
    score = _score(shape, error * (1 + unsteady), rows)
    if np.isnan(linearise(shape, data.beyond)[0]).any():
        score += _PARTIAL_PENALTY
    share = error / (float(np.mean((data.target / scale) ** 2)) or 1.0)
    return Found(shape, score, share) if math.isfinite(score) else None


def _score(shape: Sum, error: float, rows: int) -> float:
    # Leave-one-out error alone would pick whichever of thousands of formulas was luckiest, so size is charged as BIC
    # charges it, and more steeply as the constants come near the number of rows.
    count = len(constants(shape))
    crowding = 2 * count * (count + 1) / max(rows - count - 1, 1)
    return rows * math.log(max(error, _EXACT)) + max(math.log(rows), 3.0) * complexity(shape) + crowding


def _constant(data: Data) -> Found:
    """The formula of last resort, which every table admits."""
    scale = size_of(data.target)
    shape = Sum((Term(float(np.mean(data.target / scale)) * scale),))
    return assess(shape, data) or Found(shape, math.inf, 1.0)


def _sample(data: Data, rows: int, rng: np.random.Generator) -> Data:
    if len(data.target) <= rows:
        return data
    chosen = rng.choice(len(data.target), rows, replace=False)
    return Data(data.table[:, chosen], data.target[chosen], data.between, data.beyond)


class _Search:
    """The best fit found for each structure, and which of them have had their neighbours tried."""

    def __init__(self, data: Data, functions: frozenset[str]) -> None:
        self.data = data
        self.pieces = Pieces(data.table, functions)
        self._most_constants = max(1, min(2 * len(data.target) // 3, 12 + len(data.table)))
        start = _constant(data)
        self._found = {start.shape.key: start}
        self._expanded: set[str] = set()
        self.effort = 0.0

    def ranked(self) -> list[Found]:
        return sorted(self._found.values(), key=lambda found: found.score)

    def expand(self, turn: int) -> bool:
        """Try the neighbours of one more formula, unless none is left."""
        ranked = self.ranked()
        # Every other turn goes to a simpler formula, so that one lucky family cannot take the whole search.
        ceiling = complexity(ranked[0].shape) * (math.inf, 0.5, math.inf, 0.75, math.inf, 0.95)[turn % 6]
        waiting = [found.shape for found in ranked if found.shape.key not in self._expanded]
        if not waiting:
            return False
        shape = next((shape for shape in waiting if complexity(shape) <= ceiling), waiting[0])
        self._expanded.add(shape.key)
        self.consider(neighbours(shape, self.pieces, self.data.target), limit=_FITTED_NEIGHBOURS)
        return True

    def consider(self, shapes: Iterable[Sum], *, limit: int) -> None:
        """Give each new structure a few steps of fitting, and the `limit` most promising a full fit."""
        table, target = self.data.table, self.data.target
        trials: dict[str, tuple[float, Sum]] = {}
        for raw in shapes:
            try:
                shape = tidy(raw)
            except (OverflowError, ZeroDivisionError):
                continue
            if shape.key in self._found or not 0 < shape.key.count("?") <= self._most_constants:
                continue
            self.effort += complexity(shape)
            shape, error = fit(shape, table, target, steps=5)
            score = _score(shape, error, len(target))
            if score < trials.get(shape.key, (math.inf,))[0]:
                trials[shape.key] = score, shape
        for _, shape in sorted(trials.values(), key=lambda trial: trial[0])[:limit]:
            if (found := assess(fit(shape, table, target, steps=60)[0], self.data)) is not None:
                self._found[shape.key] = found
