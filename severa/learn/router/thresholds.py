"""What each pair did on each question, the oracle that knows it beforehand, and the thresholds that come nearest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
from numpy.typing import NDArray

from severa.models.routing.chooser import RoutingPair, model_effort, retriever_tier
from severa.models.routing.files import ThresholdSettings

Numbers = NDArray[np.float64]

# Thresholds that move every question up one place.
_ABOVE_ANY_IDF = 100.0
_BELOW_ANY_PERPLEXITY = 0.0
_SCORE_DIGITS = 12
"""Scores are rounded before they are compared, so that the order of a sum does not break a tie."""
_LATENCY_TOLERANCE = 1e-12
"""Likewise, so that the best fixed pair is within a share of 1 of its own latency."""
_THRESHOLD_DIGITS = 3
_MAX_THRESHOLD = 1e15


@dataclass(frozen=True)
class PairOutcomes:
    """The score and the latency of every pair on some questions, each indexed by question, retriever and model."""

    scores: Numbers
    seconds: Numbers

    def oracle(self) -> list[RoutingPair]:
        """For each question, the pair with the best score, and of those the fastest."""
        return [_best_pair(scores, seconds) for scores, seconds in zip(self.scores, self.seconds, strict=True)]

    def best_fixed(self) -> RoutingPair:
        """The pair with the best mean score, and of those the fastest."""
        return _best_pair(self.scores.mean(axis=0), self.seconds.mean(axis=0))

    def with_pairs(self, pairs: Sequence[RoutingPair] | NDArray[np.int_]) -> tuple[Numbers, Numbers]:
        """Each question's score and latency, if it takes its own one of these pairs."""
        tiers, efforts = np.asarray(pairs).T
        index = (np.arange(len(self.scores)), tiers, efforts)
        return self.scores[index], self.seconds[index]


@dataclass(frozen=True)
class RoutingSignals:
    """What the training-free router can see of some questions."""

    idf: Numbers
    """By question. An empty query has an infinite one, since it takes the first retriever."""
    perplexity: Numbers
    """By question and retriever. One that was not measured is NaN."""
    scoring_seconds: Numbers
    """How long each perplexity took to measure."""


def fit_thresholds(
    outcomes: PairOutcomes, seen: RoutingSignals, latency_share: float, start: ThresholdSettings
) -> ThresholdSettings:
    """The thresholds with the best score within a share of the best fixed pair's latency, or else the fastest.

    It is a grid search, in which a threshold is a quartile of the IDF or a tertile of the perplexity, or lies beyond
    all values. A finer one would fit the noise in a few hundred questions. The other settings are those of `start`.
    """
    question_count, retriever_count, model_count = outcomes.scores.shape
    questions = np.arange(question_count)
    mean_seconds = outcomes.seconds.mean(axis=0)
    latency_limit = latency_share * mean_seconds[outcomes.best_fixed()]

    # The retriever that each list of IDF thresholds would choose, by question.
    idf_cuts = [*_quantiles(seen.idf, parts=4), _ABOVE_ANY_IDF]
    tiers = {}
    for thresholds in _ascending_lists(idf_cuts, longest=retriever_count - 1):
        tiers[thresholds] = np.array([retriever_tier(idf, thresholds) for idf in seen.idf])

    # The model that each list of perplexity thresholds would choose, by question and retriever. A perplexity that was
    # not measured counts as the lowest possible.
    perplexity_cuts = [_BELOW_ANY_PERPLEXITY, *_quantiles(seen.perplexity, parts=3)]
    perplexities = np.nan_to_num(seen.perplexity, nan=1.0, posinf=np.inf)
    efforts = {}
    for thresholds in _ascending_lists(perplexity_cuts, longest=model_count - 1):
        efforts[thresholds] = np.array([[model_effort(value, thresholds) for value in row] for row in perplexities])

    def merit(candidate: ThresholdSettings) -> tuple[bool, float, float]:
        """A key to maximise: whether it is within the limit, then its score, then its speed."""
        tier = tiers[candidate.idf]
        effort = efforts[candidate.perplexity][questions, tier]
        scores, seconds = outcomes.with_pairs(np.stack([tier, effort], axis=1))
        if candidate.needs_perplexity:
            seconds = seconds + seen.scoring_seconds[questions, tier]
        latency = float(seconds.mean())
        if latency <= latency_limit + _LATENCY_TOLERANCE:
            return True, round(float(scores.mean()), _SCORE_DIGITS), -latency
        return False, 0.0, -latency

    candidates: list[ThresholdSettings] = [
        start.changed(idf=idf, perplexity=perplexity) for idf, perplexity in product(tiers, efforts)
    ]
    return max(candidates, key=merit)


def _best_pair(scores: Numbers, seconds: Numbers) -> RoutingPair:
    """The pair with the best score, and of those the fastest. Both arrays are by retriever and model."""
    best = np.lexsort((seconds.ravel(), -scores.ravel().round(_SCORE_DIGITS)))[0]  # the last key sorts first
    tier, effort = divmod(int(best), scores.shape[1])
    return RoutingPair(tier, effort)


def _quantiles(values: Numbers, parts: int) -> list[float]:
    """The distinct points that cut the finite values into equal parts, rounded to what a router's file can hold."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return []
    points = (float(np.quantile(finite, part / parts)) for part in range(1, parts))
    return sorted({min(round(point, _THRESHOLD_DIGITS), _MAX_THRESHOLD) for point in points})


def _ascending_lists(values: Sequence[float], longest: int) -> Iterator[tuple[float, ...]]:
    """Every ascending list of these values, the shortest first, so that of equals the simplest wins.

    >>> list(_ascending_lists([1, 2], longest=2))
    [(), (1,), (2,), (1, 1), (1, 2), (2, 2)]
    """
    for length in range(longest + 1):
        yield from combinations_with_replacement(values, length)
