"""The formulas that a search starts from: families whose constants linear algebra can estimate."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from severa.search.formulas.curves import Array, evaluate
from severa.search.formulas.groups import grouped
from severa.search.formulas.pieces import Piece, Pieces
from severa.search.formulas.shapes import ONE, Call, Factor, Sum, Term

_MOST_TERMS, _GREEDY_TERMS = 15, 6


def seeds(pieces: Pieces, target: Array) -> Iterator[Sum]:
    """Lines, sums of pieces, power laws, functions of a group, exponentials, polynomials and ratios of polynomials."""
    table = pieces.table
    varying = [feature for feature in range(len(table)) if pieces.powers(feature)]
    yield _linear([()], table, target)
    yield _linear(_polynomial(pieces, varying, 1), table, target)
    ones = np.ones(len(target))
    for piece, _ in pieces.best(ones, target, np.empty((len(target), 0)), 8):
        yield _linear([piece], table, target)
    for piece, _ in pieces.best(ones, target - target.mean(), ones[:, None] / np.sqrt(len(ones)), 8):
        yield _linear([(), piece], table, target)
    yield from _log_linear(pieces, varying, target)
    yield from grouped(pieces, target)
    for power in (1.0, -1.0, *((0.5,) if pieces.roots else ())):
        yield from _greedy(pieces, target, power)
    if "exp" in pieces.functions and 0 < len(varying) <= 2:
        yield from _levelling(pieces, varying, target)
    for degree in range(1, 7 if len(varying) <= 4 else 1):
        above = _polynomial(pieces, varying, degree)
        if len(above) <= _MOST_TERMS:
            yield _linear(above, table, target)
        if len(above) <= _MOST_TERMS and degree <= 2 and pieces.roots:
            yield _root(above, table, target)
    for high, low in itertools.product(range(5), range(1, 5)) if len(varying) <= 4 else ():
        above, below = _polynomial(pieces, varying, high), _polynomial(pieces, varying, low)[1:]
        if len(above) + len(below) <= _MOST_TERMS and abs(high - low) <= 2:
            yield _rational(above, below, table, target)
            if high:
                yield _rational(above[1:] or above, below, table, target)
        # Terms of one degree alone, as in a weighted mean, keep several features within reach.
        alike = [piece for piece in above if sum(factor.power for factor in piece) == high]
        if len(varying) > 1 and high > 1 and alike and len(alike) + len(below) <= _MOST_TERMS:
            yield _rational(alike, below, table, target)


def _polynomial(pieces: Pieces, features: Sequence[int], degree: int) -> list[Piece]:
    found: list[Piece] = []
    for order in range(degree + 1):
        for chosen in itertools.combinations_with_replacement(features, order):
            powers = Counter(chosen)
            if all(power == 1 or len(pieces.powers(feature)) > 1 for feature, power in powers.items()):
                found.append(tuple(Factor(feature, float(power)) for feature, power in powers.items()))
    return found


def _columns(parts: Sequence[Piece], table: Array) -> Array:
    return np.array([evaluate(Sum((Term(1.0, part),)), table) for part in parts]).reshape(len(parts), table.shape[1])


def _solve(columns: Array, target: Array) -> list[float]:
    """Least-squares coefficients, or zeros where the numbers have overflowed."""
    sizes = np.abs(columns).max(axis=1, initial=1e-300)
    if not (np.isfinite(sizes).all() and np.isfinite(target).all()):
        return [0.0] * len(columns)
    return [float(c) for c in np.linalg.lstsq((columns / sizes[:, None]).T, target, rcond=None)[0] / sizes]


def _linear(parts: Sequence[Piece], table: Array, target: Array) -> Sum:
    return Sum(tuple(map(Term, _solve(_columns(parts, table), target), parts)))


def _greedy(pieces: Pieces, target: Array, power: float) -> Iterator[Sum]:
    """Powers of a sum that grows by its most useful piece. Weights make its errors stand for the target's."""
    if power != 1 and np.median(target) <= 0:
        return
    safe = target if power == 1 else np.maximum(target, 1e-3 * target.max())
    weights = (safe / np.abs(safe).max()) ** (1 - 1 / power)
    weights = np.minimum(weights, 3 * np.median(weights)) if power > 0 else weights
    wanted, parts, basis = safe ** (1 / power) * weights, list[Piece](), np.empty((len(target), 0))
    for _ in range(min(_GREEDY_TERMS, len(target) // 4)):
        if not (best := pieces.best(weights, wanted - basis @ (basis.T @ wanted), basis, 1)):
            return
        columns = _columns(parts := [*parts, best[0][0]], pieces.table) * weights
        if not np.isfinite(columns).all():
            return
        basis, inside = np.linalg.qr(columns.T)[0], Sum(tuple(map(Term, _solve(columns, wanted), parts)))
        yield inside if power == 1 else Sum((Term(1.0, (Factor(inside, power),)),))


def _root(parts: Sequence[Piece], table: Array, target: Array) -> Sum:
    """The square root of a polynomial, raised where need be to start inside its domain."""
    square = _linear(parts, table, target**2)
    lift = max(-1.1 * float(evaluate(square, table).min()), 0.0)
    return _linear([(Factor(Sum((*square.terms, Term(lift))), 0.5),)], table, target)


def _log_linear(pieces: Pieces, features: Sequence[int], target: Array) -> Iterator[Sum]:
    """Products, from a fit of the targets' logarithm that is weighted to stand for one of the targets themselves."""
    table = pieces.table
    signed = target if np.median(target) >= 0 else -target
    positive = [feature for feature in features if table[feature].min() >= 0 and len(pieces.powers(feature)) > 1]
    rows = (signed > 0) & (table[positive] > 0).all(axis=0)
    if rows.sum() < 3:
        return

    def slopes(columns: Array, known: Array | float = 0.0) -> list[float]:
        weights = signed[rows] / signed.max()
        return _solve(np.vstack([np.ones(rows.sum()), columns]) * weights, (np.log(signed[rows]) - known) * weights)[1:]

    powers = slopes(np.log(table[positive][:, rows]))
    for step in (1.0, 0.5) if pieces.roots else (1.0,):
        rounded = [float(np.clip(round(power / step) * step, -6, 6)) for power in powers]
        yield _linear([tuple(map(Factor, positive, rounded))], table, target)
    if "pow" in pieces.functions:
        yield _linear([tuple(Factor(f, p, True) for f, p in zip(positive, powers, strict=True))], table, target)
    if "exp" in pieces.functions and features:
        for degree in (1, 2) if len(features) <= 2 else (1,):
            parts = _polynomial(pieces, features, degree)[1:]
            exponent = Sum(tuple(map(Term, slopes(_columns(parts, table[:, rows])), parts)))
            yield _linear([(Factor(Call("exp", exponent)),)], table, target)
        # Powers and a decay together, as in x * exp(-t): round the powers, then see what is left for the exponent.
        logs, parts = np.log(table[positive][:, rows]), _polynomial(pieces, features, 1)[1:]
        lines = _columns(parts, table[:, rows])
        whole = np.clip(np.round(slopes(np.vstack([logs, lines]))[: len(positive)]), -6, 6)
        exponent = Sum(tuple(map(Term, slopes(lines, whole @ logs), parts)))
        yield _linear([(*map(Factor, positive, whole.tolist()), Factor(Call("exp", exponent)))], table, target)


def _levelling(pieces: Pieces, features: Sequence[int], target: Array) -> Iterator[Sum]:
    """Curves that settle at a level other than zero: a product above a floor or below a ceiling, and S-curves."""
    margin = 0.02 * float(np.ptp(target))
    floor, ceiling = float(target.min()) - margin, float(target.max()) + margin
    for level in (floor, ceiling):
        yield from (Sum((Term(level), *rest.terms)) for rest in _log_linear(pieces, features, target - level))
    # The odds of a small target are mostly noise.
    for odds in _log_linear(pieces, features, ceiling / np.maximum(target, ceiling / 10) - 1) if ceiling > 0 else ():
        yield _linear([(Factor(Sum((ONE, *odds.terms)), -1.0),)], pieces.table, target)


def _rational(above: Sequence[Piece], below: Sequence[Piece], table: Array, target: Array) -> Sum:
    """P / (1 + Q) by Sanathanan and Koerner's reweighted linear fits, from the last round that has no pole."""
    top, bottom = _columns(above, table), _columns(below, table)
    divisor, kept = np.ones(len(target)), [0.0] * len(below)
    for _ in range(6):
        found = _solve(np.vstack([top, -bottom * target]) / divisor, target / divisor)[len(above) :]
        divisor = 1 + np.array(found) @ bottom
        if divisor.min() > 0 or divisor.max() < 0:
            kept = found
        divisor = np.maximum(np.abs(divisor), 1e-9)
    divisor = 1 + np.array(kept) @ bottom
    sign = 1.0 if divisor[0] > 0 else -1.0
    numerator = Sum(tuple(map(Term, _solve(top / (sign * divisor), target), above)))
    first = ONE if sign > 0 else Term(-1.0, fitted=False)
    denominator = Sum((first, *(Term(sign * c, part) for c, part in zip(kept, below, strict=True))))
    return Sum((Term(1.0, (Factor(numerator), Factor(denominator, -1.0)), fitted=False),))
