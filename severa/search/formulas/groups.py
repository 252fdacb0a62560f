"""Seeds of the form `A * f(B)`, where A and B are products of powers. Any law with one dimensionless group has it."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from severa.search.formulas.curves import Array, evaluate
from severa.search.formulas.pieces import Piece, Pieces
from severa.search.formulas.shapes import ONE, Call, Factor, Sum, Term

_Form = Callable[[float, Piece], Factor]

_MOST_GROUPS, _KEPT_GROUPS, _SEEDS_A_GROUP = 1_000, 3, 12
_FEWEST_ROWS = 30


def grouped(pieces: Pieces, target: Array) -> Iterator[Sum]:
    table, signed = pieces.table, target if np.median(target) >= 0 else -target
    features = [f for f in range(len(table)) if table[f].min() > 0 and len(pieces.powers(f)) > 1]
    if len(features) < 2 or (rows := signed > 0).sum() < _FEWEST_ROWS + 2 * len(features):
        return
    logs, weights = np.log(table[features][:, rows]), signed[rows] / signed.max()

    def misfit(group: Array) -> tuple[float, Array]:
        """The logarithm of the target, as a plane in those of the features and a quartic in that of the group."""
        centred = group @ logs - np.mean(group @ logs)
        columns = np.vstack([logs, *((centred / (centred.std() or 1.0)) ** power for power in (0, 2, 3, 4))]) * weights
        slopes = np.linalg.lstsq(columns.T, wanted := np.log(signed[rows]) * weights, rcond=None)[0]
        return float(np.sum((slopes @ columns - wanted) ** 2)), slopes[: len(features)]

    def piece(powers: Array) -> Piece:
        return tuple(Factor(f, float(power)) for f, power in zip(features, powers, strict=True) if power)

    fits = [(*misfit(group), group) for group in itertools.islice(_groups(len(features)), _MOST_GROUPS)]
    for _, slopes, group in sorted(fits, key=lambda fit: fit[0])[:_KEPT_GROUPS]:
        # The plane also takes in a power of the group, which is unknown.
        first, step = np.flatnonzero(group)[0], 0.5 if pieces.roots else 1.0
        shifted = [slopes + (power - slopes[first]) / group[first] * group for power in range(-4, 5)]
        outers = {piece(np.clip(np.round(one / size) * size, -6, 6)): None for one in shifted for size in (1.0, step)}
        inners = [piece(power * group) for power in (1, -1, 2, -2)]
        yield from _best([*outers], inners, pieces, target)


def _groups(count: int) -> Iterator[Array]:
    """The powers of each group, the narrowest first. A group and its inverse count as one."""
    powers = (1, -1, 2, -2) if count <= 4 else (1, -1)
    for width in range(1, count + 1):
        for features in itertools.combinations(range(count), width):
            for chosen in itertools.product(powers, repeat=width):
                if chosen[0] > 0 and (1 in chosen or -1 in chosen):
                    group = np.zeros(count)
                    group[list(features)] = chosen
                    yield group


def _best(outers: list[Piece], inners: list[Piece], pieces: Pieces, target: Array) -> list[Sum]:
    """Each pairing of an outer product with a function of an inner one, at the scale that suits it."""

    def values(piece: Piece, table: Array = pieces.table) -> Array:
        return evaluate(Sum((Term(1.0, piece),)), table)

    outside, found = np.array([values(outer) for outer in outers]), []
    for inner, form in itertools.product(inners, _forms(pieces)):
        group = values(inner)
        scales = np.array(
            [*np.array([0.1, 0.3, 0.6, 0.9]) / group.max(), *np.geomspace(0.1, 10, 11) / np.median(group)]
        )
        inside = values((form(1.0, (Factor(0),)),), np.outer(scales, group).reshape(1, -1)).reshape(len(scales), -1)
        overlaps, sizes = (outside * target) @ inside.T, outside**2 @ (inside**2).T
        explained = np.nan_to_num(overlaps**2 / sizes, nan=0.0, posinf=0.0)
        for row, column in enumerate(explained.argmax(axis=1)):
            if explained[row, column]:
                factors = (*outers[row], form(float(scales[column]), inner))
                found.append(
                    (-explained[row, column], Term(float(overlaps[row, column] / sizes[row, column]), factors))
                )
    return [Sum((term,)) for _, term in sorted(found, key=lambda pair: pair[0])[:_SEEDS_A_GROUP]]


def _forms(pieces: Pieces) -> Iterator[_Form]:
    """Each takes a scale and a product."""

    def bracket(sign: float, power: float) -> _Form:
        return lambda scale, piece: Factor(Sum((ONE, Term(sign * scale, piece))), power)

    def call(name: str, sign: float = 1.0, power: float = 1.0, *offset: Term) -> _Form:
        return lambda scale, piece: Factor(Call(name, Sum((*offset, Term(sign * scale, piece)))), power)

    def beside_one(sign: float, power: float) -> _Form:
        """`1 - exp(-z)`, or `exp(z) - 1`, to a power."""
        one, exp = Term(-sign, fitted=False), call("exp", sign)
        return lambda scale, piece: Factor(Sum((one, Term(sign, (exp(scale, piece),), fitted=False))), power)

    powers = (1.0, -1.0, 2.0, -2.0, *((0.5, -0.5) if pieces.roots else ()))
    yield from itertools.starmap(bracket, itertools.product((1.0, -1.0), powers))
    yield from map(call, sorted(pieces.functions & {"sin", "cos", "tanh", "atan", "asin"}))
    yield from (call(name, 1.0, 2.0) for name in sorted(pieces.functions & {"sin", "cos"}))
    if "exp" in pieces.functions:
        yield from (call("exp", -1.0), call("exp"), beside_one(-1.0, 1.0), beside_one(1.0, -1.0))
    if "log" in pieces.functions:
        yield call("log", 1.0, 1.0, ONE)
