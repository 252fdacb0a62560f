"""Evaluating a formula and its derivatives on arrays, and fitting its constants by least squares."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import leastsq

from severa.library.floats import FLOAT_FUNCTIONS
from severa.search.formulas.shapes import RAMP, Call, Factor, Sum, Term, constants, with_constants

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


class Curve:
    """A formula prepared for one table, which has a row for each feature and a column for each example.

    It is NaN outside its domain. A divisor's domain is above zero, so that no fit can move a pole across the data.
    Callers silence numpy's warnings about that.
    """

    def __init__(self, shape: Sum, table: Array) -> None:
        self._table = table
        self._count = 0
        self._root = self._sum(shape)

    def __call__(self, values: Array) -> tuple[Array, Array]:
        """The value at each example, and the Jacobian with a row for each constant."""
        jacobian = np.empty((self._count, self._table.shape[1]))
        return self._root(values, jacobian), jacobian

    def _take(self, fitted: bool) -> int | None:
        self._count += fitted
        return self._count - 1 if fitted else None

    def _sum(self, shape: Sum) -> _Part:
        first, *rest = (self._term(term) for term in shape.terms)

        def total(values: Array, jacobian: Array) -> Array:
            result = first(values, jacobian)
            for part in rest:
                result = result + part(values, jacobian)
            return result

        return total

    def _term(self, term: Term) -> _Part:
        slot = self._take(term.fitted)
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
            if rows.stop > rows.start:
                jacobian[rows] *= power * result / np.where(inside == 0, 1.0, inside)
            if slot is not None:
                jacobian[slot] = result * np.log(np.where(inside == 0, 1.0, inside))
            return result

        return raised

    def _base(self, base: int | Sum | Call) -> _Part:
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


def evaluate(shape: Sum, table: Array) -> Array:
    """The formula's value at each example."""
    return linearise(shape, table)[0]


def linearise(shape: Sum, table: Array) -> tuple[Array, Array]:
    """The formula's value at each example, and its Jacobian."""
    with np.errstate(all="ignore"):
        return Curve(shape, table)(np.array(constants(shape)))


def size_of(values: Array) -> float:
    """A positive number of the same order as the values."""
    return float(np.max(np.abs(values), initial=0.0)) or 1.0


class _Residuals:
    """Residuals and their Jacobian as scipy asks for them: separately, and finite."""

    def __init__(self, shape: Sum, table: Array, target: Array) -> None:
        self._curve, self._target, self._scale = Curve(shape, table), target, size_of(target)
        self._at = b""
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


def fit(shape: Sum, table: Array, target: Array, *, steps: int, tolerance: float = 1e-5) -> tuple[Sum, float]:
    """The formula after at most `steps` of Levenberg-Marquardt, and its mean squared error over `size_of(target)`²."""
    start = np.array(constants(shape))
    with np.errstate(all="ignore"):
        residuals = _Residuals(shape, table, target)
        if not len(start):
            return shape, float(np.mean(residuals(start) ** 2))
        values, _, report, _, _ = leastsq(
            residuals, start, Dfun=residuals.jacobian, col_deriv=True, maxfev=steps, ftol=tolerance, full_output=True
        )
    return with_constants(shape, values.tolist()), float(np.mean(report["fvec"] ** 2))
