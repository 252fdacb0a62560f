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


class Examiner(Protocol):
    """Runs programs for `verify`. It needs no trust: it can take a proof away, and never give one."""

    repeatable: bool
    """Whether what it finds depends on the programs' own files alone, so that a result can be cached."""

    def refutes(self, file: Path, program: Program) -> bool:
        """Whether a quick search shows the program to be wrong."""

    def examine(self, file: Path, program: Program, verdict: Verdict) -> Examination:
        """Look for a counterexample to a program, whether it was proved or not."""


@dataclass(frozen=True)
class FileProver:
    """Proves the files of one run. Whatever goes wrong with one, even a bug of severa's, is that file's result."""

    spec: Path | None
    time_limit: int
    examiner: Examiner
    cache: VerdictCache | None
    result_cache: ResultCache | None

    def prove(self, files: Sequence[Path]) -> dict[Path, FileRecord]:
        """The record of each file. Each is cached as soon as it is ready, so a run that is stopped loses little."""
        before = self._snapshots(files) if self.result_cache else {}
        records = {}
        for record in self._records(files):
            records[record.result.path] = record
            if self.result_cache:
                self.result_cache.put(record, before[record.result.path])
        return records

    def _snapshots(self, files: Sequence[Path]) -> dict[Path, dict[str, list[str]]]:
        """For each file, the state of all the files that have a say in it, before any of them is read."""
        of_spec = snapshot(consulted(self.spec)) if self.spec else {}
        return {file: of_spec | snapshot(consulted(file, as_candidate=self.spec is not None)) for file in files}

    def _records(self, files: Sequence[Path]) -> Iterator[FileRecord]:
        """Each file's record as it is ready: first those that are refused, then the rest as their proofs end."""
        against = read_spec(self.spec) if self.spec else None
        admitted: list[tuple[Path, Program]] = []
        for file in files:
            read = _admit(file, against)
            if isinstance(read, FileResult):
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
        # Closing it stops Dafny, should this generator be abandoned.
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
        """A file's result: Dafny's verdict, unless running the program takes it away."""
        is_spec = program.agent is not None and program.agent.body is None
        label = "spec only" if verdict.proved and is_spec else verdict.outcome.value
        result = FileResult(file, label, verdict.diagnostics, tuple(trusted_list(program)), verdict.dafny_version)
        if verdict.outcome is ProofOutcome.TOOL_FAILURE:
            return result
        try:
            examination = self.examiner.examine(file, program, verdict)
        except Exception as error:
            label = ProofOutcome.TOOL_FAILURE.value if verdict.proved else label
            return replace(result, verdict=label, diagnostics=(*result.diagnostics, internal_error(error)))
        if examination.refutes:
            # No more time, and no better proof, would help.
            kept = tuple(d for d in result.diagnostics if d.code != "gave-up")
            result = replace(result, verdict="refuted" if verdict.proved else "not proved", diagnostics=kept)
        diagnostics = (*result.diagnostics, *examination.diagnostics)
        return replace(result, diagnostics=diagnostics, counterexample=examination.counterexample)


def _admit(path: Path, spec: Program | None) -> Program | FileResult:
    """The admitted program in a file, or else the result that says why there is none."""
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
        message = f"{path} holds no `{{:agent}}` with a body"
        return FileResult(path, "refused", (Diagnostic("no-agent", message, NOWHERE, "synthesize it again"),))
    return program
