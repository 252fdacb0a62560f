"""`open_pool`: runs a loaded agent on examples or tasks, on threads or on Ray.

docs/guide/evaluation.md shows its use.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from severa.agents.agent import Agent
from severa.progress import Progress, reporting
from severa.rollouts.datasets import CustomerSource, ExampleDataset, TaskDataset
from severa.rollouts.executor import Executor, open_executor
from severa.rollouts.records import EpisodeRollout, ExampleRollout
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.environments.play import MAX_STEPS
from severa.tasks.environments.registry import Origin
from severa.tasks.examples import Example


class RolloutPool:
    """An executor that takes examples and tasks directly, with no dataset.

    Each method yields positions and rollouts as they end. A `ModelError` stops it, once those under way are out.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    @property
    def resumed(self) -> int:
        """How many rollouts came from a journal."""
        return self._executor.resumed

    def trials(
        self, agent: Agent, examples: Sequence[Example], *, unguarded: bool = False, seconds: float = math.inf
    ) -> Iterator[tuple[int, ExampleRollout]]:
        """Call the agent on each example. If a run may compute for only `seconds`, a `LimitError` stops it too."""
        return self._executor.run(agent, ExampleDataset(seconds=seconds), examples, unguarded=unguarded)

    def episodes(
        self,
        agent: Agent,
        environment: Environment,
        tasks: Sequence[Task],
        *,
        trials: int = 1,
        customer: CustomerSource | None = None,
        max_steps: int = MAX_STEPS,
        unguarded: bool = False,
        origin: Origin | None = None,
    ) -> Iterator[tuple[int, EpisodeRollout]]:
        """Play `trials` episodes of each task. With no `customer` model, the scripted one speaks.

        A journal needs the environment's `origin`, to notice a change in its files, and with it a worker can open the
        environment anew. One from `open_environment` knows its own.
        """
        dataset = TaskDataset(environment, customer_source=customer, max_steps=max_steps, origin=origin)
        return self._executor.run(agent, dataset, tasks, trials=trials, unguarded=unguarded)


@contextmanager
def open_pool(
    ray: str | None = None,
    *,
    workers: int | None = None,
    journals: Path | None = None,
    restart: bool = False,
    progress: Progress | None = None,
) -> Iterator[RolloutPool]:
    """Threads on this machine, or the Ray cluster at the address `ray`. `workers` runs are under way at once.

    Finished runs are kept in the folder `journals` until the block ends well. If it does not, the same work goes on
    from them next time, unless it is to `restart`. `progress` is told of that, and of lost workers.
    """
    with reporting(progress), open_executor(ray, workers=workers, journals=journals, restart=restart) as executor:
        yield RolloutPool(executor)
