"""Spreads units over Dafny processes. Where a run leaves any doubt, its units are run again in smaller company."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from severa.proof.driver import run_dafny
from severa.proof.layout import Finding, Layout
from severa.proof.pieces import Unit
from severa.proof.process import worker_pool
from severa.proof.report import Outcome
from severa.proof.toolchain import Dafny

_SECONDS_IN_COMPANY = 5  # a proof that needs longer gets a process of its own, and holds up no other
_SECONDS_IF_REFUTED = 2  # enough for Dafny to name the failing line, if it is going to
_LINES_WORTH_A_PROCESS = 60
_MOST_UNITS = 50

_Job = Sequence[Unit]
_Progress = tuple[dict[Unit, Finding], list[_Job]]
"""What one process settles, and the jobs that it leaves."""


@dataclass(frozen=True)
class Prover:
    dafny: Dafny
    time_limit: int
    wall_limit: float | None
    refuted: Callable[[int], bool]

    def settle(self, units: Sequence[Unit]) -> Iterator[tuple[Unit, Finding]]:
        """Each unit with its finding, as it is ready."""
        with worker_pool(cores()) as pool:

            def start(job: _Job) -> Future[_Progress]:
                if len(job) > 1:
                    return pool.submit(self._together, job)
                return pool.submit(self._alone, job[0], all(map(self.refuted, job[0].holders)))

            running = set(map(start, _jobs(units)))
            while running:
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for findings, again in (future.result() for future in finished):
                    running.update(map(start, again))
                    yield from findings.items()

    def _alone(self, unit: Unit, hopeless: bool) -> _Progress:
        layout = Layout([unit], legacy=self.dafny.legacy)
        seconds = min(self.time_limit, _SECONDS_IF_REFUTED) if hopeless else self.time_limit
        wall_limit = self.wall_limit or (_patience([unit]) if hopeless else None)
        report = run_dafny(self.dafny, layout.text, time_limit=seconds, wall_limit=wall_limit)
        return {unit: layout.alone(report, seconds)}, []

    def _together(self, job: _Job) -> _Progress:
        layout, seconds = Layout(job, legacy=self.dafny.legacy), min(self.time_limit, _SECONDS_IN_COMPANY)
        report = run_dafny(self.dafny, layout.text, time_limit=seconds, wall_limit=self.wall_limit or _patience(job))
        if report.members is None and report.outcome is not Outcome.GAVE_UP:
            # A crash or a type error comes quickly. Halving after a hang would wait for the clock at every step.
            return {}, [job[: len(job) // 2], job[len(job) // 2 :]]
        findings = layout.apart(report, seconds)
        return findings, [[unit] for unit in job if unit not in findings]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _patience(job: _Job) -> float:
    """Seconds after which a process with a short time limit is taken to hang. A busy machine gets longer."""
    idle = 30 + 2 * len(job) + sum(unit.size for unit in job) / 25
    return idle * min(max(1.0, os.getloadavg()[0] / (os.cpu_count() or 1)), 5.0)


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
