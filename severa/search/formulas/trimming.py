"""Takes from a fitted formula what its data does not support: weak terms, and constants that are simple fractions."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from severa.search.formulas.curves import Array, fit, linearise, size_of
from severa.search.formulas.shapes import Sum, constants, pinned, with_constants

_MOST_DROPPED = 8
_SIMPLE = {Fraction(p, q): 0.1 / (p * q) for p in range(1, 9) for q in range(1, 8 // p + 1) if math.gcd(p, q) == 1}
"""Each fraction, and the chance that a constant is exactly that before any data is seen."""
_DENSITY = 1 / 16
"""The chance that it is instead any number within one given factor of e."""
_VAGUEST, _SHARPEST = 0.15, 1e-10
"""Relative standard errors. A vaguer constant is left free, and a sharper figure is rounding."""


def thinned(shape: Sum, table: Array, target: Array) -> Iterator[Sum]:
    """The formula less its weakest term, then less the next: terms that only prop each other up go together."""
    for _ in range(_MOST_DROPPED):
        if (covariance := _covariance(shape, table, target)) is None:
            return
        values = np.array(constants(shape))
        for index in np.argsort(values**2 / covariance.diagonal()).tolist():
            adjusted = values - values[index] * covariance[index] / covariance[index, index]
            if (fewer := pinned(with_constants(shape, adjusted.tolist()), index, 0.0)) is not None:
                break
        else:
            return
        yield (shape := fit(fewer, table, target, steps=8)[0])


def snapped(shape: Sum, table: Array, target: Array) -> tuple[Sum, float]:
    """The formula with each coefficient fixed that is likelier to be a simple fraction than to be any other number.

    The second result is twice the logarithm of those odds, and so on the scale of a score.
    """
    gained, floor = 0.0, (_SHARPEST * 1e-2) ** 2
    shape, error = fit(shape, table, target, steps=1)
    while (covariance := _covariance(shape, table, target)) is not None:
        for _, prior, index, value in sorted(_near_fractions(constants(shape), covariance), reverse=True):
            if (simpler := pinned(shape, index, value)) is None:
                continue
            simpler, worse = fit(simpler, table, target, steps=40, tolerance=1e-10)
            if (gain := prior - len(target) * math.log(max(worse, floor) / max(error, floor))) > 0:
                shape, error, gained = simpler, worse, gained + gain
                break
        else:
            break
    return shape, gained


def _near_fractions(values: list[float], covariance: Array) -> Iterator[tuple[float, float, int, float]]:
    """The expected gain, the part of it that is owed to the prior, the constant's place, and the fraction."""
    for index, value in enumerate(values):
        if value and (spread := max(math.sqrt(covariance[index, index]) / abs(value), _SHARPEST)) <= _VAGUEST:
            for fraction, chance in _SIMPLE.items():
                prior = 2 * math.log(chance / (_DENSITY * spread * math.sqrt(2 * math.pi)))
                if (gain := prior - (math.log(abs(value) / fraction) / spread) ** 2) > 0:
                    yield gain, prior, index, math.copysign(fraction, value)


def _covariance(shape: Sum, table: Array, target: Array) -> Array | None:
    """Of the fitted constants. None if there are none, or if the data does not fix them."""
    predicted, jacobian = linearise(shape, table)
    sizes, spare = np.abs(jacobian).max(axis=1, keepdims=True), len(target) - len(jacobian)
    if not (
        len(jacobian) and spare > 0 and np.isfinite(predicted).all() and ((sizes > 1e-100) & (sizes < 1e100)).all()
    ):
        return None
    directions, strengths, _ = np.linalg.svd(jacobian / sizes, full_matrices=False)
    if strengths[-1] < 1e-9 * strengths[0]:
        return None
    scale = size_of(target)
    noise = scale * max(math.sqrt(np.sum(((predicted - target) / scale) ** 2) / spare), 1e-16)
    roots: Array = directions / strengths / sizes * noise
    found = roots @ roots.T
    return found if np.isfinite(found).all() and found.diagonal().all() else None
