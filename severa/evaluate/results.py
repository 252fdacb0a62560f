"""What an evaluation returns: its metrics, its rollouts, and the sections that other features have added."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self

from severa.evaluate.summary import episode_summary, example_summary
from severa.models.meter import Meter
from severa.rollouts.datasets import RolloutT
from severa.rollouts.records import EpisodeRollout, ExampleRollout
from severa.rollouts.sections import ReportSection
from severa.runtime.public import to_json


@dataclass(frozen=True, kw_only=True)
class EvaluationResult(ABC, Generic[RolloutT]):
    """The result of `severa eval`: an `Evaluation` on examples, or `TaskScores` in an environment."""

    figures: dict[str, Any]
    """The metrics, as `--json` prints them."""
    rollouts: Sequence[RolloutT]
    confidence: ReportSection | None = None
    first_errors: ReportSection | None = None

    @property
    def exit_status(self) -> int:
        """1 if a guarded agent broke a contract, or if every run ended in an error."""
        broke_contract = self.figures["violations"] > 0 and not self.figures["unguarded"]
        all_failed = self.figures["errors"] == len(self.rollouts)
        return 1 if broke_contract or all_failed else 0

    def completed(self, first_errors: ReportSection, meter: Meter, resumed: int) -> Self:
        """This result with what is known only at the end: the first errors, and the cost with the judge's included."""
        figures = self.figures | {
            "first_errors": first_errors.to_json(),
            "calls": meter.calls,
            "cached": meter.cached,
            "resumed": resumed,
        }
        return replace(self, figures=figures, first_errors=first_errors)

    def to_json(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> list[dict[str, Any]]:
        """What happened in each run, as `--trace` writes it."""
        rows = self._own_rows()
        for section in self._sections():
            rows = section.added_to(rows)
        return rows

    def __str__(self) -> str:
        lines = [self._summary()]
        for section in self._sections():
            lines += section.lines()
        return "\n".join(lines)

    def _sections(self) -> list[ReportSection]:
        return [section for section in (self.confidence, self.first_errors) if section is not None]

    @abstractmethod
    def _own_rows(self) -> list[dict[str, Any]]:
        """The rows of `--trace`, before any section has added to them."""

    @abstractmethod
    def _summary(self) -> str:
        """The text of the report, without the sections."""


@dataclass(frozen=True, kw_only=True)
class Evaluation(EvaluationResult[ExampleRollout]):
    """How an agent did on some examples."""

    losses: Sequence[float]
    """One for each rollout, or none if the data has no expected results."""
    counts_mistakes: bool = False
    """Whether each loss is 0 for a right answer and 1 for a wrong one."""

    @property
    def trials(self) -> Sequence[ExampleRollout]:
        """The rollouts, by the name that `RolloutPool.trials` gives them."""
        return self.rollouts

    def _own_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "line": rollout.example.line,
                "inputs": to_json(rollout.example.inputs),
                "expected": to_json(rollout.example.outputs),
                "outputs": to_json(rollout.outputs),
                "loss": self.losses[position] if self.losses else None,
                "violated": list(rollout.breaches),
                "error": rollout.error,
                "trace": rollout.trace.to_json(),
            }
            for position, rollout in enumerate(self.rollouts)
        ]

    def _summary(self) -> str:
        return example_summary(self.figures)


@dataclass(frozen=True, kw_only=True)
class TaskScores(EvaluationResult[EpisodeRollout]):
    """How an agent did on the tasks of an environment."""

    @property
    def score(self) -> float:
        """The mean over the tasks of the mean of their trials."""
        return float(self.figures["score"])

    @property
    def attempts(self) -> Sequence[EpisodeRollout]:
        """The rollouts, each an attempt at a task."""
        return self.rollouts

    def _own_rows(self) -> list[dict[str, Any]]:
        return [rollout.to_json() for rollout in self.rollouts]

    def _summary(self) -> str:
        return episode_summary(self.figures)
