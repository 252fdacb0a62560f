"""Finds a guard that rejects every sample, so that its model is paid for and never used."""

from __future__ import annotations

from collections.abc import Iterator

from severa.analysis.audit.contracts import Contract
from severa.analysis.audit.exhaustion import refuted
from severa.analysis.audit.findings import Finding, quoted
from severa.analysis.audit.terms import (
    all_of,
    conditions,
    fresh_name,
    implication,
    opaque,
    quantified,
    types_of,
    unfolded,
)
from severa.analysis.audit.values import Row
from severa.lang import guards
from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Span
from severa.lang.types import BOOL, INT, NAT, REAL
from severa.lang.walk import free_variables, number, relation, rewrite, substitute, variable, walk


def dead_guard(contract: Contract) -> Finding | None:
    bench, guard = contract.bench, contract.routine
    given, binders = [*contract.requires, *_of_the_model(bench.program, guard)], (*guard.params, *guard.results)
    applies, tests = bench.test(given), {clause.span: bench.test([clause.condition]) for clause in guard.ensures}
    undecided: list[Span] = []

    def passes(row: Row) -> bool:
        for span, holds in tests.items():
            if not (outcome := holds(row)):
                undecided.extend([span] * (outcome is None))
                return False
        return True

    if any(map(passes, filter(applies, bench.while_time(contract.samples(), 0.3)))):
        return None
    start = f"no sample can pass the guard `{guard.name}`"
    if isinstance(core := refuted(bench, contract.ensures, binders, given), list):
        help = "loosen its `ensures`: as it stands, the model is paid for and never used"
        return contract.blamed(guard.ensures, core, "dead-guard", start, help)
    help = "a sample that cannot be checked is rejected, so bound the quantifier, as in `forall x :: x in s ==> ...`"
    for clause in guard.ensures:
        for needed in _whatever_externs_say(bench.program, clause.condition):
            if isinstance(bench.clash([needed], types_of(binders), [*given, *contract.ensures]), list):
                message = f"{start}: to check {quoted(clause.span)}, an extern must be tried on endlessly many values"
                return Finding("dead-guard", message, clause.span, help)
    if any(map(passes, filter(applies, _solved(contract, given)))):
        return None
    externs = opaque(bench.program, guard.ensures)
    if undecided and all(bench.sandbox.load(name).kind == "value" for name in externs):
        message = f"no sample that was tried passed the guard `{guard.name}`: {quoted(undecided[0])} was not decided"
        return Finding("undecided-guard", message, undecided[0], help, severity="warning")
    bench.undecided.append(f"whether any sample can pass the guard `{guard.name}`")
    return None


def _solved(contract: Contract, given: list[t.Expr]) -> Iterator[Row]:
    bench = contract.bench
    for row in bench.while_time(contract.inputs[:3]):
        if output := bench.solve(bench.at([*given, *contract.ensures], row, contract.params), contract.results):
            yield row | output


def _of_the_model(program: Program, guard: t.Routine) -> list[t.Expr]:
    """A model of `nat` can stand behind a guard of `int`."""
    assert isinstance(guard, t.Method)
    if guard.body is None:
        return []
    model = program.routines[guards.take_apart(program, guard, guard.body).call.name]
    pairs = zip(guard.results, model.results, strict=True)
    return [relation(">=", variable(r), number(0, r.span)) for r, own in pairs if (r.type, own.type) == (INT, NAT)]


def _whatever_externs_say(program: Program, e: t.Expr) -> Iterator[t.Expr]:
    """Conditions that hold wherever the runtime accepts `e`.

    Z3 decides an unbounded quantifier, and cannot call an extern. So its verdict must stand even if the extern gives
    one answer throughout, of those that its `ensures` allows.
    """
    body = unfolded(program, e)
    endless = [n for n in walk(body) if isinstance(n, t.Comprehension) and stocks(program, n) is None]
    unknown = {n.name for quantifier in endless for n in walk(quantifier) if isinstance(n, t.Binder)}
    calls = [n for n in walk(body) if isinstance(n, t.Call)]
    uncalled = [call for call in calls if free_variables(call).keys() & unknown]
    for name in dict.fromkeys(call.name for call in uncalled if program.routines[call.name].has("extern")):
        called = [call for call in calls if call.name == name and call not in uncalled]
        in_sight = not any(name in program.reached(call.name) for call in calls)
        if in_sight and all(free_variables(call).keys() <= free_variables(body).keys() for call in called):
            yield _with_one_answer(body, program.function(name), called)


def _with_one_answer(body: t.Expr, extern: t.Function, called: list[t.Call]) -> t.Expr:
    """The calls that the runtime makes itself keep their true answers."""
    answer = t.Binder(fresh_name("answer"), extern.results[0].type)

    def change(n: t.Node) -> t.Node:
        if not isinstance(n, t.Call) or n.name != extern.name:
            return n
        value: t.Expr = variable(answer)
        for call in called:
            same = all_of([relation("==", *pair) for pair in zip(n.args, call.args, strict=True)])
            value = t.Conditional(same, call, value, type=n.type)
        return value

    promise = implication(conditions(extern.requires), all_of(conditions(extern.ensures)))
    allowed = quantified("forall", extern.params, substitute(promise, {extern.results[0].name: variable(answer)}))
    claim = implication([allowed], rewrite(body, change))
    if answer.type not in (INT, NAT, REAL) or not called:
        return quantified("forall", [answer], claim)
    # Z3 does not think of a score just above, or just below, the sample's own.
    step = t.Convert(number(1, NOWHERE), answer.type.widened(), type=answer.type.widened())
    near = [t.Binary(op, called[0], step, type=step.type) for op in ("+" if answer.type == NAT else "+-")]
    return all_of([t.Let((answer,), (value,), claim, type=BOOL) for value in near])
