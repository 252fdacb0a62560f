"""Searches for inputs and model replies that break a contract, and confirms them by running the program."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

from severa.analysis.counterexamples.report import describe, failure_json
from severa.analysis.counterexamples.runs import Case, CaseFailure, CaseRunner, Slot
from severa.analysis.generate import SmallScope, ValueGenerator
from severa.analysis.shrink import Shrinker
from severa.analysis.terms import monomorphic
from severa.lang import tree as t
from severa.lang.loader import library_files
from severa.lang.program import Program
from severa.lang.source import Diagnostic, Span
from severa.lang.walk import walk
from severa.proof.admission import is_trusted

_LAST_TESTS = 3_000
"""How many more random cases each routine gets if all of `_STAGES` find nothing."""
_KEPT_CASES = 50
_CHANCE_OF_A_MUTATION = 0.3
_TRIES_A_SOLUTION = 3
# Loading Z3 takes a good part of this.
_LEAST_SOLVER_SECONDS = 0.3
_LEAST_SHRINK_SECONDS = 0.5
_MOST_SHRINK_RUNS = 1_500
_REFUTATION_SECONDS = 0.5

# The spot check follows every proof, so it is kept short. Its cases are shared among the routines.
_SPOT_CASES = 300
_SPOT_CASES_A_ROUTINE = 100
_SPOT_ROUTINES = 60
_SPOT_SECONDS = 3.0


@dataclass(frozen=True)
class Counterexample:
    """A run on which a program went wrong."""

    record: dict[str, Any]
    """The run as JSON: see `report.failure_json`."""
    span: Span
    """The clause that is broken, or the operation that fails."""
    cause: Span | None = None
    """Where something went wrong earlier in the same run."""

    @property
    def confirmed(self) -> bool:
        """Whether the program itself did this. If not, it rests on what an extern that was not run might return."""
        return bool(self.record["confirmed"])

    def diagnostic(self) -> Diagnostic:
        if self.confirmed:
            help = "mend the code, or the clause if that is what is mistaken: no proof can exist"
        else:
            help = "`--run-externs` would check this, if the externs can be imported; or rule it out in their `ensures`"
        related = ((self.cause, "the first thing to go wrong"),) if self.cause else ()
        return Diagnostic("counterexample", describe(self.record), self.span, help, related)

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
    """Return the most telling counterexample that about `seconds` of search finds. None says nothing of the program.

    `failed` are Dafny's diagnostics, which say where to look. The user's externs are imported, from `folder`, only
    with `run_externs`.
    """
    runner = CaseRunner(program, folder, run_externs=run_externs, seconds=seconds)
    deadline = process_time() + seconds
    searches = [_RoutineSearch(runner, entry, seed, deadline) for entry in _entry_routines(program, failed)]
    best: CaseFailure | None = None
    # Every routine gets a cheap stage before any gets a dearer one.
    for stage in _STAGES:
        for search in searches:
            best = search.improve(best, stage(search))
    # The longest stage is not worth a better example, only a first one.
    if best is None:
        for search in searches:
            best = search.improve(best, search.test_randomly(_LAST_TESTS))
    return _counterexample(runner, best, deadline) if best else None


def refutation(program: Program, folder: Path) -> Counterexample | None:
    """Return a confirmed counterexample, if a very short search finds one."""
    found = find_counterexample(program, folder=folder, seconds=_REFUTATION_SECONDS)
    return found if found and found.confirmed else None


def spot_check(program: Program, folder: Path, *, run_externs: bool = False) -> Counterexample | None:
    """Look for a counterexample to a proved program, among a few generated cases for each of its routines.

    One that rests on made-up answers of externs counts only if nothing but each extern's own `ensures` limits those.
    """
    runner = CaseRunner(program, folder, run_externs=run_externs, seconds=_SPOT_SECONDS)
    deadline = process_time() + _SPOT_SECONDS
    entries = _entry_routines(program, ())[:_SPOT_ROUTINES]
    for entry in entries:
        search = _RoutineSearch(runner, entry, seed=0, deadline=math.inf)
        for _ in range(min(_SPOT_CASES // len(entries), _SPOT_CASES_A_ROUTINE)):
            if process_time() > deadline:
                return None
            failure = search.improve(None, search.test_randomly(1))
            if failure and (not failure.stand_ins or _externs_are_independent(program)):
                return _counterexample(runner, failure, deadline=0)
            if runner.took_nothing:
                break
    return None


def _externs_are_independent(program: Program) -> bool:
    """Whether a proof can know no more of an extern's answer than that extern's own `ensures` says."""
    routines = program.routines.values()
    functions = {routine.name for routine in routines if routine.has("extern") and isinstance(routine, t.Function)}
    for routine in filter(is_trusted, routines):
        # An axiom may say more of an extern, and so may the `ensures` of another extern that calls it.
        may_say_more = not routine.has("extern") or not functions.isdisjoint(program.reached(routine.name))
        if routine.ensures and may_say_more:
            return False
    return True


def _entry_routines(program: Program, failed: Sequence[Diagnostic]) -> list[t.Routine]:
    """Return the routines to start from: those that Dafny named or else all but severa's own, and first the agent."""
    routines: list[t.Routine] = [
        routine for routine in program.routines.values() if isinstance(routine, t.Method | t.Function) and routine.body
    ]
    errors = [diagnostic.span for diagnostic in failed if diagnostic.severity == "error"]
    suspects = [routine for routine in routines if any(_contains(routine, span) for span in errors)]
    if not suspects:
        # The last declaration is from the file that is being verified, which may itself be a library file.
        library = library_files().keys() - {last.span.source.name for last in program.written[-1:]}
        suspects = [routine for routine in routines if routine.span.source.name not in library]

    # A failure is most telling in terms of the agent's own inputs, so start there if it leads to a suspect.
    agent = program.agent
    if agent and agent.body:
        reached = {agent.name, *program.reached(agent.name)}
        if any(suspect.name in reached for suspect in suspects):
            return [agent, *(suspect for suspect in suspects if suspect is not agent)]
    return suspects


def _contains(routine: t.Routine, place: Span) -> bool:
    spans = (n.span for n in walk(routine) if n.span.source.name == place.source.name)
    return any(span.start <= place.start < span.end for span in spans)


def _counterexample(runner: CaseRunner, failure: CaseFailure, deadline: float) -> Counterexample:
    """Shrink a confirmed failure, and keep the shrunk one if that is confirmed too."""
    small = _shrink(runner, failure, max(deadline, process_time() + _LEAST_SHRINK_SECONDS))
    best = small if runner.confirms(small) else failure
    return Counterexample(failure_json(runner, best), best.violation.span, best.cause.span if best.cause else None)


def _shrink(runner: CaseRunner, failure: CaseFailure, deadline: float) -> CaseFailure:
    """Return a failure of the same clause on a simpler case, which rests on no more stand-ins."""
    runs = 0

    def retry(case: Case) -> Case | None:
        nonlocal failure, runs
        runs += 1
        found = runner.run(failure.entry, case)
        if found is None or not found.stand_ins <= failure.stand_ins:
            return None
        if found.violation.span != failure.violation.span or found.visible != failure.visible:
            return None
        failure = found
        return found.case

    shrinker = Shrinker[Slot](runner.values, lambda slot: slot.type)
    shrinker.shrink(failure.case, retry, lambda: runs < _MOST_SHRINK_RUNS and process_time() < deadline)
    return failure


class _Rank(NamedTuple):
    """How telling a failure is. Lower is better."""

    is_unconfirmed: bool
    is_not_of_agent: bool
    is_hidden: bool
    """Whether only the monitor sees it, and no caller would."""

    @classmethod
    def of(cls, failure: CaseFailure) -> _Rank:
        return cls(bool(failure.stand_ins), not failure.entry.has("agent"), not failure.visible)


class _RoutineSearch:
    """The search from one routine. It draws the same cases whatever becomes of the others."""

    def __init__(self, runner: CaseRunner, entry: t.Routine, seed: int, deadline: float) -> None:
        self._runner = runner
        self._entry = monomorphic(entry)
        self._seed = seed
        self._deadline = deadline
        self._admitted: list[Case] = []
        """The latest cases that met the `requires`."""

    @cached_property
    def _generator(self) -> ValueGenerator:
        return ValueGenerator(self._runner.program, self._seed)

    def improve(self, best: CaseFailure | None, failures: Iterator[CaseFailure]) -> CaseFailure | None:
        """Read failures for as long as one from this routine could rank above the best, and return the best."""
        attainable = _Rank(is_unconfirmed=False, is_not_of_agent=not self._entry.has("agent"), is_hidden=False)
        while best is None or attainable < _Rank.of(best):
            failure = next(failures, None)
            if failure is None:
                break
            if (best is None or _Rank.of(failure) < _Rank.of(best)) and self._runner.confirms(failure):
                best = failure
        return best

    def test_randomly(self, count: int) -> Iterator[CaseFailure]:
        """Try random cases, and some that differ in one or two values from one that met the `requires`."""
        deadline = self._stage_deadline()
        for _ in range(count):
            if process_time() > deadline:
                return
            generator = self._generator
            generator.forget()
            generator.distribution = SmallScope(generator)
            rng = generator.random
            # What a case leaves out is drawn as the run asks for it.
            case: dict[Slot, Any] = {}
            if self._admitted and rng.random() < _CHANCE_OF_A_MUTATION:
                case = dict(rng.choice(self._admitted))
                for slot in rng.sample(list(case), min(len(case), rng.randint(1, 2))):
                    del case[slot]
            yield from self._try(case)
            if self._runner.took_nothing:
                return

    def test_symbolically(self, unrollings: int) -> Iterator[CaseFailure]:
        """Try Z3's cases. It leaves functions and stand-ins open, so each case is tried with several."""
        if self._deadline - process_time() < _LEAST_SOLVER_SECONDS:
            return
        from severa.analysis.counterexamples.symbolic import solved_cases  # Z3 is slow to load

        for case in solved_cases(self._runner, self._entry, unrollings, self._stage_deadline()):
            for _ in range(_TRIES_A_SOLUTION):
                yield from self._try(case)

    def _stage_deadline(self) -> float:
        """Give a stage half of the time that is left, so that one slow routine leaves some for the others."""
        return (process_time() + self._deadline) / 2

    def _try(self, case: Case) -> Iterator[CaseFailure]:
        """Run a case, keep it for mutation if it met the `requires`, and yield its failure if it has one."""
        failure = self._runner.run(self._entry, case, self._generator)
        if self._runner.admitted:
            self._admitted = [*self._admitted[-_KEPT_CASES:], self._runner.admitted]
        if failure:
            yield failure


_STAGES: tuple[Callable[[_RoutineSearch], Iterator[CaseFailure]], ...] = (
    lambda search: search.test_randomly(20),
    lambda search: search.test_randomly(200),
    lambda search: search.test_symbolically(unrollings=1),
    lambda search: search.test_symbolically(unrollings=3),
)
