"""The driver, which has a worker make a run as if it were a call in this process. All else is as it is on threads.

Its pool of Ray actors knows which workers are free, and starts a new one for each that is lost.
"""

from __future__ import annotations

import contextvars
import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import ray

from severa.errors import SeveraError
from severa.models.meter import ModelOptions
from severa.progress import log
from severa.rollouts.cluster.errors import ClusterError, cause_of
from severa.rollouts.cluster.payload import JobPayload, pack_item, pack_job
from severa.rollouts.cluster.usage import UsageAnswer, UsageServer
from severa.rollouts.cluster.worker import RolloutWorker
from severa.rollouts.datasets import RolloutJob, RunItem
from severa.rollouts.encoding import Nodes, decode
from severa.rollouts.fingerprint import RUN_VARIABLES
from severa.rollouts.records import Rollout, item_name
from severa.version import __version__

WORKER_LOST = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)

_MIRRORED = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL")
"""The environment variables that are as on the driver, where unset ones are unset on a worker too."""
_PASSED_IF_SET = ("HF_TOKEN", "HF_ENDPOINT")
_MOST_FAILED_STARTS = 3
_PATIENCE_SECONDS = 15
_CLOSING_SECONDS = 2

_MOST_RUNS_AT_ONCE = 512
_TRIES = 3


# The workers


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
        """The life of a worker's thread on the driver."""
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
        """End a worker that is lost or failed to start, and start another."""
        with self._changed, suppress(ValueError):
            self._workers.remove(worker)  # raises if the pool is closed, or another thread has reported the loss
            ray.kill(worker.actor)
            self._start(failed_starts=0 if worker.ready else worker.failed_starts + 1)
            if worker.ready:
                log.info("warning: a Ray worker was lost; its unfinished runs are made again")


# Their runs


class Driver:
    """The executor's backend for Ray. Its workers last from job to job, and keep the models that they have loaded."""

    def __init__(self) -> None:
        self._pool: ActorPool | None = None
        self._accounts: list[ModelOptions] = []
        """The options of every job so far, whose meters and caches the workers use."""

    def prepare(self, job: RolloutJob, workers: int, scalable: bool) -> tuple[RunItem, int]:
        """Start a worker for each CPU of the cluster or, for a model that runs in the worker, for each GPU."""
        if job.agent.options not in self._accounts:
            self._accounts.append(job.agent.options)
        payload = pack_job(job, account=self._accounts.index(job.agent.options))

        # `room` is the number of workers that the cluster can hold.
        resources = ray.cluster_resources()
        has_local_model = any(identity.startswith("hf:") for identity in payload.identities)
        on_gpus = has_local_model and resources.get("GPU", 0) >= 1
        room = max(1, int(resources.get("GPU" if on_gpus else "CPU", 0)))
        runs_at_once = min(workers * room, _MOST_RUNS_AT_ONCE) if scalable else workers
        processes = min(room, runs_at_once)

        if self._pool is None:
            self._pool = ActorPool(gpus=1 if on_gpus else 0, accounts=self._accounts)
        self._pool.grow(processes)
        self._pool.wait_for_one()
        remote_job = _RemoteJob(self._pool, payload, payload.key(), threads=math.ceil(runs_at_once / processes))
        return remote_job.run, runs_at_once

    def close(self) -> None:
        """End the workers."""
        if self._pool:
            self._pool.close()


@dataclass(frozen=True)
class _RemoteJob:
    """A job whose runs are made on the workers, `threads` at once on each."""

    pool: ActorPool
    payload: JobPayload
    key: str
    threads: int

    def run(self, item: Any, trial: int) -> Rollout:
        packed_item = pack_item(item)
        # Any of a lost worker's runs may have killed it, so a run is blamed only when it was alone there.
        for tries in range(1, _TRIES + 1):
            try:
                with suppress(*WORKER_LOST), self.pool.borrow(self.threads, alone=tries == _TRIES) as worker:
                    rollout: Rollout = decode(self._run_on(worker, packed_item, trial), known=[item])
                    return rollout
            except ray.exceptions.RayError as error:
                raise ClusterError(f"Ray could not run {item_name(item)}: {cause_of(error)}") from None
        raise ClusterError(
            f"{item_name(item)} was tried {_TRIES} times, the last time alone, and each time its Ray worker died\n"
            "  help: look for an extern, a model or an environment that ends its process or runs out of memory"
        )

    def _run_on(self, worker: WorkerHandle, packed_item: bytes, trial: int) -> Nodes:
        """Have a worker make the run, and first send it the job if it answers that it lacks that."""
        while True:
            result: Nodes | SeveraError | None = ray.get(worker.actor.run.remote(self.key, packed_item, trial))
            if isinstance(result, SeveraError):
                raise result
            if result is not None:
                return result
            with worker.loading:
                if not ray.get(worker.actor.has_job.remote(self.key)):
                    self._load_on(worker.actor)

    def _load_on(self, actor: Any) -> None:
        """Send a worker the model folders that it cannot see, and then the payload."""
        for model in self.payload.model_folders:
            if ray.get(actor.lacks_model.remote(model)):
                for chunk in model.chunks():
                    ray.get(actor.receive_model.remote(model, chunk))
        error = ray.get(actor.load_job.remote(self.key, self.payload, self.threads))
        if error:
            raise error
