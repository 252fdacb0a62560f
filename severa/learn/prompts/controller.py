"""Combee's choice of a batch size: the one beyond which a pass over the data hardly gets faster."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import linear_regression

PLATEAU = 0.016
"""The share of its peak to which the slope of the time must fall."""


@dataclass(frozen=True)
class Curve:
    """A pass over the data takes `scale * size ** -alpha` seconds."""

    scale: float
    alpha: float
    smallest: int
    """The least size that was timed, where the slope is at its peak."""

    @property
    def tau(self) -> float:
        return PLATEAU * self.alpha * self.scale * math.pow(self.smallest, -self.alpha - 1)

    @property
    def plateau(self) -> float:
        return math.pow(self.alpha * self.scale / self.tau, 1 / (self.alpha + 1))


def fit(delays: Mapping[int, float], tasks: int) -> Curve | None:
    """From the seconds that one step took at each size. None if larger batches are not known to be faster."""
    if len(delays) < 2:
        return None
    times = [math.log(delay * tasks / size) for size, delay in delays.items()]
    slope, intercept = linear_regression([math.log(size) for size in delays], times)
    return Curve(math.exp(intercept), -slope, min(delays)) if slope < -1e-9 else None


class Controller:
    """Tries sizes that double from `smallest` to `largest`, a step each, and then keeps to its choice."""

    def __init__(self, smallest: int, largest: int, tasks: int) -> None:
        self.tasks, self.largest = tasks, min(largest, tasks)
        self.smallest = min(smallest, self.largest)
        doubled = (self.smallest << power for power in range(self.largest.bit_length()))
        self.trials = [*(size for size in doubled if size < self.largest), self.largest]
        """The sizes that are still to be tried."""
        self.delays: dict[int, float] = {}

    @property
    def size(self) -> int:
        if self.trials:
            return self.trials[0]
        if (curve := fit(self.delays, self.tasks)) is None:
            return self.smallest
        return min(max(math.ceil(curve.plateau), curve.smallest), self.largest)

    def observe(self, seconds: float | None) -> None:
        """A step at the present size is over. None if its time says nothing, as when there was nothing to learn."""
        if self.trials:
            size = self.trials.pop(0)
            if seconds and seconds > 0:
                self.delays[size] = seconds
