"""A rollout job: everything that a run needs beside its item. It is what an executor hands to its backend."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from severa.agents.agent import Agent
from severa.rollouts.datasets import AnyDataset
from severa.rollouts.records import Rollout
from severa.rollouts.unguarded import UnguardedMachine

RunItem = Callable[[Any, int], Rollout]
"""Makes one run, given the item and the number of its trial."""


@dataclass(frozen=True)
class RolloutJob:
    """An agent, with its guards or without, and the dataset that it is run on."""

    agent: Agent
    dataset: AnyDataset
    unguarded: bool = False

    def bind(self) -> RunItem:
        """The function that makes this job's runs in this process."""
        agent = self.agent
        machine = UnguardedMachine(agent.program, agent.folder) if self.unguarded else agent.machine
        return partial(self.dataset.for_agent(agent).run, machine, agent.models)
