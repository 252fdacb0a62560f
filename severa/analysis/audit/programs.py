"""Audits one program: what it trusts first, as the rest leans on that, and then its contracts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from severa.analysis.audit.claims import trusted_claims
from severa.analysis.audit.comparisons import text_comparisons
from severa.analysis.audit.contracts import AuditData, ContractAuditor, DataRow, rows_breaking_spec
from severa.analysis.audit.cores import with_routines
from severa.analysis.audit.findings import AuditFinding, quoted, shown
from severa.analysis.audit.guards import dead_guard
from severa.analysis.audit.prober import QUICK, AuditBudget, Prober
from severa.analysis.audit.sandbox import Sandbox
from severa.analysis.audit.trusted import audit_trusted
from severa.analysis.terms import unique
from severa.lang import tree as t
from severa.lang.loader import library_files
from severa.lang.program import Program
from severa.lang.source import Diagnostic
from severa.lang.types import ARROWS
from severa.runtime.machine import Machine

AgentCheck = Callable[[Machine], Iterable[AuditFinding]]
"""A further check of an agent, from a package above this one. The machine's externs run in the sandbox."""

# These spoil no proof, and the runtime fails closed on the last two, so they do not stop a search.
_ONLY_WARNINGS_BEFORE_A_SEARCH = ("vacuous-ensures", "no-ensures", "extern-raises", "extern-wrong-type")
# The quick audit gives an extern too little time for these to mean anything.
_NOT_REPORTED_WHEN_QUICK = ("extern-not-imported", "extern-no-answer", "untested-axiom")


def quick_findings(
    program: Program,
    folder: Path,
    examples: Sequence[DataRow] = (),
    seed: int = 0,
    *,
    data: Path | None,
    checks: Sequence[AgentCheck],
) -> list[Diagnostic]:
    """Run the checks that take about a second. An error means that a search would be wasted, or its proof worthless.

    Externs are imported from `folder`. `data` is the file that the `examples` came from, for a finding to point into.
    This package can neither find that file nor check tools' replies, so `data` and `checks` have no default that would
    silently find less. `severa.api.audit.findings_before_search` supplies both.
    """
    rows = AuditData(examples, data)
    findings, _ = audit_program(program, folder, users_routines(program), QUICK, data=rows, checks=checks, seed=seed)
    return [
        replace(finding, severity="warning") if finding.code in _ONLY_WARNINGS_BEFORE_A_SEARCH else finding
        for finding in findings
        if finding.code not in _NOT_REPORTED_WHEN_QUICK
    ]


def users_routines(program: Program) -> set[str]:
    """Return the routines that do not come from severa's own files, which its own tests audit."""
    library = library_files()

    def is_users(source: str) -> bool:
        # An include is looked for beside the program first, so a user's file may have the name of one of severa's.
        return source not in library or (Path(source).exists() and Path(source).resolve() not in library.values())

    sources = set(filter(is_users, {routine.span.source.name for routine in program.routines.values()}))
    return {routine.name for routine in program.routines.values() if routine.span.source.name in sources}


def audit_program(
    program: Program,
    folder: Path,
    audited: Collection[str],
    budget: AuditBudget,
    *,
    data: AuditData,
    checks: Sequence[AgentCheck],
    seed: int,
) -> tuple[list[AuditFinding], list[str]]:
    """Return the findings in the `audited` routines, and the questions that could not be decided."""
    claims = trusted_claims(program)
    trusted_names = {routine.name for routine in claims}
    # In this copy nothing is assumed of externs and axioms, so that they can be put to the test.
    untrusting = with_routines(program, (replace(program.routines[name], ensures=()) for name in trusted_names))
    sandbox = Sandbox(untrusting, folder, import_seconds=budget.import_seconds, call_seconds=budget.call_seconds)
    with closing(sandbox):
        sceptic = Prober(untrusting, sandbox, budget, seed)
        findings = audit_trusted(sceptic, claims, audited)
        # From a false premise every contract would seem both vacuous and impossible.
        is_sound = not any(finding.severity == "error" for finding in findings)
        axioms = []
        for routine, its_claims in claims.items():
            if routine.ghost:
                axioms += [claim.formula for claim in its_claims]
        prober = Prober(program, sandbox, budget, seed, axioms) if is_sound else sceptic
        for routine in program.routines.values():
            if routine.name in audited and _has_contract_to_audit(program, routine, budget):
                # An extern's or an axiom's own `ensures` would answer for its `requires`.
                contract = ContractAuditor(sceptic if routine.name in trusted_names else prober, routine)
                findings += _contract_findings(contract, data, is_sound=is_sound)
        if program.agent and program.agent.name in audited:
            for check in checks:
                findings += check(Machine(program, externs=sandbox.externs()))
    findings += text_comparisons(program, audited)
    findings.sort(key=lambda finding: (finding.severity, finding.span.source.name, finding.span.start))
    return unique(findings), unique([*sceptic.undecided, *prober.undecided])


def _has_contract_to_audit(program: Program, routine: t.Routine, budget: AuditBudget) -> bool:
    assert isinstance(routine, t.Function | t.Method)
    # No test values can be made of a type parameter or a function type.
    binders = (*routine.params, *routine.results)
    if routine.type_params or any(program.contains(binder.type, *ARROWS) for binder in binders):
        return False
    if routine.has("agent") or routine.has("guard") or routine.body is None:
        return True
    # A proved lemma may well start from a contradiction.
    is_lemma = isinstance(routine, t.Method) and routine.ghost
    return budget.thorough and not is_lemma


def _contract_findings(contract: ContractAuditor, data: AuditData, *, is_sound: bool) -> Iterator[AuditFinding]:
    """Yield what is wrong with one contract. A question is skipped if an earlier answer makes it meaningless."""
    routine = contract.routine
    if unsatisfiable := contract.unsatisfiable_requires():
        yield unsatisfiable
        return

    if routine.has("agent") or routine.has("guard"):
        # Whether a clause is defined may rest on what an extern promises.
        undefined = contract.undefined_clause() if is_sound else None
        if undefined:
            yield undefined
        else:
            yield from _ensures_findings(contract)
        if routine.has("agent"):
            yield from rows_breaking_spec(contract, data)
        return

    is_tool = routine.has("extern") and isinstance(routine, t.Method)
    if is_tool and contract.ensures and (impossible := contract.impossible_ensures()):
        yield impossible


def _ensures_findings(contract: ContractAuditor) -> Iterator[AuditFinding]:
    """Check that the `ensures` of an agent or a guard rules something out, and not everything."""
    is_agent = contract.routine.has("agent")
    if not contract.ensures:
        if is_agent:
            yield _no_ensures(contract)
        return
    vacuous = contract.vacuous_clauses()
    is_all_vacuous = len(vacuous) == len(contract.ensures)
    for clause in vacuous:
        subject = f"the contract of `{contract.name}`" if is_all_vacuous else "it"
        message = f"every output meets {quoted(clause.span)}, so {subject} rules nothing out"
        help = "check it against the types and the `requires`, then say what was meant or remove it"
        # A guard's empty clause loses no guarantee, as only the agent's contract is promised.
        yield AuditFinding("vacuous-ensures", message, clause.span, help, severity="error" if is_agent else "warning")
    if contract.routine.has("guard") and (dead := dead_guard(contract)):
        yield dead
        return
    # One output that suits every input shows too that the `ensures` can be met.
    constant = contract.constant_output()
    if constant is None:
        if impossible := contract.impossible_ensures():
            yield impossible
    elif is_agent and not is_all_vacuous:
        message = f"the constant {shown(constant)} meets the `ensures` of `{contract.name}` for every input"
        help = "the proof shows that the agent is safe, not that it is useful: add a clause, or measure it on data"
        span = contract.routine.span
        yield AuditFinding("constant-meets-spec", message, span, help, severity="warning", values=constant)


def _no_ensures(contract: ContractAuditor) -> AuditFinding:
    # Where the result is one of a few values, its type may be all that there is to promise.
    is_choice = all(contract.prober.values.all_values(type) for type in contract.results.values())
    message = f"`{contract.name}` has no `ensures`, so every output of its type meets its contract"
    help = "say what must hold of its result"
    span = contract.routine.span
    return AuditFinding("no-ensures", message, span, help, severity="warning" if is_choice else "error")
