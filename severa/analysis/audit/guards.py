"""Finds a dead guard: one that rejects every sample, so that its model is paid for and never used."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from severa.analysis.audit.contracts import ContractAuditor
from severa.analysis.audit.findings import AuditFinding, quoted
from severa.analysis.terms import (
    all_of,
    binder_of,
    combine,
    compare,
    conditions,
    for_all,
    fresh_variable,
    implies,
    is_number,
    number,
    unfolded,
    uninterpreted_functions,
    unique,
    uses,
)
from severa.analysis.values import Assignment
from severa.lang import guards
from severa.lang import tree as t
from severa.lang.bounds import finite_domains
from severa.lang.program import Program
from severa.lang.source import Span
from severa.lang.types import BOOL, INT, NAT
from severa.lang.walk import free_variables, rewrite, substitute, variable, walk

_BOUND_IT = "a sample that cannot be checked is rejected, so bound the quantifier, as in `forall x :: x in s ==> ...`"


def dead_guard(contract: ContractAuditor) -> AuditFinding | None:
    """Find that no sample can pass a guard: because its clauses clash, or because they cannot be checked."""
    prober, guard = contract.prober, contract.routine
    given = [*contract.requires, *_promises_of_model_type(prober.program, guard)]
    applies = prober.tester(given)
    testers = {clause.span: prober.tester([clause.condition]) for clause in guard.ensures}
    undecided: list[Span] = []

    def passes(row: Assignment) -> bool:
        for span, holds in testers.items():
            outcome = holds(row)
            if outcome is None:
                undecided.append(span)
            if not outcome:
                return False
        return True

    def any_passes(rows: Iterable[Assignment]) -> bool:
        return any(applies(row) and passes(row) for row in rows)

    if any_passes(prober.timed(contract.samples(), share=0.3)):
        return None

    # No drawn sample passed. Try to prove that none can: the clauses may clash, or one may be beyond checking.
    summary = f"no sample can pass the guard `{guard.name}`"
    core = prober.refute(contract.ensures, (*guard.params, *guard.results), given)
    if isinstance(core, list):
        help = "loosen its `ensures`: as it stands, the model is paid for and never used"
        return contract.clash_finding([guard.ensures[i] for i in core], "dead-guard", summary, help)
    for clause in guard.ensures:
        for needed in _needed_for_acceptance(prober.program, clause.condition):
            if prober.is_unsatisfiable(needed, contract.params | contract.results, [*given, *contract.ensures]):
                cause = f"to check {quoted(clause.span)}, an extern must be tried on endlessly many values"
                return AuditFinding("dead-guard", f"{summary}: {cause}", clause.span, _BOUND_IT)

    # Nothing is proved, so the guard may only be narrow. Let Z3 aim at it.
    if any_passes(_solved_samples(contract, given)):
        return None
    externs = uninterpreted_functions(prober.program, guard.ensures)
    if undecided and all(prober.sandbox.load(name).has_value for name in externs):
        message = f"no sample that was tried passed the guard `{guard.name}`: {quoted(undecided[0])} was not decided"
        return AuditFinding("undecided-guard", message, undecided[0], _BOUND_IT, severity="warning")
    prober.undecided.append(f"whether any sample can pass the guard `{guard.name}`")
    return None


def _solved_samples(contract: ContractAuditor, given: list[t.Expr]) -> Iterator[Assignment]:
    """Yield a few of the simplest inputs, each with Z3's guess at a sample that passes."""
    prober = contract.prober
    for row in prober.timed(contract.inputs[:3]):
        goals = prober.specialise([*given, *contract.ensures], row, contract.params)
        if output := prober.solve(goals, contract.results):
            yield row | output


def _promises_of_model_type(program: Program, guard: t.Routine) -> list[t.Expr]:
    """Return what the model's types say of a sample: a model of `nat` can stand behind a guard of `int`."""
    assert isinstance(guard, t.Method)
    if guard.body is None:
        return []
    model = program.routines[guards.take_apart(program, guard, guard.body).call.name]
    return [
        compare(variable(result), ">=", number(0))
        for result, reply in zip(guard.results, model.results, strict=True)
        if result.type == INT and reply.type == NAT
    ]


def _needed_for_acceptance(program: Program, clause: t.Expr) -> Iterator[t.Expr]:
    """Yield conditions that hold wherever the runtime accepts a clause.

    Z3 decides an unbounded quantifier, and cannot call an extern. So its verdict must stand even if the extern gives
    one answer throughout, of those that its `ensures` allows.
    """
    body = unfolded(program, clause)
    # The variables of unbounded quantifiers have no values at run time, so a call that uses one is never made.
    symbolic: set[str] = set()
    for node in walk(body):
        if isinstance(node, t.Comprehension) and finite_domains(program, node) is None:
            symbolic.update(inner.name for inner in walk(node) if isinstance(inner, t.Binder))
    calls = [node for node in walk(body) if isinstance(node, t.FunctionCall)]
    never_made = [call for call in calls if uses(call, symbolic)]

    for name in unique(call.name for call in never_made if program.routines[call.name].has("extern")):
        made = [call for call in calls if call.name == name and call not in never_made]
        # The argument needs every call that is made to be in sight: not inside a callee, nor under a binder.
        is_in_callee = any(name in program.reached(call.name) for call in calls)
        if not is_in_callee and all(free_variables(call).keys() <= free_variables(body).keys() for call in made):
            yield _with_constant_extern(body, program.function(name), made)


def _with_constant_extern(body: t.Expr, extern: t.Function, made: list[t.FunctionCall]) -> t.Expr:
    """Say that the body holds if the extern is constant. The calls that the runtime has `made` keep their answers."""
    answer = fresh_variable("answer", extern.results[0].type)

    def with_answer(n: t.Node) -> t.Node:
        if not isinstance(n, t.FunctionCall) or n.name != extern.name:
            return n
        value: t.Expr = answer
        for call in made:
            is_same = all_of(compare(a, "==", b) for a, b in zip(n.args, call.args, strict=True))
            value = t.Conditional(is_same, call, value, type=n.type)
        return value

    promise = implies(all_of(conditions(extern.requires)), all_of(conditions(extern.ensures)))
    is_allowed = for_all(extern.params, substitute(promise, {extern.results[0].name: answer}))
    claim = implies(is_allowed, rewrite(body, with_answer))
    if not is_number(answer.type) or not made:
        return for_all([binder_of(answer)], claim)
    # Z3 does not think of a score just above, or just below, the sample's own.
    nearby = [combine(made[0], "+", 1)]
    if answer.type != NAT:
        nearby.append(combine(made[0], "-", 1))
    return all_of(t.Let((binder_of(answer),), (value,), claim, type=BOOL) for value in nearby)
