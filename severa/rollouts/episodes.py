from collections.abc import Iterator, Mapping, Sequence

from severa.models.chat import Chat
from severa.rollouts.datasets import TaskDataset
from severa.rollouts.executor import run_on_threads
from severa.rollouts.records import EpisodeRollout
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.tasks.environments.interface import Environment, Task

Attempt = EpisodeRollout  # MOVED


def play_tasks(
    machine: Machine, models: Mapping[str, Model], environment: Environment, tasks: Sequence[Task]
) -> Iterator[tuple[int, Attempt]]:
    return enumerate(run_on_threads(TaskDataset(environment), machine, models, tasks))


def attempt_task(
    machine: Machine,
    models: Mapping[str, Model],
    environment: Environment,
    customer: Chat | None,
    max_steps: int,
    job: tuple[Task, int],
) -> Attempt:
    return TaskDataset(environment, customer=customer, max_steps=max_steps).run(machine, models, *job)
