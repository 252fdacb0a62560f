"""What an agent is trained on, examples or an environment's tasks, behind one face."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from severa.agents.agent import Agent
from severa.conversations.conversation import Conversation
from severa.learn.rl.credit import Stakes
from severa.models.chat import Chat
from severa.rollouts.datasets import example_losses
from severa.rollouts.records import ExampleRollout
from severa.rollouts.trials import run_trials
from severa.runtime.model import Model
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import GuardCall, GuardCounts
from severa.store import digest
from severa.tasks.environments.customers import ModelCustomer
from severa.tasks.environments.interface import SPLITS, Environment, Task
from severa.tasks.environments.play import Episode, play
from severa.tasks.examples import Example, Split
from severa.tasks.losses import loss_for


@dataclass(frozen=True)
class Move:
    """A guard call, and what came of the step that it was part of."""

    call: GuardCall
    critique: int = 0
    idle: bool = False
    """Whether it got nothing done, in an episode that did no better at a needed write than doing nothing."""


@dataclass(frozen=True)
class Outcome:
    score: float
    """As `severa eval` counts it."""
    credit: float
    """The score on a scale that starts at 0, and on which a perfect run is at 1."""
    moves: Sequence[Move]
    violations: int = 0
    error: str = ""
    stakes: Stakes | None = None
    measures: Mapping[str, float] = field(default_factory=dict)

    def counts(self, conversational: bool) -> dict[str, int]:
        """In a conversation, a sample that was only put off for a repair conforms."""
        calls = [move.call for move in self.moves]
        return {
            **vars(GuardCounts.of(calls)),
            "conforming": sum(
                call.first_sample_passed or (conversational and call.repaired and len(call.samples) == 1)
                for call in calls
            ),
            "reasoning_tokens": sum(sample.usage.reasoning_tokens for call in calls for sample in call.samples),
            "violations": self.violations,
            "errors": int(bool(self.error) and not self.violations),
        }


class Work(ABC):
    parts: Mapping[str, Sequence[Any]]
    """The items of `train`, `validation` and `test`."""
    conversational = False
    notes: Sequence[str] = ()
    """What every report of its scores must say."""

    @abstractmethod
    def run(self, item: Any, models: Mapping[str, Model]) -> Any:
        """One run of the guarded program."""

    @abstractmethod
    def judge(self, runs: Sequence[Any]) -> list[Outcome]: ...

    @abstractmethod
    def identity(self) -> str:
        """Changes when the items do."""

    def sample(self, part: str, size: int) -> list[Any]:
        """The same items whatever the seed, so that runs can be compared."""
        items = self.parts[part]
        return [items[place] for place in sorted(_order(len(items), 0, 0)[:size])]

    def draw(self, start: int, count: int, seed: int) -> list[Any]:
        """A stretch of an endless order of the training items."""
        return [nth(self.parts["train"], place, seed) for place in range(start, start + count)]


class Examples(Work):
    def __init__(self, agent: Agent, split: Split) -> None:
        self.machine, self.parts = agent.machine, split._asdict()
        self.loss = loss_for(agent.program, agent.folder)

    def run(self, item: Example, models: Mapping[str, Model]) -> ExampleRollout:
        [(_, trial)] = run_trials(self.machine, models, [item], workers=1)
        return trial

    def judge(self, runs: Sequence[ExampleRollout]) -> list[Outcome]:
        return [
            Outcome(
                self.loss.score(loss),
                0.0 if trial.outputs is None else 1 - loss / (1 if self.loss.counts_mistakes else 1 + abs(loss)),
                [Move(call) for call in trial.trace.calls],
                int(bool(trial.breaches)),
                trial.error,
            )
            for trial, loss in zip(runs, example_losses(self.machine, self.loss, runs), strict=True)
        ]

    def identity(self) -> str:
        return digest(dumps([[to_json([e.inputs, e.outputs, e.extras]) for e in part] for part in self.parts.values()]))


class Episodes(Work):
    conversational = True

    def __init__(
        self,
        agent: Agent,
        environment: Environment,
        max_steps: int,
        write_share: float,
        customer: Chat | None = None,
    ) -> None:
        self.machine, self.environment, self.max_steps = agent.machine, environment, max_steps
        self.parts = {split: environment.tasks(split) for split in SPLITS}
        self.customer, self.notes = customer, getattr(environment, "notes", ())
        self._writes = [task for task in self.parts["train"] if task.needs_write]
        self._others = [task for task in self.parts["train"] if not task.needs_write]
        natural = len(self._writes) / max(len(self.parts["train"]), 1)
        self.write_share = max(write_share, natural) if self._writes else 0.0
        self._baselines: dict[str, float] = {}

    def draw(self, start: int, count: int, seed: int) -> list[Task]:
        """Tasks that need a write are spread evenly, and make up at least their share."""
        drawn = []
        for place in range(start, start + count):
            others, then = (int(n * (1 - self.write_share) + 1e-9) for n in (place, place + 1))
            drawn.append(nth(self._others, others, seed) if then > others else nth(self._writes, place - others, seed))
        return drawn

    def run(self, item: Task, models: Mapping[str, Model]) -> tuple[Task, Episode]:
        conversation = Conversation(self.machine, models)
        customer = ModelCustomer(self.customer, item.scenario) if self.customer else None
        return item, play(conversation, self.environment.start(item), customer, max_steps=self.max_steps)

    def judge(self, runs: Sequence[tuple[Task, Episode]]) -> list[Outcome]:
        return [self._outcome(task, episode) for task, episode in runs]

    def identity(self) -> str:
        return digest(repr([self.environment.name, [[task.id for task in part] for part in self.parts.values()]]))

    def _outcome(self, task: Task, episode: Episode) -> Outcome:
        if task.id not in self._baselines:
            self._baselines[task.id] = float(self.environment.start(task).score([]))
        baseline = self._baselines[task.id]
        in_vain = task.needs_write and episode.score <= baseline
        moves, made = [], set()
        for exchange in episode.turns:
            move, reply = exchange.turn.move, exchange.reply
            idle = in_vain and (isinstance(move, str) or move in made or reply.error or reply.done)
            moves += [Move(call, reply.critique, idle and not call.repaired) for call in exchange.turn.trace.calls]
            made.add(move)
        credit, error = 0.0 if in_vain else episode.score, str(episode.error or "")
        violations = int(bool(episode.breaches))
        return Outcome(
            episode.score, credit, moves, violations, error, Stakes(task.needs_write, baseline), episode.measures
        )


def nth(items: Sequence[Any], place: int, seed: int) -> Any:
    """Each pass over the items has an order of its own."""
    return items[_order(len(items), seed, place // len(items))[place % len(items)]]


@lru_cache(maxsize=4)
def _order(size: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed} {epoch}").sample(range(size), size)
