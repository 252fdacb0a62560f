"""The signal-to-noise filter of RAGEN-2 (arXiv 2604.06268): train only on the groups whose rewards differ enough.

The rewards' variance also says whether the filter is likely to help, and when training should stop.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean, pstdev, stdev, variance
from typing import Any, Literal, Self, assert_never

from pydantic import Field, model_validator

from severa.settings import SettingsModel, require

GroupValues = Sequence[Sequence[float]]
"""For each group, one number for each of its rollouts."""

ZERO_VARIANCE = 1e-10
"""A variance or a score this small is rounding error."""

_TOLERANCE = 1e-12
"""Relative. A sum or a product that should just reach a threshold may be rounded to below it."""
_SOFT_EPS = 1e-6
"""Keeps the soft filter from dividing by 0."""
_STATE_FORMAT = 1
# The limits on `FilterOutlook.ratio`, between which the outlook is unclear.
_LIKELY_RATIO = 1.0
_UNLIKELY_RATIO = 0.5
_ADVICE = {
    "likely helps": "the filter is likely to help: some groups' rewards vary much more than others'",
    "unclear": "it is unclear whether the filter will help",
    "unlikely": "the filter is unlikely to help: the rewards vary about as much in every group",
    "no signal": "there is no signal: within each group, every rollout earned the same reward. If they all fail, add "
    "worked examples to the prompt, warm-start, or draw more samples; if they all succeed, use harder tasks",
}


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
class GroupSelection:
    """Which groups the filter keeps, by their positions, and why."""

    kept: tuple[int, ...]
    """The groups to train on: in the strategy's order, then those that had to be kept."""
    scales: tuple[float, ...]
    """For every group, what to multiply its advantages by, given a loss that is a mean over the kept groups."""
    scores: tuple[float, ...]
    """What the groups were ranked by."""


def select_groups(
    rewards: GroupValues,
    settings: FilterSettings,
    *,
    must_keep: Iterable[int] = (),
    entropies: GroupValues | None = None,
    lengths: GroupValues | None = None,
) -> GroupSelection:
    """Choose groups from their raw rewards. `entropies` and `lengths` are needed only by the scores of those names.

    By default it keeps the fewest groups that hold 90% of the total variance:

    >>> select_groups([[1.0, 1.0], [0.0, 1.0], [0.5, 0.6]], FilterSettings()).kept
    (1,)
    """
    _check_rewards(rewards)
    scores = _score_groups(settings, rewards, entropies, lengths)
    forced = sorted(set(must_keep))
    if not all(0 <= group < len(rewards) for group in forced):
        raise ValueError(f"there are {len(rewards)} groups, so {forced} cannot all be kept")
    chosen = _apply_strategy(scores, settings)
    kept = chosen + [group for group in forced if group not in chosen]
    scales = _loss_scales(rewards, settings, kept, forced)
    return GroupSelection(kept=tuple(kept), scales=tuple(scales), scores=tuple(scores))


def _check_rewards(rewards: GroupValues) -> None:
    if not rewards or any(len(group) < 2 for group in rewards):
        raise ValueError("the filter needs at least one group, and at least two rollouts in each")
    if not all(math.isfinite(reward) for group in rewards for reward in group):
        raise ValueError("a reward is not a finite number")


def _score_groups(
    settings: FilterSettings, rewards: GroupValues, entropies: GroupValues | None, lengths: GroupValues | None
) -> list[float]:
    """The statistic by which each group is ranked."""
    score = settings.score
    groups = {"entropy": entropies, "entropy_variance": entropies, "length": lengths}.get(score, rewards)
    if groups is None or len(groups) != len(rewards):
        raise ValueError(f"the score `{score}` needs that figure for every rollout")
    match score:
        case "variance" | "entropy_variance":
            return [float(variance(group)) for group in groups]
        case "std":
            return [stdev(group) for group in groups]
        case "reward_sum":
            return [math.fsum(group) for group in groups]
        case "mean_reward" | "entropy" | "length":
            return [fmean(group) for group in groups]
        case _:
            assert_never(score)


def _apply_strategy(scores: Sequence[float], settings: FilterSettings) -> list[int]:
    """The positions of the groups that the strategy keeps, in the order of its ranking."""
    strategy, value = settings.strategy, settings.value
    if strategy in ("off", "soft"):
        return list(range(len(scores)))
    candidates = [group for group, score in enumerate(scores) if settings.include_zero or abs(score) > ZERO_VARIANCE]
    ranked = sorted(candidates, key=lambda group: scores[group], reverse=strategy != "reverse_top_p")
    if not ranked:
        return []
    if strategy == "top_k":
        count = math.floor(value * len(scores) * (1 + _TOLERANCE))
        return ranked[: max(1, count)]
    if strategy == "top_k_abs":
        return ranked[: int(value)]
    if strategy == "min_p":
        best = ranked[0]
        threshold = value * scores[best]
        return [group for group in ranked if group == best or _reaches(scores[group], threshold)]
    return _top_p(ranked, scores, settings)


def _top_p(ranked: list[int], scores: Sequence[float], settings: FilterSettings) -> list[int]:
    """The shortest prefix of the ranking that holds the share `value` of the total mass."""
    if settings.value == 1:
        return ranked
    if settings.mass == "softmax":
        top = max(scores[group] for group in ranked)
        masses = [math.exp(scores[group] - top) for group in ranked]
        threshold = settings.value * sum(masses)
    else:
        ranked = [group for group in ranked if scores[group] > ZERO_VARIANCE]
        masses = [scores[group] for group in ranked]
        threshold = settings.value * sum(masses) - settings.eps
    prefix_masses = accumulate(masses, initial=0.0)  # from the empty prefix on
    length = next(length for length, mass in enumerate(prefix_masses) if _reaches(mass, threshold))
    return ranked[:length]


def _reaches(value: float, threshold: float) -> bool:
    return value >= threshold - _TOLERANCE * abs(threshold)


def _loss_scales(
    rewards: GroupValues, settings: FilterSettings, kept: Sequence[int], forced: Sequence[int]
) -> list[float]:
    """For every group, what its advantages are multiplied by: 0 if it is dropped."""
    if settings.strategy == "off":
        return [1.0] * len(rewards)
    share = len(kept) / len(rewards)
    scale = {"one": 1.0, "p": settings.value, "kept": share, "sqrt_kept": math.sqrt(share)}[settings.loss_scale]
    if settings.strategy != "soft":
        return [scale if group in kept else 0.0 for group in range(len(rewards))]

    # The soft filter drops nothing. It weights each group by its standard deviation, relative to the largest.
    stds = [stdev(group) for group in rewards]
    top = max(stds) + _SOFT_EPS
    # A weight of 0 would drop a group that must be kept.
    return [scale if group in forced else scale * std / top for group, std in enumerate(stds)]


# What the rewards' variance says about the run


@dataclass(frozen=True)
class FilterOutlook:
    """Whether the filter is likely to help, which it does when some groups' rewards vary much more than others'."""

    verdict: Literal["likely helps", "unclear", "unlikely", "no signal"]
    ratio: float
    """The standard deviation of the groups' reward variances, over their mean."""

    def __str__(self) -> str:
        if self.verdict == "no signal":
            return _ADVICE[self.verdict]
        return f"{_ADVICE[self.verdict]} (std/mean of the variances: {self.ratio:.2f})"


def filter_outlook(rewards: GroupValues) -> FilterOutlook:
    """Judge from some groups' rewards whether the filter will help."""
    _check_rewards(rewards)
    variances = [variance(group) for group in rewards]
    if max(variances) <= ZERO_VARIANCE:
        return FilterOutlook("no signal", 0.0)
    ratio = pstdev(variances) / fmean(variances)
    if len(rewards) < 2 or _UNLIKELY_RATIO < ratio < _LIKELY_RATIO:
        return FilterOutlook("unclear", ratio)
    return FilterOutlook("likely helps" if ratio >= _LIKELY_RATIO else "unlikely", ratio)


class SignalMonitor:
    """Sees every step's rewards, and says when there is nothing left to learn from."""

    def __init__(self, settings: FilterSettings) -> None:
        self.settings = settings
        self._first_stds: list[float] = []  # of the rewards in the first steps, which set the level to compare with
        self._empty_steps = 0  # steps that kept no group
        self._empty_streak = 0
        self._faint_streak = 0  # steps in a row whose rewards varied far less than at first

    def observe(self, rewards: GroupValues, selection: GroupSelection) -> dict[str, float]:
        """Take note of a step, and return its `snr/*` metrics."""
        std = fmean(stdev(group) for group in rewards)
        if selection.kept:
            self._empty_streak = 0
        else:
            self._empty_steps += 1
            self._empty_streak += 1
        if len(self._first_stds) < self.settings.stop_window:
            self._first_stds.append(std)
        elif std < self.settings.stop_below * fmean(self._first_stds):
            self._faint_streak += 1
        else:
            self._faint_streak = 0
        return {
            "snr/kept_groups": len(selection.kept),
            "snr/kept_share": len(selection.kept) / len(rewards),
            "snr/zero_variance_share": fmean(variance(group) <= ZERO_VARIANCE for group in rewards),
            "snr/reward_std": std,
            "snr/variance_ratio": filter_outlook(rewards).ratio,
            "snr/empty_steps": self._empty_steps,
        }

    def excuse_faint_rewards(self) -> None:
        """Start counting steps with faint rewards afresh, because something faint is still being learnt."""
        self._faint_streak = 0

    @property
    def reason_to_stop(self) -> str:
        """Why training should end. Empty while it should go on."""
        settings = self.settings
        if 0 < settings.stop_after_empty <= self._empty_streak:
            cause = "either the rewards no longer vary or `eps` is too large" if settings.eps else _ADVICE["no signal"]
            return f"{self._empty_streak} steps in a row kept no group; {cause}"
        if settings.strategy != "off" and self._faint_streak >= settings.stop_window:
            return (
                f"for {self._faint_streak} steps the rewards have varied less than {settings.stop_below:.0%} "
                "as much as at first, so little is left to learn from"
            )
        return ""

    def state(self) -> dict[str, Any]:
        """Its state as JSON, for a checkpoint."""
        counts = [self._empty_steps, self._empty_streak, self._faint_streak]
        return {"format": _STATE_FORMAT, "first_spreads": list(self._first_stds), "counts": counts}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take up a state from a checkpoint."""
        self._first_stds = list(state["first_spreads"])
        self._empty_steps, self._empty_streak, self._faint_streak = state["counts"]
