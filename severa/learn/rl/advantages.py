"""Credit assignment: from a group of rollouts of a guarded program to an advantage for each sample in them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from severa.learn.policy.samples import GradedRollout, PolicySample
from severa.learn.rl.settings import RewardSettings
from severa.learn.rl.signals.critiques import CritiqueSettings, critique_bonuses
from severa.learn.rl.signals.snr import ZERO_VARIANCE
from severa.models.local.sequences import TokenSequence

_STD_FLOOR = 1e-4  # as in TRL


@dataclass(frozen=True)
class TrainingSample:
    """A completion, and the advantage that weights it in the policy gradient."""

    tokens: TokenSequence
    advantage: float


TrainingBatch = list[list[TrainingSample]]
"""What one step trains on: the samples of each group that is kept."""


def sample_reward(sample: PolicySample, rollout: GradedRollout, settings: RewardSettings) -> float:
    """The reward of one sample: for keeping the contract, and for the rollout's result if the sample was used.

    A sample that breaks the contract is at the floor, whatever a fallback or a later sample went on to earn. So is one
    that keeps it by doing nothing, or the safest policy would be to refuse.
    """
    if sample.verdict == "rejected":
        return 0.0
    reward = 0.0 if sample.made_no_progress else settings.conformance
    if sample.verdict == "accepted":
        reward += rollout.grade.score if settings.credit == "score" else rollout.credit
    return reward


class RolloutGroup:
    """The rollouts of one task in which the policy wrote anything, with their rewards."""

    def __init__(
        self, rollouts: Sequence[GradedRollout], settings: RewardSettings, critiques: CritiqueSettings | None
    ) -> None:
        self._settings = settings
        self.rollouts = [rollout for rollout in rollouts if rollout.samples]
        # For each rollout, one number for each of its samples.
        self._rewards: list[list[float]] = []
        self._bonuses: list[list[float]] = []
        for rollout in self.rollouts:
            self._rewards.append([sample_reward(sample, rollout, settings) for sample in rollout.samples])
            self._bonuses.append(_bonuses(rollout, critiques))
        self.returns = [fmean(rewards) for rewards in self._rewards]
        """For each rollout, the mean reward of its samples."""

    @property
    def net_returns(self) -> list[float]:
        """The returns, less any length penalties."""
        return [value - rollout.length_penalty for value, rollout in zip(self.returns, self.rollouts, strict=True)]

    @property
    def has_bonus(self) -> bool:
        """Whether critiques move any advantage."""
        return any(any(bonuses) for bonuses in self._bonuses)

    @property
    def varies_only_within_rollouts(self) -> bool:
        """Whether the returns are equal though the samples' rewards are not, as when every rollout needs a retry."""
        return variance(self.returns) <= ZERO_VARIANCE and any(len(set(rewards)) > 1 for rewards in self._rewards)

    def training_samples(self, scale: float = 1.0) -> list[TrainingSample]:
        """Give every sample its advantage, times `scale`.

            advantage = (reward - mean return) / std + critique's bonus + (mean length penalty - length penalty)

        With one sample a rollout, the first term is GRPO's usual advantage.
        """
        mean_return = fmean(self.returns)
        std = self._reward_std(mean_return) + _STD_FLOOR if self._settings.scale == "group" else 1
        mean_penalty = fmean(rollout.length_penalty for rollout in self.rollouts)

        advantages: list[tuple[PolicySample, float]] = []
        for rollout, rewards, bonuses in zip(self.rollouts, self._rewards, self._bonuses, strict=True):
            # This is not divided by `std`: where length is all that varies, that would cancel the penalty's weight.
            length_advantage = mean_penalty - rollout.length_penalty
            for sample, reward, bonus in zip(rollout.samples, rewards, bonuses, strict=True):
                advantages.append((sample, (reward - mean_return) / std + bonus + length_advantage))

        # A critique or a penalty may have taken a sample that keeps the contract below one that breaks it.
        ceiling = min((value for sample, value in advantages if sample.verdict != "rejected"), default=math.inf)
        training_samples = []
        for sample, advantage in advantages:
            capped = min(advantage, ceiling) if sample.verdict == "rejected" else advantage
            training_samples.append(TrainingSample(sample.tokens, scale * capped))
        return training_samples

    def _reward_std(self, mean_return: float) -> float:
        """The standard deviation of the samples' rewards, in which each rollout weighs the same."""
        mean_squares = []
        for rewards in self._rewards:
            mean_squares.append(fmean((reward - mean_return) ** 2 for reward in rewards))
        return math.sqrt(math.fsum(mean_squares) / (len(self.returns) - 1))  # with Bessel's correction


def _bonuses(rollout: GradedRollout, critiques: CritiqueSettings | None) -> list[float]:
    """What critiques add to the advantage of each of a rollout's samples."""
    if critiques is None:
        return [0.0] * len(rollout.samples)
    labels = [sample.critique for sample in rollout.samples]
    lengths = [len(sample.tokens.written) for sample in rollout.samples]
    return critique_bonuses(labels, lengths, critiques)
