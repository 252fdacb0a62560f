"""Proves programs, many at once. docs/internals/guarantee.md says how, and what keeps one program's verdict apart from
another's.

`_attempts` is the strategy for one program, written as a generator so that `prove_all` can interleave many.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial

from severa.lang.emit import emit
from severa.lang.program import Program
from severa.lang.source import SourceError
from severa.proof import dafny2
from severa.proof.admission import check_admissible
from severa.proof.cache import VerdictCache
from severa.proof.driver import DEFAULT_TIME_LIMIT, check_time_limit, clock_limit
from severa.proof.process import worker_pool
from severa.proof.report import DafnyMessage, DafnyReport, ProofOutcome
from severa.proof.rules import check_rules
from severa.proof.schedule import DafnyQuery, Scheduler, cores
from severa.proof.toolchain import Dafny, find_dafny
from severa.proof.units import ProofUnit, split_into_units, unit_of
from severa.proof.verdicts import Verdict, _verdict_of, internal_error

_FIRST_SHARE = 1 / 4
"""The share of the limit that the first attempt gets, so that a hopeless proof holds up no other for long.

Only that attempt shares a process, which can change Z3's work. The share is the margin for that.
"""
# Of a program's units, the first outcome here that any has is the program's.
_PRECEDENCE = (ProofOutcome.TOOL_FAILURE, ProofOutcome.NOT_PROVED, ProofOutcome.GAVE_UP, ProofOutcome.PROVED)

_ProofSteps = Generator[list[DafnyQuery], list[DafnyReport], Verdict]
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

    `time_limit` is in nominal seconds for each declaration, and `wall_limit` in real ones for each run of Dafny.
    `refuted` tells whether a program is known to be wrong, which spares it the slower attempts.
    """
    check_time_limit(time_limit)
    if not programs:
        return
    dafny = dafny or find_dafny()
    proofs = {i: _attempts(program, dafny, time_limit, partial(refuted, i)) for i, program in enumerate(programs)}
    awaited: dict[int, list[DafnyQuery]] = {}  # the queries that each proof yielded last
    with worker_pool(cores()) as pool:
        scheduler = Scheduler(pool, dafny, cache, wall_limit)
        while proofs:
            # An event loop: resume each proof that has all of its reports, and wait for Dafny only if none has.
            ready = [i for i in proofs if all(query in scheduler.reports for query in awaited.get(i, ()))]
            if not ready:
                scheduler.advance()
            for i in ready:
                try:
                    if i in awaited:
                        answers = [scheduler.reports[query] for query in awaited[i]]
                        awaited[i] = proofs[i].send(answers)
                    else:
                        awaited[i] = next(proofs[i])
                except StopIteration as end:
                    del proofs[i]
                    yield i, end.value
            # They are added together, so that they can share processes.
            scheduler.add(query for i in ready if i in proofs for query in awaited[i])


def _attempts(program: Program, dafny: Dafny, time_limit: int, is_refuted: Callable[[], bool]) -> _ProofSteps:
    """Try every unit briefly; then each that gave up, alone and with the full limit; then the program as a whole."""
    try:
        # Whoever made the program, nothing is proved that admission would refuse.
        check_admissible(program)
        check_rules(program)
        emitted = emit(program, legacy=dafny.legacy)
    except SourceError as error:
        return Verdict(ProofOutcome.NOT_PROVED, error.diagnostics, dafny.version)
    except Exception as error:
        return Verdict(ProofOutcome.TOOL_FAILURE, (internal_error(error),), dafny.version)

    def verdict(reports: Mapping[ProofUnit, DafnyReport]) -> Verdict:
        return _verdict_of(program, emitted, _combined(reports), dafny.version)

    # First attempt: every unit, with a share of the limit. This settles most programs.
    units = split_into_units(emitted, legacy=dafny.legacy)
    brief_limit = time_limit * _FIRST_SHARE
    answers = yield [DafnyQuery(unit.text, brief_limit) for unit in units]
    reports = dict(zip(units, answers, strict=True))
    if not _unproved(reports) or _is_conclusive(reports, dafny, brief_limit, final=False) or is_refuted():
        return verdict(reports)

    # Second attempt: the units that gave up. An only unit is the whole program, which is tried next in any case.
    slow = []
    if len(units) > 1:
        slow = [unit for unit in units if reports[unit].outcome is ProofOutcome.GAVE_UP]
    answers = yield [DafnyQuery(unit.text, time_limit, alone=True) for unit in slow]
    reports.update(zip(slow, answers, strict=True))
    if not _unproved(reports) or (slow and _is_conclusive(reports, dafny, time_limit, final=True)):
        return verdict(reports)

    # Last attempt: the whole program, since Z3 may succeed with more in sight. Only a large one keeps earlier proofs.
    everything = range(len(emitted.parts))
    is_large = dafny.legacy and len(emitted.parts) > dafny2.MAX_CHECKED_AGAIN
    kept = _proved_with_their_context(reports) if is_large else {}
    unproved = set(everything).difference(*(unit.checked for unit in kept))
    whole = unit_of(emitted, checked=unproved, shown=everything, legacy=dafny.legacy)
    [answer] = yield [DafnyQuery(whole.text, time_limit, alone=True)]
    return verdict({**kept, whole: answer})


def _unproved(reports: Mapping[ProofUnit, DafnyReport]) -> dict[ProofUnit, DafnyReport]:
    return {unit: report for unit, report in reports.items() if report.outcome is not ProofOutcome.PROVED}


def _is_conclusive(reports: Mapping[ProofUnit, DafnyReport], dafny: Dafny, time_limit: float, *, final: bool) -> bool:
    """Whether trying the whole program would not help. `final` says that units which gave up had the full limit."""

    def is_lost(unit: ProofUnit, report: DafnyReport) -> bool:
        if report.outcome is ProofOutcome.GAVE_UP:
            # Dafny would hang again where it hung. On 2.3, a proof is also no easier with more in sight.
            hung = report.members is None
            return final and (hung or dafny.legacy)
        return dafny.legacy and dafny2.fails_as_a_whole(
            nonlinear=unit.nonlinear,
            timed_out=any(message.timed_out for message in report.messages),
            repeatable=report.is_repeatable(clock_limit(time_limit)),
        )

    return all(is_lost(unit, report) for unit, report in _unproved(reports).items())


def _proved_with_their_context(reports: Mapping[ProofUnit, DafnyReport]) -> dict[ProofUnit, DafnyReport]:
    """The units that are proved together with all that they were given. Only those can be given in turn."""
    kept: dict[ProofUnit, DafnyReport] = {}
    proved: set[int] = set()
    for unit, report in reports.items():
        given = unit.shown - unit.checked
        if report.outcome is ProofOutcome.PROVED and given <= proved:
            kept[unit] = report
            proved |= unit.checked
    return kept


def _combined(reports: Mapping[ProofUnit, DafnyReport]) -> DafnyReport:
    """One report, in the lines of the whole program. It is proved only if every unit is."""
    nothing_to_prove = DafnyReport(ProofOutcome.PROVED)  # only a program with no declarations has no units
    worst = min(reports.values(), key=lambda report: _PRECEDENCE.index(report.outcome), default=nothing_to_prove)
    messages: list[DafnyMessage] = []
    for unit, report in reports.items():
        messages += [message.moved(unit.origin) for message in report.messages]
    return DafnyReport(worst.outcome, tuple(messages), worst.detail)
