"""Breaks an evaluation down by the factors that its tasks carry. docs/environments.md defines the figures."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from severa.rollouts.episodes import Attempt
from severa.rollouts.intervals import Interval, share_interval
from severa.tasks.environments.interface import Environment

_RESAMPLES = 1_000
_MOST_LEVELS = 50
_SCORE = "score"


def factor_figures(environment: Environment, attempts: Sequence[Attempt]) -> dict[str, Any] | None:
    """None if no task has factors."""
    names = list(dict.fromkeys(name for attempt in attempts for name in attempt.task.factors))
    if not names:
        return None
    headline, across = getattr(environment, "headline", _SCORE), getattr(environment, "across", None)
    by_level = partial(_by_level, [*getattr(environment, "order", ())])

    def level(own: Sequence[Attempt], crossed: bool) -> dict[str, Any]:
        cells = by_level(own, across) if crossed and across else {}
        return {**_estimates(own), "across": {name: _estimate(cell, headline) for name, cell in cells.items()}}

    return {
        "headline": headline,
        "across": across if across in names else None,
        "overall": level(attempts, True),
        "levels": {
            name: {label: level(own, name != across) for label, own in by_level(attempts, name).items()}
            for name in names
        },
    }


def estimate(observed: Iterable[tuple[str, float | None]]) -> dict[str, Any] | None:
    """Each value comes with the name of its cluster. Those that are None are left out."""
    clusters: defaultdict[str, list[float]] = defaultdict(list)
    for cluster, value in observed:
        if value is not None:
            clusters[cluster].append(float(value))
    if not (values := [value for own in clusters.values() for value in own]):
        return None
    return {"mean": fmean(values), "interval": _interval([*clusters.values()]), "count": len(values)}


def _interval(clusters: Sequence[Sequence[float]]) -> Interval | None:
    """For the mean of all the values: a percentile bootstrap that draws whole clusters.

    That has no width where all clusters have one mean, so a rate then gets Wilson's interval, and others none.
    """
    import numpy as np

    sums, sizes = np.array([sum(own) for own in clusters]), np.array([len(own) for own in clusters])
    if np.ptp(sums / sizes) == 0:
        is_rate = all(0 <= value <= 1 for own in clusters for value in own)
        return share_interval(sums.tolist(), sizes.tolist()) if is_rate else None
    rng = np.random.default_rng(0)
    means = []
    for _ in range(10):  # in parts, to bound the memory
        drawn = rng.integers(len(sums), size=(_RESAMPLES // 10, len(sums)))
        means.append(sums[drawn].sum(1) / sizes[drawn].sum(1))
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def _by_level(order: Sequence[str], attempts: Sequence[Attempt], factor: str) -> dict[str, list[Attempt]]:
    """Levels are sorted by `order`, then by the number that they begin with, then as they first came."""

    def rank(level: str) -> tuple[int, float]:
        number = re.match(r"-?\d+(\.\d+)?", level)
        return order.index(level) if level in order else len(order), float(number[0] if number else "inf")

    grouped: defaultdict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        if factor in attempt.task.factors:
            grouped[attempt.task.factors[factor]].append(attempt)
    return {level: grouped[level] for level in sorted(grouped, key=rank)}


def _estimates(attempts: Sequence[Attempt]) -> dict[str, Any]:
    names = dict.fromkeys(name for attempt in attempts for name in attempt.episode.measures)
    return {_SCORE: _estimate(attempts, _SCORE), "measures": {name: _estimate(attempts, name) for name in names}}


def _estimate(attempts: Sequence[Attempt], name: str) -> dict[str, Any] | None:
    return estimate(
        (one.task.family or one.task.id, {_SCORE: one.episode.score, **one.episode.measures}.get(name))
        for one in attempts
    )


def measure_lines(factors: Mapping[str, Any]) -> list[str]:
    measures = factors["overall"]["measures"]
    return ["measures", *aligned([[name, shown(one), f"of {one['count']}"] for name, one in measures.items()])]


def factor_lines(factors: Mapping[str, Any]) -> list[str]:
    """The headline at each level, with a column for each level of the factor that it is read across."""
    headline, across, columns = factors["headline"], factors["across"], [*factors["overall"]["across"]][:_MOST_LEVELS]

    def row(name: str, label: str, level: Mapping[str, Any]) -> list[str]:
        whole = {_SCORE: level[_SCORE], **level["measures"]}.get(headline)
        return [name, label, shown(whole), *(shown(level["across"].get(column)) for column in columns)]

    rows = [["", "", "all", *columns], row("all", "", factors["overall"])]
    for name, levels in factors["levels"].items():
        if name != across:
            listed = [*levels.items()][:_MOST_LEVELS]
            rows += [row("" if place else name, label, level) for place, (label, level) in enumerate(listed)]
            rows += [["", f"{len(levels) - len(listed)} more", *[""] * (len(columns) + 1)]] * (
                len(levels) > len(listed)
            )
    return [f"{headline}, by factor" + f" and {across}" * bool(across), *aligned(rows)]


def shown(found: Mapping[str, Any] | None) -> str:
    if not found:
        return "-"
    interval = found["interval"]
    return f"{found['mean']:.3f}" + (f" [{interval[0]:.3f}, {interval[1]:.3f}]" if interval else "")


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "".join(f"  {cell:<{width}}" for cell, width in zip(row, widths, strict=True)).rstrip()
