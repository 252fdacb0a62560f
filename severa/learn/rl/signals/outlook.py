"""What the spread of the rewards says: whether the filter is likely to help, and when training should stop."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, pstdev, stdev, variance
from typing import Any, Literal

from severa.learn.rl.signals.snr import ZERO, FilterSettings, Groups, Selection, check_rewards

Verdict = Literal["likely helps", "unclear", "unlikely", "no signal"]

_STATE_FORMAT = 1
_LIKELY, _UNLIKELY = 1.0, 0.5
_ADVICE = {
    "likely helps": "the filter is likely to help: some groups' rewards vary much more than others'",
    "unclear": "it is unclear whether the filter will help",
    "unlikely": "the filter is unlikely to help: the rewards vary about as much in every group",
    "no signal": "there is no signal: within each group, every rollout earned the same reward. If they all fail, add "
    "worked examples to the prompt, warm-start, or draw more samples; if they all succeed, use harder tasks",
}


@dataclass(frozen=True)
class Outlook:
    verdict: Verdict
    ratio: float
    """The standard deviation of the groups' reward variances, over their mean."""

    def __str__(self) -> str:
        figure = f" (std/mean of the variances: {self.ratio:.2f})" * (self.verdict != "no signal")
        return _ADVICE[self.verdict] + figure


def outlook(rewards: Groups) -> Outlook:
    check_rewards(rewards)
    variances = [variance(group) for group in rewards]
    if max(variances) <= ZERO:
        return Outlook("no signal", 0.0)
    ratio = pstdev(variances) / fmean(variances)
    if len(rewards) < 2 or _UNLIKELY < ratio < _LIKELY:
        return Outlook("unclear", ratio)
    return Outlook("likely helps" if ratio >= _LIKELY else "unlikely", ratio)


class SignalWatch:
    """Sees every step's rewards, and says when there is nothing left to learn from."""

    def __init__(self, settings: FilterSettings) -> None:
        self.settings = settings
        self.first_spreads: list[float] = []
        self.empty_steps = self.empty_run = self.faint_run = 0

    def observe(self, rewards: Groups, selection: Selection) -> dict[str, float]:
        """The step's metrics."""
        spread = fmean(stdev(group) for group in rewards)
        self.empty_steps += not selection.kept
        self.empty_run = 0 if selection.kept else self.empty_run + 1
        if len(self.first_spreads) < self.settings.stop_window:
            self.first_spreads.append(spread)
        elif spread < self.settings.stop_below * fmean(self.first_spreads):
            self.faint_run += 1
        else:
            self.faint_run = 0
        return {
            "snr/kept_groups": len(selection.kept),
            "snr/kept_share": len(selection.kept) / len(rewards),
            "snr/zero_variance_share": fmean(variance(group) <= ZERO for group in rewards),
            "snr/reward_std": spread,
            "snr/variance_ratio": outlook(rewards).ratio,
            "snr/empty_steps": self.empty_steps,
        }

    @property
    def reason_to_stop(self) -> str:
        """Empty while training should go on."""
        settings = self.settings
        if 0 < settings.stop_after_empty <= self.empty_run:
            cause = "either the rewards no longer vary or `eps` is too large" if settings.eps else _ADVICE["no signal"]
            return f"{self.empty_run} steps in a row kept no group; {cause}"
        if settings.strategy != "off" and self.faint_run >= settings.stop_window:
            return (
                f"for {self.faint_run} steps the rewards have varied less than {settings.stop_below:.0%} "
                "as much as at first, so little is left to learn from"
            )
        return ""

    def state(self) -> dict[str, Any]:
        """JSON, for a checkpoint."""
        counts = [self.empty_steps, self.empty_run, self.faint_run]
        return {"format": _STATE_FORMAT, "first_spreads": list(self.first_spreads), "counts": counts}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.first_spreads = list(state["first_spreads"])
        self.empty_steps, self.empty_run, self.faint_run = state["counts"]
