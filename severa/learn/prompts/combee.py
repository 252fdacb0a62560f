"""Combee (arXiv 2604.04247), which lets prompts be learnt from large batches.

Its aggregation (section 3) turns many reflections into one update in two levels, so that no call sees many. Its
controller chooses the batch size beyond which a pass over the data hardly gets faster.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import linear_regression
from typing import TypeVar

from severa.rollouts.executor import in_order
from severa.rollouts.threads import concurrently

Item = TypeVar("Item")
Update = TypeVar("Update")

_PLATEAU = 0.016
"""The share of its peak to which the slope of the time must fall."""


def augmented_shuffle(items: Sequence[Item], rng: random.Random, copies: int = 2) -> list[list[Item]]:
    """Deal `copies` of each of n items into floor(sqrt(n)) even groups. Fewer than 4 stay as they are, in one group.

    >>> [len(group) for group in augmented_shuffle(range(10), random.Random(0))]
    [7, 7, 6]
    """
    if not items:
        return []
    group_count = math.isqrt(len(items))
    if group_count == 1:
        return [list(items)]
    shuffled = list(items) * copies
    rng.shuffle(shuffled)
    size, larger_groups = divmod(len(shuffled), group_count)
    boundaries = [number * size + min(number, larger_groups) for number in range(group_count + 1)]
    return [shuffled[start:end] for start, end in pairwise(boundaries)]


def aggregate(
    items: Sequence[Item],
    propose: Callable[[Sequence[Item]], Update | None],
    merge: Callable[[Sequence[Update]], Update | None],
    rng: random.Random,
    *,
    copies: int = 2,
    workers: int = 1,
) -> Update | None:
    """Have each group of the items propose an update, and one more call merge them. A call that fails returns None.

    A failed group is dropped. If all fail, or the merge does, there is no update.
    """
    groups = augmented_shuffle(items, rng, copies)
    # In the order of the groups, so that nothing depends on which finishes first.
    replies = in_order(concurrently(propose, groups, workers))
    proposals = [proposal for proposal in replies if proposal is not None]
    if not proposals:
        return None
    return merge(proposals) if len(groups) > 1 else proposals[0]


@dataclass(frozen=True)
class EpochTimeCurve:
    """A power law: a pass over the data takes `scale * size ** -alpha` seconds at a batch size."""

    scale: float
    alpha: float
    smallest: int
    """The least size that was timed, where the slope is at its peak."""

    @property
    def tau(self) -> float:
        """The slope below which a larger batch is not worth it."""
        return _PLATEAU * self.alpha * self.scale * math.pow(self.smallest, -self.alpha - 1)

    @property
    def plateau(self) -> float:
        """The size at which the slope has fallen to `tau`."""
        return math.pow(self.alpha * self.scale / self.tau, 1 / (self.alpha + 1))


def fit_epoch_time(step_seconds: Mapping[int, float], item_count: int) -> EpochTimeCurve | None:
    """Fit the curve to the seconds that one step took at each size. None if larger ones are not known to be faster."""
    if len(step_seconds) < 2:
        return None
    # A power law is a straight line on log-log axes.
    log_sizes = [math.log(size) for size in step_seconds]
    log_epoch_seconds = [math.log(seconds * item_count / size) for size, seconds in step_seconds.items()]
    slope, intercept = linear_regression(log_sizes, log_epoch_seconds)
    if slope >= -1e-9:
        return None
    return EpochTimeCurve(scale=math.exp(intercept), alpha=-slope, smallest=min(step_seconds))


class BatchSizeController:
    """Tries sizes that double from `smallest` to `largest`, a step each, and then keeps to the one at the plateau."""

    def __init__(self, smallest: int, largest: int, item_count: int) -> None:
        self._item_count = item_count
        self._largest = min(largest, item_count)
        self._smallest = min(smallest, self._largest)
        doubling = [self._smallest * 2**power for power in range(self._largest.bit_length())]
        self.untried_sizes: list[int] = [size for size in doubling if size < self._largest]
        self.untried_sizes.append(self._largest)
        self.step_seconds: dict[int, float] = {}
        """By the size."""

    @property
    def size(self) -> int:
        """The size of the next batch."""
        if self.untried_sizes:
            return self.untried_sizes[0]
        curve = fit_epoch_time(self.step_seconds, self._item_count)
        if curve is None:
            return self._smallest
        return min(max(math.ceil(curve.plateau), curve.smallest), self._largest)

    def observe(self, seconds: float | None) -> None:
        """Note that a step at the present size is over. `seconds` is None if its time says nothing of the size."""
        if not self.untried_sizes:
            return
        size = self.untried_sizes.pop(0)
        if seconds is not None and seconds > 0:
            self.step_seconds[size] = seconds
