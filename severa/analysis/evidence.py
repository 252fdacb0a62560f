"""What `severa verify` learns by running a program: why its proof failed, or that its proof is wrong."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from severa.analysis.adversarial import attack
from severa.analysis.counterexamples.report import describe
from severa.analysis.counterexamples.search import Counterexample, find_counterexample, spot_check
from severa.errors import ExternError, SeveraError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source, read_text
from severa.library.names import library_name
from severa.proof.files import PROGRAM, is_bundle
from severa.proof.results import Examination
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


def explain_failed_proof(
    program: Program, folder: Path, verdict: Verdict, known: Counterexample | None, *, run_externs: bool
) -> Examination:
    """Look for a counterexample to a program that is not proved, unless one is `known`. Say so if none is found."""
    found = known or find_counterexample(program, folder=folder, failed=verdict.diagnostics, run_externs=run_externs)
    if found is None:
        return Examination((_NONE_FOUND,))
    return Examination((found.diagnostic(),), counterexample=found.to_json(), refutes=found.confirmed)


def challenge_proof(program: Program, folder: Path, *, run_externs: bool) -> Examination:
    """Test a proved program: each of its routines on generated cases, and its agent against adversarial models."""
    found = spot_check(program, folder, run_externs=run_externs)
    if found:
        message = describe(found.record, certain=True)
        diagnostic = replace(found.diagnostic(), code="refuted", message=message, help=_WRONG_PROOF)
        return Examination((diagnostic,), counterexample=found.to_json(), refutes=True)
    agent = program.agent
    if agent is None or agent.body is None:
        return Examination()
    # The user's own Python runs only with their leave. A run that needs it ends with no verdict.
    withheld = {}
    for routine in program.routines.values():
        if routine.has("extern") and not (run_externs or library_name(routine)):
            withheld[routine.name] = _refusing(routine)
    machine = Machine(program, folder if run_externs else None, externs=withheld)
    if broken := attack(machine):
        return Examination((Diagnostic("refuted", str(broken), agent.span, _WRONG_PROOF),), refutes=True)
    return Examination()


def stale_bundle_warnings(path: Path, read_manifest: Callable[[Path], Mapping[str, Any]]) -> tuple[Diagnostic, ...]:
    """Return a warning if this file is the program of a bundle that will not load."""
    if path.name != PROGRAM or not is_bundle(path.parent):
        return ()
    try:
        if matches_record(Source(str(path), read_text(path)), read_manifest(path.parent)["proof"]):
            return ()
        cause = f"{path} has changed since the bundle was written"
    except SeveraError as error:
        cause = str(error)
    return (Diagnostic("stale-bundle", f"this bundle will not load: {cause}", NOWHERE, severity="warning"),)


def _refusing(extern: t.Routine) -> Callable[..., Any]:
    """Return a stand-in for an extern that the user has not allowed to run."""

    def refuse(*args: object) -> None:
        raise ExternError(f"`{extern.name}` is run only with `--run-externs`")

    return refuse
