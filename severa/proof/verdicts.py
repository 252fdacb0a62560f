"""What the prover says of a program, and the one value that stands for its proof."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from typing import TYPE_CHECKING

from severa.errors import NotProvedError
from severa.lang.loader import load_text
from severa.lang.printer import show_program
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source
from severa.proof.admission import ignored_triggers
from severa.proof.gate import runnable
from severa.proof.report import DafnyMessage, DafnyReport, ProofOutcome
from severa.store import digest

if TYPE_CHECKING:
    from severa.lang.emit import EmittedProgram, LineOrigin

_SEAL = object()
"""What must be shown to make a `Proved`. It never leaves this module."""
# The help for a message of Dafny's, by the first of these words that it holds.
_ADVICE = {
    "postcondition": "mend the code on this path, or add the lemma call or `assert` that Dafny is missing",
    "precondition": "test the condition first, or establish it with an invariant or a lemma",
    "invariant": "strengthen the invariant, or mend the loop",
    "terminat": "add a `decreases` clause with a value that falls each time and stays at 0 or above",
    "decreases": "add a `decreases` clause with a value that falls each time and stays at 0 or above",
    "definite": "assign it on every path",
    "trigger": "put the quantified condition in a predicate, so that Dafny has a call to match on",
}


@dataclass(frozen=True, eq=False)
class Proved:
    """A program that Dafny verified. Only this module makes one: from Dafny's report, or from a bundle's record."""

    program: Program
    dafny_version: str
    seal: InitVar[object]

    def __post_init__(self, seal: object) -> None:
        if seal is not _SEAL:
            raise TypeError("only `severa.proof` can say that a program is proved")

    def stored(self) -> tuple[str, dict[str, str]]:
        """The program as one text, and the proof record that names that text. `from_record` reads them back."""
        text = show_program(self.program.written)
        # The record vouches for the text, so a bug of the printer's must not make it another program.
        if load_text(Source("agent.dfy", text)) != self.program.written:
            message = "the printed program does not read back as the one that was proved; please report this"
            raise NotProvedError(message)
        return text, {"sha256": digest(text), "dafny": self.dafny_version}


@dataclass(frozen=True)
class Verdict:
    """How the proof of one program ended, with Dafny's messages in terms of the source."""

    outcome: ProofOutcome
    diagnostics: tuple[Diagnostic, ...]
    dafny_version: str
    proof: Proved | None = field(default=None, compare=False)

    @property
    def proved(self) -> bool:
        """Whether there is a proof."""
        return self.proof is not None


def matches_record(source: Source, record: Mapping[str, object]) -> bool:
    """Whether a stored program is the text that its proof record names."""
    return record.get("sha256") == digest(source.text)


def from_record(source: Source, record: Mapping[str, object]) -> Proved:
    """A stored program, on the word of its proof record. Raises `NotProvedError` if that names another text."""
    if not matches_record(source, record):
        raise NotProvedError(
            f"{source.name} is not the program that was proved: it has changed since the bundle was written\n"
            f"  help: restore it, or make a new bundle with `severa synthesize {source.name} --out DIR [--data FILE]`"
        )
    return Proved(runnable(load_text(source)), str(record.get("dafny")), _SEAL)


def internal_error(error: Exception) -> Diagnostic:
    """The diagnostic for a bug of severa's that one program brings out. It must cost no other its verdict."""
    message = f"severa failed on this program: {type(error).__name__}: {str(error)[:200]}"
    return Diagnostic("internal-error", message, NOWHERE, "please report this, with the program")


def _verdict_of(program: Program, emitted: EmittedProgram, report: DafnyReport, dafny_version: str) -> Verdict:
    """Dafny's report on a program's text, in terms of its source. It is for `severa.proof.prover` alone."""
    proved = report.outcome is ProofOutcome.PROVED
    errors = [message for message in report.messages if not message.warning]
    # Warnings decide nothing, but a missing trigger may be why a proof failed.
    hints = [] if proved else [message for message in report.messages if message.warning and "trigger" in message.text]
    found = [_diagnostic(emitted, message) for message in (*errors, *hints)]
    if report.outcome is ProofOutcome.TOOL_FAILURE:
        found = [Diagnostic("tool-failure", report.detail, NOWHERE, "run `severa setup` to check the installation")]
    elif not proved and not errors:
        code = report.outcome.value.replace(" ", "-")
        found.append(Diagnostic(code, report.detail or "no proof was found", NOWHERE))
    proof = Proved(program, dafny_version, _SEAL) if proved else None
    return Verdict(report.outcome, (*_distinct(found), *ignored_triggers(program)), dafny_version, proof)


def _diagnostic(emitted: EmittedProgram, message: DafnyMessage) -> Diagnostic:
    """One of Dafny's messages, at its place in the source, with help for its kind of failure."""
    origin = emitted.origin(message.line)
    text = _worded(message, origin)
    # Several lines of Dafny's text may come from one place in the source, which is then noted once.
    notes = {emitted.origin(line).span: note or "related" for line, note in message.related}
    related = tuple((span, note) for span, note in notes.items() if span not in (NOWHERE, origin.span))
    if message.timed_out:
        help = "split the proof into lemmas, one for each product or quotient of variables; or raise `--time-limit`"
        return Diagnostic("gave-up", text, origin.span, help, related)
    fitting = (advice for word, advice in _ADVICE.items() if word in text.lower())
    help = next(fitting, "test for this case, or prove that it cannot arise")
    return Diagnostic(
        "not-proved", text, origin.span, help, related, severity="warning" if message.warning else "error"
    )


def _worded(message: DafnyMessage, origin: LineOrigin) -> str:
    """The text of a message. An assertion that lowering added is reported by the reason for it."""
    if message.timed_out and message.text.startswith("Verification"):
        # Dafny's words hold the name of a module of ours, and 2.3 blames the clock for the resource limit too.
        return "the solver reached its limit on this proof"
    return origin.reason if origin.reason and "assertion" in message.text else message.text


def _distinct(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """The diagnostics in order, each once. Lowering repeats clauses, and units repeat functions."""
    ordered = sorted(diagnostics, key=lambda one: (one.severity, one.span.source.name, one.span.start))
    return list(dict.fromkeys(ordered))
