"""Gets Dafny's report on each of many texts: from the cache, or from processes that are spread over the cores."""

from __future__ import annotations

import math
import os
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import astuple, dataclass, replace
from functools import partial

from severa.proof import dafny2
from severa.proof.cache import VerdictCache
from severa.proof.driver import clock_limit, run_dafny
from severa.proof.report import DafnyMessage, DafnyReport, MemberResult, ProofOutcome
from severa.proof.toolchain import Dafny, solver_version

# Dafny is slow to start, so a little text is not worth another process. But a crash or a hang costs all of a process's
# queries another run, so there are only so many in each.
_CHARACTERS_WORTH_A_PROCESS = 4_000
_MAX_IN_A_PROCESS = 50


@dataclass(frozen=True)
class DafnyQuery:
    """A text for Dafny, and how hard it is to try. Equal queries are run once."""

    text: str
    time_limit: float
    alone: bool = False
    """Whether it is given to Dafny as it stands, in a process of its own, and not as a module among others."""


_JobResult = tuple[dict[DafnyQuery, DafnyReport], list[Sequence[DafnyQuery]]]
"""The reports that one process gave, and the jobs that must be run in its place if it gave none."""


class Scheduler:
    """Runs queries on a pool. `reports` grows as `advance` is called, until it has every query that was added."""

    def __init__(self, pool: Executor, dafny: Dafny, cache: VerdictCache | None, wall_limit: float | None) -> None:
        self._pool = pool
        self._dafny = dafny
        self._cache = cache
        self._wall_limit = wall_limit
        self._toolchain = [dafny.version, solver_version(dafny.z3)] if cache else []
        self._added: set[DafnyQuery] = set()
        self._running: set[Future[_JobResult]] = set()
        self.reports: dict[DafnyQuery, DafnyReport] = {}

    def add(self, queries: Iterable[DafnyQuery]) -> None:
        """Start the queries that are neither under way nor in the cache."""
        fresh = [query for query in dict.fromkeys(queries) if query not in self._added]
        self._added.update(fresh)
        uncached = []
        for query in fresh:
            if report := self._cached(query):
                self.reports[query] = report
            else:
                uncached.append(query)
        self._start(_jobs(uncached))

    def advance(self) -> None:
        """Wait until some process ends."""
        finished, self._running = wait(self._running, return_when=FIRST_COMPLETED)
        for future in finished:
            reports, retries = future.result()
            self.reports |= reports
            self._start(retries)

    def _start(self, jobs: Iterable[Sequence[DafnyQuery]]) -> None:
        self._running |= {self._pool.submit(self._run, job) for job in jobs}

    def _run(self, job: Sequence[DafnyQuery]) -> _JobResult:
        """Run one job. This is the only method that runs in the pool's threads."""
        first = job[0]
        batch = None if first.alone else ModuleBatch([query.text for query in job])
        text = batch.text if batch else first.text
        run = partial(run_dafny, self._dafny, text, time_limit=first.time_limit, wall_limit=self._wall_limit)
        report = run()
        # A crash of Dafny 2.3 gets a second try.
        # That is only for a unit by itself, so that no verdict depends on what shares its process.
        if report.outcome is ProofOutcome.TOOL_FAILURE and self._dafny.legacy and len(job) == 1:
            report = run(extra_options=dafny2.OPTIONS_AFTER_A_FAILURE)
        reports = batch.reports(report) if batch else [report]
        if reports is not None:
            answered = dict(zip(job, reports, strict=True))
            for query, answer in answered.items():
                self._store(query, answer)
            return answered, []

        # What Dafny said cannot be laid at particular units, so they are run again apart.
        if report.outcome is ProofOutcome.GAVE_UP:
            # Halving after a hang would wait for the clock at every step. A crash or a type error comes quickly.
            return {}, [[query] for query in job]
        # Bisection ends, because a job of one query always gets its report.
        half = len(job) // 2
        return {}, [job[:half], job[half:]]

    def _cached(self, query: DafnyQuery) -> DafnyReport | None:
        """The report that `_store` kept for this query, if there is one."""
        entry = self._cache.get("query", self._toolchain, astuple(query)) if self._cache else None
        if entry is None:
            return None
        outcome, stored_messages, detail, failed = entry
        messages = tuple(
            DafnyMessage(line, text, tuple(map(tuple, related)), warning, timed_out)
            for line, text, related, warning, timed_out in stored_messages
        )
        return DafnyReport(ProofOutcome(outcome), messages, detail, tuple(MemberResult(*member) for member in failed))

    def _store(self, query: DafnyQuery, report: DafnyReport) -> None:
        """Cache a report, unless the machine's load may have had a say in it. Of the log, only failures are kept."""
        if self._cache and report.is_repeatable(clock_limit(query.time_limit)):
            failed = [astuple(member) for member in report.members or () if not member.passed]
            messages = [astuple(message) for message in report.messages]
            entry = [report.outcome.value, messages, report.detail, failed]
            self._cache.put(entry, "query", self._toolchain, astuple(query))


def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _jobs(queries: Sequence[DafnyQuery]) -> list[Sequence[DafnyQuery]]:
    """What each process is to run. The queries of one job have one time limit."""
    jobs: list[Sequence[DafnyQuery]] = [[query] for query in queries if query.alone]
    for time_limit in sorted({query.time_limit for query in queries}):
        jobs += _balanced([query for query in queries if query.time_limit == time_limit and not query.alone])
    return jobs


def _balanced(queries: Sequence[DafnyQuery]) -> list[list[DafnyQuery]]:
    """Jobs of about equal size, one for each core if there is enough to do."""
    characters = sum(len(query.text) for query in queries)
    worthwhile = min(cores(), 1 + characters // _CHARACTERS_WORTH_A_PROCESS)
    needed = math.ceil(len(queries) / _MAX_IN_A_PROCESS)
    jobs: list[list[DafnyQuery]] = [[] for _ in range(max(worthwhile, needed))]
    sizes = [0] * len(jobs)
    # Longest-processing-time scheduling: the longest first, each to the job that has least so far.
    for query in sorted(queries, key=lambda query: -len(query.text)):
        least = sizes.index(min(sizes))
        jobs[least].append(query)
        sizes[least] += len(query.text)
    return [job for job in jobs if job]


class ModuleBatch:
    """One text for Dafny that holds several units, and the way back from Dafny's report on it to each of them.

    `text` has a module for each of `texts`, also if there is only one. Each imports nothing. Dafny translates and
    proves a module by itself, so all that units share is the start-up of the process.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        # A row of the log is laid at the module whose name it holds, so no other name may hold that.
        prefix = "Unit"
        while any(prefix in text for text in texts):
            prefix += "Z"
        # The `x` keeps `Unit1` from being a part of `Unit10`.
        self._modules = [f"{prefix}{i}x" for i in range(len(texts))]
        self._headers: list[int] = []
        """The line on which each module opens."""
        lines: list[str] = []
        for module, text in zip(self._modules, texts, strict=True):
            self._headers.append(len(lines) + 1)
            lines += [f"module {module} {{", *text.split("\n"), "}"]
        self._end = len(lines)
        self.text = "\n".join(lines) + "\n"

    def reports(self, report: DafnyReport) -> list[DafnyReport] | None:
        """A report on each unit, in that unit's own lines. None unless Dafny's messages and its log agree on them."""
        if len(self._modules) == 1:
            return [replace(report, messages=tuple(self._within(0, message) for message in report.messages))]
        if report.members is None:
            return None
        # Sort the messages and the log's failures by unit. None stands for what belongs to no unit.
        said: dict[int | None, list[DafnyMessage]] = {}
        blamed: set[int | None] = set()
        for message in report.messages:
            unit = self._unit_at(message.line)
            said.setdefault(unit, []).append(message)
            if not message.warning:
                blamed.add(unit)
        failed: dict[int | None, list[MemberResult]] = {}
        for member in report.members:
            if not member.passed:
                failed.setdefault(self._unit_of(member), []).append(member)

        # A unit counts as proved for not being blamed, so the messages, the log and the outcome must all agree.
        if None in blamed or blamed != failed.keys():
            return None
        all_proved = report.outcome is ProofOutcome.PROVED
        if all_proved != (not blamed):
            return None
        units = range(len(self._modules))
        return [self._unit_report(unit, said.get(unit, []), failed.get(unit, [])) for unit in units]

    def _unit_report(self, unit: int, messages: Sequence[DafnyMessage], failed: Sequence[MemberResult]) -> DafnyReport:
        """One unit's share of the batch's report."""
        errors = [message for message in messages if not message.warning]
        if not errors:
            outcome = ProofOutcome.PROVED
        elif all(error.timed_out for error in errors):
            outcome = ProofOutcome.GAVE_UP
        else:
            outcome = ProofOutcome.NOT_PROVED
        return DafnyReport(outcome, tuple(self._within(unit, message) for message in messages), members=tuple(failed))

    def _unit_at(self, line: int) -> int | None:
        """The unit that a line of the batch is in, or None for a module's header or a place outside the text."""
        unit = bisect_right(self._headers, line) - 1
        return unit if unit >= 0 and self._headers[unit] < line < self._end else None

    def _unit_of(self, member: MemberResult) -> int | None:
        """The unit that a row of the log is about, or None unless its name holds just one module's."""
        owners = [unit for unit, module in enumerate(self._modules) if module in member.name]
        return owners[0] if len(owners) == 1 else None

    def _within(self, unit: int, message: DafnyMessage) -> DafnyMessage:
        """A message in a unit's own lines. A place outside that unit becomes 0."""

        def own_line(line: int) -> int:
            return line - self._headers[unit] if self._unit_at(line) == unit else 0

        return message.moved(own_line)
