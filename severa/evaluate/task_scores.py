"""How well an agent did on the tasks of an environment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from severa.errors import UsageError
from severa.evaluate.factors import factor_figures
from severa.evaluate.summary import episode_summary
from severa.first_error.reports import FirstErrors
from severa.models.chat import Chat
from severa.rollouts.datasets import TaskDataset
from severa.rollouts.episode_figures import episode_figures
from severa.rollouts.episodes import Attempt
from severa.rollouts.executor import run_on_threads
from severa.rollouts.unguarded import UnguardedMachine
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.environments.play import MAX_STEPS


@dataclass(frozen=True)
class TaskScores:
    figures: dict[str, Any]
    attempts: Sequence[Attempt]
    first_errors: FirstErrors | None = None

    @property
    def score(self) -> float:
        return float(self.figures["score"])

    @property
    def exit_status(self) -> int:
        """1 if a guarded agent broke a contract, or if every episode ended in an error."""
        broke = self.figures["violations"] and not self.figures["unguarded"]
        return int(bool(broke) or self.figures["errors"] == len(self.attempts))

    def to_json(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> list[dict[str, Any]]:
        rows = [attempt.to_json() for attempt in self.attempts]
        return self.first_errors.added_to(rows) if self.first_errors else rows

    def __str__(self) -> str:
        return "\n".join([episode_summary(self.figures), *(self.first_errors.lines() if self.first_errors else ())])


def score_tasks(
    machine: Machine,
    models: Mapping[str, Model],
    environment: Environment,
    tasks: Sequence[Task],
    *,
    trials: int = 1,
    customer: Chat | None = None,
    workers: int = 1,
    max_steps: int = MAX_STEPS,
) -> TaskScores:
    """A `ModelError` stops it; any other error in an episode ends only that, with a score of 0."""
    if not tasks or trials < 1:
        raise UsageError("there must be at least one task and one trial")
    played = run_on_threads(
        TaskDataset(environment, customer=customer, max_steps=max_steps), machine, models, tasks, workers, trials=trials
    )
    return scored(machine, environment, played, scripted=customer is None)


def scored(machine: Machine, environment: Environment, attempts: Sequence[Attempt], *, scripted: bool) -> TaskScores:
    notes = [*getattr(environment, "notes", ())]
    if scripted:
        notes.append("the customer is scripted, so scores cannot be compared with those from a model or a person")
    about = {
        "agent": machine.method().name,
        "environment": environment.name,
        "unguarded": isinstance(machine, UnguardedMachine),
        "notes": notes,
    }
    factors = factor_figures(environment, attempts)
    return TaskScores({**about, **episode_figures(attempts), "factors": factors}, attempts)
