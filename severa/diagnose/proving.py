"""The part of `verify` for files that the cache does not know: read, prove, and explain each failure."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from severa.agents.bundle import PROGRAM, is_bundle, matches_proof, read_manifest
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
        before = {file: common | snapshot(consulted(file)) for file in files if self.records}
        found = {}
        for record in self._each(files):
            found[record.result.path] = record
            if self.records:
                self.records.put(record, before[record.result.path])
        return found

    def _each(self, files: Sequence[Path]) -> Iterator[Record]:
        against = read_spec(self.spec) if self.spec else None
        admitted: list[tuple[Result, Program]] = []
        for file in files:
            result, program = _admit(file, against)
            if program:
                admitted.append((result, program))
            else:
                yield Record(result)
        if admitted:
            self.progress(f"proving {admitted[0][0].path}" + f" and {len(admitted) - 1} more" * (len(admitted) > 1))
        cache = self.records.cache if self.records else None
        programs = [program for _, program in admitted]
        with closing(prove_all(programs, time_limit=self.time_limit, cache=cache)) as verdicts:
            for done, (i, verdict) in enumerate(verdicts, 1):
                result, program = admitted[i]
                self.progress(f"{result.path}: {verdict.outcome.value} ({done} of {len(admitted)})")
                sources = sorted(map(os.path.realpath, {d.span.source.name for d in program.written}))
                yield Record(self._judged(result, program, verdict), tuple(sources))

    def _judged(self, result: Result, program: Program, verdict: Verdict) -> Result:
        bodyless = verdict.proved and program.agent is not None and program.agent.body is None
        result = replace(
            result,
            verdict="spec only" if bodyless else verdict.outcome.value,
            diagnostics=result.diagnostics + verdict.diagnostics,
            dafny=verdict.dafny_version,
        )
        return self._explained(result, program) if verdict.outcome in (Outcome.NOT_PROVED, Outcome.GAVE_UP) else result

    def _explained(self, result: Result, program: Program) -> Result:
        from severa.diagnose.counterexamples import find_counterexample

        folder = (self.spec or result.path).parent
        found = find_counterexample(program, folder=folder, failed=result.diagnostics, run_externs=self.run_externs)
        if found is None:
            return replace(result, diagnostics=(*result.diagnostics, _NONE_FOUND))
        return replace(
            result,
            verdict=Outcome.NOT_PROVED.value if found.confirmed else result.verdict,
            diagnostics=(*result.diagnostics, found.diagnostic()),
            counterexample=found.to_json(),
        )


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
