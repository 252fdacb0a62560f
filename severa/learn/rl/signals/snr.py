"""The SNR filter of RAGEN-2 (arXiv 2604.06268): train only on the groups whose rewards differ enough to teach."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean, stdev, variance
from typing import Literal, Self

from pydantic import Field, model_validator

from severa.settings import SettingsModel, require

Groups = Sequence[Sequence[float]]
"""For each prompt, one number for each of its rollouts."""

ZERO = 1e-10
_TOLERANCE = 1e-12
_SOFT_EPS = 1e-6


class FilterSettings(SettingsModel):
    """The `[filter]` table: which groups are trained on, and when training stops for lack of signal."""

    strategy: Literal["top_p", "top_k", "top_k_abs", "min_p", "reverse_top_p", "soft", "off"] = Field(
        default="top_p", description="How groups are chosen by their scores."
    )
    value: float = Field(
        default=0.9, description="The strategy's p, or its share of the groups; for `top_k_abs`, their number."
    )
    score: Literal["variance", "std", "mean_reward", "reward_sum", "entropy", "entropy_variance", "length"] = Field(
        default="variance", description="What groups are ranked by. The paper's runs with the last four collapsed."
    )
    mass: Literal["linear", "softmax"] = Field(
        default="linear",
        description="For top-p. `softmax` uses the scores' softmax, which hardly filters rewards from 0 to 1.",
    )
    eps: float = Field(
        default=0.0,
        description="Taken off the linear threshold, in the score's units. "
        "The paper's 0.01 keeps nothing if rewards are small.",
    )
    include_zero: bool = Field(
        default=False, description="Whether a group that scores 0 can be kept. Linear top-p below 1 never keeps one."
    )
    loss_scale: Literal["one", "p", "kept", "sqrt_kept"] = Field(
        default="one",
        description="Multiplies the advantages: by 1, by `value`, by the share of groups kept, or by its square root.",
    )
    stop_after_empty: int = Field(
        default=5, description="Stop after this many steps in a row that keep no group. 0 is never."
    )
    stop_below: float = Field(
        default=0.1,
        lt=1,
        description="Stop when the rewards' standard deviation stays under this share of what it was at first. "
        "0 is never.",
    )
    stop_window: int = Field(
        default=10, ge=1, description="How many steps set that first level, and how many in a row must be under it."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.strategy == "top_k_abs":
            require(self.value >= 1 and self.value % 1 == 0, "value", "a whole number of groups, 1 or more", self.value)
            require(self.loss_scale != "p", "loss_scale", "'one', 'kept' or 'sqrt_kept' with `top_k_abs`", "p")
        else:
            require(0 < self.value <= 1, "value", "above 0 and at most 1", self.value)
        return self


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
