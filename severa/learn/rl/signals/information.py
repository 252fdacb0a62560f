"""How much a policy's outputs say about its inputs: RAGEN-2's mutual-information proxies and entropies."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Literal

Marginal = Literal["paper", "code"]
"""Whether the prompts are averaged over before (`paper`) or after (`code`) dividing by a trace's length."""

RECALL_AT = (2, 4, 8)
STD_FLOOR = 1e-3


@dataclass(frozen=True)
class Estimate:
    """In nats, of whole traces or for each token."""

    conditional_entropy: float
    entropy: float
    marginal_std: float

    @property
    def information(self) -> float:
        return self.entropy - self.conditional_entropy


@dataclass(frozen=True)
class Information:
    token: Estimate
    sequence: Estimate
    ceiling: float
    """What `sequence.information` would be if every trace gave its prompt away."""
    recall: dict[int, float]
    """For each k, the share of traces whose own prompt is among the k that explain them best."""
    chance: dict[int, float]


def measure(
    scores: Sequence[Sequence[float]],
    lengths: Sequence[int],
    owners: Sequence[int],
    *,
    prompts: Sequence[Hashable] | None = None,
    marginal: Marginal = "paper",
) -> Information | None:
    """`scores[z][j]` is the log-probability of trace z after prompt j, and `owners[z]` the prompt that it came from.

    Equal `prompts` are one target for retrieval, and each adds its weight to the marginal. With fewer than two
    different ones, or no tokens, nothing can be measured.
    """
    traces = [trace for trace in zip(scores, lengths, owners, strict=True) if trace[1] > 0]
    keys = prompts if prompts is not None else range(len(scores[0]) if traces else 0)
    if not traces or len(set(keys)) < 2:
        return None
    if not all(len(row) == len(keys) and all(map(math.isfinite, row)) for row, _, _ in traces):
        raise ValueError("each trace needs a finite score for every prompt")
    targets, counts = {key: j for j, key in enumerate(keys)}, Counter(keys)
    rankings = [([row[j] for j in targets.values()], row[targets[keys[owner]]]) for row, _, owner in traces]
    per_token = [
        _log_mean_exp(row) / n if marginal == "paper" else _log_mean_exp([score / n for score in row])
        for row, n, _ in traces
    ]
    return Information(
        token=_estimate([row[owner] / n for row, n, owner in traces], per_token),
        sequence=_estimate([row[owner] for row, _, owner in traces], [_log_mean_exp(row) for row, _, _ in traces]),
        ceiling=fmean(math.log(len(keys) / counts[keys[owner]]) for _, _, owner in traces),
        recall={k: fmean(_found(row, own, k) for row, own in rankings) for k in (1, *RECALL_AT)},
        chance={k: min(k / len(targets), 1.0) for k in (1, *RECALL_AT)},
    )


def _estimate(matched: Sequence[float], marginals: Sequence[float]) -> Estimate:
    return Estimate(-fmean(matched), -fmean(marginals), pstdev(marginals))


def _log_mean_exp(values: Sequence[float]) -> float:
    top = max(values)
    return top + math.log(fmean(math.exp(value - top) for value in values))


def _found(row: Sequence[float], own: float, k: int) -> float:
    """The chance that this score is among the row's k best when ties are broken at random."""
    places = k - sum(score > own for score in row)
    return min(max(places / row.count(own), 0.0), 1.0)
