"""The metrics of rollouts, each defined once. Evaluation, the search and training all report from these."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from statistics import fmean
from typing import Any

from severa.rollouts.records import EpisodeRollout, ExampleRollout, Rollout
from severa.runtime.trace import GuardCall, GuardCounts


@dataclass(frozen=True)
class RolloutCounts(GuardCounts):
    """What guards did in some rollouts, and how many of those went wrong."""

    conforming: int = 0
    """Guard calls whose first sample kept the contract."""
    reasoning_tokens: int = 0
    violations: int = 0
    """Rollouts that broke a contract."""
    errors: int = 0
    """Rollouts that ended in another error."""

    @staticmethod
    def of_rollouts(rollouts: Sequence[Rollout], calls: Sequence[GuardCall] | None = None) -> RolloutCounts:
        """Count the rollouts, and all of their guard calls or only these `calls`."""
        if calls is None:
            calls = [call for rollout in rollouts for call in rollout.calls]
        conversational = any(isinstance(rollout, EpisodeRollout) for rollout in rollouts)
        return RolloutCounts(
            **vars(GuardCounts.of(calls)),
            conforming=sum(conforms(call, conversational=conversational) for call in calls),
            reasoning_tokens=sum(sample.usage.reasoning_tokens for call in calls for sample in call.samples),
            violations=sum(bool(rollout.breaches) for rollout in rollouts),
            errors=sum(rollout.failed for rollout in rollouts),
        )

    @staticmethod
    def total(counts: Iterable[RolloutCounts]) -> RolloutCounts:
        """The sum of some counts."""
        parts = list(counts)
        sums = {}
        for counter in fields(RolloutCounts):
            sums[counter.name] = sum(getattr(part, counter.name) for part in parts)
        return RolloutCounts(**sums)

    def __add__(self, other: GuardCounts) -> RolloutCounts:
        return RolloutCounts.total([self, RolloutCounts(**vars(other))])

    @property
    def conformance_rate(self) -> float:
        """The share of guard calls that conformed; 1 with none."""
        return self.conforming / self.calls if self.calls else 1.0


@dataclass(frozen=True)
class TaskBaseline:
    """Whether a task needs a write, and what an agent that does nothing scores on it."""

    needs_write: bool
    score: float


@dataclass(frozen=True)
class Grade:
    """How well one rollout went. It holds no trace, so training can keep many, and send them between processes."""

    score: float
    """As `severa eval` counts it."""
    reward: float
    """The score on a scale that starts at 0, and on which a perfect run is at 1."""
    counts: RolloutCounts
    baseline: TaskBaseline | None = None
    """None for an example."""
    measures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Scores:
    """How well an agent did on some examples or tasks, in the few metrics that every report gives."""

    examples: int
    loss_name: str
    loss: float
    score: float
    violations: int
    errors: int
    """Runs that returned nothing for another reason: an extern raised."""
    first_try_rate: float
    fallback_rate: float
    each: Sequence[float] = field(repr=False)
    """The loss of each rollout."""
    rollouts: Sequence[Rollout] = field(repr=False)

    @staticmethod
    def of(rollouts: Sequence[Rollout], each: Sequence[float], *, loss_name: str, loss: float, score: float) -> Scores:
        """Add the counts and rates of the rollouts to their losses."""
        counts = RolloutCounts.of_rollouts(rollouts)
        return Scores(
            examples=len(rollouts),
            loss_name=loss_name,
            loss=loss,
            score=score,
            violations=counts.violations,
            errors=counts.errors,
            first_try_rate=counts.first_try_rate,
            fallback_rate=counts.fallback_rate,
            each=each,
            rollouts=rollouts,
        )

    @property
    def trials(self) -> list[ExampleRollout]:
        """The rollouts, if they were on examples."""
        return [rollout for rollout in self.rollouts if isinstance(rollout, ExampleRollout)]

    def to_json(self) -> dict[str, Any]:
        return {
            "examples": self.examples,
            "loss_name": self.loss_name,
            "loss": self.loss,
            "score": self.score,
            "violations": self.violations,
            "errors": self.errors,
            "first_try_rate": self.first_try_rate,
            "fallback_rate": self.fallback_rate,
        }

    def __str__(self) -> str:
        errors = f", {self.errors} errors" if self.errors else ""
        return (
            f"{self.loss_name} loss {self.loss:.4g} on {self.examples} examples, {self.violations} violations{errors}, "
            f"first try {self.first_try_rate:.0%}, fallback {self.fallback_rate:.0%}"
        )


def mean_measures(measures: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each measure, over the episodes that have it.

    >>> mean_measures([{"cost": 1.0}, {"cost": 2.0, "turns": 4.0}])
    {'cost': 1.5, 'turns': 4.0}
    """
    values_by_name: dict[str, list[float]] = {}
    for of_episode in measures:
        for name, value in of_episode.items():
            values_by_name.setdefault(name, []).append(value)
    return {name: fmean(values) for name, values in values_by_name.items()}


def conforms(call: GuardCall, *, conversational: bool) -> bool:
    """Whether a guard's first sample kept the contract.

    In a conversation, a sample that was only put off for a repair, such as a look-up, conforms too.
    """
    return call.first_sample_passed or (conversational and only_repaired(call))


def only_repaired(call: GuardCall) -> bool:
    """Whether a guard's first sample was repaired, so that none was sent back to the model."""
    return call.repaired and len(call.samples) == 1
