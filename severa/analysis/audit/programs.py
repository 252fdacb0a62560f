"""Audits one program: its trusted list first, as the rest leans on that, and then its contracts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from severa.analysis.audit.bench import QUICK, Bench, Effort
from severa.analysis.audit.comparisons import text_comparisons
from severa.analysis.audit.contracts import Contract
from severa.analysis.audit.facts import facts_of, trusted, without_promises
from severa.analysis.audit.findings import Finding, quoted, shown
from severa.analysis.audit.guards import dead_guard
from severa.analysis.audit.replies import unchecked_replies
from severa.analysis.audit.rows import broken_rows
from severa.analysis.audit.sandbox import Sandbox
from severa.analysis.audit.trusted import audit_trusted
from severa.lang import tree as t
from severa.lang.loader import library_files
from severa.lang.program import Program
from severa.lang.source import Diagnostic
from severa.lang.types import ARROWS
from severa.runtime.machine import Machine
from severa.tasks.examples import Example, data_file

# These spoil no proof, and the runtime fails closed on the last two, so they do not stop a search.
_ONLY_WARNINGS_BEFORE_A_SEARCH = ("vacuous-ensures", "no-ensures", "extern-raises", "extern-wrong-type")
# The quick checks give an extern too little time for these to mean anything.
_OWING_TO_HASTE = ("extern-not-imported", "extern-no-answer", "untested-axiom")


@dataclass(frozen=True)
class Data:
    examples: Sequence[Example] = ()
    file: Path | None = None


def quick_findings(
    program: Program, folder: Path, examples: Sequence[Example] = (), seed: int = 0, *, data: Path | None = None
) -> list[Diagnostic]:
    """The checks that take about a second. An error means that a search would be wasted, or its proof worthless.

    `data` is the file that the examples came from, if that is not the spec's own.
    """
    file = data or (data_file(program) if examples else None)
    findings, _ = audit_program(program, folder, Data(examples, file), QUICK, seed, users_routines(program))
    kept = [finding for finding in findings if finding.code not in _OWING_TO_HASTE]
    return [replace(f, severity="warning") if f.code in _ONLY_WARNINGS_BEFORE_A_SEARCH else f for f in kept]


def users_routines(program: Program) -> set[str]:
    """Those that do not come from severa's own files, which its own tests audit."""
    library = library_files()
    sources = {routine.span.source.name for routine in program.routines.values()}
    # An include is looked for beside the program first, so a user's file may have the name of one of severa's.
    own = {name for name in sources if Path(name).exists() and Path(name).resolve() not in library.values()}
    return {r.name for r in program.routines.values() if r.span.source.name in own | (sources - library.keys())}


def audit_program(
    program: Program, folder: Path, data: Data, effort: Effort, seed: int, ours: Collection[str]
) -> tuple[list[Finding], list[str]]:
    """The findings in the routines that are named, and what could not be decided."""
    facts = {routine: facts_of(program, routine) for routine in trusted(program)}
    bare = without_promises(program, [routine.name for routine in facts])
    sandbox = Sandbox(bare, folder, import_seconds=effort.import_seconds, call_seconds=effort.call_seconds)
    with closing(sandbox):
        doubter = Bench(bare, sandbox, effort, seed)
        findings = audit_trusted(doubter, facts, ours)
        # From a false premise every contract would seem both vacuous and impossible.
        sound = not any(finding.severity == "error" for finding in findings)
        axioms = [fact.formula for routine, its in facts.items() if routine.ghost for fact in its]
        bench = Bench(program, sandbox, effort, seed, axioms) if sound else doubter
        for routine in program.routines.values():
            if routine.name in ours and _has_contract(program, routine, effort):
                # An extern's or an axiom's own `ensures` would answer for its `requires`.
                contract = Contract(doubter if routine.name in [r.name for r in facts] else bench, routine)
                findings += _contract_findings(contract, data, sound=sound)
        if program.agent and program.agent.name in ours:
            findings += unchecked_replies(Machine(program, externs=sandbox.externs()))
    findings += text_comparisons(program, ours)
    findings.sort(key=lambda f: (f.severity, f.span.source.name, f.span.start))
    return list(dict.fromkeys(findings)), list(dict.fromkeys([*doubter.undecided, *bench.undecided]))


def _has_contract(program: Program, routine: t.Routine, effort: Effort) -> bool:
    """A proved lemma may well start from a contradiction."""
    assert isinstance(routine, t.Function | t.Method)
    if routine.type_params or any(program.contains(b.type, *ARROWS) for b in (*routine.params, *routine.results)):
        return False
    is_lemma = isinstance(routine, t.Method) and routine.ghost
    return routine.has("agent") or routine.has("guard") or routine.body is None or (effort.thorough and not is_lemma)


def _contract_findings(contract: Contract, data: Data, *, sound: bool) -> list[Finding]:
    routine = contract.routine
    if unsatisfiable := contract.unsatisfiable():
        return [unsatisfiable]
    if routine.has("agent") or routine.has("guard"):
        # Whether a clause is defined may rest on what an extern promises.
        findings = list(contract.undefined() if sound else ()) or list(_promise_findings(contract))
        return [*findings, *(broken_rows(contract, data.examples, data.file) if routine.has("agent") else ())]
    is_tool = routine.has("extern") and isinstance(routine, t.Method)
    return list(filter(None, [contract.impossible()] if is_tool and contract.ensures else []))


def _promise_findings(contract: Contract) -> Iterator[Finding]:
    is_agent = contract.routine.has("agent")
    if not contract.ensures:
        yield from [_no_ensures(contract)] if is_agent else []
        return
    vacuous = contract.vacuous()
    yield from (_vacuous(contract, clause, len(vacuous)) for clause in vacuous)
    if contract.routine.has("guard") and (dead := dead_guard(contract)):
        yield dead
    elif (constant := contract.constant()) is None:
        yield from filter(None, [contract.impossible()])
    elif is_agent and len(vacuous) < len(contract.ensures):
        message = f"the constant {shown(constant)} meets the `ensures` of `{contract.name}` for every input"
        help = "the proof shows that the agent is safe, not that it is useful: add a clause, or measure it on data"
        yield Finding("constant-meets-spec", message, contract.routine.span, help, severity="warning", values=constant)


def _vacuous(contract: Contract, clause: t.Clause, how_many: int) -> Finding:
    """A guard's empty clause loses no guarantee, as only the agent's contract is promised."""
    effect = f"the contract of `{contract.name}`" if how_many == len(contract.ensures) else "it"
    message = f"every output meets {quoted(clause.span)}, so {effect} rules nothing out"
    help = "check it against the types and the `requires`, then say what was meant or remove it"
    severity = "error" if contract.routine.has("agent") else "warning"
    return Finding("vacuous-ensures", message, clause.span, help, severity=severity)


def _no_ensures(contract: Contract) -> Finding:
    """Where the result is one of a few values, its type may be all that there is to promise."""
    is_choice = all(contract.bench.values.choices(type) for type in contract.results.values())
    message = f"`{contract.name}` has no `ensures`, so every output of its type meets its contract"
    help = "say what must hold of its result"
    return Finding("no-ensures", message, contract.routine.span, help, severity="warning" if is_choice else "error")
