"""95% confidence intervals."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

Interval = tuple[float, float]
_Z = 1.959964
_RESAMPLES = 1_000
_LARGE = 2_000


def share_interval(hits: Sequence[float], totals: Sequence[int]) -> Interval:
    """Wilson's interval for `sum(hits) / sum(totals)`, with one entry for each example.

    Calls made for one example tend to go the same way, so they count for only as much as their spread shows.

    >>> [round(end, 3) for end in share_interval([0] * 10, [1] * 10)]
    [0.0, 0.278]
    """
    if not sum(totals):
        return 0.0, 1.0
    share = sum(hits) / sum(totals)
    variance = sum((hit - share * total) ** 2 for hit, total in zip(hits, totals, strict=True)) / sum(totals) ** 2
    size = min(share * (1 - share) / variance, sum(totals)) if variance > 1e-15 else sum(map(bool, totals))
    centre, scale = share + _Z**2 / (2 * size), 1 + _Z**2 / size
    margin = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    low, high = (centre - margin) / scale, (centre + margin) / scale
    return (0.0 if share == 0 else low), (1.0 if share == 1 else high)


def mean_interval(values: Sequence[float]) -> Interval | None:
    """A percentile bootstrap, since losses are skewed; for many values, the normal interval. None for just one."""
    size = len(values)
    if size < 2:
        return None
    if size > _LARGE:
        mean = math.fsum(values) / size
        margin = _Z * math.hypot(*[value - mean for value in values]) / math.sqrt(size * (size - 1))
        return mean - margin, mean + margin
    rng = random.Random(0)
    means = sorted(math.fsum(rng.choices(values, k=size)) / size for _ in range(_RESAMPLES))
    return means[_RESAMPLES // 40], means[-1 - _RESAMPLES // 40]
