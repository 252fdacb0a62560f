"""The way from text to an admitted program: read it, check it, and apply the allow-list and the rules."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from severa.lang import tree as t
from severa.lang.checker import check
from severa.lang.loader import load_candidate, load_file
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Source, SourceError, Span, refusal
from severa.proof.admission import check_admissible
from severa.proof.batch import prove as prove
from severa.proof.candidates import join_candidate
from severa.proof.rules import check_rules
from severa.proof.verdicts import Verdict as Verdict


def admitted(declarations: Sequence[t.Declaration]) -> Program:
    """Check declarations and apply the allow-list and the rules. Raises `SourceError`."""
    program = check(declarations)
    check_admissible(program)
    check_rules(program)
    return program


def read_program(path: Path) -> Program:
    """One of the user's own files: a spec, a library or a complete program."""
    return admitted(load_file(path))


def read_spec(path: Path) -> Program:
    program = read_program(path)
    if program.agent is None:
        raise refusal(
            "no-agent",
            "no method is marked `{:agent}`",
            program.written[-1].span if program.written else NOWHERE,
            "mark the one to be written",
        )
    return program


def admit(spec: Program, text: str, name: str = "candidate.dfy") -> Program:
    """The program that an untrusted candidate makes with a spec. Raises `SourceError`."""
    source = Source(name, text)
    try:
        declarations, includes = load_candidate(source)
        return admitted(join_candidate(spec, declarations, Span(source, 0, 0), includes))
    except SourceError as error:
        # Whatever is wrong with a candidate, even its syntax, is a refusal and not the caller's mistake.
        error.exit_status = 1
        raise
