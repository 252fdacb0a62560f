"""Results that are small enough to write out: part by part, or value by value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from severa.lang import tree as t
from severa.lang.types import INT
from severa.lang.walk import walk
from severa.search.fallbacks.needs import Need
from severa.search.fallbacks.numbers import limits
from severa.search.fallbacks.terms import (
    choice,
    compare,
    constant,
    element,
    is_empty,
    keys,
    length,
    listed,
    number,
    put,
)

_MOST_PARTS = 6
_MOST_VALUES = 16


def spelled_out(need: Need) -> tuple[t.Expr, dict[t.Name, t.Expr]] | None:
    """A list or map whose parts a clause relates by name, as a display of holes, with what the seed has for each."""
    target, seed, type = need.target, need.seed, need.target.type
    named = (
        {n.index for n in walk(fact.claim) if isinstance(n, t.Index) and n.target == target}
        for fact in need.demands
        if not fact.binders
    )
    if not any(len(indices) > 1 for indices in named) or not 0 < len(places := _places(need)) <= _MOST_PARTS:
        return None
    blank = need.space.default(type.args[-1])
    seeds, items = dict[t.Name, t.Expr](), list[t.Expr]()
    for place in places:
        hole = need.space.variable("part", type.args[-1].widened())
        present = compare(place, "in", seed) if type.name == "map" else compare(place, "<", length(seed))
        seeds[hole] = blank if is_empty(seed) else choice(present, element(seed, place), blank)
        items += [place, hole] if type.name == "map" else [hole]
    return listed(type, *items), seeds


def _places(need: Need) -> Sequence[t.Expr]:
    """The keys or the positions, if the contract fixes them."""
    for fact in need.demands:
        match fact.claim if fact.is_plain else None:
            case t.Binary("==", left, t.Display("set", items)) if left == keys(need.target):
                return items
            case t.Binary("==", left, t.Literal("int", int(count))) if left == length(need.target):
                return [number(at) for at in range(min(count, _MOST_PARTS + 1)) if need.target.type.name == "seq"]
    return []


def every_value(need: Need, whole: t.Expr, holes: Sequence[t.Name]) -> list[t.Expr]:
    """All that `whole` can be, if its holes are integers between constants and there are few, as on a small board."""
    ranges = []
    for hole in holes:
        firm = (limit for limit in limits(replace(need, target=hole), hole) if limit.is_firm)
        ends = {limit.op: int(value) for limit in firm if (value := constant(limit.value)) is not None}
        if hole.type != INT or not {">=", "<="} <= ends.keys() or ends["<="] - ends[">="] >= _MOST_VALUES:
            return []
        ranges.append(range(ends[">="], ends["<="] + 1))
    if math.prod(map(len, ranges)) > _MOST_VALUES:
        return []
    return [put(whole, dict(zip(holes, map(number, values), strict=True))) for values in product(*ranges)]
