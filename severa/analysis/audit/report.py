"""Audits files, folders and bundles, and says what became of each."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.analysis.audit.bench import FULL
from severa.analysis.audit.findings import Finding
from severa.analysis.audit.programs import Data, audit_program, users_routines
from severa.errors import DataError, UsageError, explaining_exhaustion
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, SourceError, Span, one_line, printable, render
from severa.proof.files import is_bundle, is_fragment, program_files
from severa.proof.sources import read_as_placed
from severa.tasks.examples import data_file, read_examples

StrPath = str | os.PathLike[str]
_EXIT_STATUS = {"no findings": 0, "unreadable": 2}


@dataclass(frozen=True)
class FileAudit:
    """What became of one file."""

    path: Path
    verdict: str
    """One of: no findings (there may be warnings), findings, refused, unreadable."""
    diagnostics: tuple[Diagnostic, ...] = ()
    undecided: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS.get(self.verdict, 1)

    def to_json(self) -> dict[str, Any]:
        diagnostics = [d.to_json() for d in self.diagnostics]
        return {
            "path": str(self.path),
            "verdict": self.verdict,
            "diagnostics": diagnostics,
            "undecided": [*self.undecided],
        }

    def __str__(self) -> str:
        errors = sum(d.severity == "error" for d in self.diagnostics)
        counts = [_counted(errors, "finding") if self.verdict == "findings" else self.verdict]
        counts += [_counted(len(self.diagnostics) - errors, "warning")] * (errors < len(self.diagnostics))
        lines = [f"{one_line(self.path)}: {', '.join(counts)}", render(self.diagnostics)]
        return printable("\n".join(filter(None, [*lines, *(f"  not decided: {what}" for what in self.undecided)])))


@dataclass(frozen=True)
class Audit:
    """True if there is no finding. Warnings, and what could not be decided, do not count."""

    results: tuple[FileAudit, ...]

    @property
    def exit_status(self) -> int:
        return max(result.exit_status for result in self.results)

    def __bool__(self) -> bool:
        return self.exit_status == 0

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(d for result in self.results for d in result.diagnostics)

    def to_json(self) -> dict[str, Any]:
        return {"ok": bool(self), "results": [result.to_json() for result in self.results]}

    def __str__(self) -> str:
        return "\n".join(map(str, self.results))


@explaining_exhaustion()
def audit(
    path: StrPath | Iterable[StrPath],
    *,
    data: StrPath | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda message: None,
) -> Audit:
    """Check the specs, programs and libraries at one path or several. This imports and runs their externs.

    A file's faults are in the result. A missing path, or `data` that does not fit, raises.
    """
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    files = list({file.resolve(): file for each in paths for file in program_files(each)}.values())
    if not files:
        raise UsageError("there is nothing to audit")
    read = {file: _read(file) for file in files}
    programs = {file: program for file, program in read.items() if isinstance(program, Program)}
    if data is not None and len(programs) == len(read) and not any(program.agent for program in programs.values()):
        raise UsageError("there is no `{:agent}` to check the data against")
    included = {_home(d.span) for program in programs.values() for d in program.written}
    results, reported = list[FileAudit](), set[tuple[Path, int, str, str]]()
    for done, (file, program) in enumerate(read.items()):
        if isinstance(program, Program):
            progress(f"auditing {file} ({done + 1} of {len(read)})")
            findings, undecided = _audit_file(file, program, Path(data) if data is not None else None, seed)
            # Several files may include the one that is at fault, or share their data.
            new = tuple(finding for finding in findings if _place(finding) not in reported)
            reported.update(map(_place, new))
            verdict = "findings" if any(finding.severity == "error" for finding in new) else "no findings"
            results.append(FileAudit(file, verdict, new, tuple(undecided)))
        elif not is_fragment(file, program.diagnostics, included, paths):
            results.append(program)
    return Audit(tuple(results))


def _read(file: Path) -> Program | FileAudit:
    try:
        return read_as_placed(file)
    except SourceError as error:
        return FileAudit(file, "refused" if error.exit_status == 1 else "unreadable", error.diagnostics)
    except UsageError as error:
        return FileAudit(file, "unreadable", (Diagnostic("unreadable", str(error), NOWHERE),))


def _home(span: Span) -> Path:
    return Path(span.source.name).resolve()


def _place(finding: Finding) -> tuple[Path, int, str, str]:
    return _home(finding.span), finding.span.start, finding.code, "".join(span.text for span, _ in finding.related)


def _audit_file(file: Path, program: Program, data: Path | None, seed: int) -> tuple[list[Finding], list[str]]:
    rows, unread = _rows(file, program, data)
    ours = users_routines(program) | {r.name for r in program.routines.values() if r.span.source.name == str(file)}
    findings, undecided = audit_program(program, file.parent.absolute(), rows, FULL, seed, ours)
    return [*findings, *unread], undecided


def _rows(file: Path, program: Program, given: Path | None) -> tuple[Data, list[Finding]]:
    path = (given or data_file(program)) if program.agent else None
    if program.agent is None or path is None or (not given and is_bundle(file.parent) and not path.exists()):
        return Data(), []
    try:
        return Data(read_examples(path, program, labelled=False), path), []
    except DataError as error:
        if given:
            raise
        message = f"the data was not checked: {str(error).splitlines()[0]}"
        help = "mend the file, or name another with `--data`"
        return Data(), [Finding("data-not-read", message, program.agent.span, help, severity="warning")]


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
