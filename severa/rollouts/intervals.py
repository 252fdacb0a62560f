"""95% confidence intervals: Wilson's for shares, and one cluster bootstrap for everything else."""

from __future__ import annotations

import importlib
import math
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from numpy.typing import NDArray

T = TypeVar("T")

Interval = tuple[float, float]

_Z = 1.959964
"""95% of the standard normal distribution lies within this of 0."""
_RESAMPLES = 1_000
_MOST_DRAWN_AT_ONCE = 1_000_000
"""Resamples are made in batches of this many indices, which bounds the memory."""
_LARGE_SAMPLE = 2_000
"""The mean of more values than this is taken to be normal, and needs no bootstrap."""
_IDLE_SECONDS = 0.1
"""A process that has waited for this long, and not computed, is taken to be waiting for a model."""


def share_interval(hits: Sequence[float], totals: Sequence[int] | None = None) -> Interval:
    """Wilson's interval for `sum(hits) / sum(totals)`, with one entry for each example. Totals are 1 by default.

    Calls made for one example tend to go the same way, so they count for only as much as their spread shows.

    >>> [round(end, 3) for end in share_interval([0] * 10)]
    [0.0, 0.278]
    """
    if totals is None:
        totals = [1] * len(hits)
    count = sum(totals)
    if not count:
        return 0.0, 1.0
    share = sum(hits) / count
    size = _effective_size(hits, totals, share)
    centre = share + _Z**2 / (2 * size)
    margin = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    low = 0.0 if share == 0 else (centre - margin) / scale
    high = 1.0 if share == 1 else (centre + margin) / scale
    return low, high


def _effective_size(hits: Sequence[float], totals: Sequence[int], share: float) -> float:
    """The effective sample size: how many independent trials would give the share the variance that it has."""
    count = sum(totals)
    residuals = (hit - share * total for hit, total in zip(hits, totals, strict=True))
    variance = sum(residual**2 for residual in residuals) / count**2
    if variance > 1e-15:
        return min(share * (1 - share) / variance, count)
    # With no spread to judge it by, each example counts once.
    return sum(1 for total in totals if total)


def mean_interval(values: Sequence[float]) -> Interval | None:
    """An interval for the mean of independent values, or None for fewer than two.

    It is a bootstrap, since losses are skewed; for many values, the normal interval.
    """
    size = len(values)
    if size < 2:
        return None
    mean = math.fsum(values) / size
    if size > _LARGE_SAMPLE:
        deviations = [value - mean for value in values]
        margin = _Z * math.hypot(*deviations) / math.sqrt(size * (size - 1))  # `hypot` cannot overflow in a square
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

    def means(drawn: NDArray[Any]) -> list[NDArray[Any]]:
        return [sums[drawn].sum(-1) / sizes[drawn].sum(-1)]

    [interval] = bootstrap_intervals(len(clusters), means)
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


class BootstrapPreloader:
    """Imports SciPy on a thread while runs wait for their models, so that the bootstrap of `count` values is prompt.

    Runs that compute are left alone. They would share the interpreter with the import, and be timed as slower.
    """

    def __init__(self, count: int) -> None:
        self._needed = 2 <= count <= _LARGE_SAMPLE
        self._thread: threading.Thread | None = None

    def during(self, results: Iterable[T]) -> Iterator[T]:
        """Pass the runs' results on, and start the import once the process has been idle.

        That is after the first result, when the models have loaded their libraries. Two threads that import one package
        at once may find it half made.
        """
        started = time.perf_counter()
        cpu_at_start = time.process_time()
        for result in results:
            if self._needed and self._thread is None:
                elapsed = time.perf_counter() - started
                computing = time.process_time() - cpu_at_start
                if elapsed - computing > _IDLE_SECONDS:
                    self._thread = threading.Thread(target=_import_scipy)
                    self._thread.start()
            yield result

    def wait(self) -> None:
        """Wait for the import, if it was started."""
        if self._thread:
            self._thread.join()


def _import_scipy() -> None:
    with suppress(Exception):  # the bootstrap will meet it again, and report it
        importlib.import_module("scipy.stats")


def format_with_interval(value: float, interval: Sequence[float] | None, style: str) -> str:
    """A value and its interval, if it has one, each in the format `style`.

    >>> format_with_interval(0.5, (0.25, 0.75), ".0%")
    '50% [25%, 75%]'
    """
    if not interval:
        return format(value, style)
    low, high = interval
    return f"{value:{style}} [{low:{style}}, {high:{style}}]"
