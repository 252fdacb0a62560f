"""The driver, which has a worker make a run as if it were a call in this process. All else is as it is on threads."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray

from severa.errors import SeveraError
from severa.models.meter import ModelOptions
from severa.rollouts.cluster.actor_pool import WORKER_LOST, ActorPool, WorkerHandle
from severa.rollouts.cluster.errors import ClusterError, cause_of
from severa.rollouts.cluster.payload import JobPayload, pack_item, pack_job
from severa.rollouts.datasets import RolloutJob, RunItem
from severa.rollouts.encoding import Nodes, decode
from severa.rollouts.records import Rollout, item_name

_MOST_RUNS_AT_ONCE = 512
_TRIES = 3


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
        for model in self.payload.model_folders:
            if ray.get(actor.lacks_model.remote(model)):
                for chunk in model.chunks():
                    ray.get(actor.receive_model.remote(model, chunk))
        if error := ray.get(actor.load_job.remote(self.key, self.payload, self.threads)):
            raise error
