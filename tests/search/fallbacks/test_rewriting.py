"""The planner's rewrites keep an expression's value."""

import random

import pytest

from severa.analysis.generate import inputs
from severa.runtime.machine import Machine
from severa.search.fallbacks.pruning import pruned, total_test
from severa.search.fallbacks.workspace import PlannerWorkspace
from tests.support import program_of


def number(rng, depth):
    if not depth:
        return rng.choice(["a", "n", "|s|", "0", "1", "3"])
    left, right = number(rng, depth - 1), number(rng, rng.randrange(depth))
    return rng.choice([f"({left} + {right})", f"({left} - {right})", f"({left} * 2)", f"({left} % 3)", left])


def condition(rng, depth):
    if not depth:
        return f"{number(rng, rng.randrange(3))} {rng.choice(['<', '<=', '==', '!=', '>'])} {number(rng, 0)}"
    a, b, c = (condition(rng, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [*(f"(({a}) {op} ({b}))" for op in ("&&", "||", "==>")), f"!({a})", f"(if {a} then {b} else {c})"]
    )


@pytest.mark.slow
def test_pruned_and_total_conditions_agree_with_the_originals():
    rng = random.Random(0)
    clauses = "".join(f"  ensures {condition(rng, 4)}\n" for _ in range(80))
    spec = program_of("method {:agent} A(a: int, n: nat, s: seq<int>) returns (r: int)\n" + clauses)
    space, machine = PlannerWorkspace(spec), Machine(spec)
    types, rows = {param.name: param.type for param in spec.agent.params}, inputs(machine, 25)
    for clause in spec.agent.ensures:
        forms = (clause.condition, pruned(space, clause.condition), total_test(space, space.simplify(clause.condition)))
        original, *rewritten = ([*map(machine.evaluator(e, types), rows)] for e in forms)
        assert rewritten == [original, original], clause.span.text
