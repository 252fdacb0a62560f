"""The score and latency of each pair on each question, and the oracle that knows them beforehand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from severa.models.routing.pairs import Pair

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Outcomes:
    scores: Numbers
    seconds: Numbers
    """Both by question, retriever and model."""

    def oracle(self) -> list[Pair]:
        """For each question the best score, and then the lowest latency."""
        return [_best(scores, seconds) for scores, seconds in zip(self.scores, self.seconds, strict=True)]

    def best_fixed(self) -> Pair:
        return _best(self.scores.mean(0), self.seconds.mean(0))

    def along(self, pairs: Sequence[Pair] | NDArray[np.int_]) -> tuple[Numbers, Numbers]:
        """The scores and latencies where each question takes its own pair."""
        places = (np.arange(len(self.scores)), *np.asarray(pairs).T)
        return self.scores[places], self.seconds[places]


def _best(scores: Numbers, seconds: Numbers) -> Pair:
    first = np.lexsort((seconds.ravel(), -scores.ravel().round(12)))[0]
    return Pair(*divmod(int(first), scores.shape[1]))
