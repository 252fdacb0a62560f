"""The training-free router's rules: a rare query needs less retrieval, and a predictable context less effort."""

from __future__ import annotations

import math
from collections.abc import Sequence


def tier(average_idf: float, thresholds: Sequence[float]) -> int:
    """The retriever's place in its list, from 0."""
    return sum(threshold > average_idf for threshold in thresholds)


def effort(perplexity: float, thresholds: Sequence[float]) -> int:
    """The model's place in its list, from 0."""
    return sum(threshold < perplexity for threshold in thresholds)


def perplexity(losses: Sequence[float]) -> float:
    """From each token's negative log-likelihood. An empty context is as hard as can be."""
    mean = math.fsum(losses) / len(losses) if losses else math.inf
    return math.exp(mean) if mean < 700 else math.inf
