"""Audits files, folders and bundles, and says what became of each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from severa.analysis.audit.contracts import AuditData, DataRow
from severa.analysis.audit.findings import Audit, AuditFinding, FileAudit
from severa.analysis.audit.prober import FULL
from severa.analysis.audit.programs import AgentCheck, audit_program, users_routines
from severa.errors import DataError, UsageError
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, SourceError, Span
from severa.progress import log
from severa.proof.files import is_bundle, is_fragment, program_files
from severa.proof.gate import read_as_placed


@dataclass(frozen=True)
class DataReader:
    """How to get at an agent's data."""

    named_file: Callable[[Program], Path | None]
    """Returns the file that the spec itself names."""
    read: Callable[[Path, Program], Sequence[DataRow]]
    """Returns a file's rows, or raises `DataError`."""


def audit_files(
    paths: Sequence[Path], *, data: Path | None, reader: DataReader, checks: Sequence[AgentCheck], seed: int
) -> Audit:
    """Audit every program at these paths.

    Each agent is checked against the rows of `data`, or else of its own data file, and by the further `checks`.
    """
    # Several paths may lead to one file.
    by_real_path = {file.resolve(): file for path in paths for file in program_files(path)}
    files = list(by_real_path.values())
    if not files:
        raise UsageError("there is nothing to audit")
    loaded = {file: _load(file) for file in files}
    programs = [program for program in loaded.values() if isinstance(program, Program)]
    if data is not None and len(programs) == len(files) and not any(program.agent for program in programs):
        raise UsageError("there is no `{:agent}` to check the data against")
    included = {_file_of(declaration.span) for program in programs for declaration in program.written}
    results = []
    reported: set[tuple[Path, int, str, str]] = set()
    for position, (file, program) in enumerate(loaded.items(), start=1):
        if isinstance(program, FileAudit):
            # A file that others include need not stand by itself.
            if not is_fragment(file, program.diagnostics, included, list(paths)):
                results.append(program)
            continue
        log.info(f"auditing {file} ({position} of {len(files)})")
        rows, warnings = _read_data(file, program, data, reader)
        # The file itself is audited even if it is one of severa's own.
        audited = users_routines(program)
        audited |= {routine.name for routine in program.routines.values() if routine.span.source.name == str(file)}
        folder = file.parent.absolute()
        findings, undecided = audit_program(program, folder, audited, FULL, data=rows, checks=checks, seed=seed)
        # Several files may include the one that is at fault, or share their data.
        new = tuple(finding for finding in [*findings, *warnings] if _identity(finding) not in reported)
        reported.update(map(_identity, new))
        verdict = "findings" if any(finding.severity == "error" for finding in new) else "no findings"
        results.append(FileAudit(file, verdict, new, tuple(undecided)))
    return Audit(tuple(results))


def _load(file: Path) -> Program | FileAudit:
    """Return the program, or the result of a file that cannot be audited."""
    try:
        return read_as_placed(file)
    except SourceError as error:
        return FileAudit(file, "refused" if error.exit_status == 1 else "unreadable", error.diagnostics)
    except UsageError as error:
        return FileAudit(file, "unreadable", (Diagnostic("unreadable", str(error), NOWHERE),))


def _read_data(
    file: Path, program: Program, given: Path | None, reader: DataReader
) -> tuple[AuditData, list[AuditFinding]]:
    """Read an agent's data. If the spec's own file is unreadable that is a warning; if the `given` one is, an error."""
    if program.agent is None:
        return AuditData(), []
    path = given or reader.named_file(program)
    # A bundle need not hold the data that its spec names.
    if path is None or (not given and is_bundle(file.parent) and not path.exists()):
        return AuditData(), []
    try:
        return AuditData(reader.read(path, program), path), []
    except DataError as error:
        if given:
            raise
        message = f"the data was not checked: {str(error).splitlines()[0]}"
        help = "mend the file, or name another with `--data`"
        return AuditData(), [AuditFinding("data-not-read", message, program.agent.span, help, severity="warning")]


def _file_of(span: Span) -> Path:
    return Path(span.source.name).resolve()


def _identity(finding: AuditFinding) -> tuple[Path, int, str, str]:
    """Return what makes two findings the same, whichever file they were reached from."""
    related = "".join(span.text for span, _ in finding.related)
    return _file_of(finding.span), finding.span.start, finding.code, related
