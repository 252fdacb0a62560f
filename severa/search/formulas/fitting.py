"""Evaluates a formula and its derivatives on arrays, fits its constants by least squares, and trims it to its data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import leastsq

from severa.library.floats import FLOAT_FUNCTIONS
from severa.search.formulas.formula import RAMP, Factor, MathCall, Sum, Term, constants, pinned, with_constants

Array = NDArray[np.float64]

_Part = Callable[[Array, Array], Array]
"""Takes the constants, writes the derivative by each of its own into that row of a Jacobian, and gives its value."""

_FUNCTIONS: dict[str, Callable[[Array], Array]] = {**FLOAT_FUNCTIONS, RAMP: lambda x: np.maximum(x, 0.0)}
_SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "exp": lambda x, value: value,
    "log": lambda x, value: 1 / x,
    "sin": lambda x, value: np.cos(x),
    "cos": lambda x, value: -np.sin(x),
    "tanh": lambda x, value: 1 - value * value,
    "asin": lambda x, value: 1 / np.sqrt(1 - x * x),
    "atan": lambda x, value: 1 / (1 + x * x),
    RAMP: lambda x, value: np.sign(value),
}
FUNCTION_NAMES = frozenset(_SLOPES)

_UNDEFINED = 1e6
"""The residual, in units of the targets' size, of a step that leaves a formula's domain: so large that it is undone."""

_MOST_DROPPED = 8
_SIMPLE = {Fraction(p, q): 0.1 / (p * q) for p in range(1, 9) for q in range(1, 8 // p + 1) if math.gcd(p, q) == 1}
"""Each fraction, and the chance that a constant is exactly that before any data is seen."""
_DENSITY = 1 / 16
"""The chance that it is instead any number within one given factor of e."""
_VAGUEST = 0.15
"""A constant whose relative standard error is larger than this is left free."""
_SHARPEST = 1e-10
"""A relative standard error that is smaller than this is rounding."""


class CompiledFormula:
    """A formula prepared for one table, which has a row for each feature and a column for each example.

    Each part becomes a closure that gives its value and fills in its derivatives (forward-mode differentiation). The
    constants are numbered depth first, so those inside any part are one slice of the Jacobian's rows.

    It is NaN outside its domain. A divisor's domain is above zero, so that no fit can move a pole across the data.
    Callers silence numpy's warnings about that.
    """

    def __init__(self, formula: Sum, table: Array) -> None:
        self._table = table
        self._count = 0
        self._root = self._sum(formula)

    def __call__(self, values: Array) -> tuple[Array, Array]:
        """Return the value at each example, and the Jacobian with a row for each constant."""
        jacobian = np.empty((self._count, self._table.shape[1]))
        return self._root(values, jacobian), jacobian

    def _take(self, fitted: bool) -> int | None:
        """Give the next constant its row of the Jacobian, if it is fitted."""
        if not fitted:
            return None
        self._count += 1
        return self._count - 1

    def _sum(self, formula: Sum) -> _Part:
        first, *rest = (self._term(term) for term in formula.terms)

        def total(values: Array, jacobian: Array) -> Array:
            result = first(values, jacobian)
            for part in rest:
                result = result + part(values, jacobian)
            return result

        return total

    def _term(self, term: Term) -> _Part:
        slot = self._take(term.fitted)
        # Factors with no constant to fit are multiplied once, here.
        fixed = np.ones(self._table.shape[1])
        varying: list[tuple[_Part, slice]] = []
        for factor in term.factors:
            start = self._count
            part = self._factor(factor)
            if self._count == start:
                fixed = fixed * part(np.empty(0), np.empty((0, len(fixed))))
            else:
                varying.append((part, slice(start, self._count)))

        def product(values: Array, jacobian: Array) -> Array:
            coefficient = term.coefficient if slot is None else values[slot]
            result = fixed
            for index, (part, rows) in enumerate(varying):
                value = part(values, jacobian)
                # The product rule: this factor's rows take the factors so far, and their rows take this factor.
                jacobian[rows] *= coefficient * result
                if index:
                    jacobian[varying[0][1].start : rows.start] *= value
                result = result * value
            if slot is not None:
                jacobian[slot] = result
            return coefficient * result

        return product

    def _factor(self, factor: Factor) -> _Part:
        start = self._count
        base = self._base(factor.base)
        rows = slice(start, self._count)
        slot = self._take(factor.fitted)
        if slot is None and factor.power == 1:
            return base

        def raised(values: Array, jacobian: Array) -> Array:
            power = factor.power if slot is None else values[slot]
            inside = base(values, jacobian)
            if power < 0:
                inside = np.where(inside > 0, inside, np.nan)
            result: Array = inside**power
            # The chain rule for the constants inside the base, and then the derivative by the power itself.
            if rows.stop > rows.start:
                jacobian[rows] *= power * result / np.where(inside == 0, 1.0, inside)
            if slot is not None:
                jacobian[slot] = result * np.log(np.where(inside == 0, 1.0, inside))
            return result

        return raised

    def _base(self, base: int | Sum | MathCall) -> _Part:
        if isinstance(base, int):
            feature = self._table[base]
            return lambda values, jacobian: feature
        if isinstance(base, Sum):
            return self._sum(base)
        start = self._count
        argument = self._sum(base.argument)
        rows = slice(start, self._count)

        def called(values: Array, jacobian: Array) -> Array:
            inside = argument(values, jacobian)
            result = _FUNCTIONS[base.name](inside)
            jacobian[rows] *= _SLOPES[base.name](inside, result)
            return result

        return called


def evaluate(formula: Sum, table: Array) -> Array:
    """Return the formula's value at each example."""
    return linearise(formula, table)[0]


def linearise(formula: Sum, table: Array) -> tuple[Array, Array]:
    """Return the formula's value at each example, and its Jacobian."""
    with np.errstate(all="ignore"):
        return CompiledFormula(formula, table)(np.array(constants(formula)))


def magnitude(values: Array) -> float:
    """Return a positive number of the same order as the values."""
    return float(np.max(np.abs(values), initial=0.0)) or 1.0


class _Residuals:
    """Residuals and their Jacobian as scipy asks for them: separately, and finite."""

    def __init__(self, formula: Sum, table: Array, target: Array) -> None:
        self._curve = CompiledFormula(formula, table)
        self._target = target
        self._scale = magnitude(target)
        self._at = b""
        """The constants for which `_jacobian` was computed."""
        self._jacobian = np.empty(0)

    def __call__(self, values: Array) -> Array:
        predicted, self._jacobian = self._curve(values)
        self._at = values.tobytes()
        residuals = (predicted - self._target) / self._scale
        return residuals if residuals @ residuals < _UNDEFINED**2 else np.full(len(residuals), _UNDEFINED)

    def jacobian(self, values: Array) -> Array:
        if values.tobytes() != self._at:
            self(values)
        return self._jacobian / self._scale if np.isfinite(self._jacobian.sum()) else np.zeros_like(self._jacobian)


def fit(formula: Sum, table: Array, target: Array, *, steps: int, tolerance: float = 1e-5) -> tuple[Sum, float]:
    """Fit the constants by at most `steps` of Levenberg-Marquardt.

    Returns the formula, and its mean squared error over `magnitude(target)` squared.
    """
    start = np.array(constants(formula))
    with np.errstate(all="ignore"):
        residuals = _Residuals(formula, table, target)
        if not len(start):
            return formula, float(np.mean(residuals(start) ** 2))
        values, _, report, _, _ = leastsq(
            residuals, start, Dfun=residuals.jacobian, col_deriv=True, maxfev=steps, ftol=tolerance, full_output=True
        )
    return with_constants(formula, values.tolist()), float(np.mean(report["fvec"] ** 2))


# Trimming: weak terms go, and constants that are simple fractions are fixed


def thinned(formula: Sum, table: Array, target: Array) -> Iterator[Sum]:
    """Yield the formula less its weakest term, then less the next: terms that only prop each other up go together."""
    for _ in range(_MOST_DROPPED):
        covariance = _covariance(formula, table, target)
        if covariance is None:
            return
        values = np.array(constants(formula))
        # Backward elimination: the weakest constant has the least Wald statistic.
        for index in np.argsort(values**2 / covariance.diagonal()).tolist():
            # The other constants move to make up for this one, as far as the linearised fit can tell.
            adjusted = values - values[index] * covariance[index] / covariance[index, index]
            fewer = pinned(with_constants(formula, adjusted.tolist()), index, 0.0)
            if fewer is not None:
                break
        else:
            return
        formula, _ = fit(fewer, table, target, steps=8)
        yield formula


def snapped(formula: Sum, table: Array, target: Array) -> tuple[Sum, float]:
    """Fix each coefficient that is likelier to be a simple fraction than to be any other number.

    So 0.5002 with a standard error of 0.001 becomes 1/2, and with one of 0.00001 it stays. Returns the formula, and
    twice the logarithm of those odds (a Bayes factor), which is on the scale of a score.
    """
    gained = 0.0
    floor = (_SHARPEST * 1e-2) ** 2
    formula, error = fit(formula, table, target, steps=1)
    while (covariance := _covariance(formula, table, target)) is not None:
        for _, prior, index, value in sorted(_near_fractions(constants(formula), covariance), reverse=True):
            simpler = pinned(formula, index, value)
            if simpler is None:
                continue
            simpler, worse = fit(simpler, table, target, steps=40, tolerance=1e-10)
            # The expected gain was only an estimate. This one is from the likelihood after refitting.
            gain = prior - len(target) * math.log(max(worse, floor) / max(error, floor))
            if gain > 0:
                formula, error = simpler, worse
                gained += gain
                break
        else:
            break
    return formula, gained


def _near_fractions(values: list[float], covariance: Array) -> Iterator[tuple[float, float, int, float]]:
    """Yield the expected gain, the part of it that is owed to the prior, the constant's place, and the fraction."""
    for index, value in enumerate(values):
        if not value:
            continue
        spread = max(math.sqrt(covariance[index, index]) / abs(value), _SHARPEST)
        if spread <= _VAGUEST:
            for fraction, chance in _SIMPLE.items():
                prior = 2 * math.log(chance / (_DENSITY * spread * math.sqrt(2 * math.pi)))
                gain = prior - (math.log(abs(value) / fraction) / spread) ** 2
                if gain > 0:
                    yield gain, prior, index, math.copysign(fraction, value)


def _covariance(formula: Sum, table: Array, target: Array) -> Array | None:
    """Return the covariance of the fitted constants, or None if there are none, or if the data does not fix them."""
    predicted, jacobian = linearise(formula, table)
    sizes = np.abs(jacobian).max(axis=1, keepdims=True)
    degrees_of_freedom = len(target) - len(jacobian)
    is_in_range = np.isfinite(predicted).all() and ((sizes > 1e-100) & (sizes < 1e100)).all()
    if not len(jacobian) or degrees_of_freedom <= 0 or not is_in_range:
        return None
    # It is the noise's variance times the inverse of J J', from the SVD of the Jacobian J with its rows scaled.
    directions, singular_values, _ = np.linalg.svd(jacobian / sizes, full_matrices=False)
    if singular_values[-1] < 1e-9 * singular_values[0]:
        return None
    scale = magnitude(target)
    noise = scale * max(math.sqrt(np.sum(((predicted - target) / scale) ** 2) / degrees_of_freedom), 1e-16)
    roots: Array = directions / singular_values / sizes * noise
    found = roots @ roots.T
    return found if np.isfinite(found).all() and found.diagonal().all() else None
