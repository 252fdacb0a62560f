"""The one seam through which an agent's examples and episodes run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.evaluate.episodes import Attempt, repeated
from severa.evaluate.trials import Trial, choose_workers
from severa.evaluate.work import CustomerSource, Episodes, Trials, Work
from severa.evaluate.workers import concurrently
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.environments.play import MAX_STEPS
from severa.tasks.examples import Example

_STEPS_AN_EPISODE = 10


class Pool:
    """Each method yields positions and results as they end. A `ModelError` stops it, once those under way are out."""

    def __init__(self, workers: int | None) -> None:
        self._workers = workers

    def trials(
        self, agent: Agent, examples: Sequence[Example], *, unguarded: bool = False, seconds: float = math.inf
    ) -> Iterator[tuple[int, Trial]]:
        """If a run may compute for only `seconds`, a `LimitError` stops it too."""
        return self._run(agent, Trials(unguarded, seconds), examples, agent.meter.max_calls)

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
    ) -> Iterator[tuple[int, Attempt]]:
        """With no `customer` model, the scripted one speaks."""
        work, calls = Episodes(unguarded, environment, customer, max_steps), agent.meter.max_calls
        return self._run(agent, work, repeated(tasks, trials), calls and calls // _STEPS_AN_EPISODE)

    def _run(self, agent: Agent, work: Work, items: Sequence[Any], max_calls: int | None) -> Iterator[tuple[int, Any]]:
        do: Callable[[Any], Any] = work.bind(agent)
        return concurrently(do, items, choose_workers(agent.program, self._workers, max_calls))


@contextmanager
def open_pool(
    ray: str | None = None,
    *,
    workers: int | None = None,
    journals: Path | None = None,
    restart: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> Iterator[Pool]:
    """Threads on this machine, or the Ray cluster at the address `ray`. `workers` runs are under way at once."""
    yield Pool(workers)
