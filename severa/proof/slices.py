"""Splits a large unit for Dafny 2.3, which gives Z3 every type and function in sight again for each declaration.

Shown only what it names, a declaration is quicker to prove, and the slices can go to different cores.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from severa.proof.pieces import Piece, Unit

_FEWEST, _MOST = 60, 50
"""Declarations in a unit that is worth splitting, and in a slice."""
# Costs, as characters of functions' text: Dafny's own axioms, and a character of each kind of declaration.
_PRELUDE = 24_000
_WEIGHTS = {"datatype": 5, "method": 0}
_STARTING = 6
"""A slice costs as much to start as this many declarations to prove."""


def sliced(unit: Unit) -> list[Unit]:
    """Units that check the same pieces between them. Each takes as given only what those before it check."""
    if len(unit.checked) < _FEWEST:
        return [unit]
    groups = list(_cycles(unit))
    weights = {p.key: sum(map(len, p.part.lines)) * _WEIGHTS.get(p.part.kind, 1) for p in unit.pieces}
    # For each prefix of the groups, its least cost and where its last slice starts.
    best = [(0, 0)]
    for stop in range(1, len(groups) + 1):
        seen, size, count, options = set[str](), _PRELUDE, _STARTING, []
        for start in reversed(range(max(0, stop - _MOST), stop)):
            fresh = groups[start][0].context - seen
            seen |= fresh
            size, count = size + sum(weights[key] for key in fresh), count + len(groups[start])
            options.append((best[start][0] + size * count, start))
        best.append(min(options))
    slices, stop = list[Unit](), len(groups)
    while stop:
        slices.insert(0, _slice(unit, [piece for group in groups[best[stop][1] : stop] for piece in group]))
        stop = best[stop][1]
    return slices


def _cycles(unit: Unit) -> Iterator[list[Piece]]:
    """The pieces to check, each after all it names. Those that name each other, and so share a context, go together."""
    waiting = {piece.key: piece for piece in unit.pieces if piece.key in unit.checked}
    for piece in unit.pieces:
        needed = [waiting.pop(key) for key in piece.context if key in waiting]
        needed.sort(key=lambda one: (len(one.context), sorted(one.context)))
        yield from (list(cycle) for _, cycle in groupby(needed, lambda one: one.context))


def _slice(unit: Unit, checked: Sequence[Piece]) -> Unit:
    seen = frozenset[str]().union(*(piece.context for piece in checked))
    shown = tuple(piece for piece in unit.pieces if piece.key in seen)
    return Unit(shown, frozenset(piece.key for piece in checked), unit.holders)
