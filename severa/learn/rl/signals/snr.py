"""The SNR filter of RAGEN-2 (arXiv 2604.06268): train only on the groups whose rewards differ enough to teach."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean, stdev, variance
from typing import Literal

from severa.learn.rl.signals.settings import check_types, require

Groups = Sequence[Sequence[float]]
"""For each prompt, one number for each of its rollouts."""

ZERO = 1e-10
_TOLERANCE = 1e-12
_SOFT_EPS = 1e-6


@dataclass(frozen=True)
class FilterSettings:
    strategy: Literal["top_p", "top_k", "top_k_abs", "min_p", "reverse_top_p", "soft", "off"] = "top_p"
    value: float = 0.9
    """The strategy's p or share of the groups; for `top_k_abs`, their number."""
    score: Literal["variance", "std", "mean_reward", "reward_sum", "entropy", "entropy_variance", "length"] = "variance"
    mass: Literal["linear", "softmax"] = "linear"
    eps: float = 0.0
    """Taken off the linear threshold, in the score's units."""
    include_zero: bool = False
    loss_scale: Literal["one", "p", "kept", "sqrt_kept"] = "one"
    stop_after_empty: int = 5
    """Stop after this many steps in a row that keep no group. 0 is never."""
    stop_below: float = 0.1
    """Stop when the rewards' spread stays under this share of what it was at first. 0 is never."""
    stop_window: int = 10
    """How many steps set that first spread, and how many in a row must be under it."""

    def __post_init__(self) -> None:
        check_types(self)
        if self.strategy == "top_k_abs":
            require(self.value >= 1 and self.value % 1 == 0, "value", "a whole number of groups, 1 or more", self.value)
            require(self.loss_scale != "p", "loss_scale", "'one', 'kept' or 'sqrt_kept' with `top_k_abs`", "p")
        else:
            require(0 < self.value <= 1, "value", "above 0 and at most 1", self.value)
        require(self.stop_below < 1, "stop_below", "below 1", self.stop_below)
        require(self.stop_window >= 1, "stop_window", "1 or more", self.stop_window)


@dataclass(frozen=True)
class Selection:
    kept: tuple[int, ...]
    """The groups to train on: in the strategy's order, then those that had to be kept."""
    scales: tuple[float, ...]
    """For every group, what to multiply its advantages by, given a loss that is a mean over the kept groups."""
    scores: tuple[float, ...]


def select(
    rewards: Groups,
    settings: FilterSettings,
    *,
    must_keep: Iterable[int] = (),
    entropies: Groups | None = None,
    lengths: Groups | None = None,
) -> Selection:
    """Choose from the raw rewards. `entropies` and `lengths` are needed only by the scores of those names."""
    check_rewards(rewards)
    scores, forced = _scores(settings, rewards, entropies, lengths), sorted(set(must_keep))
    if not all(0 <= group < len(rewards) for group in forced):
        raise ValueError(f"there are {len(rewards)} groups, so {forced} cannot all be kept")
    kept = tuple(dict.fromkeys([*_chosen(scores, settings), *forced]))
    share = len(kept) / len(rewards)
    scale = {"one": 1.0, "p": settings.value, "kept": share, "sqrt_kept": math.sqrt(share)}[settings.loss_scale]
    scales = [(1.0 if settings.strategy == "off" else scale) * (group in kept) for group in range(len(rewards))]
    if settings.strategy == "soft":
        spreads = [stdev(group) for group in rewards]
        top = max(spreads) + _SOFT_EPS
        # A weight of 0 would drop a group that must be kept.
        scales = [scale if group in forced else scale * spread / top for group, spread in enumerate(spreads)]
    return Selection(kept, tuple(scales), tuple(scores))


def check_rewards(rewards: Groups) -> None:
    if not rewards or any(len(group) < 2 for group in rewards):
        raise ValueError("the filter needs at least one group, and at least two rollouts in each")
    if not all(math.isfinite(reward) for group in rewards for reward in group):
        raise ValueError("a reward is not a finite number")


def _scores(settings: FilterSettings, rewards: Groups, entropies: Groups | None, lengths: Groups | None) -> list[float]:
    score = settings.score
    groups = {"entropy": entropies, "entropy_variance": entropies, "length": lengths}.get(score, rewards)
    if groups is None or len(groups) != len(rewards):
        raise ValueError(f"the score `{score}` needs that figure for every rollout")
    if score in ("variance", "entropy_variance"):
        return [float(variance(group)) for group in groups]
    if score == "std":
        return [stdev(group) for group in groups]
    return [math.fsum(group) if score == "reward_sum" else fmean(group) for group in groups]


def _chosen(scores: Sequence[float], settings: FilterSettings) -> list[int]:
    strategy, value = settings.strategy, settings.value
    if strategy in ("off", "soft"):
        return list(range(len(scores)))
    candidates = [group for group, score in enumerate(scores) if settings.include_zero or abs(score) > ZERO]
    ranked = sorted(candidates, key=scores.__getitem__, reverse=strategy != "reverse_top_p")
    if not ranked:
        return []
    if strategy == "top_k":
        return ranked[: max(1, math.floor(value * len(scores) * (1 + _TOLERANCE)))]
    if strategy == "top_k_abs":
        return ranked[: int(value)]
    if strategy == "min_p":
        return [group for group in ranked if group == ranked[0] or _reaches(scores[group], value * scores[ranked[0]])]
    if value == 1:
        return ranked
    if settings.mass == "softmax":
        top = max(scores[group] for group in ranked)
        masses = [math.exp(scores[group] - top) for group in ranked]
        return ranked[: _prefix(masses, value * sum(masses))]
    ranked = [group for group in ranked if scores[group] > ZERO]
    masses = [scores[group] for group in ranked]
    return ranked[: _prefix(masses, value * sum(masses) - settings.eps)]


def _prefix(masses: Sequence[float], threshold: float) -> int:
    """The length of the shortest prefix that reaches the threshold."""
    return next(length for length, mass in enumerate(accumulate(masses, initial=0.0)) if _reaches(mass, threshold))


def _reaches(value: float, threshold: float) -> bool:
    return value >= threshold - _TOLERANCE * abs(threshold)
