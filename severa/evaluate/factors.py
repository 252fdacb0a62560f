"""Breaks an evaluation down by the factors that its tasks carry. docs/guide/evaluation.md defines the metrics."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from severa.rollouts.intervals import Interval, cluster_mean_interval, format_with_interval, share_interval
from severa.rollouts.records import EpisodeRollout
from severa.tasks.environments.interface import Environment

_MOST_LEVELS_SHOWN = 50
_SCORE = "score"


def factor_metrics(environment: Environment, rollouts: Sequence[EpisodeRollout]) -> dict[str, Any] | None:
    """The score and the measures over all episodes, and at each level of each factor. None if no task has factors."""
    factors = list(dict.fromkeys(factor for rollout in rollouts for factor in rollout.task.factors))
    if not factors:
        return None
    # An environment may choose the measure that the table shows, a factor for its columns, and the order of levels.
    headline = getattr(environment, "headline", _SCORE)
    across = getattr(environment, "across", None)
    order = list(getattr(environment, "order", ()))

    def metrics_of(group: Sequence[EpisodeRollout], column_factor: str | None) -> dict[str, Any]:
        """One row of the table: the estimates over a group, and the headline's at each level of `column_factor`."""
        measures = dict.fromkeys(measure for rollout in group for measure in rollout.measures)
        columns = _by_level(group, column_factor, order) if column_factor else {}
        return {
            _SCORE: _estimate_measure(group, _SCORE),
            "measures": {measure: _estimate_measure(group, measure) for measure in measures},
            "across": {level: _estimate_measure(cell, headline) for level, cell in columns.items()},
        }

    levels = {}
    for factor in factors:
        column_factor = None if factor == across else across
        groups = _by_level(rollouts, factor, order)
        levels[factor] = {level: metrics_of(group, column_factor) for level, group in groups.items()}
    return {
        "headline": headline,
        "across": across if across in factors else None,
        "overall": metrics_of(rollouts, across),
        "levels": levels,
    }


def estimate(observed: Iterable[tuple[str, float | None]]) -> dict[str, Any] | None:
    """The mean of some values, with its interval and their count. None if there are none.

    Each value comes with the name of its cluster. Those that are None are left out.
    """
    clusters: defaultdict[str, list[float]] = defaultdict(list)
    for cluster, value in observed:
        if value is not None:
            clusters[cluster].append(float(value))
    values = [value for cluster_values in clusters.values() for value in cluster_values]
    if not values:
        return None
    return {"mean": fmean(values), "interval": _interval(list(clusters.values())), "count": len(values)}


def _interval(clusters: Sequence[Sequence[float]]) -> Interval | None:
    """The interval of the mean of all the clusters' values."""
    sums = [sum(cluster) for cluster in clusters]
    sizes = [len(cluster) for cluster in clusters]
    means = {total / size for total, size in zip(sums, sizes, strict=True)}
    if len(means) > 1:
        return cluster_mean_interval(clusters)
    # A bootstrap has no width where all clusters have one mean, so a rate gets Wilson's interval, and others none.
    is_rate = all(0 <= value <= 1 for cluster in clusters for value in cluster)
    return share_interval(sums, sizes) if is_rate else None


def _estimate_measure(rollouts: Sequence[EpisodeRollout], measure: str) -> dict[str, Any] | None:
    """The estimate of one measure. A cluster is the episodes of one task, or of one family where tasks share one."""
    observed = []
    for rollout in rollouts:
        values = {_SCORE: rollout.episode.score, **rollout.measures}
        observed.append((rollout.task.family or rollout.task.id, values.get(measure)))
    return estimate(observed)


def _by_level(rollouts: Sequence[EpisodeRollout], factor: str, order: Sequence[str]) -> dict[str, list[EpisodeRollout]]:
    """Group by a factor's levels, which go by `order`, then by the number that they begin with, then as they came."""

    def rank(level: str) -> tuple[int, float]:
        position = order.index(level) if level in order else len(order)
        number = re.match(r"-?\d+(\.\d+)?", level)
        return position, float(number[0]) if number else math.inf

    groups: defaultdict[str, list[EpisodeRollout]] = defaultdict(list)
    for rollout in rollouts:
        if factor in rollout.task.factors:
            groups[rollout.task.factors[factor]].append(rollout)
    return {level: groups[level] for level in sorted(groups, key=rank)}


def measure_lines(factors: Mapping[str, Any]) -> list[str]:
    """A table of the overall measures in the JSON of `factor_metrics`."""
    measures = factors["overall"]["measures"]
    rows = [[name, format_estimate(measure), f"of {measure['count']}"] for name, measure in measures.items()]
    return ["measures", *table_lines(rows)]


def factor_lines(factors: Mapping[str, Any]) -> list[str]:
    """A table of the headline at each level, with a column for each level of the factor that it is read across."""
    headline, across = factors["headline"], factors["across"]
    columns = list(factors["overall"]["across"])[:_MOST_LEVELS_SHOWN]

    def cells(metrics: Mapping[str, Any]) -> list[str]:
        by_measure = {_SCORE: metrics[_SCORE], **metrics["measures"]}
        estimates = [by_measure.get(headline)]
        estimates += [metrics["across"].get(column) for column in columns]
        return [format_estimate(estimated) for estimated in estimates]

    # A row starts with a factor and a level.
    header = ["", "", "all", *columns]
    rows = [header, ["all", "", *cells(factors["overall"])]]
    for factor, levels in factors["levels"].items():
        if factor == across:
            continue
        label = factor
        for level in list(levels)[:_MOST_LEVELS_SHOWN]:
            rows.append([label, level, *cells(levels[level])])
            label = ""  # only a factor's first row names it
        if len(levels) > _MOST_LEVELS_SHOWN:
            blanks = [""] * (len(columns) + 1)
            rows.append(["", f"{len(levels) - _MOST_LEVELS_SHOWN} more", *blanks])
    title = f"{headline}, by factor and {across}" if across else f"{headline}, by factor"
    return [title, *table_lines(rows)]


def format_estimate(estimated: Mapping[str, Any] | None) -> str:
    """What `estimate` returned, as a cell of a table.

    >>> format_estimate({"mean": 0.5, "interval": (0.25, 0.75)})
    '0.500 [0.250, 0.750]'
    """
    if not estimated:
        return "-"
    return format_with_interval(estimated["mean"], estimated["interval"], ".3f")


def table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Rows of equal length as indented lines, with the cells in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = [f"  {cell:<{width}}" for cell, width in zip(row, widths, strict=True)]
        yield "".join(padded).rstrip()
