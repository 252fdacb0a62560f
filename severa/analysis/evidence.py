"""What `verify` learns by running a program: why its proof failed, or that its proof is wrong."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from severa.agents.bundle import read_manifest
from severa.analysis.adversarial import attack
from severa.analysis.counterexamples import wording
from severa.analysis.counterexamples.search import Counterexample, find_counterexample, spot_check
from severa.errors import ExternError, SeveraError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source, read_text
from severa.library.names import library_name
from severa.proof.files import PROGRAM, is_bundle
from severa.proof.results import Evidence
from severa.proof.verdicts import Verdict, matches_record
from severa.runtime.machine import Machine

_NONE_FOUND = Diagnostic(
    "no-counterexample",
    "not proved, and no counterexample found",
    NOWHERE,
    "the program may be right, and lack only an invariant, an `assert` or a lemma",
    severity="note",
)
_WRONG_PROOF = (
    "Dafny proved this, so an axiom or an extern's `ensures` is false, or Dafny has a bug; "
    "run `severa audit` on it, and report the bug if that finds nothing"
)


def for_failure(
    program: Program, folder: Path, verdict: Verdict, known: Counterexample | None, *, run_externs: bool
) -> Evidence:
    """A counterexample for a program that is not proved, unless one is `known`; or a note that none was found."""
    found = known or find_counterexample(program, folder=folder, failed=verdict.diagnostics, run_externs=run_externs)
    return Evidence((found.diagnostic(),), found.to_json(), found.confirmed) if found else Evidence((_NONE_FOUND,))


def against_proof(program: Program, folder: Path, *, run_externs: bool) -> Evidence:
    """Run a proved program: each of its routines on generated cases, and its agent against hostile models."""
    if found := spot_check(program, folder, run_externs=run_externs):
        message = wording.message(found.record, certain=True)
        diagnostic = replace(found.diagnostic(), code="refuted", message=message, help=_WRONG_PROOF)
        return Evidence((diagnostic,), found.to_json(), True)
    if (agent := program.agent) is None or agent.body is None:
        return Evidence()
    externs = [routine for routine in program.routines.values() if routine.has("extern")]
    withheld = {extern.name: _not_run(extern) for extern in externs if not (run_externs or library_name(extern))}
    if breach := attack(Machine(program, folder if run_externs else None, externs=withheld)):
        return Evidence((Diagnostic("refuted", str(breach), agent.span, _WRONG_PROOF),), refutes=True)
    return Evidence()


def stale_record(path: Path) -> tuple[Diagnostic, ...]:
    """A warning if this is the program of a bundle that will not load."""
    if path.name != PROGRAM or not is_bundle(path.parent):
        return ()
    try:
        if matches_record(Source(str(path), read_text(path)), read_manifest(path.parent)["proof"]):
            return ()
        cause = f"{path} has changed since the bundle was written"
    except SeveraError as error:
        cause = str(error)
    return (Diagnostic("stale-bundle", f"this bundle will not load: {cause}", NOWHERE, severity="warning"),)


def _not_run(extern: t.Routine) -> Callable[..., Any]:
    def refuse(*args: object) -> None:
        raise ExternError(f"`{extern.name}` is run only with `--run-externs`")

    return refuse
