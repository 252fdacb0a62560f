"""AUROC, ECE, the risk-coverage curve and the suggested threshold."""

import random
from itertools import product
from statistics import fmean

import pytest

from severa.confidence.metrics import ConfidenceRanking, calibration_metrics, suggest_threshold


@pytest.mark.slow
def test_the_worked_example():
    found = calibration_metrics([0.95, 0.85, 0.82, 0.45, 0.25], [True, False, True, True, False])
    assert (found.auroc, found.ece) == pytest.approx((0.666667, 0.304), abs=1e-6)
    assert {point.coverage: point.risk for point in found.risk_coverage}[0.8] == 0.25
    assert found.aurc == pytest.approx(fmean([0, 1 / 2, 1 / 3, 1 / 4, 2 / 5]))


@pytest.mark.parametrize("seed", range(20))
def test_figures_and_thresholds_agree_with_their_definitions_where_there_are_ties(seed):
    rng = random.Random(seed)
    tenths = [rng.randint(0, 10) for _ in range(rng.randint(2, 40))]
    confidences, outcomes = [tenth / 10 for tenth in tenths], [True, False, *(rng.random() < 0.5 for _ in tenths[2:])]
    ranking, runs = ConfidenceRanking.of(confidences, outcomes), list(zip(confidences, outcomes, strict=True))
    pairs = product([c for c, right in runs if right], [c for c, right in runs if not right])
    assert ranking.auroc() == pytest.approx(fmean((a > b) + (a == b) / 2 for a, b in pairs))
    gaps = [sum(c - y for (c, y), t in zip(runs, tenths, strict=True) if min(t, 9) == bin) for bin in range(10)]
    assert ranking.ece() == pytest.approx(sum(map(abs, gaps)) / len(runs))
    found = suggest_threshold(confidences, outcomes, target := rng.uniform(0.01, 1))
    assert fmean(c > found.threshold for c in confidences) < target <= found.coverage
    assert ranking.accuracy_at(found.coverage) == pytest.approx(found.accuracy)


@pytest.mark.slow
def test_one_outcome_has_no_auroc_and_one_run_no_interval():
    assert calibration_metrics([0.9, 0.2], [True, True]).intervals["auroc"] is None
    found = calibration_metrics([0.9], [True])
    assert (found.auroc, found.ece, found.intervals["ece"]) == (None, pytest.approx(0.1), None)


@pytest.mark.slow
def test_the_interval_of_a_confidence_that_knows_nothing_holds_one_half_and_is_as_wide_as_theory_says():
    rng = random.Random(0)
    low, high = calibration_metrics([rng.random() for _ in range(400)], [True, False] * 200).intervals["auroc"]
    assert low < 0.5 < high
    assert high - low == pytest.approx(2 * 1.96 * (401 / (12 * 200 * 200)) ** 0.5, rel=0.15)
