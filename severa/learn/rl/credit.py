"""Who gets the credit: from runs of a guarded program to an advantage for each sample that its model wrote."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, variance
from typing import Literal

from severa.learn.rl.settings import RewardSettings
from severa.learn.rl.signals.critiques import CritiqueSettings, bonuses
from severa.learn.rl.signals.snr import ZERO
from severa.models.local.sequences import TokenSequence

Verdict = Literal["kept", "replaced", "broke"]
"""`replaced` is a sample that broke only a `{:repair}` clause, and that the fallback's answer took the place of."""

_SPREAD_FLOOR = 1e-4


@dataclass
class Attempt:
    """One sample of a model that is being tuned."""

    site: str
    row: TokenSequence
    verdict: Verdict
    label: int = 0
    """Its critique."""
    idle: bool = False


@dataclass(frozen=True)
class Stakes:
    """Of an environment's task."""

    needs_write: bool
    baseline: float
    """The score of an agent that does nothing."""


@dataclass(frozen=True)
class Rollout:
    """What is kept of one run. It can cross between processes."""

    attempts: Sequence[Attempt]
    score: float = 0.0
    credit: float = 0.0
    stakes: Stakes | None = None
    counts: Mapping[str, int] = field(default_factory=dict)
    """Of its guard `calls` (`asked`, `first_tries`, `conforming`, `fallbacks`), `violations` and `errors`."""
    measures: Mapping[str, float] = field(default_factory=dict)
    trouble: str = ""
    """Why it ended early, or why its model could not be asked."""
    penalty: float = 0.0
    """What its length takes off its return."""

    def is_right(self, min_score: float) -> bool:
        """A fallback's lucky answer is not the model's."""
        return self.credit >= min_score and any(attempt.verdict == "kept" for attempt in self.attempts)


@dataclass(frozen=True)
class Lesson:
    row: TokenSequence
    advantage: float


def reward(attempt: Attempt, rollout: Rollout, settings: RewardSettings) -> float:
    """A sample that breaks the contract is at the floor, whatever a fallback or a later sample went on to earn.

    So is one that keeps it by doing nothing, or the safest policy would be to refuse.
    """
    if attempt.verdict == "broke":
        return 0.0
    credit = rollout.score if settings.credit == "score" else rollout.credit
    return settings.conformance * (not attempt.idle) + credit * (attempt.verdict == "kept")


class Group:
    """The runs of one task that asked the model anything."""

    def __init__(
        self, rollouts: Sequence[Rollout], settings: RewardSettings, critiques: CritiqueSettings | None
    ) -> None:
        self.settings, self.rollouts = settings, [rollout for rollout in rollouts if rollout.attempts]
        self.rewards = [[reward(attempt, run, settings) for attempt in run.attempts] for run in self.rollouts]
        self.returns = [fmean(own) for own in self.rewards]
        self.bonuses = [
            bonuses([a.label for a in run.attempts], [len(a.row.written) for a in run.attempts], critiques)
            if critiques
            else [0.0] * len(run.attempts)
            for run in self.rollouts
        ]

    @property
    def net_returns(self) -> list[float]:
        return [value - run.penalty for value, run in zip(self.returns, self.rollouts, strict=True)]

    @property
    def has_bonus(self) -> bool:
        return any(map(any, self.bonuses))

    @property
    def varies_only_within_runs(self) -> bool:
        """As when every run needs a retry. The filter sees equal returns, and yet there is something to learn."""
        return variance(self.returns) <= ZERO and any(len(set(own)) > 1 for own in self.rewards)

    def lessons(self, scale: float = 1.0) -> list[Lesson]:
        """With one sample a run, these are GRPO's usual advantages. Each run weighs the same in the mean and spread.

        A penalty is not divided by the spread: where it is all that varies, that would cancel its weight.
        """
        mean, usual = fmean(self.returns), fmean(run.penalty for run in self.rollouts)
        squares = math.fsum(fmean((value - mean) ** 2 for value in own) for own in self.rewards)
        spread = math.sqrt(squares / (len(self.returns) - 1)) + _SPREAD_FLOOR if self.settings.scale == "group" else 1
        pairs = [
            (attempt, (value - mean) / spread + bonus + (usual - run.penalty))
            for run, rewards, extra in zip(self.rollouts, self.rewards, self.bonuses, strict=True)
            for attempt, value, bonus in zip(run.attempts, rewards, extra, strict=True)
        ]
        # A critique or a penalty may have taken a sample that keeps the contract below one that breaks it.
        ceiling = min((advantage for attempt, advantage in pairs if attempt.verdict != "broke"), default=math.inf)
        return [Lesson(a.row, scale * (min(own, ceiling) if a.verdict == "broke" else own)) for a, own in pairs]
