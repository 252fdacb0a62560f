"""The one seam through which an agent's examples and episodes run: on threads, or on a Ray cluster."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol

from severa.agents.agent import Agent
from severa.rollouts.episodes import Attempt, repeated
from severa.rollouts.identity import fingerprint
from severa.rollouts.journal import Journal, Journals
from severa.rollouts.trials import Trial, choose_workers
from severa.rollouts.work import CustomerSource, Episodes, Origin, Trials, Work, may_be_mended
from severa.rollouts.workers import concurrently
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.environments.play import MAX_STEPS
from severa.tasks.environments.registry import origin_of
from severa.tasks.examples import Example

Progress = Callable[[str], None]

_STEPS_AN_EPISODE = 10
_NOT_WORTH_KEEPING_SECONDS = 0.002


class Runner(Protocol):
    def prepare(self, agent: Agent, work: Work, workers: int, scalable: bool) -> tuple[Callable[[Any], Any], int]:
        """What gives an item's result, and how many threads may call it. If `scalable`, `workers` is for a process."""


class _Threads:
    def prepare(self, agent: Agent, work: Work, workers: int, scalable: bool) -> tuple[Callable[[Any], Any], int]:
        return work.bind(agent), workers


class Pool:
    """Each method yields positions and results as they end. A `ModelError` stops it, once those under way are out."""

    def __init__(self, runner: Runner, workers: int | None, journals: Journals | None, progress: Progress) -> None:
        self._runner, self._workers, self._journals, self._progress = runner, workers, journals, progress
        self.resumed = 0
        """How many results came from a journal."""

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
        origin: Origin | None = None,
    ) -> Iterator[tuple[int, Attempt]]:
        """With no `customer` model, the scripted one speaks.

        A journal needs the environment's `origin`, to notice a change in its files, and with it a worker can open the
        environment anew. One from `open_environment` knows its own.
        """
        work = Episodes(unguarded, environment, customer, max_steps, origin or origin_of(environment))
        calls = agent.meter.max_calls
        return self._run(agent, work, repeated(tasks, trials), calls and calls // _STEPS_AN_EPISODE)

    def _run(self, agent: Agent, work: Work, items: Sequence[Any], max_calls: int | None) -> Iterator[tuple[int, Any]]:
        workers = choose_workers(agent.program, self._workers, max_calls)
        journal = self._journal(agent, work, items)
        done = journal.read() if journal else {}
        if done:
            self.resumed += len(done)
            self._progress(f"resuming with {len(done)} of {len(items)} runs finished; `--restart` would discard them")
        yield from done.items()
        if left := [position for position in range(len(items)) if position not in done]:
            do, threads = self._runner.prepare(agent, work, workers, self._workers is None and max_calls is None)
            only_computes = isinstance(work, Trials) and not agent.sources and not agent.program.methods("extern")

            def run(position: int) -> tuple[int, Any]:
                result = do(items[position])
                trivial = only_computes and result.seconds < _NOT_WORTH_KEEPING_SECONDS
                if journal and not trivial and not may_be_mended(result):
                    journal.write(position, result)
                return position, result

            yield from (pair for _, pair in concurrently(run, left, threads))
        if self._journals and journal:
            self._journals.completed(journal)

    def _journal(self, agent: Agent, work: Work, items: Sequence[Any]) -> Journal | None:
        if self._journals and items and (key := fingerprint(agent, work)):
            return self._journals.open(key, work, items)
        return None


@contextmanager
def open_pool(
    ray: str | None = None,
    *,
    workers: int | None = None,
    journals: Path | None = None,
    restart: bool = False,
    progress: Progress = lambda message: None,
) -> Iterator[Pool]:
    """Threads on this machine, or the Ray cluster at the address `ray`. `workers` runs are under way at once.

    Finished runs are kept in the folder `journals` until the block ends well. If it does not, the same work goes on
    from them next time, unless it is to `restart`.
    """
    with ExitStack() as stack:
        runner: Runner = _Threads()
        if ray is not None:
            from severa.rollouts.cluster.connection import open_cluster

            runner = stack.enter_context(open_cluster(ray, progress))
        kept = Journals(journals, restart, progress) if journals else None
        yield Pool(runner, workers, kept, progress)
        if kept:
            kept.remove_complete()
