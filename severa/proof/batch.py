"""Proves many programs at once, with the verdicts that `gate.prove` gives each alone. See docs/speed.md."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence

from severa.lang.emit import Emitted, emit
from severa.lang.program import Program
from severa.lang.source import SourceError
from severa.proof.admission import check_admissible
from severa.proof.cache import VerdictCache
from severa.proof.driver import check_time_limit
from severa.proof.gate import Verdict, verdict_of
from severa.proof.layout import Finding
from severa.proof.memory import Memory
from severa.proof.pieces import Piece, Unit, cut, gather
from severa.proof.process import worker_pool
from severa.proof.report import Outcome, Report
from severa.proof.schedule import Schedule, cores
from severa.proof.slices import sliced
from severa.proof.toolchain import Dafny, find_dafny

# Of a program's units, the first outcome here that any has is the program's.
_PRECEDENCE = (Outcome.TOOL_FAILURE, Outcome.NOT_PROVED, Outcome.GAVE_UP)
_MOST_CHECKED_AGAIN = 400
"""Dafny 2.3's time on a whole program grows as the square of its declarations. Past this, proved ones are given."""


def prove_all(
    programs: Sequence[Program],
    dafny: Dafny | None = None,
    *,
    time_limit: int = 20,
    wall_limit: float | None = None,
    cache: VerdictCache | None = None,
    refuted: Callable[[int], bool] = lambda position: False,
) -> Generator[tuple[int, Verdict], None, None]:
    """The position and verdict of each program, as it is ready. Closing the iterator stops Dafny.

    `refuted` tells whether a program is known to be wrong, which spares it a second, slower attempt.
    """
    check_time_limit(time_limit)
    if not programs:
        return
    dafny = dafny or find_dafny()
    memory = Memory(cache, dafny, time_limit)
    texts: dict[int, Emitted] = {}
    pieces: dict[int, dict[str, Piece]] = {}
    for i, program in enumerate(programs):
        try:
            check_admissible(program)
            texts[i] = emit(program, legacy=dafny.legacy)
        except SourceError as error:
            yield i, Verdict(Outcome.NOT_PROVED, error.diagnostics, dafny.version)
            continue
        if report := memory.report(texts[i].text):
            yield i, verdict_of(program, texts[i], report, dafny)
        else:
            pieces[i] = cut(texts[i], program.written[-1].span.source if program.written else None)
    with worker_pool(cores()) as pool:
        for i, report, firm in _Batch(pieces, Schedule(pool, dafny, time_limit, wall_limit), memory, refuted):
            if firm:
                memory.keep_report(texts[i].text, report)
            yield i, verdict_of(programs[i], texts[i], report, dafny)


class _Batch:
    """Iterating gives each program's position, a report in the lines of its own text, and whether that is firm."""

    def __init__(
        self,
        programs: Mapping[int, Mapping[str, Piece]],
        schedule: Schedule,
        memory: Memory,
        refuted: Callable[[int], bool],
    ) -> None:
        self.programs, self.schedule, self.memory, self.refuted = programs, schedule, memory, refuted
        self.remembered = memory.proofs({key: piece for pieces in programs.values() for key, piece in pieces.items()})
        self.units = gather(programs, self.remembered)
        if schedule.dafny.legacy:
            self.units = [part for unit in self.units for part in sliced(unit)]
        self.needed = {i: [unit for unit in self.units if i in unit.holders] for i in programs}
        self.proved = set(self.remembered)
        self.findings: dict[Unit, Finding] = {}
        self.provisional: list[Unit] = []
        self.wholes: dict[Unit, list[Finding]] = {}
        """Second attempts, each with the findings of the pieces that it takes as given."""

    def __iter__(self) -> Iterator[tuple[int, Report, bool]]:
        self.schedule.add(self.units)
        yield from self._finished(self.programs)
        for unit, finding in self.schedule:
            if unit in self.wholes:
                [i] = unit.holders
                yield i, _report(self.programs[i], finding, [*self.wholes[unit], finding]), finding.firm
            else:
                self._note(unit, finding)
                yield from self._finished(unit.holders)

    def _note(self, unit: Unit, finding: Finding) -> None:
        """A unit counts as proved only after all that it took as given, so no two proofs can rest on each other."""

        def is_grounded(unit: Unit) -> bool:
            return all(piece.key in self.proved or piece.key in unit.checked for piece in unit.pieces)

        self.findings[unit] = finding
        self.provisional += [unit] * (finding.outcome is Outcome.PROVED)
        while grounded := next(filter(is_grounded, self.provisional), None):
            self.provisional.remove(grounded)
            self.proved |= grounded.checked
            self.memory.keep_proofs(grounded, self.findings[grounded])

    def _finished(self, positions: Iterable[int]) -> Iterator[tuple[int, Report, bool]]:
        """Those that need no more work. A failure that cutting the program up may have caused is tried on the whole."""
        for i in positions:
            if not all(unit in self.findings for unit in self.needed[i]):
                continue
            pieces, found = self.programs[i], {unit: self.findings[unit] for unit in self.needed[i]}
            earlier = Finding(Outcome.PROVED, tuple(note for key in pieces for note in self.remembered.get(key, ())))
            failed = {unit: finding for unit, finding in found.items() if finding.outcome is not Outcome.PROVED}
            # Only on Dafny 2.3 has it been measured that a linear proof which fails in parts fails as a whole.
            measured = self.schedule.dafny.legacy
            firm = all(measured and finding.firm and not unit.nonlinear for unit, finding in failed.items())
            if pieces.keys() <= self.proved:
                yield i, _report(pieces, earlier, [earlier, *found.values()]), True
            elif failed and (firm or self.refuted(i)):
                worst = min(failed.values(), key=lambda finding: _PRECEDENCE.index(finding.outcome))
                yield i, _report(pieces, worst, [earlier, *found.values()]), firm
            else:
                given = self.proved if measured and len(pieces) > _MOST_CHECKED_AGAIN else set()
                whole = Unit(tuple(pieces.values()), frozenset(pieces.keys() - given), (i,))
                self.wholes[whole] = [earlier, *(found[u] for u in found if u.checked <= given)] if given else []
                self.schedule.add_alone(whole)


def _report(pieces: Mapping[str, Piece], deciding: Finding, findings: Sequence[Finding]) -> Report:
    messages = tuple(remark.within(pieces) for finding in findings for remark in finding.remarks)
    return Report(deciding.outcome, messages, deciding.detail)
