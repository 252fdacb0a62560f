"""Proves many programs at once, with the verdicts that `gate.prove` gives each alone. See docs/speed.md."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

from severa.lang.emit import Emitted, emit
from severa.lang.program import Program
from severa.lang.source import SourceError
from severa.proof.admission import check_admissible
from severa.proof.cache import VerdictCache
from severa.proof.driver import check_time_limit
from severa.proof.gate import Verdict, prove, verdict_of
from severa.proof.layout import Finding, Remark
from severa.proof.pieces import Piece, Unit, cut, gather
from severa.proof.report import Message, Outcome, Report
from severa.proof.schedule import Prover
from severa.proof.toolchain import Dafny, find_dafny, solver_version

# Of a program's units, the first outcome here that any has is the program's.
_PRECEDENCE = (Outcome.TOOL_FAILURE, Outcome.NOT_PROVED, Outcome.GAVE_UP)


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

    `refuted` is asked before a program is given the whole `time_limit`. One that is known to be wrong gets little.
    """
    check_time_limit(time_limit)
    if not programs:
        return
    dafny = dafny or find_dafny()
    memory = _Memory(cache, dafny, time_limit)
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
    for i, report, findings in _reports(pieces, Prover(dafny, time_limit, wall_limit, refuted), memory):
        if any(finding.rejected for finding in findings):
            # The fault may lie in how the program was cut up.
            yield i, prove(programs[i], dafny, time_limit=time_limit, wall_limit=wall_limit)
            continue
        if report.outcome is not Outcome.TOOL_FAILURE and all(finding.firm for finding in findings):
            memory.keep_report(texts[i].text, report)
        yield i, verdict_of(programs[i], texts[i], report, dafny)


class _Memory:
    """The cache's entries for one toolchain and time limit: reports on whole texts, and pieces that are proved."""

    def __init__(self, cache: VerdictCache | None, dafny: Dafny, time_limit: int) -> None:
        self.cache = cache
        self.setting = [dafny.version, solver_version(dafny.z3), time_limit] if cache else []

    def report(self, text: str) -> Report | None:
        entry = self.cache and self.cache.get("text", self.setting, text)
        return Report(Outcome(entry[0]), tuple(map(_message, entry[1]))) if entry else None

    def keep_report(self, text: str, report: Report) -> None:
        if self.cache:
            self.cache.put([report.outcome.value, list(map(astuple, report.messages))], "text", self.setting, text)

    def proofs(self, pieces: Mapping[str, Piece]) -> dict[str, list[Remark]]:
        """The pieces that were proved before with all that they rest on, and Dafny's warnings about each."""
        entries = {key: self.cache.get("piece", self.setting, key) for key in pieces} if self.cache else {}
        return {
            key: [Remark(message, {message.line: (key, message.line)}) for message in map(_message, entry)]
            for key, entry in entries.items()
            if entry is not None and all(entries[other] is not None for other in pieces[key].context)
        }

    def keep_proofs(self, unit: Unit, finding: Finding) -> None:
        warnings: dict[str, list[object]] = {key: [] for key in unit.checked}
        for remark in finding.remarks:
            key, offset = remark.places.get(remark.message.line, ("", 0))
            if key in warnings:
                warnings[key].append(astuple(replace(remark.message, line=offset, related=())))
        for key, entry in warnings.items():
            if self.cache:
                self.cache.put(entry, "piece", self.setting, key)


def _message(fields: Sequence[Any]) -> Message:
    line, text, related, warning, timed_out = fields
    return Message(line, text, tuple(map(tuple, related)), warning, timed_out)


def _reports(
    programs: Mapping[int, Mapping[str, Piece]], prover: Prover, memory: _Memory
) -> Iterator[tuple[int, Report, list[Finding]]]:
    """For each program, a report in the lines of its own text, and the findings that it is made of."""
    remembered = memory.proofs({key: piece for pieces in programs.values() for key, piece in pieces.items()})
    units = gather(programs, remembered)
    needed: dict[int, list[Unit]] = {i: [] for i in programs}
    for unit in units:
        for i in unit.holders:
            needed[i].append(unit)
    proved = set(remembered)
    findings: dict[Unit, Finding] = {}
    passed: list[Unit] = []

    def ready(positions: Iterable[int]) -> Iterator[tuple[int, Report, list[Finding]]]:
        for i in positions:
            if all(unit in findings for unit in needed[i]):
                warnings = tuple(remark for key in programs[i] for remark in remembered.get(key, ()))
                found = [Finding(Outcome.PROVED, warnings), *(findings[unit] for unit in needed[i])]
                yield i, _combined(programs[i], found, proved), found

    yield from ready(programs)
    for unit, finding in prover.settle(units):
        findings[unit] = finding
        passed += [unit] * (finding.outcome is Outcome.PROVED)
        # A unit counts only after all that it took as given, so no two proofs can rest on each other.
        while sound := next((u for u in passed if all(p.key in proved or p.key in u.checked for p in u.pieces)), None):
            passed.remove(sound)
            proved |= sound.checked
            memory.keep_proofs(sound, findings[sound])
        yield from ready(unit.holders)


def _combined(pieces: Mapping[str, Piece], findings: Sequence[Finding], proved: set[str]) -> Report:
    messages = tuple(remark.within(pieces) for finding in findings for remark in finding.remarks)
    if pieces.keys() <= proved:
        return Report(Outcome.PROVED, messages)
    for outcome in _PRECEDENCE:
        for finding in findings:
            if finding.outcome is outcome:
                return Report(outcome, messages, finding.detail)
    return Report(Outcome.TOOL_FAILURE, messages, "the proofs of this program's parts rest on each other")
