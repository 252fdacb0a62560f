"""What an agent is run on, behind one interface: the examples of a data file, or the tasks of an environment."""

from __future__ import annotations

import math
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from statistics import fmean
from typing import Any, ClassVar, Generic, Self, TypeVar

from severa.agents.agent import Agent
from severa.conversations.conversation import Conversation
from severa.errors import ContractError, ExternError, LimitError
from severa.models.chat import Chat
from severa.models.registry import open_chat
from severa.rollouts.metrics import Grade, RolloutCounts, Scores, TaskBaseline
from severa.rollouts.records import EpisodeRollout, ExampleRollout, Rollout
from severa.rollouts.unguarded import UnguardedMachine
from severa.runtime.machine import Machine
from severa.runtime.model import Model
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import Trace
from severa.store import digest
from severa.tasks.environments.customers import ModelCustomer
from severa.tasks.environments.draws import redrawn
from severa.tasks.environments.interface import SPLITS, Environment, Task
from severa.tasks.environments.play import MAX_STEPS, play
from severa.tasks.environments.registry import Origin, origin_of
from severa.tasks.examples import Example, Split
from severa.tasks.losses import Loss, loss_for

ItemT = TypeVar("ItemT", bound=Example | Task)
RolloutT = TypeVar("RolloutT", bound=Rollout)
T = TypeVar("T")

CustomerSource = str | Callable[[str], str]
"""The MODEL that plays an environment's customer, or a callable from a prompt to a reply."""


class Dataset(ABC, Generic[ItemT, RolloutT]):
    """Items of one kind, with the way to run an agent on one and to score what it did.

    It holds no agent, so one dataset serves every candidate of a search and every step of training.
    """

    noun: ClassVar[str]
    """What messages call its items."""
    conversational: ClassVar[bool]
    """Whether a run is a conversation of many steps."""
    splits: Mapping[str, Sequence[ItemT]]
    """The items of `train`, `validation` and `test`. Only training needs them: `run` takes any item of the kind."""

    @abstractmethod
    def run(self, machine: Machine, models: Mapping[str, Model], item: ItemT, trial: int = 0) -> RolloutT:
        """Run the agent once, in this thread. Each `trial` of an item draws samples of its own.

        An error of the run is kept in the rollout. A `ModelError` is raised, since it would end every other run too.
        """

    @abstractmethod
    def scores(self, machine: Machine, rollouts: Sequence[RolloutT]) -> Scores:
        """The loss of each of one or more rollouts, and the metrics of them all."""

    @abstractmethod
    def grade(self, machine: Machine, rollouts: Sequence[RolloutT]) -> list[Grade]:
        """The score and the reward of each rollout. A loss such as nmse depends on the whole batch."""

    @abstractmethod
    def identity(self) -> str:
        """A digest that changes when the items of the splits do."""

    @abstractmethod
    def describe(self, item: ItemT, trial: int) -> str:
        """All of an item that has a say in its rollout. Journals store a digest of it, so it must not change."""

    @property
    def notes(self) -> Sequence[str]:
        """What every report of its scores must say."""
        return ()

    def for_agent(self, agent: Agent) -> Self:
        """The same dataset, with any model of its own opened under the agent's meter, cache and seed."""
        return self

    def sample_positions(self, split: str, size: int) -> list[int]:
        """At most `size` positions in a split. They are the same whatever the seed, so that runs can be compared."""
        shuffled = _shuffled_positions(len(self.splits[split]), seed=0, epoch=0)
        return sorted(shuffled[:size])

    def draw_positions(self, start: int, count: int, seed: int) -> list[int]:
        """A stretch of an endless order of the positions in the training split."""
        positions = range(len(self.splits["train"]))
        return [nth(positions, place, seed) for place in range(start, start + count)]

    def sample(self, split: str, size: int) -> list[ItemT]:
        """The items at `sample_positions`."""
        return [self.splits[split][position] for position in self.sample_positions(split, size)]

    def draw(self, start: int, count: int, seed: int) -> list[ItemT]:
        """The items at `draw_positions`."""
        return [self.splits["train"][position] for position in self.draw_positions(start, count, seed)]


AnyDataset = Dataset[Any, Any]


@dataclass(frozen=True)
class ExampleDataset(Dataset[Example, ExampleRollout]):
    """Examples, on each of which the agent is called once."""

    noun = "examples"
    conversational = False

    loss: Loss | None = None
    """Without one, the agent can be run but not scored."""
    splits: Mapping[str, Sequence[Example]] = field(default_factory=dict, repr=False)
    seconds: float = math.inf
    """How long a run may compute. With a limit, any `LimitError` is raised: other runs would take as long to fail."""

    @staticmethod
    def of(agent: Agent, split: Split) -> ExampleDataset:
        """The parts of an agent's data, scored by its spec's loss."""
        return ExampleDataset(loss_for(agent.program, agent.folder), split._asdict())

    def run(self, machine: Machine, models: Mapping[str, Model], item: Example, trial: int = 0) -> ExampleRollout:
        if trial:
            models = redrawn(models, trial)
        started = time.perf_counter()
        try:
            run = machine.run(item.inputs, models, seconds=self.seconds)
        except (ContractError, ExternError, LimitError) as error:
            if isinstance(error, LimitError) and self.seconds < math.inf:
                raise
            broken = (error.clause or "(undefined)",) if isinstance(error, ContractError) else ()
            seconds = time.perf_counter() - started
            return ExampleRollout(item, None, error.trace or Trace(), seconds, breaches=broken, error=str(error))
        seconds = time.perf_counter() - started
        # A guarded machine has raised any breach. An unguarded one is asked now, outside the time of the run.
        breaches = machine.breaches(item.inputs, run.outputs) if isinstance(machine, UnguardedMachine) else []
        return ExampleRollout(item, run.outputs, run.trace, seconds, breaches=tuple(breaches))

    def scores(self, machine: Machine, rollouts: Sequence[ExampleRollout]) -> Scores:
        assert self.loss is not None
        losses = example_losses(machine, self.loss, rollouts)
        mean = fmean(losses)
        return Scores.of(rollouts, losses, loss_name=self.loss.name, loss=mean, score=self.loss.score(mean))

    def grade(self, machine: Machine, rollouts: Sequence[ExampleRollout]) -> list[Grade]:
        assert self.loss is not None
        grades = []
        for rollout, loss in zip(rollouts, example_losses(machine, self.loss, rollouts), strict=True):
            if rollout.outputs is None:
                reward = 0.0
            elif self.loss.counts_mistakes:
                reward = 1 - loss
            else:
                reward = 1 - loss / (1 + abs(loss))  # such a loss has no bound, and a reward needs one
            grades.append(Grade(self.loss.score(loss), reward, RolloutCounts.of_rollouts([rollout])))
        return grades

    def identity(self) -> str:
        def rows(examples: Sequence[Example]) -> list[object]:
            return [to_json([example.inputs, example.outputs, example.extras]) for example in examples]

        return digest(dumps([rows(examples) for examples in self.splits.values()]))

    def describe(self, item: Example, trial: int) -> str:
        return dumps(to_json(item.inputs))


@dataclass
class TaskDataset(Dataset[Task, EpisodeRollout]):
    """The tasks of an environment, on each of which the agent plays an episode."""

    noun = "tasks"
    conversational = True

    environment: Environment
    splits: Mapping[str, Sequence[Task]] = field(default_factory=dict, repr=False)
    customer: Chat | None = None
    """The model that plays the customer. Without one, the environment's scripted customer speaks."""
    customer_source: CustomerSource | None = None
    """What that model is opened from. An executor needs it, to know the model again and to open it on a worker."""
    max_steps: int = MAX_STEPS
    write_share: float = 0.0
    """The share of drawn tasks that need a write. It is raised to their share of the training split."""
    origin: Origin | None = None
    """What the environment was opened from. One from `open_environment` knows its own.

    A journal needs it to notice a change in the environment's files, and with it a worker can open the environment.
    """

    def __post_init__(self) -> None:
        self.origin = self.origin or origin_of(self.environment)
        train = self.splits.get("train", ())
        self._with_writes = [position for position, task in enumerate(train) if task.needs_write]
        self._without_writes = [position for position, task in enumerate(train) if not task.needs_write]
        if self._with_writes:
            self.write_share = max(self.write_share, len(self._with_writes) / len(train))
        else:
            self.write_share = 0.0
        self._baselines: dict[str, float] = {}

    @staticmethod
    def of(
        environment: Environment,
        *,
        customer: Chat | None = None,
        customer_source: CustomerSource | None = None,
        max_steps: int = MAX_STEPS,
        write_share: float = 0.0,
    ) -> TaskDataset:
        """All three splits of an environment."""
        splits: dict[str, Sequence[Task]] = {split: environment.tasks(split) for split in SPLITS}
        return TaskDataset(environment, splits, customer, customer_source, max_steps, write_share)

    @property
    def notes(self) -> Sequence[str]:
        return getattr(self.environment, "notes", ())

    def for_agent(self, agent: Agent) -> Self:
        if not self.customer_source:
            return self
        return replace(self, customer=open_chat(self.customer_source, agent.folder, agent.options))

    def run(self, machine: Machine, models: Mapping[str, Model], item: Task, trial: int = 0) -> EpisodeRollout:
        if trial:
            models = redrawn(models, trial)
        episode = play(
            Conversation(machine, models),
            self.environment.start(item),
            ModelCustomer(self.customer, item.scenario, trial) if self.customer else None,
            max_steps=self.max_steps,
            audit=isinstance(machine, UnguardedMachine),
        )
        return EpisodeRollout(item, trial, episode, self._baseline(item))

    def scores(self, machine: Machine, rollouts: Sequence[EpisodeRollout]) -> Scores:
        """An episode's loss is what its score lacks of 1."""
        score = fmean(rollout.episode.score for rollout in rollouts)
        losses = [1 - rollout.episode.score for rollout in rollouts]
        return Scores.of(rollouts, losses, loss_name="task", loss=1 - score, score=score)

    def grade(self, machine: Machine, rollouts: Sequence[EpisodeRollout]) -> list[Grade]:
        """An episode that was in vain earns nothing, so that refusing every task does not pay."""
        return [
            Grade(
                score=rollout.episode.score,
                reward=0.0 if rollout.in_vain else rollout.episode.score,
                counts=RolloutCounts.of_rollouts([rollout], calls=[step.call for step in rollout.steps]),
                baseline=TaskBaseline(rollout.task.needs_write, rollout.baseline),
                measures=rollout.measures,
            )
            for rollout in rollouts
        ]

    def identity(self) -> str:
        ids = [[task.id for task in tasks] for tasks in self.splits.values()]
        return digest(repr([self.environment.name, ids]))

    def describe(self, item: Task, trial: int) -> str:
        return repr((item, trial))

    def draw_positions(self, start: int, count: int, seed: int) -> list[int]:
        """Tasks that need a write are spread evenly, and make up `write_share` of those drawn."""

        def without_writes_among_first(drawn: int) -> int:
            return int(drawn * (1 - self.write_share) + 1e-9)  # a product that should be whole may round down

        # As in Bresenham's line algorithm, a task without writes is due whenever their running quota gains a whole one.
        # Each kind of task has its own endless order, so any stretch can be drawn without those before it.
        positions = []
        for place in range(start, start + count):
            earlier = without_writes_among_first(place)
            if without_writes_among_first(place + 1) > earlier:
                positions.append(nth(self._without_writes, earlier, seed))
            else:
                positions.append(nth(self._with_writes, place - earlier, seed))
        return positions

    def _baseline(self, task: Task) -> float:
        """The score for saying and doing nothing. It is kept, since a fresh world may be a copy of a database."""
        if task.id not in self._baselines:
            self._baselines[task.id] = float(self.environment.start(task).score([]))
        return self._baselines[task.id]


RunItem = Callable[[Any, int], Rollout]
"""Makes one run, given the item and the number of its trial."""


@dataclass(frozen=True)
class RolloutJob:
    """An agent, with its guards or without, and the dataset that it is run on: all that a run needs but its item."""

    agent: Agent
    dataset: AnyDataset
    unguarded: bool = False

    def bind(self) -> RunItem:
        """The function that makes this job's runs in this process."""
        agent = self.agent
        machine = UnguardedMachine(agent.program, agent.folder) if self.unguarded else agent.machine
        return partial(self.dataset.for_agent(agent).run, machine, agent.models)


def example_losses(machine: Machine, loss: Loss, rollouts: Sequence[ExampleRollout]) -> list[float]:
    """The loss of each rollout.

    One with no output counts as a mistake or, for a loss with degrees, as if it gave its types' defaults.
    """
    defaults = _default_outputs(machine) if any(rollout.outputs is None for rollout in rollouts) else {}
    examples = [rollout.example for rollout in rollouts]
    outputs = [rollout.outputs or defaults for rollout in rollouts]
    losses = loss.each(examples, outputs)
    if not loss.counts_mistakes:
        return losses
    # Even where the default happens to be the right answer.
    return [1.0 if rollout.outputs is None else value for rollout, value in zip(rollouts, losses, strict=True)]


def nth(items: Sequence[T], place: int, seed: int) -> T:
    """The item at a place in an endless order of the items, in which each epoch is shuffled anew."""
    epoch, offset = divmod(place, len(items))
    return items[_shuffled_positions(len(items), seed=seed, epoch=epoch)[offset]]


def _default_outputs(machine: Machine) -> dict[str, object]:
    """The default value of each of the agent's results, or None where its type has none."""
    outputs: dict[str, object] = {}
    for result in machine.method().results:
        default = machine.program.default(result.type)
        outputs[result.name] = machine.evaluator(default, {})({}) if default else None
    return outputs


@lru_cache(maxsize=4)
def _shuffled_positions(size: int, *, seed: int, epoch: int) -> list[int]:
    """One epoch's order. It is cached, since `nth` asks for it once for each item, and so must not be changed."""
    return random.Random(f"{seed} {epoch}").sample(range(size), size)
