"""The two kinds of work that a pool does. Each is plain settings, so that it can be sent to another machine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from severa.agents.agent import Agent
from severa.models.registry import open_chat
from severa.rollouts.episodes import Attempt, attempt_task
from severa.rollouts.trials import Trial, run_trial
from severa.rollouts.unguarded import UnguardedMachine
from severa.runtime.machine import Machine
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.environments.registry import Origin, open_environment
from severa.tasks.examples import Example

__all__ = ["CustomerSource", "Episodes", "Origin", "Trials", "Work", "machine_of", "may_be_mended"]

CustomerSource = str | Callable[[str], str]


@dataclass(frozen=True)
class Trials:
    unguarded: bool
    seconds: float

    def bind(self, agent: Agent) -> Callable[[Example], Trial]:
        return partial(run_trial, machine_of(agent, self.unguarded), agent.models, self.seconds)

    @staticmethod
    def known(example: Example) -> list[object]:
        """The objects of an item that its result holds too."""
        return [example]

    @staticmethod
    def describe(example: Example) -> str:
        """All of an item that has a say in its result."""
        return dumps(to_json(example.inputs))

    @staticmethod
    def name(example: Example) -> str:
        return f"line {example.line}"

    @staticmethod
    def fault(trial: Trial) -> str:
        """The error that ended a run, unless it is a breach of the contract."""
        return "" if trial.breaches else trial.error


@dataclass(frozen=True)
class Episodes:
    unguarded: bool
    environment: Environment | Origin
    customer: CustomerSource | None
    max_steps: int
    origin: Origin | None

    def bind(self, agent: Agent) -> Callable[[tuple[Task, int]], Attempt]:
        environment = self.environment
        if isinstance(environment, Origin):
            environment = open_environment(environment.name, agent.folder, environment.data)
        chat = open_chat(self.customer, agent.folder, agent.options) if self.customer else None
        machine = machine_of(agent, self.unguarded)
        return partial(attempt_task, machine, agent.models, environment, chat, self.max_steps)

    @staticmethod
    def known(job: tuple[Task, int]) -> list[object]:
        return [job[0]]

    @staticmethod
    def describe(job: tuple[Task, int]) -> str:
        return repr(job)

    @staticmethod
    def name(job: tuple[Task, int]) -> str:
        return f"task {job[0].id}"

    @staticmethod
    def fault(attempt: Attempt) -> str:
        return "" if attempt.episode.breaches else str(attempt.episode.error or "")


Work = Trials | Episodes


def may_be_mended(result: Trial | Attempt) -> bool:
    """Whether a run met an error, or a model that was out of reach, so that it might go otherwise later."""
    if isinstance(result, Trial):
        fault, calls = Trials.fault(result), result.trace.calls
    else:
        fault, calls = Episodes.fault(result), result.calls
    lost = (all(one.clause == FAILED and not one.text for one in call.samples) for call in calls if call.samples)
    return bool(fault) or any(lost)


def machine_of(agent: Agent, unguarded: bool) -> Machine:
    return UnguardedMachine(agent.program, agent.folder) if unguarded else agent.machine
