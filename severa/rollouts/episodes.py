"""Plays an agent on the tasks of an environment."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from severa.conversations.conversation import Conversation
from severa.models.chat import Chat
from severa.rollouts.unguarded import UnguardedMachine
from severa.rollouts.workers import concurrently
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.runtime.public import to_json
from severa.runtime.trace import GuardCall
from severa.tasks.environments.customers import ModelCustomer
from severa.tasks.environments.draws import redrawn
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.environments.play import MAX_STEPS, Episode, play

EPISODE_FORMAT = 1


@dataclass(frozen=True)
class Attempt:
    task: Task
    trial: int
    episode: Episode
    baseline: float
    """The task's score for an agent that says and does nothing."""

    @property
    def calls(self) -> list[GuardCall]:
        return [call for trace in self.episode.traces for call in trace.calls]

    def to_json(self) -> dict[str, Any]:
        """A conversation that `severa replay` reads, with the samples behind each step."""
        episode = self.episode
        return {
            "format": EPISODE_FORMAT,
            "id": f"{self.task.id}/{self.trial}",
            "task_id": self.task.id,
            "trial": self.trial,
            "needs_write": self.task.needs_write,
            "factors": dict(self.task.factors),
            "score": episode.score,
            "measures": dict(episode.measures),
            "ended": episode.ended,
            "error": str(episode.error or ""),
            "violated": episode.breaches,
            "messages": episode.messages(),
            "steps": [[_without_history(call) for call in trace.calls] for trace in episode.traces],
        }


def play_tasks(
    machine: Machine,
    models: Mapping[str, Model],
    environment: Environment,
    tasks: Sequence[Task],
    *,
    trials: int = 1,
    customer: Chat | None = None,
    workers: int = 1,
    max_steps: int = MAX_STEPS,
) -> Iterator[tuple[int, Attempt]]:
    """Yields each attempt with its position as it ends. With no `customer` model, the scripted one speaks."""
    attempt = partial(attempt_task, machine, models, environment, customer, max_steps)
    return concurrently(attempt, repeated(tasks, trials), workers)


def repeated(tasks: Sequence[Task], trials: int) -> list[tuple[Task, int]]:
    return [(task, trial) for task in tasks for trial in range(trials)]


def attempt_task(
    machine: Machine,
    models: Mapping[str, Model],
    environment: Environment,
    customer: Chat | None,
    max_steps: int,
    job: tuple[Task, int],
) -> Attempt:
    task, trial = job
    episode = play(
        Conversation(machine, redrawn(models, trial)),
        environment.start(task),
        ModelCustomer(customer, task.scenario, trial) if customer else None,
        max_steps=max_steps,
        audit=isinstance(machine, UnguardedMachine),
    )
    return Attempt(task, trial, episode, float(environment.start(task).score([])))


def _without_history(call: GuardCall) -> dict[str, Any]:
    """Each call is given the whole conversation so far, which would make a log quadratic."""
    samples = [sample.to_json() for sample in call.samples]
    outcome = {"fell_back": call.fell_back, "repaired": call.repaired, "output": to_json(call.output)}
    if call.confidence is not None or call.abstained:
        outcome |= {"confidence": call.confidence, "abstained": call.abstained, "withheld": to_json(call.withheld)}
    return {"site": call.site, "samples": samples, **outcome}
