"""Spreads units over Dafny processes. Each is first tried briefly and in company, and alone if that leaves a doubt."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait

from severa.proof.driver import run_dafny
from severa.proof.layout import Finding, Layout
from severa.proof.pieces import Unit
from severa.proof.report import Outcome
from severa.proof.toolchain import Dafny

_BRIEF_SECONDS = 5  # a proof that needs longer gets a process of its own, and holds up no other
_LINES_WORTH_A_PROCESS = 60
_MOST_UNITS = 50
_UNSETTLED = Finding(Outcome.GAVE_UP, detail="no proof was found at the first, brief attempt", firm=False)

_Job = Sequence[Unit]
_Progress = tuple[dict[Unit, Finding | None], list[_Job]]
"""What one process found, with None where it left a doubt, and the jobs into which it must be split."""


class Schedule:
    """Iterating gives each unit that was added, even meanwhile, with its finding."""

    def __init__(self, pool: Executor, dafny: Dafny, time_limit: int, wall_limit: float | None) -> None:
        self._pool, self.dafny, self._time_limit, self._wall_limit = pool, dafny, time_limit, wall_limit
        self._running: set[Future[_Progress]] = set()

    def add(self, units: Sequence[Unit]) -> None:
        self._running |= {self._pool.submit(self._briefly, job) for job in _jobs(units)}

    def add_alone(self, unit: Unit) -> None:
        """Give a unit a process of its own, and the whole time limit."""
        self._running.add(self._pool.submit(self._patiently, unit))

    def __iter__(self) -> Iterator[tuple[Unit, Finding]]:
        while self._running:
            finished, self._running = wait(self._running, return_when=FIRST_COMPLETED)
            for findings, halves in (future.result() for future in finished):
                self._running |= {self._pool.submit(self._briefly, job) for job in halves}
                for unit, finding in findings.items():
                    if finding or unit.private:
                        yield unit, finding or _UNSETTLED
                    else:
                        self.add_alone(unit)

    def _briefly(self, job: _Job) -> _Progress:
        layout, seconds = Layout(job, legacy=self.dafny.legacy), min(self._time_limit, int(_BRIEF_SECONDS * _load()))
        report = run_dafny(self.dafny, layout.text, time_limit=seconds, wall_limit=self._wall_limit or _patience(job))
        if len(job) == 1:
            finding = layout.alone(report, seconds)
            return {job[0]: finding if finding.firm else None}, []
        if report.members is None and report.outcome is not Outcome.GAVE_UP:
            # A crash or a type error comes quickly. Halving after a hang would wait for the clock at every step.
            return {}, [job[: len(job) // 2], job[len(job) // 2 :]]
        findings = layout.apart(report, seconds)
        return {unit: findings.get(unit) for unit in job}, []

    def _patiently(self, unit: Unit) -> _Progress:
        layout = Layout([unit], legacy=self.dafny.legacy)
        report = run_dafny(self.dafny, layout.text, time_limit=self._time_limit, wall_limit=self._wall_limit)
        return {unit: layout.alone(report, self._time_limit)}, []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _patience(job: _Job) -> float:
    """Seconds after which a brief attempt is taken to hang."""
    return (30 + 2 * len(job) + sum(unit.size for unit in job) / 10) * _load()


def _load() -> float:
    """How many times longer things take because the machine is busy."""
    return min(max(1.0, os.getloadavg()[0] / (os.cpu_count() or 1)), 10.0)


def _jobs(units: Sequence[Unit]) -> list[list[Unit]]:
    """Jobs of about equal size, one for each core if there is enough to do."""
    worthwhile = min(cores(), 1 + sum(unit.size for unit in units) // _LINES_WORTH_A_PROCESS)
    jobs: list[list[Unit]] = [[] for _ in range(max(worthwhile, -(-len(units) // _MOST_UNITS)))]
    sizes = [0] * len(jobs)
    for unit in sorted(units, key=lambda unit: -unit.size):
        least = sizes.index(min(sizes))
        jobs[least].append(unit)
        sizes[least] += unit.size
    return [job for job in jobs if job]
