"""The guarantee in plain words. Only `_proved` says that a program is proved, and only of a text that its record names.

The contract and the trusted list are read from the program itself, and never from what a record says of them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from severa.conversations.conversation import dialogue_of
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.loader import load_text
from severa.lang.printer import show, show_program
from severa.lang.program import Program
from severa.lang.source import Source, read_text
from severa.lang.types import INT, NAT, REAL
from severa.lang.walk import walk
from severa.proof.admission import trusted_list
from severa.proof.files import PROGRAM
from severa.proof.gate import read_as_placed, runnable
from severa.proof.verdicts import matches_record
from severa.report.page.blocks import MALFORMED_JSON, Guarantee, WordedClause
from severa.report.page.formatting import Json, line, sentence
from severa.runtime.machine import Machine
from severa.store import digest

UNKNOWN = Guarantee(
    "unknown",
    "This does not record which program it came from, so no guarantee and no trusted list can be given for it. "
    "`severa eval` and `severa replay` keep both with `--out DIR`.",
)
_AFRESH = "`severa verify` checks it afresh."


def of_bundle(folder: Path, manifest: Json) -> tuple[Guarantee, Program | None]:
    """Return the guarantee of a bundle, and its program if that is still the one that its proof record names."""
    try:
        matches = matches_record(Source(PROGRAM, read_text(folder / PROGRAM)), manifest["proof"])
        program = read_as_placed(folder / PROGRAM)
    except SeveraError as error:
        return Guarantee("changed", f"No guarantee holds, because `{PROGRAM}` cannot be used: {_cause(error)}"), None
    if not matches:
        why = f"`{PROGRAM}` has changed since the bundle was written, so its proof record is about another program."
        changed = Guarantee("changed", f"No guarantee holds. {why} Restore it, or synthesize again.")
        return _with_contract(program, changed), None
    how_checked = "This page matched the program to its proof record;"
    return _proved(program, manifest["proof"].get("dafny"), how_checked), program


def of_record(recorded: Json, otherwise: str = "") -> Guarantee:
    """Return the guarantee of a record's `program`. `otherwise` is what to say if it holds no proof."""
    try:
        source = Source(PROGRAM, recorded["text"])
        program = runnable(load_text(source))
        proof = recorded["proof"]
        if not proof:
            return unproved(program, otherwise)
        if not matches_record(source, proof):
            edited = Guarantee("changed", "No guarantee holds: the program in this record was edited.")
            return _with_contract(program, edited)
        origin = recorded["origin"]
        if origin and _has_changed(Path(origin), proof["sha256"]):
            why = f"`{line(origin, 300)}` has changed since this was recorded. The contract below is the old one."
            changed = Guarantee("changed", f"No guarantee holds for the agent as it is now: {why}")
            return _with_contract(program, changed)
        return _proved(program, proof["dafny"], "This page matched the record's copy of it to its proof record;")
    except (SeveraError, *MALFORMED_JSON) as error:
        return Guarantee("unknown", f"No guarantee can be given. The record's program cannot be read: {_cause(error)}")


def unproved(program: Program, why: str = "") -> Guarantee:
    """Show a program's contract, and say `why` nothing is guaranteed."""
    why = why or f"No proof of this program is on record here, so nothing is guaranteed. {_AFRESH}"
    return _with_contract(program, Guarantee("unproved", why))


def _proved(program: Program, dafny_version: object, how_checked: str) -> Guarantee:
    agent = program.agent
    # The record may have been edited, so it counts only if it names a version of Dafny.
    names_a_version = isinstance(dafny_version, str) and dafny_version[:1].isdigit()
    if not (names_a_version and agent and agent.body):
        return unproved(program)
    conditions = " that meets the conditions below" if agent.requires else ""
    statement = (
        f"For every input{conditions}, and whatever its models say, any value that `{agent.name}` returns keeps each "
        f"of the promises below, provided that what is trusted is true. Dafny {line(dafny_version, 40)} proved this."
    )
    history = ", that the history is a faithful record of the conversation" if dialogue_of(Machine(program)) else ""
    also = (
        f"Always trusted: Dafny and Z3, severa's runtime{history}, and whoever can write to these files. "
        f"{how_checked} {_AFRESH} Not promised: that the contract says what you mean, or that the agent is any good."
    )
    return _with_contract(program, Guarantee("proved", statement, also=also))


def _with_contract(program: Program, guarantee: Guarantee) -> Guarantee:
    """The guarantee, with the program's contract and trusted list filled in."""
    written = {declaration.name: declaration for declaration in program.written}
    trusted = [
        (item.name, WordedClause(_what_is_trusted(item.kind, written[item.name]), item.declaration))
        for item in trusted_list(program)
    ]
    agent = written[program.agent.name] if program.agent else None
    if not (program.agent and isinstance(agent, t.Routine)):
        return replace(guarantee, trusted=trusted)

    def worded(clauses: Sequence[t.Clause], checked: Sequence[t.Clause]) -> list[WordedClause]:
        return [_in_words(clause, typed, written) for clause, typed in zip(clauses, checked, strict=True)]

    return replace(
        guarantee,
        agent=agent.name,
        task=line(agent.doc, 600),
        requires=worded(agent.requires, program.agent.requires),
        ensures=worded(agent.ensures, program.agent.ensures),
        trusted=trusted,
    )


def _what_is_trusted(kind: str, declaration: t.Declaration) -> str:
    """What is taken on faith of an item of the trusted list."""
    if kind == "extern":
        code = ".".join(filter(None, [declaration.setting("extern"), declaration.setting("extern", 1)]))
        claims = []
        if isinstance(declaration, t.Routine) and declaration.ensures:
            claims.append("to do what its `ensures` says")
        if isinstance(declaration, t.Function):
            claims.append("to give one answer for the same arguments")
        else:
            claims.append("to be safe to repeat")
        words = f"Python code, `{code}`. It is trusted {', and '.join(claims)}."
    elif kind == "axiom":
        words = "A fact that is taken as true."
    else:
        words = "A notion that only externs and axioms describe."
    return f"{words} {sentence(line(declaration.doc, 400))}" if declaration.doc else words


def _has_changed(path: Path, sha256: str) -> bool:
    """Whether the agent at `path`, or what it includes, has changed. A record that was moved away stands alone."""
    try:
        return path.is_file() and digest(show_program(read_as_placed(path).written)) != sha256
    except (SeveraError, OSError):
        return True


def _cause(error: BaseException) -> str:
    return line(str(error).partition("\n")[0], 300)


# A `requires` or an `ensures` in words. Its own text always stands beside them.

_RELATIONS = {
    "<": "is less than",
    "<=": "is at most",
    ">": "is more than",
    ">=": "is at least",
    "==": "is",
    "!=": "is not",
    "in": "is in",
    "!in": "is not in",
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_JOINS = {"&&": "and", "||": "or"}


def _in_words(clause: t.Clause, checked: t.Clause, declarations: Mapping[str, t.Declaration]) -> WordedClause:
    """A reading of it if it is simple, and what its author says of it. `checked` is the same clause with its types."""
    condition = clause.condition
    said = clause.setting("error")
    if not said and isinstance(condition, t.Apply) and isinstance(condition.target, t.Name):
        predicate = declarations.get(condition.target.name)
        if isinstance(predicate, t.Function):
            # Its comment speaks of its own parameters, so it serves only if the arguments have the same names.
            arguments = [show(arg) for arg in condition.args]
            if arguments == [param.name for param in predicate.params]:
                said = predicate.doc
    reading = _read_rule(condition) if _orders_only_numbers(checked) else ""
    return WordedClause(sentence(line(reading, 600)) if reading else "", show(condition), line(said or "", 600))


def _orders_only_numbers(clause: t.Clause) -> bool:
    """Whether each `<` in a clause is on numbers. Of sequences it means a prefix, and of sets a subset."""
    orderings = [e for e in walk(clause) if isinstance(e, t.Binary) and e.op in _MIRRORED]
    return all(e.left.type in (INT, NAT, REAL) for e in orderings)


def _read_rule(e: t.Expr) -> str:
    """Simple facts in words, or an implication between such facts; or else ""."""
    if isinstance(e, t.Binary) and e.op == "==>":
        premise = _read_facts(e.left)
        conclusion = _read_facts(e.right)
        return f"if {premise}, then {conclusion}" if premise and conclusion else ""
    return _read_facts(e)


def _read_facts(e: t.Expr, joined_by: str = "") -> str:
    """Simple facts in words, or else "". So too for a mixture of `and` and `or`, which words would make ambiguous."""
    match e:
        case t.Binary(op=op) if op in _JOINS and joined_by in ("", op):
            sides = _read_facts(e.left, op), _read_facts(e.right, op)
            return f" {_JOINS[op]} ".join(sides) if all(sides) else ""
        case t.Binary(op=op) if op in _RELATIONS:
            return _read_relation(e.left, op, e.right)
        case t.Chain() if joined_by != "||" and set(e.ops) <= _RELATIONS.keys():
            # `0 <= x < 9` is read as `0 <= x` and `x < 9`.
            links = list(map(_read_relation, e.operands, e.ops, e.operands[1:]))
            return " and ".join(links) if all(links) else ""
        case t.Field() if e.name.endswith("?"):
            return f"`{show(e.target)}` is `{e.name[:-1]}`"
        case t.Unary(op="!", operand=t.Field() as test) if test.name.endswith("?"):
            return f"`{show(test.target)}` is not `{test.name[:-1]}`"
    return ""


def _read_relation(left: t.Expr, op: str, right: t.Expr) -> str:
    # "`x` is at least `0`" reads better than "`0` is at most `x`".
    if isinstance(left, t.Literal) and op in _MIRRORED:
        left, op, right = right, _MIRRORED[op], left
    return f"`{show(left)}` {_RELATIONS[op]} `{show(right)}`"
