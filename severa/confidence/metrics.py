"""The `confidence` of an evaluation's figures. docs/confidence.md defines each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from severa.confidence.calibration import Ranking, accuracy_of, calibration, suggestion
from severa.confidence.estimator import confidence_of
from severa.runtime.trace import Assessment

DEFAULT_COVERAGE = 0.9
_UNGRADED: dict[str, Any] = {"auroc": None, "ece": None, "aurc": None, "risk_coverage": [], "intervals": {}}


@dataclass(frozen=True)
class Outcome:
    assessment: Assessment
    correct: bool | None
    """Of the answer, whether or not it was withheld. None if it cannot be graded."""
    abstained: bool


def confidence_figures(outcomes: Sequence[Outcome], coverage: float | None) -> dict[str, Any]:
    graded = [outcome for outcome in outcomes if outcome.correct is not None]
    grades, ranked = [bool(outcome.correct) for outcome in graded], graded or outcomes
    confidences = [confidence_of(outcome.assessment) for outcome in ranked]
    return {
        "runs": len(outcomes),
        "graded": len(graded),
        "mean": fmean(confidences) if ranked else None,
        **(calibration(confidences, grades) if graded else _UNGRADED),
        "parts": {name: _part(name, graded) for name in ("stated", "recall", "reflect")},
        "all": accuracy_of(grades),
        "delivered": accuracy_of([bool(outcome.correct) for outcome in graded if not outcome.abstained]),
        "suggested": suggestion(confidences, grades, coverage or DEFAULT_COVERAGE) if ranked else None,
    }


def _part(name: str, graded: Sequence[Outcome]) -> dict[str, Any] | None:
    known = [outcome for outcome in graded if getattr(outcome.assessment, name) is not None]
    if not known:
        return None
    ranking = Ranking.of([getattr(o.assessment, name) for o in known], [bool(o.correct) for o in known])
    return {"auroc": ranking.auroc(), "ece": ranking.ece()}
