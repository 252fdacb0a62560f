"""95% confidence intervals: Wilson's for shares, and one cluster bootstrap for everything else."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

Interval = tuple[float, float]

_Z = 1.959964
_RESAMPLES = 1_000
_MOST_DRAWN_AT_ONCE = 1_000_000
"""Resamples are made in batches of this many indices, which bounds the memory."""
_LARGE_SAMPLE = 2_000


def share_interval(hits: Sequence[float], totals: Sequence[int]) -> Interval:
    """Wilson's interval for `sum(hits) / sum(totals)`, with one entry for each example.

    Calls made for one example tend to go the same way, so they count for only as much as their spread shows.

    >>> [round(end, 3) for end in share_interval([0] * 10, [1] * 10)]
    [0.0, 0.278]
    """
    count = sum(totals)
    if not count:
        return 0.0, 1.0
    share = sum(hits) / count
    variance = sum((hit - share * total) ** 2 for hit, total in zip(hits, totals, strict=True)) / count**2
    # The effective sample size. With no spread to judge it by, each example counts once.
    size = min(share * (1 - share) / variance, count) if variance > 1e-15 else sum(map(bool, totals))
    centre = share + _Z**2 / (2 * size)
    margin = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    low = 0.0 if share == 0 else (centre - margin) / scale
    high = 1.0 if share == 1 else (centre + margin) / scale
    return low, high


def mean_interval(values: Sequence[float]) -> Interval | None:
    """An interval for the mean of independent values, or None for fewer than two.

    It is a bootstrap, since losses are skewed; for many values, the normal interval.
    """
    size = len(values)
    if size < 2:
        return None
    mean = math.fsum(values) / size
    if size > _LARGE_SAMPLE:
        margin = _Z * math.hypot(*[value - mean for value in values]) / math.sqrt(size * (size - 1))
        return mean - margin, mean + margin
    if min(values) == max(values):
        return mean, mean
    return cluster_mean_interval([[value] for value in values])


def cluster_mean_interval(clusters: Sequence[Sequence[float]]) -> Interval | None:
    """A bootstrap interval for the mean of all the values, which draws whole clusters. None for fewer than two."""
    import numpy as np

    if len(clusters) < 2:
        return None
    sums = np.array([sum(cluster) for cluster in clusters])
    sizes = np.array([len(cluster) for cluster in clusters])
    [interval] = bootstrap_intervals(len(clusters), lambda drawn: [sums[drawn].sum(-1) / sizes[drawn].sum(-1)])
    return interval


def bootstrap_intervals(count: int, statistic: Callable[[NDArray[Any]], Any]) -> list[Interval | None]:
    """Percentile bootstrap intervals for some statistics of a sample. The same input gives the same intervals.

    Args:
        count: How many independent values, or clusters of values, the sample has. It must be 2 or more.
        statistic: Is given indices into the sample, with a row for each resample. It returns an array with a row for
            each statistic and a column for each resample. NaN leaves a resample out, and if all are NaN there is no
            interval.
    """
    # These take most of a second to import, which a command that needs no bootstrap should not wait for.
    import numpy as np
    from scipy import stats

    def of_resamples(drawn: NDArray[Any], axis: int) -> NDArray[Any]:
        return np.asarray(statistic(drawn.astype(np.intp, copy=False)), dtype=float)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)  # of SciPy's own interval, which a NaN spoils
        result = stats.bootstrap(
            (np.arange(count),),
            of_resamples,
            n_resamples=_RESAMPLES,
            batch=max(1, _MOST_DRAWN_AT_ONCE // count),
            vectorized=True,
            method="percentile",
            random_state=np.random.default_rng(0),
        )
    intervals: list[Interval | None] = []
    for distribution in result.bootstrap_distribution:
        defined = distribution[~np.isnan(distribution)]
        if defined.size:
            low, high = np.quantile(defined, [0.025, 0.975])
            intervals.append((float(low), float(high)))
        else:
            intervals.append(None)
    return intervals
