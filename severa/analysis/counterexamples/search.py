"""Looks for inputs and model replies that break a contract, and confirms them by running the program."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import process_time
from typing import Any

from severa.analysis.counterexamples import wording
from severa.analysis.counterexamples.cases import Case, instantiate
from severa.analysis.counterexamples.draws import Draws
from severa.analysis.counterexamples.runs import Failure, Runner
from severa.analysis.counterexamples.shrinking import shrink
from severa.lang import tree as t
from severa.lang.loader import library_files
from severa.lang.program import Program
from severa.lang.source import Diagnostic, Span
from severa.lang.walk import walk
from severa.proof.admission import is_trusted

_SHRINK_SECONDS = 0.5
_LAST_TESTS = 3_000
_KEPT_CASES = 50
_GLANCE_SECONDS = 0.5
_SPOT_CASES, _MOST_SPOT_CASES, _SPOT_ROUTINES, _SPOT_SECONDS = 300, 100, 60, 3.0
_TRIES_A_SOLUTION = 3
# Loading Z3 takes a good part of this.
_LEAST_SOLVER_SECONDS = 0.3


@dataclass(frozen=True)
class Counterexample:
    record: dict[str, Any]
    span: Span
    """The clause that is broken, or the operation that fails."""
    cause: Span | None = None

    @property
    def confirmed(self) -> bool:
        """Whether the program itself did this. If not, it rests on what an extern that was not run might return."""
        return bool(self.record["confirmed"])

    def diagnostic(self) -> Diagnostic:
        help = "mend the code, or the clause if that is what is mistaken: no proof can exist"
        if not self.confirmed:
            help = "`--run-externs` would check this, if the externs can be imported; or rule it out in their `ensures`"
        related = ((self.cause, "the first thing to go wrong"),) if self.cause else ()
        return Diagnostic("counterexample", wording.message(self.record), self.span, help, related)

    def to_json(self) -> dict[str, Any]:
        return dict(self.record)


def find_counterexample(
    program: Program,
    *,
    folder: Path,
    failed: Sequence[Diagnostic] = (),
    run_externs: bool = False,
    seconds: float = 5.0,
    seed: int = 0,
) -> Counterexample | None:
    """The most telling example that about `seconds` of search finds. None says nothing of the program.

    `failed` are Dafny's diagnostics, which say where to look. `folder` is where externs are looked for.
    """
    runner, deadline = Runner(program, folder, run_externs, seconds), process_time() + seconds
    searches = [_Search(runner, instantiate(entry), seed, deadline) for entry in _entries(program, failed)]
    best: Failure | None = None
    for stage in _STAGES:
        for search in searches:
            best = search.improve(best, stage(search))
    # The longest stage is not worth a better example, only a first one.
    for search in searches if best is None else ():
        best = search.improve(best, search.test(_LAST_TESTS))
    return _shrunk(runner, best, deadline) if best else None


def spot_check(program: Program, folder: Path, *, run_externs: bool = False) -> Counterexample | None:
    """A counterexample to a proved program, from a few generated cases for each of its routines.

    One that rests on made-up answers of externs counts only if nothing but each extern's own `ensures` limits those.
    """
    runner, end = Runner(program, folder, run_externs, _SPOT_SECONDS), process_time() + _SPOT_SECONDS
    entries = _entries(program, ())[:_SPOT_ROUTINES]
    for entry in entries:
        search = _Search(runner, instantiate(entry), 0, math.inf)
        for _ in range(min(_SPOT_CASES // len(entries), _MOST_SPOT_CASES)):
            if process_time() > end:
                return None
            failure = search.improve(None, search.test(1))
            if failure and (not failure.stand_ins or _externs_stand_alone(program)):
                return _shrunk(runner, failure, 0)
            if runner.admitted == {}:
                break
    return None


def _externs_stand_alone(program: Program) -> bool:
    """Whether a proof can know no more of an extern's answer than that extern's own `ensures` says."""
    externs = {name for name, r in program.routines.items() if r.has("extern") and isinstance(r, t.Function)}
    trusted = [r for r in program.routines.values() if is_trusted(r) and r.ensures]
    return all(r.has("extern") and externs.isdisjoint(program.reached(r.name)) for r in trusted)


def _shrunk(runner: Runner, failure: Failure, deadline: float) -> Counterexample:
    small = shrink(runner, failure, max(deadline, process_time() + _SHRINK_SECONDS))
    best = small if runner.confirms(small) else failure
    return Counterexample(wording.record(runner, best), best.breach.span, best.cause.span if best.cause else None)


def refutation(program: Program, folder: Path) -> Counterexample | None:
    """A confirmed counterexample, if a glance finds one."""
    found = find_counterexample(program, folder=folder, seconds=_GLANCE_SECONDS)
    return found if found and found.confirmed else None


def _rank(failure: Failure) -> tuple[bool, bool, bool]:
    """Lower is better: confirmed, then at the agent's own inputs, then seen by the caller."""
    return bool(failure.stand_ins), not failure.entry.has("agent"), not failure.visible


def _entries(program: Program, failed: Sequence[Diagnostic]) -> list[t.Routine]:
    """The routines to start from: those that Dafny named or else all but severa's own, and first the agent."""
    routines = [r for r in program.routines.values() if isinstance(r, t.Method | t.Function) and r.body]
    errors = [d.span for d in failed if d.severity == "error"]
    suspects = [r for r in routines if any(_holds(r, span) for span in errors)]
    if not suspects:
        library = library_files().keys() - {d.span.source.name for d in program.written[-1:]}
        suspects = [r for r in routines if r.span.source.name not in library]
    names, agent = {r.name for r in suspects}, program.agent
    if agent and agent.body and names & {agent.name, *program.reached(agent.name)}:
        return [agent, *(r for r in suspects if r is not agent)]
    return list(suspects)


def _holds(routine: t.Routine, place: Span) -> bool:
    spans = (n.span for n in walk(routine) if n.span.source.name == place.source.name)
    return any(span.start <= place.start < span.end for span in spans)


class _Search:
    """The search from one routine. It draws the same cases whatever becomes of the others."""

    def __init__(self, runner: Runner, entry: t.Routine, seed: int, deadline: float) -> None:
        self.runner, self.entry, self.seed, self.deadline = runner, entry, seed, deadline
        self._admitted: list[Case] = []

    @cached_property
    def _draws(self) -> Draws:
        return Draws(self.runner.program, self.seed)

    def improve(self, best: Failure | None, failures: Iterator[Failure]) -> Failure | None:
        """Read failures for as long as one from this routine could rank above the best."""
        hope = (False, not self.entry.has("agent"), False)
        while (best is None or hope < _rank(best)) and (failure := next(failures, None)):
            if (best is None or _rank(failure) < _rank(best)) and self.runner.confirms(failure):
                best = failure
        return best

    def test(self, count: int) -> Iterator[Failure]:
        """Random cases, and some that differ in one or two values from one that met the `requires`."""
        end = self._share()
        for _ in range(count):
            if process_time() > end:
                return
            rng, case = self._draws.random, {}
            self._draws.begin_case()
            if self._admitted and rng.random() < 0.3:
                case = dict(rng.choice(self._admitted))
                for slot in rng.sample(list(case), min(len(case), rng.randint(1, 2))):
                    del case[slot]
            yield from self._try(case)
            if self.runner.admitted == {}:
                return  # the routine takes nothing from outside, so one run says all

    def solve(self, turns: int) -> Iterator[Failure]:
        """Z3's cases. It leaves functions and stand-ins open, so each case is tried with several."""
        if self.deadline - process_time() < _LEAST_SOLVER_SECONDS:
            return
        from severa.analysis.counterexamples.paths import solved_cases

        for case in solved_cases(self.runner, self.entry, turns, self._share()):
            for _ in range(_TRIES_A_SOLUTION):
                yield from self._try(case)

    def _share(self) -> float:
        """When a stage must end, so that one slow routine leaves time for the others."""
        return (process_time() + self.deadline) / 2

    def _try(self, case: Case) -> Iterator[Failure]:
        failure = self.runner.run(self.entry, case, self._draws)
        if self.runner.admitted:
            self._admitted = [*self._admitted[-_KEPT_CASES:], self.runner.admitted]
        if failure:
            yield failure


_STAGES: tuple[Callable[[_Search], Iterator[Failure]], ...] = (
    lambda search: search.test(20),
    lambda search: search.test(200),
    lambda search: search.solve(turns=1),
    lambda search: search.solve(turns=3),
)
