"""`severa verify`: the verdicts of `severa.proof`, with what running each program shows."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from severa.errors import explaining_exhaustion
from severa.progress import Progress, reporting
from severa.proof.results import Examination, Verification
from severa.proof.verification import files_to_verify, verify_files

if TYPE_CHECKING:
    from severa.analysis.counterexamples.search import Counterexample
    from severa.lang.program import Program
    from severa.proof.verdicts import Verdict

StrPath = str | os.PathLike[str]


@explaining_exhaustion()
def verify(
    path: StrPath | Iterable[StrPath],
    spec: StrPath | None = None,
    *,
    time_limit: int = 20,
    cache: bool = True,
    run_externs: bool = False,
    progress: Progress | None = None,
) -> Verification:
    """Prove the programs at one path or several, and run each that is proved. With `spec`, each is a candidate for it.

    `time_limit` is Dafny's, in seconds. Without `cache`, no earlier verdict is used. The user's own externs are
    imported only with `run_externs`.

    What is wrong with a program is in the result. A missing path, an unreadable `spec` or a missing Dafny raises.
    """
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    against = Path(spec) if spec else None
    examiner = _Examiner(against, run_externs)
    with reporting(progress):
        return verify_files(paths, against, examiner, time_limit=time_limit, cache=cache)


def emitted(paths: Sequence[StrPath], spec: StrPath | None = None) -> str:
    """Return the text that Dafny 4 would be given for each program. Nothing is proved."""
    from severa.lang.emit import emit
    from severa.proof.gate import read_as_placed, read_spec

    against = read_spec(Path(spec)) if spec else None
    files = files_to_verify(list(map(Path, paths)), Path(spec) if spec else None)
    return "\n".join(emit(read_as_placed(file, against)).text for file in files)


class _Examiner:
    """Runs programs. A result that comes from the cache needs none of this, so it is imported where it is used."""

    def __init__(self, spec: Path | None, run_externs: bool) -> None:
        self.spec = spec
        self.run_externs = run_externs
        self.repeatable = not run_externs
        self._refutations: dict[Path, Counterexample | None] = {}

    def refutes(self, file: Path, program: Program) -> bool:
        return self._refutation(file, program) is not None

    def examine(self, file: Path, program: Program, verdict: Verdict) -> Examination:
        from severa.agents.bundle import read_manifest
        from severa.analysis.evidence import challenge_proof, explain_failed_proof, stale_bundle_warnings

        folder = (self.spec or file).parent
        if verdict.proved:
            found = challenge_proof(program, folder, run_externs=self.run_externs)
        else:
            known = self._refutation(file, program)
            found = explain_failed_proof(program, folder, verdict, known, run_externs=self.run_externs)
        warnings = stale_bundle_warnings(file, read_manifest)
        return Examination((*warnings, *found.diagnostics), found.counterexample, found.refutes)

    def _refutation(self, file: Path, program: Program) -> Counterexample | None:
        from severa.analysis.counterexamples.search import refutation

        if file not in self._refutations:
            self._refutations[file] = refutation(program, (self.spec or file).parent)
        return self._refutations[file]
