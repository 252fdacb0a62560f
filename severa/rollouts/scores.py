import math
from collections.abc import Mapping, Sequence
from typing import Any

from severa.rollouts.datasets import ExampleDataset, TaskDataset
from severa.rollouts.executor import run_on_threads
from severa.rollouts.metrics import Scores as Scores  # MOVED
from severa.rollouts.records import EpisodeRollout
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

_SECONDS_A_RUN = 30.0
_MOST_EXAMPLES = 20_000


def measure_tasks(
    machine: Machine, models: Mapping[str, Model], environment: Environment, tasks: Sequence[Task], workers: int = 1
) -> Scores:
    dataset = TaskDataset(environment)
    return dataset.scores(machine, run_on_threads(dataset, machine, models, tasks, workers))


def attempt_scores(attempts: Sequence[EpisodeRollout]) -> Scores:
    unused: Any = None
    return TaskDataset(unused).scores(unused, attempts)


def sampled(examples: Sequence[Example]) -> Sequence[Example]:
    """The examples on which a search takes a score: all of them, or an even sample of very many."""
    return examples[:: max(1, math.ceil(len(examples) / _MOST_EXAMPLES))]


def measure(
    machine: Machine, models: Mapping[str, Model], examples: Sequence[Example], loss: Loss, workers: int = 1
) -> Scores:
    dataset = ExampleDataset(loss, seconds=_SECONDS_A_RUN)
    return dataset.scores(machine, run_on_threads(dataset, machine, models, examples, workers))
