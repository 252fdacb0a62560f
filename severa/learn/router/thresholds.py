"""Sets the training-free router's thresholds, from what each pair did on the training questions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product

import numpy as np

from severa.learn.router.outcomes import Numbers, Outcomes
from severa.models.routing import signals
from severa.models.routing.files import Thresholds

ABOVE_ANY_IDF, BELOW_ANY_PERPLEXITY = 100.0, 0.0


@dataclass(frozen=True)
class Signals:
    idf: Numbers
    """By question. An empty query has an infinite one, since it takes the first retriever."""
    perplexity: Numbers
    scoring_seconds: Numbers
    """Both by question and retriever. A perplexity that was not measured is NaN."""


def fit_thresholds(outcomes: Outcomes, seen: Signals, share: float, start: Thresholds) -> Thresholds:
    """The best score within `share` of the best fixed pair's latency, or else the lowest latency.

    A threshold is a quartile of the IDF or a tertile of the perplexity, or lies beyond all values. A finer search would
    fit the noise in a few hundred questions.
    """
    count, retrievers, models = outcomes.scores.shape
    limit, questions = share * outcomes.seconds.mean(0)[outcomes.best_fixed()], np.arange(count)
    perplexities = np.nan_to_num(seen.perplexity, nan=1.0, posinf=np.inf)
    tiers = {
        cuts: np.array([signals.tier(idf, cuts) for idf in seen.idf])
        for cuts in _lists([*_quantiles(seen.idf, 4), ABOVE_ANY_IDF], retrievers - 1)
    }
    efforts = {
        cuts: np.array([[signals.effort(value, cuts) for value in row] for row in perplexities])
        for cuts in _lists([BELOW_ANY_PERPLEXITY, *_quantiles(seen.perplexity, 3)], models - 1)
    }

    def merit(candidate: Thresholds) -> tuple[bool, float, float]:
        tier = tiers[candidate.idf]
        scores, seconds = outcomes.along(np.stack([tier, efforts[candidate.perplexity][questions, tier]], 1))
        latency = float((seconds + candidate.needs_perplexity * seen.scoring_seconds[questions, tier]).mean())
        fits = bool(latency <= limit + 1e-12)
        return fits, round(float(scores.mean()), 12) * fits, -latency

    return max((replace(start, idf=idf, perplexity=cuts) for idf, cuts in product(tiers, efforts)), key=merit)


def _quantiles(values: Numbers, parts: int) -> list[float]:
    known = values[np.isfinite(values)]
    return sorted({min(round(float(np.quantile(known, n / parts)), 3), 1e15) for n in range(1, parts) if known.size})


def _lists(cuts: Sequence[float], most: int) -> Iterator[tuple[float, ...]]:
    """Every ascending list, the shortest first."""
    for length in range(most + 1):
        yield from combinations_with_replacement(cuts, length)
