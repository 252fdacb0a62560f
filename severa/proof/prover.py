"""Proves programs. docs/speed.md says how, and what keeps one program's verdict apart from another's."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial

from severa.lang.emit import EmittedProgram, emit
from severa.lang.program import Program
from severa.lang.source import SourceError
from severa.proof.admission import check_admissible
from severa.proof.cache import VerdictCache
from severa.proof.driver import DEFAULT_TIME_LIMIT, check_time_limit, clock_limit
from severa.proof.process import worker_pool
from severa.proof.report import DafnyReport, ProofOutcome
from severa.proof.rules import check_rules
from severa.proof.schedule import DafnyQuery, Scheduler, cores
from severa.proof.toolchain import Dafny, find_dafny
from severa.proof.units import ProofUnit, split_into_units, unit_of
from severa.proof.verdicts import Verdict, _verdict_of, internal_error

_FIRST_SHARE = 1 / 4
"""The share of the limit that the first attempt gets, so that a hopeless proof holds up no other for long.

Only that attempt shares a process, which can change Z3's work. The share is the margin for that.
"""
_MOST_CHECKED_AGAIN = 400
"""Dafny 2.3's time on a whole program grows as the square of its declarations. Past this, proved ones are given."""
# Of a program's units, the first outcome here that any has is the program's.
_PRECEDENCE = (ProofOutcome.TOOL_FAILURE, ProofOutcome.NOT_PROVED, ProofOutcome.GAVE_UP, ProofOutcome.PROVED)

_Attempts = Generator[list[DafnyQuery], list[DafnyReport], Verdict]
"""The proof of one program. It yields queries, is sent their reports, and returns the verdict."""


def prove(
    program: Program,
    dafny: Dafny | None = None,
    *,
    time_limit: int = DEFAULT_TIME_LIMIT,
    cache: VerdictCache | None = None,
) -> Verdict:
    """Have Dafny check all of one program. An agent with no body is not thereby proved: see `Program.agent`."""
    [(_, verdict)] = prove_all([program], dafny, time_limit=time_limit, cache=cache)
    return verdict


def prove_all(
    programs: Sequence[Program],
    dafny: Dafny | None = None,
    *,
    time_limit: int = DEFAULT_TIME_LIMIT,
    wall_limit: float | None = None,
    cache: VerdictCache | None = None,
    refuted: Callable[[int], bool] = lambda position: False,
) -> Generator[tuple[int, Verdict], None, None]:
    """The position and verdict of each program, as it is ready. Closing the iterator stops Dafny.

    `refuted` tells whether a program is known to be wrong, which spares it the slower attempts.
    """
    check_time_limit(time_limit)
    if not programs:
        return
    dafny = dafny or find_dafny()
    proofs = {i: _attempts(program, dafny, time_limit, partial(refuted, i)) for i, program in enumerate(programs)}
    awaited: dict[int, list[DafnyQuery]] = {}
    with worker_pool(cores()) as pool:
        schedule = Scheduler(pool, dafny, cache, wall_limit)
        while proofs:
            ready = [i for i in proofs if all(query in schedule.reports for query in awaited.get(i, ()))]
            if not ready:
                schedule.advance()
            for i in ready:
                try:
                    reports = [schedule.reports[query] for query in awaited.get(i, ())]
                    awaited[i] = proofs[i].send(reports) if i in awaited else next(proofs[i])
                except StopIteration as end:
                    del proofs[i]
                    yield i, end.value
            schedule.add(query for i in ready if i in proofs for query in awaited[i])


def _attempts(program: Program, dafny: Dafny, time_limit: int, is_refuted: Callable[[], bool]) -> _Attempts:
    """Try every unit briefly; then each that gave up, alone and with the full limit; then the program as a whole."""
    try:
        check_admissible(program)
        check_rules(program)
        emitted = emit(program, legacy=dafny.legacy)
    except SourceError as error:
        return Verdict(ProofOutcome.NOT_PROVED, error.diagnostics, dafny.version)
    except Exception as error:
        return Verdict(ProofOutcome.TOOL_FAILURE, (internal_error(error),), dafny.version)
    units, brief = split_into_units(emitted, legacy=dafny.legacy), time_limit * _FIRST_SHARE
    reports = dict(zip(units, (yield [DafnyQuery(unit.text, brief) for unit in units]), strict=True))
    if _unproved(reports) and not _is_conclusive(reports, dafny, brief, final=False) and not is_refuted():
        slow = [unit for unit in units if reports[unit].outcome is ProofOutcome.GAVE_UP and len(units) > 1]
        reports |= zip(slow, (yield [DafnyQuery(unit.text, time_limit, alone=True) for unit in slow]), strict=True)
        if _unproved(reports) and not (slow and _is_conclusive(reports, dafny, time_limit, final=True)):
            reports = _worth_keeping(emitted, reports) if dafny.legacy else {}
            everything = range(len(emitted.parts))
            left = set(everything).difference(*(unit.checked for unit in reports))
            whole = unit_of(emitted, left, everything, legacy=dafny.legacy)
            [reports[whole]] = yield [DafnyQuery(whole.text, time_limit, alone=True)]
    return _verdict_of(program, emitted, _combined(reports), dafny.version)


def _unproved(reports: Mapping[ProofUnit, DafnyReport]) -> dict[ProofUnit, DafnyReport]:
    return {unit: report for unit, report in reports.items() if report.outcome is not ProofOutcome.PROVED}


def _is_conclusive(reports: Mapping[ProofUnit, DafnyReport], dafny: Dafny, time_limit: float, *, final: bool) -> bool:
    """Whether trying the program as a whole would not help. `final` says that units which gave up had the full limit.

    Dafny would hang again where it hung. The rest has been measured only on Dafny 2.3: a linear proof with a plain
    error fails as a whole too, and one that gives up in a unit is no easier with more in sight.
    """

    def is_lost(unit: ProofUnit, report: DafnyReport) -> bool:
        if report.outcome is ProofOutcome.GAVE_UP:
            return final and (dafny.legacy or report.members is None)
        plain = not unit.nonlinear and not any(message.timed_out for message in report.messages)
        return dafny.legacy and plain and report.is_repeatable(clock_limit(time_limit))

    return all(is_lost(unit, report) for unit, report in _unproved(reports).items())


def _worth_keeping(emitted: EmittedProgram, reports: Mapping[ProofUnit, DafnyReport]) -> dict[ProofUnit, DafnyReport]:
    """Of a large program, the units that are proved together with all that they were given."""
    kept, proved = dict[ProofUnit, DafnyReport](), set[int]()
    for unit, report in reports.items() if len(emitted.parts) > _MOST_CHECKED_AGAIN else ():
        if report.outcome is ProofOutcome.PROVED and unit.shown - unit.checked <= proved:
            kept[unit] = report
            proved |= unit.checked
    return kept


def _combined(reports: Mapping[ProofUnit, DafnyReport]) -> DafnyReport:
    """One report, in the lines of the whole program."""
    worst = min(reports.values(), key=lambda r: _PRECEDENCE.index(r.outcome), default=DafnyReport(ProofOutcome.PROVED))
    messages = (message.moved(unit.origin) for unit, report in reports.items() for message in report.messages)
    return DafnyReport(worst.outcome, tuple(messages), worst.detail)
