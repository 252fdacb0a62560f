"""The part of `verify` for files that the cache does not know: read each, prove it, and have it examined."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from severa.errors import UsageError
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, SourceError
from severa.progress import log
from severa.proof.admission import trusted_list
from severa.proof.cache import FileRecord, ResultCache, VerdictCache, snapshot
from severa.proof.files import PROGRAM
from severa.proof.gate import consulted, read_as_placed, read_spec
from severa.proof.prover import prove_all
from severa.proof.report import ProofOutcome
from severa.proof.results import Examination, FileResult
from severa.proof.rules import check_rules
from severa.proof.verdicts import Verdict, internal_error


@dataclass(frozen=True)
class FileProver:
    """One run of `verify`. Whatever goes wrong with a file, even a fault of severa's own, is that file's result."""

    spec: Path | None
    time_limit: int
    examiner: Examiner
    cache: VerdictCache | None
    records: ResultCache | None

    def prove(self, files: Sequence[Path]) -> dict[Path, FileRecord]:
        common = snapshot(consulted(self.spec)) if self.records and self.spec else {}
        as_candidate = self.spec is not None
        before = {file: common | snapshot(consulted(file, as_candidate=as_candidate)) for file in files if self.records}
        found = {}
        for record in self._each(files):
            found[record.result.path] = record
            if self.records:
                self.records.put(record, before[record.result.path])
        return found

    def _each(self, files: Sequence[Path]) -> Iterator[FileRecord]:
        against = read_spec(self.spec) if self.spec else None
        admitted: list[tuple[Path, Program]] = []
        for file in files:
            if isinstance(read := _admit(file, against), FileResult):
                yield FileRecord(read)
            else:
                admitted.append((file, read))
        if admitted:
            others = f" and {len(admitted) - 1} more" if len(admitted) > 1 else ""
            log.info(f"proving {admitted[0][0]}{others}")
        verdicts = prove_all(
            [program for _, program in admitted],
            time_limit=self.time_limit,
            cache=self.cache,
            refuted=lambda i: self._is_refuted(*admitted[i]),
        )
        with closing(verdicts):
            for done, (i, verdict) in enumerate(verdicts, 1):
                file, program = admitted[i]
                result = self._result(file, program, verdict)
                log.info(f"{file}: {result.verdict} ({done} of {len(admitted)})")
                sources = {d.span.source.name for d in program.written}
                yield FileRecord(result, tuple(sorted(map(os.path.realpath, sources))))

    def _is_refuted(self, file: Path, program: Program) -> bool:
        try:
            return self.examiner.refutes(file, program)
        except Exception:  # the examination that follows will report it
            return False

    def _result(self, file: Path, program: Program, verdict: Verdict) -> FileResult:
        is_spec = program.agent is not None and program.agent.body is None
        word = "spec only" if verdict.proved and is_spec else verdict.outcome.value
        result = FileResult(file, word, verdict.diagnostics, tuple(trusted_list(program)), verdict.dafny_version)
        if verdict.outcome is ProofOutcome.TOOL_FAILURE:
            return result
        try:
            evidence = self.examiner.examine(file, program, verdict)
        except Exception as error:
            word = ProofOutcome.TOOL_FAILURE.value if verdict.proved else word
            return replace(result, verdict=word, diagnostics=(*result.diagnostics, internal_error(error)))
        if evidence.refutes:
            # No more time, and no better proof, would help.
            kept = tuple(d for d in result.diagnostics if d.code != "gave-up")
            result = replace(result, verdict="refuted" if verdict.proved else "not proved", diagnostics=kept)
        diagnostics = (*result.diagnostics, *evidence.diagnostics)
        return replace(result, diagnostics=diagnostics, counterexample=evidence.counterexample)


def _admit(path: Path, spec: Program | None) -> Program | FileResult:
    try:
        program = read_as_placed(path, spec)
        check_rules(program)
    except SourceError as error:
        return FileResult(path, "refused" if error.exit_status == 1 else "unreadable", error.diagnostics)
    except UsageError as error:
        return FileResult(path, "unreadable", (Diagnostic("unreadable", str(error), NOWHERE),))
    except Exception as error:
        return FileResult(path, ProofOutcome.TOOL_FAILURE.value, (internal_error(error),))
    if path.name == PROGRAM and not (program.agent and program.agent.body):
        fault = Diagnostic("no-agent", f"{path} holds no `{{:agent}}` with a body", NOWHERE, "synthesize it again")
        return FileResult(path, "refused", (fault,))
    return program


class Examiner(Protocol):
    """Runs programs for `verify`. It needs no trust: it can take a proof away, and never give one."""

    repeatable: bool
    """Whether what it finds depends on the programs' own files alone, so that a result can be cached."""

    def refutes(self, file: Path, program: Program) -> bool:
        """Whether a glance shows the program to be wrong."""

    def examine(self, file: Path, program: Program, verdict: Verdict) -> Examination: ...
