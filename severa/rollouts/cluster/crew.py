"""The driver's workers: which are free, and a new one for each that is lost."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import ray

from severa.progress import log
from severa.rollouts.cluster.connection import ClusterError, cause_of
from severa.rollouts.cluster.worker import Worker
from severa.rollouts.fingerprint import RUN_VARIABLES
from severa.version import __version__

LOST = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)

_MIRRORED = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL")
_PASSED_IF_SET = ("HF_TOKEN", "HF_ENDPOINT")
_FAILED_STARTS = 3
_PATIENCE_SECONDS, _LEAVING_SECONDS = 15, 2


@dataclass(eq=False)
class Member:
    actor: Any
    ready: bool = False
    runs: int = 0
    reserved: bool = False
    failed_starts: int = 0
    """Of those whose place it has taken."""
    loading: threading.Lock = field(default_factory=threading.Lock)


class Crew:
    """Safe to use from many threads. A worker that waits for room on the cluster holds up no run."""

    def __init__(self, needs: dict[str, int]) -> None:
        self._kind = ray.remote(**needs, scheduling_strategy="SPREAD", enable_task_events=False)(Worker)
        self._changed = threading.Condition()
        self._members: list[Member] = []
        self._suspects = self._inside = 0
        self._failure = ""

    def grow(self, size: int) -> None:
        with self._changed:
            for _ in range(size - len(self._members)):
                self._start(0)

    @contextmanager
    def member(self, threads: int, alone: bool) -> Iterator[Member]:
        """One with fewer than `threads` runs or, for a run that must be `alone`, with none."""

        def free() -> list[Member]:
            most = 1 if alone else 0 if self._suspects else threads
            return [one for one in self._members if one.ready and not one.reserved and one.runs < most]

        with self._changed:
            self._suspects += alone
            self._changed.wait_for(lambda: self._failure or free())
            if self._failure:
                raise ClusterError(self._failure)
            chosen = min(free(), key=lambda one: one.runs)
            chosen.runs, chosen.reserved = chosen.runs + 1, alone
            self._suspects -= alone
            self._inside += 1
            self._changed.notify_all()
        try:
            yield chosen
        except LOST:
            self._replace(chosen)
            raise
        finally:
            with self._changed:
                chosen.runs, chosen.reserved = chosen.runs - 1, False
                self._inside -= 1
                self._changed.notify_all()

    def wait_for_one(self) -> None:
        def settled() -> bool:
            return bool(self._failure) or any(one.ready for one in self._members)

        with self._changed:
            if not self._changed.wait_for(settled, _PATIENCE_SECONDS):
                log.info("waiting for the Ray cluster to have room for a worker")

    def close(self) -> None:
        with self._changed:
            members, self._members, self._failure = self._members, [], "the pool is closed"
            self._changed.notify_all()
        if leaving := [one.actor.leave.remote() for one in members if one.ready]:
            ray.wait(leaving, num_returns=len(leaving), timeout=_LEAVING_SECONDS)
        for one in members:
            ray.kill(one.actor)
        with self._changed:  # Ray ends the process if it is shut down under a thread that is using it
            self._changed.wait_for(lambda: not self._inside, _LEAVING_SECONDS)

    def _start(self, failed_starts: int) -> None:
        member = Member(self._kind.remote(), failed_starts=failed_starts)
        self._members.append(member)
        self._inside += 1
        threading.Thread(target=self._greet, args=(member,), daemon=True).start()

    def _greet(self, member: Member) -> None:
        names = [*RUN_VARIABLES, *_MIRRORED, *filter(os.environ.get, _PASSED_IF_SET)]
        failure, lost = "", False
        try:
            version = ray.get(member.actor.greet.remote({name: os.environ.get(name) for name in names}))
            failure = "" if version == __version__ else f"a Ray worker has severa {version}"
        except ray.exceptions.RayError as error:
            failure, lost = f"a Ray worker cannot start: {cause_of(error)}", True
        with self._changed:
            if not failure:
                member.ready, member.failed_starts = True, 0
            elif lost and member.failed_starts + 1 < _FAILED_STARTS:
                self._replace(member)
            else:
                self._failure = self._failure or f"{failure}\n  help: install severa {__version__} on every node"
            self._inside -= 1
            self._changed.notify_all()

    def _replace(self, member: Member) -> None:
        with self._changed, suppress(ValueError):
            self._members.remove(member)  # each of its runs reports the loss
            ray.kill(member.actor)
            self._start(member.failed_starts + (not member.ready))
            if member.ready:
                log.info("warning: a Ray worker was lost; its unfinished runs are made again")
