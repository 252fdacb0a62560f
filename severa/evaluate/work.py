"""The two kinds of work that a pool does. Each is plain settings, so that it can be sent to another machine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from severa.agents.agent import Agent
from severa.evaluate.episodes import Attempt, attempt_task
from severa.evaluate.trials import Trial, run_trial
from severa.evaluate.unguarded import UnguardedMachine
from severa.models.registry import open_chat
from severa.runtime.machine import Machine
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.examples import Example

CustomerSource = str | Callable[[str], str]


@dataclass(frozen=True)
class Trials:
    unguarded: bool
    seconds: float

    def bind(self, agent: Agent) -> Callable[[Example], Trial]:
        return partial(run_trial, machine_of(agent, self.unguarded), agent.models, self.seconds)


@dataclass(frozen=True)
class Episodes:
    unguarded: bool
    environment: Environment
    customer: CustomerSource | None
    max_steps: int

    def bind(self, agent: Agent) -> Callable[[tuple[Task, int]], Attempt]:
        chat = open_chat(self.customer, agent.folder, agent.options) if self.customer else None
        machine = machine_of(agent, self.unguarded)
        return partial(attempt_task, machine, agent.models, self.environment, chat, self.max_steps)


Work = Trials | Episodes


def machine_of(agent: Agent, unguarded: bool) -> Machine:
    return UnguardedMachine(agent.program, agent.folder) if unguarded else agent.machine
