"""Intervals hold every value, and bounds imply the clauses that they were read from."""

import random
from fractions import Fraction

import pytest

from severa.lang.types import REAL
from severa.lang.walk import relation
from severa.runtime.machine import Machine
from severa.search.formulas.task import read_task

pytestmark = pytest.mark.slow

HEAD = """include "contracts/math.dfy"
function Abs(v: real): real { if v < 0.0 then -v else v }
method {:agent} F(a: real, b: real) returns (y: real) requires -2.0 <= a <= b < 3.0 && b > 0.0 ensures """
VARIABLES = dict.fromkeys("aby", REAL)
GRID = [Fraction(n, 4) for n in range(-12, 13)]
POINTS = [{"a": a, "b": b} for a in GRID for b in GRID if -2 <= a <= b < 3 and b > 0]


def task_for(load, clause):
    return read_task(*load(HEAD + clause, [{"a": 0, "b": 1, "y": 1}]), seed=0)


def expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "0.0", "1.5", "-3.0"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({0} * {0})", "({} / b)", "Tanh({})", "({} * Sqrt(b))"]
    return rng.choice(forms).format(expression(rng, depth - 1), expression(rng, depth - 1))


def test_an_interval_holds_every_value(load):
    rng = random.Random(0)
    task = task_for(load, " && ".join(f"y <= {expression(rng, rng.randint(1, 3))}" for _ in range(60)))
    assert len(task.limits.bounds) > 40
    machine = Machine(task.spec)
    for bound in task.limits.bounds:
        found, evaluate = task.ranges.of(bound.limit), machine.evaluator(bound.limit, dict.fromkeys("ab", REAL))
        for value in map(evaluate, POINTS[::3]):
            assert found.low < value if found.low_open else found.low <= value
            assert value < found.high if found.high_open else value <= found.high


@pytest.mark.parametrize(
    "clause",
    [
        "1.0 - y > a",
        "-y * -2.0 <= a",
        "a <= y * b",
        "y / b < 1.0",
        "Abs(y - a) < b",
        "!(y < a || y >= b)",
        "y > 1.0 ==> a > 0.0",
        "a > 0.0 <==> y > 0.0",
        "if a < 0.0 then y == 0.0 else y >= a",
    ],
)
def test_the_bounds_say_what_the_clause_says(load, clause):
    task = task_for(load, clause)
    assert not task.limits.unread
    machine, tests = Machine(task.spec), []
    for bound in task.limits.bounds:
        claim = relation(bound.op, bound.result, bound.limit)
        for condition in bound.conditions:
            claim = relation("==>", condition, claim)
        tests.append(machine.evaluator(claim, VARIABLES))
    for inputs in POINTS[::5]:
        for y in GRID:
            assert all(test(inputs | {"y": y}) for test in tests) == (not machine.breaches(inputs, {"y": y}))
