"""The part of `verify` for files that the cache does not know: read, prove, and explain each failure."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from severa.agents.bundle import is_bundle, matches_proof, read_manifest
from severa.agents.files import PROGRAM
from severa.agents.sources import consulted, read_as_placed
from severa.agents.trust import trusted_list
from severa.diagnose.records import Record, Records, snapshot
from severa.diagnose.results import Result
from severa.errors import SeveraError, UsageError
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source, SourceError, read_text
from severa.proof.batch import prove_all
from severa.proof.gate import Verdict, read_spec
from severa.proof.report import Outcome

if TYPE_CHECKING:
    from severa.diagnose.counterexamples import Counterexample

_NONE_FOUND = Diagnostic(
    "no-counterexample",
    "not proved, and no counterexample found",
    NOWHERE,
    "the program may be right, and lack only an invariant, an `assert` or a lemma",
    severity="note",
)


@dataclass(frozen=True)
class Proving:
    spec: Path | None
    time_limit: int
    run_externs: bool
    records: Records | None
    progress: Callable[[str], None]

    def prove(self, files: Sequence[Path]) -> dict[Path, Record]:
        common = snapshot(consulted(self.spec)) if self.records and self.spec else {}
        as_candidate = self.spec is not None
        before = {file: common | snapshot(consulted(file, as_candidate=as_candidate)) for file in files if self.records}
        found = {}
        for record in self._each(files):
            found[record.result.path] = record
            if self.records:
                self.records.put(record, before[record.result.path])
        return found

    def _each(self, files: Sequence[Path]) -> Iterator[Record]:
        against = read_spec(self.spec) if self.spec else None
        admitted: list[_Admitted] = []
        for file in files:
            result, program = _admit(file, against)
            if program:
                admitted.append(_Admitted(result, program, (self.spec or file).parent))
            else:
                yield Record(result)
        if admitted:
            self.progress(f"proving {admitted[0].result.path}" + f" and {len(admitted) - 1} more" * (len(admitted) > 1))
        verdicts = prove_all(
            [each.program for each in admitted],
            time_limit=self.time_limit,
            cache=self.records.cache if self.records else None,
            refuted=lambda i: admitted[i].refutation is not None,
        )
        with closing(verdicts):
            for done, (i, verdict) in enumerate(verdicts, 1):
                result = admitted[i].judged(verdict, self.run_externs)
                self.progress(f"{result.path}: {result.verdict} ({done} of {len(admitted)})")
                sources = {d.span.source.name for d in admitted[i].program.written}
                yield Record(result, tuple(sorted(map(os.path.realpath, sources))))


@dataclass(frozen=True)
class _Admitted:
    result: Result
    program: Program
    folder: Path
    """Where its externs are."""

    @cached_property
    def refutation(self) -> Counterexample | None:
        from severa.diagnose.counterexamples import refutation

        return refutation(self.program, self.folder)

    def judged(self, verdict: Verdict, run_externs: bool) -> Result:
        agent = self.program.agent
        result = replace(
            self.result,
            verdict="spec only" if verdict.proved and agent and agent.body is None else verdict.outcome.value,
            diagnostics=self.result.diagnostics + verdict.diagnostics,
            dafny=verdict.dafny_version,
        )
        failed = verdict.outcome in (Outcome.NOT_PROVED, Outcome.GAVE_UP)
        return self._explained(result, run_externs) if failed else result

    def _explained(self, result: Result, run_externs: bool) -> Result:
        from severa.diagnose.counterexamples import find_counterexample

        found = self.refutation or find_counterexample(
            self.program, folder=self.folder, failed=result.diagnostics, run_externs=run_externs
        )
        if found is None:
            return replace(result, diagnostics=(*result.diagnostics, _NONE_FOUND))
        if found.confirmed:
            # No more time, and no better proof, would help.
            kept = tuple(d for d in result.diagnostics if d.code != "gave-up")
            result = replace(result, verdict=Outcome.NOT_PROVED.value, diagnostics=kept)
        return replace(result, diagnostics=(*result.diagnostics, found.diagnostic()), counterexample=found.to_json())


def _admit(path: Path, spec: Program | None) -> tuple[Result, Program | None]:
    try:
        program = read_as_placed(path, spec)
    except SourceError as error:
        return Result(path, "refused" if error.exit_status == 1 else "unreadable", error.diagnostics), None
    except UsageError as error:
        return Result(path, "unreadable", (Diagnostic("unreadable", str(error), NOWHERE),)), None
    if path.name == PROGRAM and not (program.agent and program.agent.body):
        fault = Diagnostic("no-agent", f"{path} holds no `{{:agent}}` with a body", NOWHERE, "synthesize it again")
        return Result(path, "refused", (fault,)), None
    return Result(path, "not proved", _stale_record(path), tuple(trusted_list(program))), program


def _stale_record(path: Path) -> tuple[Diagnostic, ...]:
    if path.name != PROGRAM or not is_bundle(path.parent):
        return ()
    try:
        if matches_proof(read_manifest(path.parent), Source(str(path), read_text(path))):
            return ()
        cause = f"{path} has changed since the bundle was written"
    except SeveraError as error:
        cause = str(error)
    return (Diagnostic("stale-bundle", f"this bundle will not load: {cause}", NOWHERE, severity="warning"),)
