"""Finds a guard that rejects every sample, so that its model is paid for and never used."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from severa.diagnose.audit.contracts import Contract
from severa.diagnose.audit.exhaustion import refuted
from severa.diagnose.audit.findings import Finding, quoted
from severa.diagnose.audit.terms import conditions, fresh_name, implication, quantified, types_of, unfolded
from severa.diagnose.audit.values import Row
from severa.lang import guards
from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.program import Program
from severa.lang.types import INT, NAT
from severa.lang.walk import free_variables, number, relation, rewrite, split, substitute, variable, walk


def dead_guard(contract: Contract) -> Finding | None:
    bench, guard = contract.bench, contract.routine
    given, binders = [*contract.requires, *_of_the_model(bench.program, guard)], (*guard.params, *guard.results)
    passes = bench.test([*given, *contract.ensures])
    outcomes = set()
    for row in bench.while_time(contract.samples(), 0.3):
        outcomes.add(passes(row))
        if True in outcomes:
            return None
    start = f"no sample can pass the guard `{guard.name}`"
    if isinstance(core := refuted(bench, contract.ensures, binders, given), list):
        return contract.blamed(
            guard.ensures, core, "dead-guard", start, "loosen its `ensures`, or widen the model's type"
        )
    strict = [_as_checked(bench.program, e) for e in contract.ensures]
    if strict != contract.ensures and isinstance(core := bench.clash(strict, types_of(binders), given), list):
        span = guard.ensures[next((i for i in core if strict[i] != contract.ensures[i]), core[-1])].span
        message = f"{start}: {quoted(span)} calls an extern on endlessly many values, which no check can try"
        return Finding("dead-guard", message, span, "bound the quantifier, as in `forall x :: x in s ==> ...`")
    for row in _solved(contract, given):
        outcomes.add(passes(row))
        if True in outcomes:
            return None
    endless = [
        c
        for c in guard.ensures
        if any(_is_endless(bench.program, n) for n in walk(unfolded(bench.program, c.condition)))
    ]
    if None in outcomes and endless:
        message = (
            f"no sample that was tried passed the guard `{guard.name}`: Z3 could not decide {quoted(endless[0].span)}"
        )
        help = "a sample that cannot be checked is rejected, so bound the quantifier or simplify it"
        return Finding("undecided-guard", message, endless[0].span, help, severity="warning")
    bench.undecided.append(f"whether any sample can pass the guard `{guard.name}`")
    return None


def _solved(contract: Contract, given: list[t.Expr]) -> Iterator[Row]:
    bench = contract.bench
    for row in bench.while_time(contract.inputs[:3]):
        if output := bench.solve(bench.at([*given, *contract.ensures], row, contract.params), contract.results):
            yield row | output


def _of_the_model(program: Program, guard: t.Routine) -> list[t.Expr]:
    """A model of `nat` can stand behind a guard of `int`."""
    assert isinstance(guard, t.Method) and guard.body is not None
    model = program.routines[guards.take_apart(program, guard, guard.body).call.name]
    pairs = zip(guard.results, model.results, strict=True)
    return [relation(">=", variable(r), number(0, r.span)) for r, own in pairs if (r.type, own.type) == (INT, NAT)]


def _is_endless(program: Program, n: t.Node) -> bool:
    return isinstance(n, t.Comprehension) and stocks(program, n) is None


def _as_checked(program: Program, e: t.Expr) -> t.Expr:
    """What must hold for the runtime to accept `e`. Z3 cannot call an extern, so it must allow for any answer."""
    for part in split("&&", unfolded(program, e)):
        if isinstance(part, t.Comprehension) and part.kind == "forall" and _is_endless(program, part):
            e = relation("&&", e, strict) if (strict := _for_any_answer(program, part)) != part else e
    return e


def _for_any_answer(program: Program, claim: t.Comprehension) -> t.Expr:
    """All the calls of one extern get one answer, as two of them may be the same call."""
    own = types_of(claim.binders).keys()
    inner = {n.name for n in walk(claim.body) if isinstance(n, t.Binder)}
    calls = [n for n in walk(claim.body) if isinstance(n, t.Call) and program.routines[n.name].has("extern")]
    open = [call for call in calls if free_variables(call).keys() & own]
    if not open or any(free_variables(call).keys() & inner for call in calls):
        return claim
    extern = program.function(open[0].name)
    answer, same = t.Binder(fresh_name("answer"), extern.results[0].type), [c for c in open if c.name == extern.name]
    if any(call in list(walk(arg)) for call in same for other in same for arg in other.args):
        return claim
    allowed = [
        substitute(
            promise, dict(zip(types_of((*extern.params, *extern.results)), (*call.args, variable(answer)), strict=True))
        )
        for call in same
        for promise in conditions(extern.ensures)
        if not any(isinstance(n, t.Binder) for n in walk(promise))
    ]
    if len(allowed) < len(same) * len(extern.ensures):
        return claim
    body = rewrite(claim.body, lambda n: variable(answer) if n in same else n)
    return replace(claim, body=quantified("forall", [answer], implication(allowed, body)))
