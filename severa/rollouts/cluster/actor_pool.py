"""The driver's pool of Ray actors: which workers are free, and a new one for each that is lost."""

from __future__ import annotations

import contextvars
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import ray

from severa.models.meter import ModelOptions
from severa.progress import log
from severa.rollouts.cluster.errors import ClusterError, cause_of
from severa.rollouts.cluster.usage import UsageAnswer, UsageServer
from severa.rollouts.cluster.worker import RolloutWorker
from severa.rollouts.fingerprint import RUN_VARIABLES
from severa.version import __version__

WORKER_LOST = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)

_MIRRORED = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL")
"""The environment variables that are as on the driver, where unset ones are unset on a worker too."""
_PASSED_IF_SET = ("HF_TOKEN", "HF_ENDPOINT")
_MOST_FAILED_STARTS = 3
_PATIENCE_SECONDS = 15
_CLOSING_SECONDS = 2


@dataclass(eq=False)
class WorkerHandle:
    """What the driver knows of one worker."""

    actor: Any
    failed_starts: int = 0
    """How many workers in a row failed to start in its place."""
    ready: bool = False
    runs: int = 0
    """How many runs it has under way."""
    reserved: bool = False
    """Whether its one run must stay alone."""
    loading: threading.Lock = field(default_factory=threading.Lock)
    """Held while a payload is sent, so that only one thread sends it."""


class ActorPool:
    """The workers of one driver. Safe to use from many threads. One that waits for room holds up no run.

    Args:
        gpus: How many GPUs each worker takes, beside one CPU.
        accounts: The meters and caches that workers may ask for. The driver adds to it.
    """

    def __init__(self, gpus: int, accounts: Sequence[ModelOptions]) -> None:
        as_actor = ray.remote(num_cpus=1, num_gpus=gpus, scheduling_strategy="SPREAD", enable_task_events=False)
        self._actor_class = as_actor(RolloutWorker)
        self._accounts = accounts
        # This guards all that follows, and the workers' handles.
        self._changed = threading.Condition()
        self._workers: list[WorkerHandle] = []
        self._waiting_to_be_alone = 0
        self._threads_using_ray = 0
        self._failure = ""

    def grow(self, size: int) -> None:
        """Start workers until there are that many."""
        with self._changed:
            for _ in range(size - len(self._workers)):
                self._start(failed_starts=0)

    def wait_for_one(self) -> None:
        """Wait a while for a worker to be ready, and tell the user if none is."""

        def settled() -> bool:
            return bool(self._failure) or any(worker.ready for worker in self._workers)

        with self._changed:
            if not self._changed.wait_for(settled, _PATIENCE_SECONDS):
                log.info("waiting for the Ray cluster to have room for a worker")

    @contextmanager
    def borrow(self, threads: int, *, alone: bool) -> Iterator[WorkerHandle]:
        """Wait for a worker with fewer than `threads` runs or, for a run that must be `alone`, with none.

        If the block raises because the worker was lost, another is started in its place.
        """

        def free() -> list[WorkerHandle]:
            if self._waiting_to_be_alone and not alone:
                return []  # or no worker might ever become empty
            most = 1 if alone else threads
            return [worker for worker in self._workers if worker.ready and not worker.reserved and worker.runs < most]

        with self._changed:
            if alone:
                self._waiting_to_be_alone += 1
            self._changed.wait_for(lambda: self._failure or free())
            if self._failure:
                raise ClusterError(self._failure)
            chosen = min(free(), key=lambda worker: worker.runs)
            chosen.runs += 1
            chosen.reserved = alone
            if alone:
                self._waiting_to_be_alone -= 1
            self._threads_using_ray += 1
            self._changed.notify_all()
        try:
            yield chosen
        except WORKER_LOST:
            self._replace(chosen)
            raise
        finally:
            with self._changed:
                chosen.runs -= 1
                chosen.reserved = False
                self._threads_using_ray -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """End all the workers, and any runs that they have under way."""
        with self._changed:
            workers, self._workers = self._workers, []
            self._failure = "the pool is closed"
            self._changed.notify_all()
        if cleaning := [worker.actor.clean_up.remote() for worker in workers if worker.ready]:
            ray.wait(cleaning, num_returns=len(cleaning), timeout=_CLOSING_SECONDS)
        for worker in workers:
            ray.kill(worker.actor)
        with self._changed:  # Ray ends the process if it is shut down under a thread that is using it
            self._changed.wait_for(lambda: not self._threads_using_ray, _CLOSING_SECONDS)

    def _start(self, failed_starts: int) -> None:
        """Start a worker, and the thread that attends to it. The caller holds the lock."""
        worker = WorkerHandle(self._actor_class.remote(), failed_starts)
        self._workers.append(worker)
        self._threads_using_ray += 1
        threading.Thread(target=contextvars.copy_context().run, args=(self._attend, worker), daemon=True).start()

    def _attend(self, worker: WorkerHandle) -> None:
        try:
            if self._handshake(worker):
                self._serve_usage(worker)
        finally:
            with self._changed:
                self._threads_using_ray -= 1
                self._changed.notify_all()

    def _handshake(self, worker: WorkerHandle) -> bool:
        """Wait for a worker to start, give it the driver's settings, and say whether it can be used."""
        names = [*RUN_VARIABLES, *_MIRRORED, *filter(os.environ.get, _PASSED_IF_SET)]
        may_retry = False
        try:
            version = ray.get(worker.actor.start.remote({name: os.environ.get(name) for name in names}))
            failure = "" if version == __version__ else f"a Ray worker has severa {version}"
        except ray.exceptions.RayError as error:
            failure = f"a Ray worker cannot start: {cause_of(error)}"
            may_retry = worker.failed_starts + 1 < _MOST_FAILED_STARTS
        with self._changed:
            if not failure:
                worker.ready = True
            elif may_retry:
                self._replace(worker)
            elif not self._failure:
                self._failure = f"{failure}\n  help: install severa {__version__} on every node"
            self._changed.notify_all()
        return not failure

    def _serve_usage(self, worker: WorkerHandle) -> None:
        """Answer a worker's queries of the meter and the cache, for as long as it lives."""

        def send_later(answer: UsageAnswer) -> None:
            with self._changed:  # so that the pool cannot close, and Ray shut down, in between
                if worker in self._workers:
                    worker.actor.deliver.remote(answer)

        answers: list[UsageAnswer] = []
        try:
            with closing(UsageServer(self._accounts, send_later)) as server:
                while True:
                    answers = server.answer(ray.get(worker.actor.poll.remote(answers)))
        except Exception:
            # It has died or been killed. If it is alive, nobody can answer its runs now, and they would wait for ever.
            self._replace(worker)

    def _replace(self, worker: WorkerHandle) -> None:
        with self._changed, suppress(ValueError):
            self._workers.remove(worker)  # raises if the pool is closed, or another thread has reported the loss
            ray.kill(worker.actor)
            self._start(failed_starts=0 if worker.ready else worker.failed_starts + 1)
            if worker.ready:
                log.info("warning: a Ray worker was lost; its unfinished runs are made again")
