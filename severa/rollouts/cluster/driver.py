"""Has a worker make a run, as if it were a call in this process. All else is then as it is on threads."""

from __future__ import annotations

import itertools
import math
from contextlib import ExitStack, suppress
from typing import Any

import ray

from severa.errors import SeveraError
from severa.rollouts.cluster.accounts import Accounts, Question
from severa.rollouts.cluster.cargo import Cargo, pack, pack_item
from severa.rollouts.cluster.connection import ClusterError, cause_of
from severa.rollouts.cluster.crew import LOST, Crew, Member
from severa.rollouts.encoding import Nodes, decode
from severa.rollouts.jobs import RolloutJob, RunItem
from severa.rollouts.records import item_name

_MOST_AT_ONCE = 512
_TRIES = 3


class Driver:
    def __init__(self) -> None:
        self._runs = itertools.count()
        self._crew: Crew | None = None

    def prepare(self, job: RolloutJob, workers: int, scalable: bool) -> tuple[RunItem, int]:
        """There is a worker for each CPU of the cluster or, for a model that runs in the worker, for each GPU."""
        cargo, accounts, resources = pack(job), Accounts(job.agent.options), ray.cluster_resources()
        on_gpus = resources.get("GPU", 0) >= 1 and any(name.startswith("hf:") for name in cargo.identities)
        room = max(1, int(resources.get("GPU" if on_gpus else "CPU", 0)))
        workers = min(workers * room, _MOST_AT_ONCE) if scalable else workers
        size = min(room, workers)
        threads = math.ceil(workers / size)
        crew = self._crew = self._crew or Crew({"num_cpus": 1, "num_gpus": int(on_gpus)})
        crew.grow(size)
        crew.wait_for_one()

        def do(item: Any, trial: int) -> Any:
            packed = pack_item((item, trial), item_name(item))
            # Any of a lost worker's runs may have killed it, so a run is blamed only when it was alone there.
            for tries in range(1, _TRIES + 1):
                try:
                    with suppress(*LOST), crew.member(threads, tries == _TRIES) as member:
                        return decode(self._run(member, cargo, threads, accounts, packed), [item])
                except ray.exceptions.RayError as error:
                    raise ClusterError(f"Ray could not run {item_name(item)}: {cause_of(error)}") from None
            raise ClusterError(
                f"{item_name(item)} was tried {_TRIES} times, the last time alone, and each time its Ray worker died\n"
                "  help: look for an extern, a model or an environment that ends its process or runs out of memory"
            )

        return do, workers

    def close(self) -> None:
        if self._crew:
            self._crew.close()

    def _run(self, member: Member, cargo: Cargo, threads: int, accounts: Accounts, item: bytes) -> Nodes:
        actor, run = member.actor, next(self._runs)
        while (step := ray.get(actor.begin.remote(run, cargo.key, item))) is None:
            with member.loading:
                if not ray.get(actor.has.remote(cargo.key)):
                    _load(actor, cargo, threads)
        with ExitStack() as held:
            while isinstance(step, Question):
                step = ray.get(actor.answer.remote(run, accounts.answer(step, held)))
        if isinstance(step, SeveraError):
            raise step
        return list(step)


def _load(actor: Any, cargo: Cargo, threads: int) -> None:
    for model in cargo.model_folders:
        for piece in model.pieces() if ray.get(actor.lacks.remote(model)) else ():
            ray.get(actor.receive.remote(model, *piece))
    if error := ray.get(actor.load.remote(cargo, threads)):
        raise error
