"""How well confidences tell right answers from wrong ones, and where to stop answering."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from severa.rollouts.intervals import Interval, share_interval

Vector = NDArray[np.float64]

_BINS = 10
_RESAMPLES = 1_000
_CURVE = [tenths / 10 for tenths in range(10, 0, -1)]


@dataclass(frozen=True)
class Ranking:
    """Runs in groups of equal confidence, the highest first. Ties are averaged, so no figure depends on an order.

    >>> ranking = Ranking.of([0.95, 0.85, 0.82, 0.45, 0.25], [True, False, True, True, False])
    >>> round(ranking.auroc(), 6), round(ranking.ece(), 6), ranking.accuracy_at(0.8)
    (0.666667, 0.304, 0.75)
    """

    confidences: Vector
    right: Vector
    wrong: Vector

    @staticmethod
    def of(confidences: Sequence[float], outcomes: Sequence[bool]) -> Ranking:
        """Needs at least one run."""
        levels, group = np.unique(-np.array(confidences, float), return_inverse=True)
        right = np.array(outcomes, float)
        return Ranking(-levels, *(np.bincount(group, side).astype(float) for side in (right, 1 - right)))

    @property
    def sizes(self) -> Vector:
        return self.right + self.wrong

    def auroc(self) -> float | None:
        """The chance that a right answer has a higher confidence than a wrong one. None without both."""
        if not (pairs := self.right.sum() * self.wrong.sum()):
            return None
        return float(self.wrong @ (self.right.cumsum() - self.right / 2) / pairs)

    def ece(self) -> float:
        bins = np.minimum((self.confidences * _BINS).round(9).astype(int), _BINS - 1)
        return float(np.abs(np.bincount(bins, self.confidences * self.sizes - self.right)).sum() / self.sizes.sum())

    def aurc(self) -> float:
        """The mean share of errors among the most confident one, two, and so on."""
        counts = np.arange(1, self.sizes.sum() + 1)
        return float(1 - (self._right_among(counts) / counts).mean())

    def accuracy_at(self, coverage: float) -> float:
        count = _count(coverage, self.sizes.sum())
        return float(self._right_among(np.array([count]))[0] / count)

    def resamples(self) -> Iterator[Ranking]:
        rng, counts = np.random.default_rng(0), np.concatenate([self.right, self.wrong])
        draws = (rng.multinomial(int(counts.sum()), counts / counts.sum()).astype(float) for _ in range(_RESAMPLES))
        return (replace(self, right=draw[: len(self.right)], wrong=draw[len(self.right) :]) for draw in draws)

    def _right_among(self, counts: NDArray[Any]) -> Vector:
        return np.asarray(np.interp(counts, np.r_[0, self.sizes.cumsum()], np.r_[0, self.right.cumsum()]))


def calibration(confidences: Sequence[float], outcomes: Sequence[bool]) -> dict[str, Any]:
    """AUROC, ECE and the risk-coverage curve, with 95% bootstrap intervals."""
    ranking = Ranking.of(confidences, outcomes)
    draws = np.array([_measured(resample) for resample in ranking.resamples()], float)
    auroc, ece, aurc, *accuracies = _measured(ranking)
    spans = [_spread(column) if len(outcomes) > 1 else None for column in draws.T]
    curve = [
        {"coverage": coverage, "risk": 1 - accuracy, "interval": span and (1 - span[1], 1 - span[0])}
        for coverage, accuracy, span in zip(_CURVE, accuracies, spans[3:], strict=True)
    ]
    intervals = dict(zip(("auroc", "ece", "aurc"), spans, strict=False))
    return {"auroc": auroc, "ece": ece, "aurc": aurc, "risk_coverage": curve, "intervals": intervals}


def suggestion(confidences: Sequence[float], outcomes: Sequence[bool] | None, target: float) -> dict[str, Any]:
    """The highest threshold, of three decimals, at which at least the `target` share is still answered.

    No outcome has a say in it, so the accuracy of what it lets through is not flattered.
    """
    lowest = sorted(confidences, reverse=True)[_count(target, len(confidences)) - 1]
    threshold = max(step / 1000 for step in range(1001) if step / 1000 <= lowest)
    kept = [confidence >= threshold for confidence in confidences]
    found = {"target": target, "threshold": threshold, "coverage": sum(kept) / len(kept)}
    return found | accuracy_of([right for right, keep in zip(outcomes or (), kept, strict=False) if keep])


def accuracy_of(outcomes: Sequence[bool]) -> dict[str, Any]:
    if not outcomes:
        return {"accuracy": None, "interval": None}
    return {"accuracy": sum(outcomes) / len(outcomes), "interval": share_interval(outcomes, [1] * len(outcomes))}


def _measured(ranking: Ranking) -> list[Any]:
    return [ranking.auroc(), ranking.ece(), ranking.aurc(), *map(ranking.accuracy_at, _CURVE)]


def _spread(draws: Vector) -> Interval | None:
    if not (known := draws[~np.isnan(draws)]).size:
        return None
    low, high = np.percentile(known, [2.5, 97.5])
    return float(low), float(high)


def _count(coverage: float, total: float) -> int:
    return max(math.ceil(round(coverage * total, 9)), 1)  # 0.55 * 100 is a little over 55
