"""How well confidences tell right answers from wrong ones, and where to stop answering.

The records' fields are the keys of an evaluation's `confidence`, each of which docs/methods/confidence.md defines.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from severa.confidence.estimator import confidence_of
from severa.rollouts.intervals import Interval, bootstrap_intervals, format_with_interval, share_interval
from severa.runtime.trace import Assessment

Vector = NDArray[np.float64]

DEFAULT_COVERAGE = 0.9
_CALIBRATION_BINS = 10
_CURVE_COVERAGES = [tenths / 10 for tenths in range(10, 0, -1)]


@dataclass(frozen=True)
class ConfidenceRanking:
    """Runs in groups of equal confidence, the highest first. Ties are averaged, so no metric depends on an order.

    >>> ranking = ConfidenceRanking.of([0.95, 0.85, 0.82, 0.45, 0.25], [True, False, True, True, False])
    >>> round(ranking.auroc(), 6), round(ranking.ece(), 6), ranking.accuracy_at(0.8)
    (0.666667, 0.304, 0.75)
    """

    confidences: Vector
    right: Vector
    """For each group, how many of its answers were right."""
    wrong: Vector

    @staticmethod
    def of(confidences: Sequence[float], outcomes: Sequence[bool]) -> ConfidenceRanking:
        """Rank at least one run."""
        return _ranker(confidences, outcomes)(np.arange(len(outcomes)))

    @property
    def sizes(self) -> Vector:
        """How many runs each group has."""
        return self.right + self.wrong

    def auroc(self) -> float | None:
        """Return the chance that a right answer has a higher confidence than a wrong one. None without both."""
        pairs = self.right.sum() * self.wrong.sum()
        if not pairs:
            return None
        right_above = self.right.cumsum() - self.right / 2  # a tie counts a half
        return float(self.wrong @ right_above / pairs)

    def ece(self) -> float:
        """Return the expected calibration error: the mean gap between confidence and accuracy, in equal bins."""
        # Rounded first, so that a confidence on a bin's edge does not slip into the one below.
        bins = (self.confidences * _CALIBRATION_BINS).round(9).astype(int)
        bins = np.minimum(bins, _CALIBRATION_BINS - 1)  # a confidence of 1 belongs to the last
        gaps = np.bincount(bins, weights=self.confidences * self.sizes - self.right)
        return float(np.abs(gaps).sum() / self.sizes.sum())

    def aurc(self) -> float:
        """Return the area under the risk-coverage curve: the mean error rate of the most confident one, two, ..."""
        counts = np.arange(1, self.sizes.sum() + 1)
        return float(1 - (self._right_among(counts) / counts).mean())

    def accuracy_at(self, coverage: float) -> float:
        """Return the accuracy of the most confident share `coverage` of the runs."""
        count = _runs_covered(coverage, self.sizes.sum())
        return float(self._right_among(np.array([count]))[0] / count)

    def _right_among(self, counts: NDArray[Any]) -> Vector:
        """How many of the most confident `counts` runs were right. A part of a group gets its share."""
        runs_so_far = np.r_[0, self.sizes.cumsum()]
        right_so_far = np.r_[0, self.right.cumsum()]
        return np.asarray(np.interp(counts, runs_so_far, right_so_far))


def _ranker(confidences: Sequence[float], outcomes: Sequence[bool]) -> Callable[[NDArray[Any]], ConfidenceRanking]:
    """Group the runs once, and return a function that ranks those at some indices."""
    # Negated, since `unique` sorts upwards.
    levels, groups = np.unique(-np.array(confidences, float), return_inverse=True)
    is_right = np.array(outcomes, float)

    def rank(indices: NDArray[Any]) -> ConfidenceRanking:
        right = np.bincount(groups[indices], weights=is_right[indices], minlength=len(levels))
        wrong = np.bincount(groups[indices], weights=1 - is_right[indices], minlength=len(levels))
        return ConfidenceRanking(-levels, right.astype(float), wrong.astype(float))

    return rank


def ranking_intervals(
    confidences: Sequence[float],
    outcomes: Sequence[bool],
    statistics: Callable[[ConfidenceRanking], Sequence[float | None]],
) -> list[Interval | None]:
    """Return a 95% bootstrap interval for each of some statistics of the ranking. One run has none."""
    rank = _ranker(confidences, outcomes)
    if len(outcomes) < 2:
        return [None for _ in statistics(rank(np.arange(len(outcomes))))]

    def of_resamples(drawn: NDArray[Any]) -> Vector:
        # A statistic that is None becomes NaN, which leaves that resample out.
        return np.array([statistics(rank(indices)) for indices in drawn], float).T

    return bootstrap_intervals(len(outcomes), of_resamples)


@dataclass(frozen=True)
class RiskPoint:
    """A point of the risk-coverage curve: the error rate, if only the most confident share is answered."""

    coverage: float
    risk: float
    interval: Interval | None


@dataclass(frozen=True)
class CalibrationMetrics:
    """How good some confidences are. The defaults stand for runs that could not be graded."""

    auroc: float | None = None
    ece: float | None = None
    aurc: float | None = None
    risk_coverage: list[RiskPoint] = field(default_factory=list)
    intervals: dict[str, Interval | None] = field(default_factory=dict)
    """For `auroc`, `ece` and `aurc`."""


def calibration_metrics(confidences: Sequence[float], outcomes: Sequence[bool]) -> CalibrationMetrics:
    """Measure at least one graded run, with 95% bootstrap intervals."""

    def statistics(ranking: ConfidenceRanking) -> list[float | None]:
        return [ranking.auroc(), ranking.ece(), ranking.aurc(), *map(ranking.accuracy_at, _CURVE_COVERAGES)]

    ranking = ConfidenceRanking.of(confidences, outcomes)
    of_auroc, of_ece, of_aurc, *of_accuracies = ranking_intervals(confidences, outcomes, statistics)
    curve = []
    for coverage, of_accuracy in zip(_CURVE_COVERAGES, of_accuracies, strict=True):
        of_risk = None
        if of_accuracy:
            low, high = of_accuracy
            of_risk = 1 - high, 1 - low
        curve.append(RiskPoint(coverage, risk=1 - ranking.accuracy_at(coverage), interval=of_risk))
    intervals = {"auroc": of_auroc, "ece": of_ece, "aurc": of_aurc}
    return CalibrationMetrics(ranking.auroc(), ranking.ece(), ranking.aurc(), curve, intervals)


@dataclass(frozen=True)
class AnswerAccuracy:
    """The share of some answers that were right, with its 95% interval. Both are None if there were none."""

    accuracy: float | None
    interval: Interval | None

    @staticmethod
    def of(outcomes: Sequence[bool]) -> AnswerAccuracy:
        """Measure these outcomes."""
        if not outcomes:
            return AnswerAccuracy(None, None)
        return AnswerAccuracy(sum(outcomes) / len(outcomes), share_interval(outcomes))


@dataclass(frozen=True)
class SuggestedThreshold:
    """A threshold for `{:abstain}`, the share of runs that it answers, and how many of those are right."""

    target: float
    threshold: float
    coverage: float
    accuracy: float | None
    interval: Interval | None


def suggest_threshold(confidences: Sequence[float], outcomes: Sequence[bool], target: float) -> SuggestedThreshold:
    """Find the highest threshold, of three decimals, at which at least the `target` share is still answered.

    No outcome has a say in it, so the accuracy of what it lets through is not flattered. `outcomes` may be empty.
    """
    highest_first = sorted(confidences, reverse=True)
    lowest_answered = highest_first[_runs_covered(target, len(confidences)) - 1]
    # Found by comparing, as a guard will, since `floor(x * 1000)` may be one off.
    threshold = max(step / 1000 for step in range(1001) if step / 1000 <= lowest_answered)
    answered = [index for index, confidence in enumerate(confidences) if confidence >= threshold]
    right = AnswerAccuracy.of([outcomes[index] for index in answered] if outcomes else [])
    return SuggestedThreshold(target, threshold, len(answered) / len(confidences), right.accuracy, right.interval)


def _runs_covered(coverage: float, total: float) -> int:
    """The fewest runs that make up the share `coverage` of the total, and at least one."""
    return max(math.ceil(round(coverage * total, 9)), 1)  # 0.55 * 100 is a little over 55


@dataclass(frozen=True)
class AssessedAnswer:
    """One run's confidence, and its outcome."""

    assessment: Assessment
    correct: bool | None
    """Whether the answer was right, whether or not it was withheld. None if it cannot be graded."""
    abstained: bool


@dataclass(frozen=True)
class PartMetrics:
    """How good one part of the confidence is by itself: the stated one, Recall or Reflect."""

    auroc: float | None
    ece: float


@dataclass(frozen=True)
class ConfidenceMetrics:
    """All that an evaluation measures of its runs' confidences."""

    runs: int
    graded: int
    mean: float | None
    calibration: CalibrationMetrics
    parts: dict[str, PartMetrics | None]
    all: AnswerAccuracy
    delivered: AnswerAccuracy
    """The accuracy of the runs that did not abstain."""
    suggested: SuggestedThreshold | None

    @staticmethod
    def of(answers: Sequence[AssessedAnswer], coverage: float | None) -> ConfidenceMetrics:
        """Measure the graded runs. If none is, the mean and the threshold for `coverage` are those of all."""
        graded = [answer for answer in answers if answer.correct is not None]
        outcomes = [bool(answer.correct) for answer in graded]
        confidences = [confidence_of(answer.assessment) for answer in graded or answers]
        return ConfidenceMetrics(
            runs=len(answers),
            graded=len(graded),
            mean=fmean(confidences) if answers else None,
            calibration=calibration_metrics(confidences, outcomes) if graded else CalibrationMetrics(),
            parts={
                "stated": _part_metrics([answer.assessment.stated for answer in graded], outcomes),
                "recall": _part_metrics([answer.assessment.recall for answer in graded], outcomes),
                "reflect": _part_metrics([answer.assessment.reflect for answer in graded], outcomes),
            },
            all=AnswerAccuracy.of(outcomes),
            delivered=AnswerAccuracy.of([bool(answer.correct) for answer in graded if not answer.abstained]),
            suggested=suggest_threshold(confidences, outcomes, coverage or DEFAULT_COVERAGE) if answers else None,
        )

    def to_json(self) -> dict[str, Any]:
        """Return the fields by name, with those of `calibration` in its place."""
        form: dict[str, Any] = {}
        for key, value in asdict(self).items():
            form |= value if key == "calibration" else {key: value}
        return form

    def rows(self) -> Iterator[tuple[str, str]]:
        """Yield the labels and texts of a table for people."""
        if self.graded:
            yield from self._graded_rows()
        else:
            yield "AUROC", "none: no run could be graded"
        suggested = self.suggested
        if suggested:
            attribute = f"{{:abstain {suggested.threshold}}}"
            text = f"for {suggested.target * 100:g}% coverage, {attribute}: it answers {suggested.coverage:.1%}"
            if suggested.accuracy is not None:
                text += f", and {_show_accuracy(suggested)} of those are right"
            yield "threshold", text

    def _graded_rows(self) -> Iterator[tuple[str, str]]:
        metrics = self.calibration
        if metrics.auroc is None:
            yield "AUROC", f"none: every answer was {'right' if self.all.accuracy else 'wrong'}"
        else:
            alone = [f"{name} {part.auroc:.3f}" for name, part in self.parts.items() if part and part.auroc is not None]
            yield "AUROC", f"{_show(metrics.auroc, metrics.intervals['auroc'])}; alone: {', '.join(alone)}"
        means = f"mean confidence {self.mean:.1%}, right {_show_accuracy(self.all)}"
        yield "ECE", f"{_show(metrics.ece, metrics.intervals['ece'])}; {means}"
        yield "coverage", " ".join(f"{point.coverage:>6.0%}" for point in metrics.risk_coverage)
        yield "risk", " ".join(f"{point.risk:>6.1%}" for point in metrics.risk_coverage)
        yield "AURC", _show(metrics.aurc, metrics.intervals["aurc"])
        if self.delivered != self.all and self.delivered.accuracy is not None:
            yield "delivered", f"{_show_accuracy(self.delivered)} right, of the runs that did not abstain"


def _part_metrics(confidences: Sequence[float | None], outcomes: Sequence[bool]) -> PartMetrics | None:
    """Measure one part on the runs that have it."""
    known = [(value, outcome) for value, outcome in zip(confidences, outcomes, strict=True) if value is not None]
    if not known:
        return None
    ranking = ConfidenceRanking.of([value for value, _ in known], [outcome for _, outcome in known])
    return PartMetrics(ranking.auroc(), ranking.ece())


def _show_accuracy(measured: AnswerAccuracy | SuggestedThreshold) -> str:
    return _show(measured.accuracy, measured.interval, ".1%")


def _show(value: float | None, interval: Interval | None, style: str = ".3f") -> str:
    assert value is not None, "only what was measured has a row"
    return format_with_interval(value, interval, style)
