"""`severa verify`: proves programs, folders and bundles afresh, and imports none of their externs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from severa.agents.bundle import PROGRAM, is_bundle, matches_proof, read_manifest
from severa.agents.sources import program_files, read_as_placed
from severa.agents.trust import Trusted, trusted_list
from severa.errors import SeveraError, UsageError
from severa.lang.emit import emit
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source, SourceError, read_text, render
from severa.proof.gate import prove, read_spec
from severa.proof.process import worker_pool
from severa.proof.toolchain import find_dafny

StrPath = str | os.PathLike[str]
_EXIT_STATUS = {"proved": 0, "spec only": 0, "unreadable": 2, "tool failure": 3}


@dataclass(frozen=True)
class Result:
    """What became of one file."""

    path: Path
    verdict: str
    """One of: proved, spec only, not proved, gave up, refused, unreadable, tool failure."""
    diagnostics: tuple[Diagnostic, ...] = ()
    trusted: tuple[Trusted, ...] = ()
    dafny: str | None = None
    program: Program | None = field(default=None, repr=False, compare=False)

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS.get(self.verdict, 1)

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "verdict": self.verdict,
            "diagnostics": [d.to_json() for d in self.diagnostics],
            "trusted": [item.to_json() for item in self.trusted],
            "dafny": self.dafny,
        }

    def __str__(self) -> str:
        lines = [f"{self.path}: {self.verdict}"]
        if self.verdict == "proved":
            lines[0] += f" by Dafny {self.dafny}"
            lines += [f"  trusted: {', '.join(item.name for item in self.trusted)}"] * bool(self.trusted)
        elif self.verdict == "spec only":
            lines[0] += " (well formed, but its agent has no body yet)"
        return "\n".join([*lines, render(self.diagnostics)] if self.diagnostics else lines)


@dataclass(frozen=True)
class Verification:
    """True if something was proved and nothing failed. Specs alone prove nothing."""

    results: tuple[Result, ...]

    @property
    def exit_status(self) -> int:
        worst = max(result.exit_status for result in self.results)
        return worst or int(all(result.verdict == "spec only" for result in self.results))

    @property
    def proved(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        return self.proved

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(d for result in self.results for d in result.diagnostics)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.proved, "results": [result.to_json() for result in self.results]}

    def __str__(self) -> str:
        return "\n".join(map(str, self.results))


def verify(
    path: StrPath | Iterable[StrPath],
    spec: StrPath | None = None,
    *,
    time_limit: int = 20,
    progress: Callable[[str], None] = lambda message: None,
) -> Verification:
    """Prove the programs at one path or several. With `spec`, each is an untrusted candidate for it.

    A program's faults are in the result. A missing path, an unreadable `spec` or a missing Dafny raises.
    """
    results = _read([path] if isinstance(path, str | os.PathLike) else list(path), spec)
    waiting = [(i, result.program) for i, result in enumerate(results) if result.program]
    dafny = find_dafny() if waiting else None
    with worker_pool(os.cpu_count() or 1) as pool:
        proofs = [(i, program, pool.submit(prove, program, dafny, time_limit=time_limit)) for i, program in waiting]
        for done, (i, program, proof) in enumerate(proofs):
            progress(f"proving {results[i].path} ({done + 1} of {len(proofs)})")
            verdict = proof.result()
            bodyless = verdict.proved and program.agent is not None and program.agent.body is None
            results[i] = replace(
                results[i],
                verdict="spec only" if bodyless else verdict.outcome.value,
                diagnostics=results[i].diagnostics + verdict.diagnostics,
                dafny=verdict.dafny_version,
            )
    return Verification(tuple(results))


def emitted(paths: Sequence[StrPath], spec: StrPath | None = None) -> str:
    """The text that Dafny 4 would be given for each program. Nothing is proved."""
    against = read_spec(Path(spec)) if spec else None
    return "\n".join(emit(read_as_placed(file, against)).text for file in _files(paths, spec))


def _files(paths: Sequence[StrPath], spec: StrPath | None) -> list[Path]:
    files = {file.absolute(): file for path in paths for file in program_files(Path(path))}
    if spec and len(files) > 1:
        files.pop(Path(spec).absolute(), None)
    if not files:
        raise UsageError("there is nothing to verify")
    return list(files.values())


def _read(paths: Sequence[StrPath], spec: StrPath | None) -> list[Result]:
    against = read_spec(Path(spec)) if spec else None
    results = [_admit(file, against) for file in _files(paths, spec)]
    # A file that another includes is proved with that one, and need not stand alone.
    sources = {d.span.source.name for result in results if result.program for d in result.program.written}
    included = {Path(name).resolve() for name in sources}

    def is_fragment(result: Result) -> bool:
        return result.path.resolve() in included and {d.code for d in result.diagnostics} == {"unknown-name"}

    return [result for result in results if not is_fragment(result)]


def _admit(path: Path, spec: Program | None) -> Result:
    try:
        program = read_as_placed(path, spec)
    except SourceError as error:
        return Result(path, "refused" if error.exit_status == 1 else "unreadable", error.diagnostics)
    except UsageError as error:
        return Result(path, "unreadable", (Diagnostic("unreadable", str(error), NOWHERE),))
    if path.name == PROGRAM and not (program.agent and program.agent.body):
        fault = Diagnostic("no-agent", f"{path} holds no `{{:agent}}` with a body", NOWHERE, "synthesize it again")
        return Result(path, "refused", (fault,))
    return Result(path, "not proved", _stale_record(path), tuple(trusted_list(program)), program=program)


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
