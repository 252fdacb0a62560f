"""The formulas that a search starts from: families whose constants linear algebra can estimate.

A local search finds constants only from nearby. So each family is transformed until it is linear in its constants: a
power law by a logarithm, a root by squaring, a ratio by multiplying through. Least squares then gives a good start.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from severa.analysis.terms import unique
from severa.search.formulas.fitting import Array, evaluate
from severa.search.formulas.formula import ONE, Factor, MathCall, Sum, Term
from severa.search.formulas.moves import Piece, PieceDictionary

_MOST_TERMS = 15
_GREEDY_TERMS = 6
_MOST_POLYNOMIAL_FEATURES = 4
_SINGLE_PIECES = 8
_LARGEST_POWER = 6
_REWEIGHTINGS = 6

# Limits on the search for laws with one dimensionless group.
_MOST_GROUPS = 1_000
_KEPT_GROUPS = 3
_SEEDS_A_GROUP = 12
_FEWEST_ROWS = 30

_Form = Callable[[float, Piece], Factor]
"""A function of a scaled product, such as `exp(-scale * piece)`."""


def seeds(pieces: PieceDictionary, target: Array) -> Iterator[Sum]:
    """Yield lines, sums of pieces, power laws, functions of a group, exponentials, polynomials and their ratios."""
    table = pieces.table
    varying = [feature for feature in range(len(table)) if pieces.powers(feature)]
    # A constant, which is the empty product, and a plane.
    yield _linear([()], table, target)
    yield _linear(_polynomial(pieces, varying, 1), table, target)
    ones = np.ones(len(target))
    # The best single pieces: alone, and then beside a constant.
    no_basis = np.empty((len(target), 0))
    for piece, _ in pieces.best(ones, target, no_basis, _SINGLE_PIECES):
        yield _linear([piece], table, target)
    constant_basis = ones[:, None] / np.sqrt(len(ones))
    for piece, _ in pieces.best(ones, target - target.mean(), constant_basis, _SINGLE_PIECES):
        yield _linear([(), piece], table, target)
    yield from _log_linear(pieces, varying, target)
    yield from _one_group_laws(pieces, target)
    for power in (1.0, -1.0, 0.5) if pieces.has_roots else (1.0, -1.0):
        yield from _greedy(pieces, target, power)
    if "exp" in pieces.functions and 0 < len(varying) <= 2:
        yield from _levelling(pieces, varying, target)
    if len(varying) <= _MOST_POLYNOMIAL_FEATURES:
        yield from _polynomials_and_ratios(pieces, varying, target)


def _polynomials_and_ratios(pieces: PieceDictionary, varying: Sequence[int], target: Array) -> Iterator[Sum]:
    """Yield polynomials, square roots of quadratics, and ratios of polynomials whose degrees are close."""
    table = pieces.table
    for degree in range(1, 7):
        above = _polynomial(pieces, varying, degree)
        if len(above) <= _MOST_TERMS:
            yield _linear(above, table, target)
        if len(above) <= _MOST_TERMS and degree <= 2 and pieces.has_roots:
            yield _root(above, table, target)
    for high, low in itertools.product(range(5), range(1, 5)):
        above = _polynomial(pieces, varying, high)
        below = _polynomial(pieces, varying, low)[1:]
        if len(above) + len(below) <= _MOST_TERMS and abs(high - low) <= 2:
            yield _rational(above, below, table, target)
            if high:
                yield _rational(above[1:] or above, below, table, target)
        # Terms of one degree alone, as in a weighted mean, keep several features within reach.
        alike = [piece for piece in above if sum(factor.power for factor in piece) == high]
        if len(varying) > 1 and high > 1 and alike and len(alike) + len(below) <= _MOST_TERMS:
            yield _rational(alike, below, table, target)


def _polynomial(pieces: PieceDictionary, features: Sequence[int], degree: int) -> list[Piece]:
    """Return the monomials up to a degree, the constant first. A feature with two values gets no higher power."""
    found: list[Piece] = []
    for order in range(degree + 1):
        for chosen in itertools.combinations_with_replacement(features, order):
            powers = Counter(chosen)
            if all(power == 1 or len(pieces.powers(feature)) > 1 for feature, power in powers.items()):
                found.append(tuple(Factor(feature, float(power)) for feature, power in powers.items()))
    return found


def _columns(parts: Sequence[Piece], table: Array) -> Array:
    """Return the values of the pieces, with a row for each."""
    return np.array([evaluate(Sum((Term(1.0, part),)), table) for part in parts]).reshape(len(parts), table.shape[1])


def _solve(columns: Array, target: Array) -> list[float]:
    """Return least-squares coefficients, or zeros where the numbers have overflowed."""
    # Each column is scaled to a size of 1, or powers of a large feature would make the system ill-conditioned.
    sizes = np.abs(columns).max(axis=1, initial=1e-300)
    if not (np.isfinite(sizes).all() and np.isfinite(target).all()):
        return [0.0] * len(columns)
    return [float(c) for c in np.linalg.lstsq((columns / sizes[:, None]).T, target, rcond=None)[0] / sizes]


def _linear(parts: Sequence[Piece], table: Array, target: Array) -> Sum:
    """Return the linear combination of these pieces that fits best."""
    return Sum(tuple(map(Term, _solve(_columns(parts, table), target), parts)))


def _greedy(pieces: PieceDictionary, target: Array, power: float) -> Iterator[Sum]:
    """Yield powers of a sum that grows by its most useful piece (forward selection, by orthogonal least squares).

    The sum is fitted to `target ** (1 / power)`. Weights make its errors stand for the target's own.
    """
    if power != 1 and np.median(target) <= 0:
        return
    safe = target if power == 1 else np.maximum(target, 1e-3 * target.max())
    weights = (safe / np.abs(safe).max()) ** (1 - 1 / power)
    if power > 0:
        weights = np.minimum(weights, 3 * np.median(weights))
    wanted = safe ** (1 / power) * weights
    parts: list[Piece] = []
    basis = np.empty((len(target), 0))
    for _ in range(min(_GREEDY_TERMS, len(target) // 4)):
        residuals = wanted - basis @ (basis.T @ wanted)
        best = pieces.best(weights, residuals, basis, 1)
        if not best:
            return
        [(piece, _)] = best
        parts.append(piece)
        columns = _columns(parts, pieces.table) * weights
        if not np.isfinite(columns).all():
            return
        basis = np.linalg.qr(columns.T)[0]
        inside = Sum(tuple(map(Term, _solve(columns, wanted), parts)))
        yield inside if power == 1 else Sum((Term(1.0, (Factor(inside, power),)),))


def _root(parts: Sequence[Piece], table: Array, target: Array) -> Sum:
    """Return the square root of a polynomial, raised where need be to start inside its domain."""
    square = _linear(parts, table, target**2)
    lift = max(-1.1 * float(evaluate(square, table).min()), 0.0)
    return _linear([(Factor(Sum((*square.terms, Term(lift))), 0.5),)], table, target)


def _log_linear(pieces: PieceDictionary, features: Sequence[int], target: Array) -> Iterator[Sum]:
    """Yield products, from a fit of the targets' logarithm.

    `y = c * x^p * exp(k*z)` is `log y = log c + p*log x + k*z`. Weights make its errors stand for the targets' own.
    """
    table = pieces.table
    signed = target if np.median(target) >= 0 else -target
    positive = [feature for feature in features if table[feature].min() >= 0 and len(pieces.powers(feature)) > 1]
    rows = (signed > 0) & (table[positive] > 0).all(axis=0)
    if rows.sum() < 3:
        return

    def slopes(columns: Array, known: Array | float = 0.0) -> list[float]:
        """Fit the logarithm, less the part that is `known`, and return the slopes without the intercept."""
        weights = signed[rows] / signed.max()
        return _solve(np.vstack([np.ones(rows.sum()), columns]) * weights, (np.log(signed[rows]) - known) * weights)[1:]

    # Power laws: with the powers rounded to wholes or halves, and with them left free.
    powers = slopes(np.log(table[positive][:, rows]))
    for step in (1.0, 0.5) if pieces.has_roots else (1.0,):
        rounded = [float(np.clip(round(power / step) * step, -_LARGEST_POWER, _LARGEST_POWER)) for power in powers]
        yield _linear([tuple(map(Factor, positive, rounded))], table, target)
    if "pow" in pieces.functions:
        yield _linear([tuple(Factor(f, p, fitted=True) for f, p in zip(positive, powers, strict=True))], table, target)
    if "exp" in pieces.functions and features:
        # Exponentials of a line, and of a quadratic, as in a bell curve.
        for degree in (1, 2) if len(features) <= 2 else (1,):
            parts = _polynomial(pieces, features, degree)[1:]
            exponent = Sum(tuple(map(Term, slopes(_columns(parts, table[:, rows])), parts)))
            yield _linear([(Factor(MathCall("exp", exponent)),)], table, target)
        # Powers and a decay together, as in x * exp(-t): round the powers, then see what is left for the exponent.
        logs = np.log(table[positive][:, rows])
        parts = _polynomial(pieces, features, 1)[1:]
        lines = _columns(parts, table[:, rows])
        estimated = slopes(np.vstack([logs, lines]))[: len(positive)]
        whole = np.clip(np.round(estimated), -_LARGEST_POWER, _LARGEST_POWER)
        exponent = Sum(tuple(map(Term, slopes(lines, whole @ logs), parts)))
        yield _linear([(*map(Factor, positive, whole.tolist()), Factor(MathCall("exp", exponent)))], table, target)


def _levelling(pieces: PieceDictionary, features: Sequence[int], target: Array) -> Iterator[Sum]:
    """Yield curves that settle at a level other than zero: a product above a floor or below a ceiling, and S-curves."""
    margin = 0.02 * float(np.ptp(target))
    floor = float(target.min()) - margin
    ceiling = float(target.max()) + margin
    for level in (floor, ceiling):
        yield from (Sum((Term(level), *rest.terms)) for rest in _log_linear(pieces, features, target - level))
    if ceiling <= 0:
        return
    # An S-curve is `ceiling / (1 + odds)`, where the odds are a product. Those of a small target are mostly noise.
    for odds in _log_linear(pieces, features, ceiling / np.maximum(target, ceiling / 10) - 1):
        yield _linear([(Factor(Sum((ONE, *odds.terms)), -1.0),)], pieces.table, target)


def _rational(above: Sequence[Piece], below: Sequence[Piece], table: Array, target: Array) -> Sum:
    """Estimate P / (1 + Q) by Sanathanan and Koerner's reweighted linear fits, from the last round that has no pole."""
    top, bottom = _columns(above, table), _columns(below, table)
    divisor = np.ones(len(target))
    kept = [0.0] * len(below)
    # `y = P / (1 + Q)` is `y = P - y * Q`, which is linear. Dividing it by the last round's `1 + Q` undoes the bias.
    for _ in range(_REWEIGHTINGS):
        found = _solve(np.vstack([top, -bottom * target]) / divisor, target / divisor)[len(above) :]
        divisor = 1 + np.array(found) @ bottom
        if divisor.min() > 0 or divisor.max() < 0:
            kept = found
        divisor = np.maximum(np.abs(divisor), 1e-9)
    divisor = 1 + np.array(kept) @ bottom
    # A divisor must be positive on the data, so a negative one changes sign together with the numerator.
    sign = 1.0 if divisor[0] > 0 else -1.0
    numerator = Sum(tuple(map(Term, _solve(top / (sign * divisor), target), above)))
    first = ONE if sign > 0 else Term(-1.0, fitted=False)
    denominator = Sum((first, *(Term(sign * c, part) for c, part in zip(kept, below, strict=True))))
    return Sum((Term(1.0, (Factor(numerator), Factor(denominator, -1.0)), fitted=False),))


# Laws with one dimensionless group: `A * f(B)`, where A and B are products of powers


def _one_group_laws(pieces: PieceDictionary, target: Array) -> Iterator[Sum]:
    """Find the groups B that best explain the target, and yield laws that are built on them.

    In `m * v / sqrt(1 - (v/c)^2)`, A is `m * v` and B is `v / c`. The logarithm of such a law is a plane in those of
    the features, plus a curve in that of B alone.
    """
    table = pieces.table
    signed = target if np.median(target) >= 0 else -target
    features = [f for f in range(len(table)) if table[f].min() > 0 and len(pieces.powers(f)) > 1]
    rows = signed > 0
    if len(features) < 2 or rows.sum() < _FEWEST_ROWS + 2 * len(features):
        return
    logs = np.log(table[features][:, rows])
    weights = signed[rows] / signed.max()
    wanted = np.log(signed[rows]) * weights

    def misfit(group: Array) -> tuple[float, Array]:
        """Fit the logarithm of the target as a plane in those of the features and a quartic in that of the group."""
        centred = group @ logs - np.mean(group @ logs)
        columns = np.vstack([logs, *((centred / (centred.std() or 1.0)) ** power for power in (0, 2, 3, 4))]) * weights
        slopes = np.linalg.lstsq(columns.T, wanted, rcond=None)[0]
        return float(np.sum((slopes @ columns - wanted) ** 2)), slopes[: len(features)]

    def piece(powers: Array) -> Piece:
        return tuple(Factor(f, float(power)) for f, power in zip(features, powers, strict=True) if power)

    fits = [(*misfit(group), group) for group in itertools.islice(_groups(len(features)), _MOST_GROUPS)]
    for _, slopes, group in sorted(fits, key=lambda fit: fit[0])[:_KEPT_GROUPS]:
        # The plane also takes in a power of the group, which is unknown.
        first = np.flatnonzero(group)[0]
        step = 0.5 if pieces.has_roots else 1.0
        shifted = [slopes + (power - slopes[first]) / group[first] * group for power in range(-4, 5)]
        rounded = (np.round(powers / size) * size for powers in shifted for size in (1.0, step))
        outers = unique(piece(np.clip(powers, -_LARGEST_POWER, _LARGEST_POWER)) for powers in rounded)
        inners = [piece(power * group) for power in (1, -1, 2, -2)]
        yield from _best_pairings(outers, inners, pieces, target)


def _groups(count: int) -> Iterator[Array]:
    """Yield the powers of each group, the narrowest first. A group and its inverse count as one."""
    powers = (1, -1, 2, -2) if count <= 4 else (1, -1)
    for width in range(1, count + 1):
        for features in itertools.combinations(range(count), width):
            for chosen in itertools.product(powers, repeat=width):
                if chosen[0] > 0 and (1 in chosen or -1 in chosen):
                    group = np.zeros(count)
                    group[list(features)] = chosen
                    yield group


def _best_pairings(outers: list[Piece], inners: list[Piece], pieces: PieceDictionary, target: Array) -> list[Sum]:
    """Return the best pairings of an outer product with a function of an inner one, at the scale that suits it."""

    def values(piece: Piece, table: Array = pieces.table) -> Array:
        return evaluate(Sum((Term(1.0, piece),)), table)

    outside = np.array([values(outer) for outer in outers])
    found = []
    for inner, form in itertools.product(inners, _forms(pieces)):
        group = values(inner)
        # Scales that keep the argument below 1, where `1 - z` has a root, and scales around the group's typical size.
        scales = np.array(
            [*np.array([0.1, 0.3, 0.6, 0.9]) / group.max(), *np.geomspace(0.1, 10, 11) / np.median(group)]
        )
        # The function is evaluated at every scale at once, and each pair is then a least-squares fit of one constant.
        inside = values((form(1.0, (Factor(0),)),), np.outer(scales, group).reshape(1, -1)).reshape(len(scales), -1)
        overlaps = (outside * target) @ inside.T
        sizes = outside**2 @ (inside**2).T
        explained = np.nan_to_num(overlaps**2 / sizes, nan=0.0, posinf=0.0)
        for row, column in enumerate(explained.argmax(axis=1)):
            if explained[row, column]:
                factors = (*outers[row], form(float(scales[column]), inner))
                coefficient = float(overlaps[row, column] / sizes[row, column])
                found.append((-explained[row, column], Term(coefficient, factors)))
    return [Sum((term,)) for _, term in sorted(found, key=lambda pair: pair[0])[:_SEEDS_A_GROUP]]


def _forms(pieces: PieceDictionary) -> Iterator[_Form]:
    """Yield the functions f to try. Each takes a scale and a product."""

    def bracket(sign: float, power: float) -> _Form:
        """`1 + z` or `1 - z`, to a power."""
        return lambda scale, piece: Factor(Sum((ONE, Term(sign * scale, piece))), power)

    def call(name: str, sign: float = 1.0, power: float = 1.0, *offset: Term) -> _Form:
        return lambda scale, piece: Factor(MathCall(name, Sum((*offset, Term(sign * scale, piece)))), power)

    def beside_one(sign: float, power: float) -> _Form:
        """`1 - exp(-z)`, or `exp(z) - 1`, to a power."""
        one = Term(-sign, fitted=False)
        exp = call("exp", sign)
        return lambda scale, piece: Factor(Sum((one, Term(sign, (exp(scale, piece),), fitted=False))), power)

    powers = (1.0, -1.0, 2.0, -2.0, 0.5, -0.5) if pieces.has_roots else (1.0, -1.0, 2.0, -2.0)
    yield from itertools.starmap(bracket, itertools.product((1.0, -1.0), powers))
    yield from map(call, sorted(pieces.functions & {"sin", "cos", "tanh", "atan", "asin"}))
    yield from (call(name, 1.0, 2.0) for name in sorted(pieces.functions & {"sin", "cos"}))
    if "exp" in pieces.functions:
        yield from (call("exp", -1.0), call("exp"), beside_one(-1.0, 1.0), beside_one(1.0, -1.0))
    if "log" in pieces.functions:
        yield call("log", 1.0, 1.0, ONE)
