"""The way from text to a proof: read, check, admit, then ask Dafny. Only `verdict_of` finds a program proved.

Running a bundle needs only `admitted`, so what candidates and Dafny need is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from severa.lang import tree as t
from severa.lang.checker import check
from severa.lang.loader import load_candidate, load_file
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source, SourceError, Span, refusal
from severa.proof.admission import check_admissible, ignored_triggers
from severa.proof.report import Message, Outcome, Report

if TYPE_CHECKING:
    from severa.lang.emit import Emitted
    from severa.proof.toolchain import Dafny

_ADVICE = {
    "postcondition": "mend the code on this path, or add the lemma call or `assert` that Dafny is missing",
    "precondition": "test the condition first, or establish it with an invariant or a lemma",
    "invariant": "strengthen the invariant, or mend the loop",
    "terminat": "add a `decreases` clause with a value that falls each time and stays at 0 or above",
    "decreases": "add a `decreases` clause with a value that falls each time and stays at 0 or above",
    "definite": "assign it on every path",
    "trigger": "put the quantified condition in a predicate, so that Dafny has a call to match on",
}


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    diagnostics: tuple[Diagnostic, ...]
    dafny_version: str

    @property
    def proved(self) -> bool:
        return self.outcome is Outcome.PROVED


def admitted(declarations: Sequence[t.Declaration]) -> Program:
    """Check declarations and apply the allow-list. Raises `SourceError`."""
    program = check(declarations)
    check_admissible(program)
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
    from severa.proof.candidates import join_candidate

    source = Source(name, text)
    try:
        declarations, includes = load_candidate(source)
        return admitted(join_candidate(spec, declarations, Span(source, 0, 0), includes))
    except SourceError as error:
        # Whatever is wrong with a candidate, even its syntax, is a refusal and not the caller's mistake.
        error.exit_status = 1
        raise


def prove(
    program: Program, dafny: Dafny | None = None, *, time_limit: int = 20, wall_limit: float | None = None
) -> Verdict:
    """Have Dafny check all of a program. An agent with no body is not thereby proved: see `Program.agent`."""
    from severa.lang.emit import emit
    from severa.proof.driver import run_dafny
    from severa.proof.toolchain import find_dafny

    check_admissible(program)
    dafny = dafny or find_dafny()
    emitted = emit(program, legacy=dafny.legacy)
    report = run_dafny(dafny, emitted.text, time_limit=time_limit, wall_limit=wall_limit)
    return verdict_of(program, emitted, report, dafny)


def verdict_of(program: Program, emitted: Emitted, report: Report, dafny: Dafny) -> Verdict:
    """Dafny's report on a program's text, in terms of its source."""
    hints = [m for m in report.messages if m.warning and "trigger" in m.text and report.outcome is not Outcome.PROVED]
    found = [_diagnostic(emitted, m) for m in [*(m for m in report.messages if not m.warning), *hints]]
    if report.outcome is Outcome.TOOL_FAILURE:
        found = [Diagnostic("tool-failure", report.detail, NOWHERE, "run `severa setup` to check the installation")]
    elif report.outcome is not Outcome.PROVED and not any(d.severity == "error" for d in found):
        found.append(Diagnostic(report.outcome.value.replace(" ", "-"), report.detail or "no proof was found", NOWHERE))
    return Verdict(report.outcome, (*_distinct(found), *ignored_triggers(program)), dafny.version)


def _diagnostic(emitted: Emitted, message: Message) -> Diagnostic:
    origin = emitted.origin(message.line)
    text = origin.reason if origin.reason and "assertion" in message.text else message.text
    related = [(emitted.origin(line).span, note or "related") for line, note in message.related]
    related = [(span, note) for span, note in dict(related).items() if span not in (NOWHERE, origin.span)]
    if message.timed_out:
        help = "split the proof into lemmas, one for each product or quotient of variables"
        return Diagnostic("gave-up", text, origin.span, help, tuple(related))
    help = next(
        (advice for word, advice in _ADVICE.items() if word in text.lower()),
        "test for this case, or prove that it cannot arise",
    )
    return Diagnostic("not-proved", text, origin.span, help, tuple(related), "warning" if message.warning else "error")


def _distinct(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Lowering repeats clauses, so Dafny may say one thing twice."""
    return list(dict.fromkeys(sorted(diagnostics, key=lambda d: (d.severity, d.span.source.name, d.span.start))))
