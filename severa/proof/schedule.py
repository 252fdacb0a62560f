"""Spreads units over Dafny processes. Where a run leaves any doubt, its units are run again in smaller company."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass

from severa.proof.driver import run_dafny
from severa.proof.layout import Finding, Layout
from severa.proof.pieces import Unit
from severa.proof.process import worker_pool
from severa.proof.report import Outcome
from severa.proof.toolchain import Dafny

_SECONDS_IN_COMPANY = 5  # a proof that needs longer gets a process of its own, and holds up no other
_LINES_WORTH_A_PROCESS = 60
_MOST_UNITS = 50

_Job = Sequence[Unit]


@dataclass(frozen=True)
class Prover:
    dafny: Dafny
    time_limit: int
    wall_limit: float | None

    def settle(self, units: Sequence[Unit]) -> Iterator[tuple[Unit, Finding]]:
        """Each unit with its finding, as it is ready."""
        with worker_pool(cores()) as pool:
            running = {pool.submit(self._run, job) for job in _jobs(units)}
            while running:
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for findings, again in (future.result() for future in finished):
                    running |= {pool.submit(self._run, job) for job in again}
                    yield from findings.items()

    def _run(self, job: _Job) -> tuple[dict[Unit, Finding], list[_Job]]:
        """What one process settles, and the jobs that it leaves."""
        layout = Layout(job, legacy=self.dafny.legacy)
        if len(job) == 1:
            report = run_dafny(self.dafny, layout.text, time_limit=self.time_limit, wall_limit=self.wall_limit)
            return {job[0]: layout.alone(report, self.time_limit)}, []
        seconds = min(self.time_limit, _SECONDS_IN_COMPANY)
        wall_limit = self.wall_limit or _patience(job)
        report = run_dafny(self.dafny, layout.text, time_limit=seconds, wall_limit=wall_limit)
        if report.members is None and report.outcome is not Outcome.GAVE_UP:
            # A crash or a type error comes quickly. Halving after a hang would wait for the clock at every step.
            return {}, [job[: len(job) // 2], job[len(job) // 2 :]]
        findings = layout.apart(report, seconds)
        return findings, [[unit] for unit in job if unit not in findings]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _patience(job: _Job) -> float:
    """Seconds after which a shared process is taken to hang. A busy machine gets longer."""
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
