"""The guarantee in plain words. Only `_proved` says that a program is proved, and only of a text that its record names.

The contract and the trusted list are read from the program itself, and never from what a record says of them.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from severa.conversations.conversation import dialogue_of
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.loader import load_text
from severa.lang.printer import show_program
from severa.lang.program import Program
from severa.lang.source import Source, read_text
from severa.proof.admission import trusted_list
from severa.proof.files import PROGRAM
from severa.proof.gate import read_as_placed, runnable
from severa.proof.verdicts import matches_record
from severa.report.page.blocks import MISSHAPEN, Clause, Guarantee
from severa.report.page.clauses import in_words
from severa.report.page.words import Json, line, sentence
from severa.runtime.machine import Machine
from severa.store import digest

UNKNOWN = Guarantee(
    "unknown",
    "This does not record which program it came from, so no guarantee and no trusted list can be given for it. "
    "`severa eval` and `severa replay` keep both with `--out DIR`.",
)
_AFRESH = "`severa verify` checks it afresh."


def of_bundle(folder: Path, manifest: Json) -> tuple[Guarantee, Program | None]:
    try:
        matches = matches_record(Source(PROGRAM, read_text(folder / PROGRAM)), manifest["proof"])
        program = read_as_placed(folder / PROGRAM)
    except SeveraError as error:
        return Guarantee("changed", f"No guarantee holds, because `{PROGRAM}` cannot be used: {_cause(error)}"), None
    if not matches:
        why = f"`{PROGRAM}` has changed since the bundle was written, so its proof record is about another program."
        return _stated(
            program, Guarantee("changed", f"No guarantee holds. {why} Restore it, or synthesize again.")
        ), None
    return _proved(
        program, manifest["proof"].get("dafny"), "This page matched the program to its proof record;"
    ), program


def of_record(recorded: Json, otherwise: str = "") -> Guarantee:
    """From `program_json`. `otherwise` is what to say if it holds no proof."""
    try:
        source = Source(PROGRAM, recorded["text"])
        program = runnable(load_text(source))
        if not recorded["proof"]:
            return unproved(program, otherwise)
        if not matches_record(source, recorded["proof"]):
            return _stated(program, Guarantee("changed", "No guarantee holds: the program in this record was edited."))
        if (origin := recorded["origin"]) and _has_changed(Path(origin), recorded["proof"]["sha256"]):
            why = f"`{line(origin, 300)}` has changed since this was recorded. The contract below is the old one."
            return _stated(program, Guarantee("changed", f"No guarantee holds for the agent as it is now: {why}"))
        return _proved(
            program, recorded["proof"]["dafny"], "This page matched the record's copy of it to its proof record;"
        )
    except (SeveraError, *MISSHAPEN) as error:
        return Guarantee("unknown", f"No guarantee can be given. The record's program cannot be read: {_cause(error)}")


def unproved(program: Program, why: str = "") -> Guarantee:
    why = why or f"No proof of this program is on record here, so nothing is guaranteed. {_AFRESH}"
    return _stated(program, Guarantee("unproved", why))


def _proved(program: Program, dafny: object, checked: str) -> Guarantee:
    if not (isinstance(dafny, str) and dafny[:1].isdigit() and program.agent and program.agent.body):
        return unproved(program)
    given = " that meets the conditions below" * bool(program.agent.requires)
    statement = (
        f"For every input{given}, and whatever its models say, any value that `{program.agent.name}` returns keeps "
        f"each of the promises below, provided that what is trusted is true. Dafny {line(dafny, 40)} proved this."
    )
    found = _stated(program, Guarantee("proved", statement))
    faithful = ", that the history is a faithful record of the conversation" * bool(dialogue_of(Machine(program)))
    also = (
        f"Always trusted: Dafny and Z3, severa's runtime{faithful}, and whoever can write to these files. "
        f"{checked} {_AFRESH} Not promised: that the contract says what you mean, or that the agent is any good."
    )
    return replace(found, also=also)


def _stated(program: Program, guarantee: Guarantee) -> Guarantee:
    written = {declaration.name: declaration for declaration in program.written}
    trusted = [
        (item.name, Clause(_faith(item.kind, written[item.name]), item.declaration)) for item in trusted_list(program)
    ]
    agent = written[program.agent.name] if program.agent else None
    if not (program.agent and isinstance(agent, t.Routine)):
        return replace(guarantee, trusted=trusted)
    requires, ensures = (
        [in_words(*pair, written) for pair in zip(getattr(agent, kind), getattr(program.agent, kind), strict=True)]
        for kind in ("requires", "ensures")
    )
    return replace(
        guarantee, agent=agent.name, task=line(agent.doc, 600), requires=requires, ensures=ensures, trusted=trusted
    )


def _faith(kind: str, declaration: t.Declaration) -> str:
    """What is taken on faith of an item of the trusted list."""
    if kind == "extern":
        code = ".".join(filter(None, [declaration.setting("extern"), declaration.setting("extern", 1)]))
        claims = ["to do what its `ensures` says"] * bool(isinstance(declaration, t.Routine) and declaration.ensures)
        claims += [
            "to give one answer for the same arguments"
            if isinstance(declaration, t.Function)
            else "to be safe to repeat"
        ]
        words = f"Python code, `{code}`. It is trusted {', and '.join(claims)}."
    else:
        words = (
            "A fact that is taken as true." if kind == "axiom" else "A notion that only externs and axioms describe."
        )
    return f"{words} {sentence(line(declaration.doc, 400))}" if declaration.doc else words


def _has_changed(path: Path, sha256: str) -> bool:
    """A record may have been moved away from its agent, and then stands alone. What the agent includes counts."""
    try:
        return path.is_file() and digest(show_program(read_as_placed(path).written)) != sha256
    except (SeveraError, OSError):
        return True


def _cause(error: BaseException) -> str:
    return line(str(error).partition("\n")[0], 300)
