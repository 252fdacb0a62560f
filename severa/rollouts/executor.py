"""Runs an agent on many items of a dataset, on threads or on a Ray cluster, and resumes from a journal."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from severa.agents.agent import Agent
from severa.errors import UsageError
from severa.lang.guards import DEFAULT_SAMPLES
from severa.lang.program import Program
from severa.models.meter import BudgetSpent
from severa.progress import log
from severa.rollouts.datasets import AnyDataset, Dataset, ItemT, RolloutJob, RolloutT, RunItem
from severa.rollouts.fingerprint import fingerprint
from severa.rollouts.journal import Journal, JournalFolder
from severa.rollouts.records import Rollout
from severa.rollouts.threads import DEFAULT_WORKERS, concurrently, with_progress
from severa.runtime.machine import Machine
from severa.runtime.model import Model

T = TypeVar("T")

INTERRUPTED = "interrupted"
"""Why work stopped, if it was for Ctrl-C."""

_TYPICAL_STEPS_AN_EPISODE = 10
_NOT_WORTH_KEEPING_SECONDS = 0.002
"""A run that only computes, and is this quick, is cheaper to make again than to journal."""


class ExecutorBackend(Protocol):
    """Where runs are made. The executor's own threads call it, whether it then works here or on another machine."""

    def prepare(self, job: RolloutJob, workers: int, scalable: bool) -> tuple[RunItem, int]:
        """The function that makes one run of the job, and how many threads may call it at once.

        If `scalable`, nobody has limited the runs under way, and `workers` is the number that suits one process.
        """


class _ThisProcess:
    """The backend that makes each run on the executor's own thread."""

    def prepare(self, job: RolloutJob, workers: int, scalable: bool) -> tuple[RunItem, int]:
        return job.bind(), workers


class Executor:
    """Runs agents on items, many at once. Get one from `open_executor`."""

    def __init__(self, backend: ExecutorBackend, workers: int | None, journals: JournalFolder | None) -> None:
        self._backend = backend
        self._workers = workers
        self._journals = journals
        self.resumed = 0
        """How many rollouts came from a journal."""

    def run(
        self,
        agent: Agent,
        dataset: Dataset[ItemT, RolloutT],
        items: Sequence[ItemT],
        *,
        trials: int = 1,
        unguarded: bool = False,
    ) -> Iterator[tuple[int, RolloutT]]:
        """Run the agent `trials` times on each item, and yield each run's position and rollout as it ends.

        The trials of an item have adjacent positions. A `ModelError` stops it, once the runs under way are out.
        """
        job = RolloutJob(agent, dataset, unguarded)
        runs = _repeated(items, trials)
        max_calls = _calls_for_each_step(agent, dataset)
        workers = choose_workers(agent.program, self._workers, max_calls)

        # First come the rollouts that an earlier, stopped command finished.
        journal = self._open_journal(job, runs)
        finished = journal.read() if journal else {}
        if finished:
            self.resumed += len(finished)
            log.info(f"resuming with {len(finished)} of {len(runs)} runs finished; `--restart` would discard them")
        yield from finished.items()

        left = [position for position in range(len(runs)) if position not in finished]
        if left:
            scalable = self._workers is None and max_calls is None
            run_item, threads = self._backend.prepare(job, workers, scalable)
            only_computes = not (dataset.conversational or agent.sources or agent.program.methods("extern"))

            def run_and_keep(position: int) -> Any:
                item, trial = runs[position]
                rollout = run_item(item, trial)
                trivial = only_computes and rollout.seconds < _NOT_WORTH_KEEPING_SECONDS
                if journal and not trivial and not rollout.may_differ_later:
                    journal.write(position, rollout)
                return rollout

            for index, rollout in concurrently(run_and_keep, left, threads):
                yield left[index], rollout
        if self._journals and journal:
            self._journals.mark_complete(journal)

    def _open_journal(self, job: RolloutJob, runs: Sequence[tuple[Any, int]]) -> Journal | None:
        """The batch's journal. There is none without a folder, or for work that has no fingerprint."""
        if not (self._journals and runs):
            return None
        key = fingerprint(job.agent, job.dataset, unguarded=job.unguarded)
        return self._journals.open(key, job.dataset, runs) if key else None


@contextmanager
def open_executor(
    ray: str | None = None, *, workers: int | None = None, journals: Path | None = None, restart: bool = False
) -> Iterator[Executor]:
    """An executor, for the length of a `with` block.

    Args:
        ray: The address of a Ray cluster. By default, runs are made on threads of this process.
        workers: How many runs are under way at once. By default, `choose_workers` decides for each agent.
        journals: A folder in which finished runs are kept until the block ends well. If it does not, the same work
            goes on from them next time.
        restart: Whether to discard such runs instead.
    """
    with ExitStack() as stack:
        backend: ExecutorBackend = _ThisProcess()
        if ray is not None:
            from severa.rollouts.cluster.connection import open_cluster

            backend = stack.enter_context(open_cluster(ray))
        folder = JournalFolder(journals, restart=restart) if journals else None
        yield Executor(backend, workers, folder)
        if folder:
            folder.remove_complete()


def run_on_threads(
    dataset: Dataset[ItemT, RolloutT],
    machine: Machine,
    models: Mapping[str, Model],
    items: Sequence[ItemT],
    workers: int = 1,
    *,
    trials: int = 1,
) -> list[RolloutT]:
    """The rollouts of a machine and its models, in the order of the items.

    This is for a program that is no `Agent` yet, such as a search's candidate. Nothing names its models, so its runs
    can be neither journalled nor sent to a cluster.
    """

    def run_one(run: tuple[ItemT, int]) -> RolloutT:
        item, trial = run
        return dataset.run(machine, models, item, trial)

    return in_order(concurrently(run_one, _repeated(items, trials), workers))


def in_order(running: Iterable[tuple[int, T]]) -> list[T]:
    """Wait for all the results, which come with their positions, and sort them by those."""
    results = dict(running)
    return [results[position] for position in sorted(results)]


def choose_workers(program: Program, asked: int | None, max_calls: int | None) -> int:
    """How many runs to have under way in one process, unless a number was `asked` for.

    Threads help only where a run waits for a language model, and the user's externs may not be safe in them.
    """
    if asked is not None:
        if asked < 1:
            raise UsageError("there must be at least one worker")
        return asked
    has_language_model = any(model.setting("model") == "llm" for model in program.methods("model"))
    extern_modules = [routine.setting("extern") for routine in program.routines.values() if routine.has("extern")]
    has_own_externs = not all(str(module).startswith("severa.") for module in extern_modules)
    if has_own_externs or not has_language_model:
        return 1
    if max_calls is None:
        return DEFAULT_WORKERS
    # Under a tight limit, many runs at once would use it up before any had finished.
    return max(1, min(DEFAULT_WORKERS, max_calls // (2 * DEFAULT_SAMPLES)))


@dataclass(frozen=True)
class RolloutBatch(Generic[T]):
    """The runs of a batch that were finished, in their order."""

    rollouts: list[T]
    stopped: str
    """Why some are missing, if they are: a limit on calls or tokens, or `INTERRUPTED`."""
    seconds: float


def stop_reason(stop: BaseException) -> str:
    """Why work stopped, as results give it: `INTERRUPTED` for Ctrl-C, or else the error's message."""
    return INTERRUPTED if isinstance(stop, KeyboardInterrupt) else str(stop)


def _failure_of(rollout: Any) -> str:
    if isinstance(rollout, Rollout) and rollout.failed:
        return f"{rollout.name}: {rollout.error}"
    return ""


def gather(running: Iterable[tuple[int, T]], total: str, failure: Callable[[T], str] = _failure_of) -> RolloutBatch[T]:
    """Collect runs as they end and report progress. At a limit or on Ctrl-C, keep those that are finished, if any are.

    Args:
        running: Positions and rollouts, as `Executor.run` yields them.
        total: How many there will be, such as "12 examples".
        failure: What went wrong in a run, if anything did. The first such message is logged as a warning.
    """
    finished: dict[int, T] = {}
    started = time.perf_counter()
    stopped = ""
    warned = False
    try:
        for position, rollout in with_progress(running, lambda count: f"{count} of {total}"):
            finished[position] = rollout
            if not warned and failure(rollout):
                warned = True
                log.info(f"warning: {failure(rollout)}")
    except (BudgetSpent, KeyboardInterrupt) as stop:
        if not finished:
            raise
        stopped = stop_reason(stop)
    return RolloutBatch(in_order(finished.items()), stopped, seconds=time.perf_counter() - started)


def _repeated(items: Sequence[T], trials: int) -> list[tuple[T, int]]:
    """Each item with the number of each of its trials."""
    return [(item, trial) for item in items for trial in range(trials)]


def _calls_for_each_step(agent: Agent, dataset: AnyDataset) -> int | None:
    """The agent's limit on model calls, shared among the steps of a run."""
    max_calls = agent.meter.max_calls
    if max_calls is not None and dataset.conversational:
        return max_calls // _TYPICAL_STEPS_AN_EPISODE
    return max_calls
