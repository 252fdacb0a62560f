"""The dictionary of pieces that a formula can grow by, and the test that tells which would help most."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from severa.search.formulas.curves import Array, evaluate
from severa.search.formulas.shapes import ONE, RAMP, Call, Factor, Sum, Term, complexity

Piece = tuple[Factor, ...]

_MONOMIALS = 1500
_ARGUMENTS = 120
"""How many of the simplest monomials are also tried inside each function."""


class Pieces:
    """Monomials, and functions of monomials on a grid of scales, with their values on the data.

    `functions` holds names from severa.library.math; `sqrt` and `pow` there allow half and fitted powers.
    """

    def __init__(self, table: Array, functions: frozenset[str]) -> None:
        self.table = table
        self.functions = functions
        self.roots = bool(functions & {"sqrt", "pow"})
        plain = list(monomials([self.powers(feature) for feature in range(len(table))], _MONOMIALS))
        pieces: list[Piece] = [(), *plain, *_distances(table)]
        for monomial in plain[:_ARGUMENTS]:
            pieces += [(factor,) for factor in self._functions_of(monomial)]
        shapes = [Sum((Term(1.0, piece, fitted=False),)) for piece in pieces]
        values = np.array([evaluate(shape, table) for shape in shapes])
        sizes = np.abs(values).max(axis=1)
        usable = np.flatnonzero((sizes > 1e-100) & (sizes < 1e100))
        self._pieces = [pieces[i] for i in usable]
        self._sizes = sizes[usable]
        self._values = values[usable] / self._sizes[:, None]
        self._squares = self._values**2
        self._costs = np.array([complexity(shapes[i]) for i in usable])

    def powers(self, feature: int) -> list[float]:
        """The fixed powers of a feature that are defined on the data and differ there."""
        values = self.table[feature]
        distinct = len(np.unique(values))
        if distinct <= 2:
            return [1.0] if distinct == 2 else []
        halves = [0.5] if self.roots and values.min() >= 0 else []
        inverses = [-1.0, -2.0, *(-half for half in halves)] if values.min() > 0 else []
        return [1.0, 2.0, 3.0, 4.0, *halves, *inverses]

    def best(self, effect: Array, residuals: Array, basis: Array, count: int) -> list[tuple[Piece, float]]:
        """The pieces g for which adding `c * effect * g` to a fit would help most, each with its c.

        This is the score test: `basis` spans what the present constants can already do, so only the rest of a
        piece counts. One matrix product ranks the whole dictionary.
        """
        scale = np.abs(effect).max()
        if not 0 < scale < np.inf:
            return []
        effect = effect / scale
        products = self._values @ (effect[:, None] * np.column_stack([residuals, basis]))
        whole = self._squares @ effect**2
        new = np.maximum(whole - (products[:, 1:] ** 2).sum(axis=1), 0) + 1e-11 * whole + 1e-300
        left = np.maximum(1 - products[:, 0] ** 2 / new / (residuals @ residuals + 1e-300), 1e-6)
        # The estimate is only linear, so its gains are discounted against simplicity.
        order = np.argsort(min(len(residuals), 30) * np.log(left) + 2 * self._costs, kind="stable")
        chosen: dict[str, tuple[Piece, float]] = {}
        plain = (i for i in order if "?" not in Term(1.0, self._pieces[i]).product_key)
        for i in itertools.chain(itertools.islice(plain, (count + 1) // 2), order):
            step = float(products[i, 0] / new[i] / scale / self._sizes[i])
            chosen.setdefault(Term(1.0, self._pieces[i]).key, (self._pieces[i], step))
            if len(chosen) == count:
                break
        return list(chosen.values())

    def _functions_of(self, monomial: Piece) -> Iterator[Factor]:
        values = evaluate(Sum((Term(1.0, monomial),)), self.table)
        spread, reach = float(np.ptp(values)), float(np.abs(values).max())
        if not 1e-100 < spread < 1e100 or len(np.unique(values)) <= 2:
            return
        typical = float(np.median(np.abs(values))) or reach
        feature = len(monomial) == 1 and monomial[0].power == 1

        def call(name: str, scale: float, *offset: Term) -> Factor:
            return Factor(Call(name, Sum((*offset, Term(scale, monomial)))))

        if "exp" in self.functions:
            yield from (call("exp", scale) for scale in (-1 / typical, -4 / typical, 2 / spread))
        if "log" in self.functions and values.min() > 0 and len(monomial) == 1:
            yield Factor(Call("log", Sum((Term(1.0, monomial, fitted=False),))))
        for name in sorted(self.functions & {"tanh", "atan"}):
            yield call(name, 1 / typical)
        if "asin" in self.functions:
            yield call("asin", 0.9 / reach)
        for name in sorted(self.functions & {"sin", "cos"}):
            # A fit finds a frequency only from within about a radian of phase, so the grid must be that fine.
            turns = range(2, min(60, len(values) // 2), 2) if feature else (3, 6)
            yield from (call(name, radians / spread) for radians in turns)
        if feature:
            for knot in np.quantile(values, [0.15, 0.3, 0.5, 0.7, 0.85]).tolist():
                yield Factor(Call(RAMP, Sum((Term(-knot), Term(1.0, monomial, fitted=False)))))
            if values.min() >= 0:
                for scale in (0.3, 3.0):
                    yield Factor(Sum((ONE, Term(scale / typical, monomial))), -1.0)


def _distances(table: Array) -> Iterator[Piece]:
    """The squared difference of each two features whose ranges overlap, as those of two positions would."""
    for i, j in itertools.combinations(range(len(table)), 2) if len(table) <= 12 else ():
        if (table[i] < table[j]).any() and (table[i] > table[j]).any():
            yield (Factor(Sum((Term(1.0, (Factor(i),), False), Term(-1.0, (Factor(j),), False))), 2.0),)


def monomials(powers: Sequence[Sequence[float]], limit: int) -> Iterator[tuple[Factor, ...]]:
    """Products of features, each to one of its own `powers`: the `limit` simplest, and every single feature."""
    count, varying = 0, [feature for feature, own in enumerate(powers) if own]
    for weight in range(1, 9):
        for width in range(1, weight + 1):
            for features in itertools.combinations(varying, width):
                for chosen in itertools.product(*(powers[f] for f in features)):
                    if sum(abs(p) if p.is_integer() else 3 for p in chosen) == weight:
                        yield tuple(Factor(f, p) for f, p in zip(features, chosen, strict=True))
                        count += 1
                        if count >= limit and weight > 1:
                            return
