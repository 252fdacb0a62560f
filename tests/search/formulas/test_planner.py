"""The formula planner on varied specs: Dafny proves what it writes, and what it writes fits the data."""

import math
import random
from pathlib import Path

import pytest

from severa.analysis.adversarial import attack
from severa.models.registry import with_weights
from severa.proof.gate import admit
from severa.proof.prover import prove
from severa.runtime.machine import Machine
from severa.search.formulas.planner import FormulaPlanner
from severa.search.problem import SearchAttempt, SynthesisProblem
from severa.tasks.losses import loss_for

MATH = 'include "contracts/math.dfy"\n'
PARAMETER = 'method {:model "parameter"} Knob() returns (k: real)\n'


def rows(truth, **ranges):
    rng = random.Random(0)
    inputs = [
        {name: (rng.randint if isinstance(ends[0], int) else rng.uniform)(*ends) for name, ends in ranges.items()}
        for _ in range(80)
    ]
    return [given | truth(**given) for given in inputs]


def problem(spec, examples):
    return SynthesisProblem(spec, Path(), examples, loss_for(spec), 0)


def check(spec, examples, candidate):
    """Prove and attack a candidate, and give its loss under the weights that it came with."""
    program = admit(spec, candidate.text)
    verdict = prove(program)
    assert verdict.proved, (candidate.text, verdict.diagnostics)
    machine, models = Machine(program), with_weights(program, {}, candidate.weights)
    assert attack(machine, [example.inputs for example in examples[:3]], seed=0) is None
    runs = [machine.run(example.inputs, models) for example in examples]
    assert all(run.trace.first_try_rate == 1 for run in runs)
    return loss_for(spec).total(examples, [run.outputs for run in runs])


UNCLAMPED = {
    "a rational with no externs and no parameters": (
        "method {:agent} F(x: real) returns (y: real) requires x > 0.0 ensures y > 0.0",
        rows(lambda x: {"y": 3 * x / (2 + x)}, x=(0.1, 9.0)),
    ),
    "an upper bound that depends on the input": (
        MATH + PARAMETER + "method {:agent} F(a: real, b: real) returns (r: real)"
        " requires a >= 0.0 && b >= 0.0 ensures 0.0 <= r <= a",
        rows(lambda a, b: {"r": round(0.5 * a * math.exp(-0.7 * b), 3)}, a=(0.0, 5.0), b=(0.0, 4.0)),
    ),
    "bounds that a quotient reaches exactly": (
        PARAMETER + "method {:agent} F(w: real, s: real) returns (y: real)"
        " requires 1.0 <= w <= 2.0 && 0.0 <= s <= 2.0 ensures w <= y <= 3.0 * w",
        rows(lambda w, s: {"y": round(w / (1 - s / 4), 2)}, w=(1.0, 2.0), s=(0.0, 2.0)),
    ),
}
CLAMPED = {
    "strict bounds that may be closer than any margin": (
        PARAMETER + "method {:agent} F(x: real) returns (y: real) requires x > 0.0"
        " ensures 0.0 < y < x ensures x > 20.0 ==> y > 5.0",
        rows(lambda x: {"y": x * x / (1 + x)}, x=(0.1, 9.0)),
    ),
    "clauses behind predicates, with the planner's names taken": (
        PARAMETER
        + """const Between := 2.0
        function Confine(v: real): real { if v < 0.0 then -v else v }
        ghost predicate Near(v: real, to: real) { var gap := v - to; Confine(gap) <= Between }
        method {:agent} F(c1: real, guess: real) returns (lo: real)
          requires guess >= 1.0
          ensures {:error "too far"} Near(lo, c1)
          ensures c1 < 0.0 || 2.0 * lo / guess > -5.0""",
        rows(lambda c1, guess: {"lo": c1 + 1 / guess}, c1=(-5.0, 5.0), guess=(1.0, 3.0)),
    ),
    "a whole result under a real bound": (
        PARAMETER + "method {:agent} F(n: nat, w: real) returns (k: nat) requires w > 0.0 ensures k as real < 90.0 * w",
        rows(lambda n, w: {"k": round(30 + 7 * n * w)}, n=(0, 5), w=(1.0, 4.0)),
    ),
    "results that share a budget": (
        PARAMETER + "method {:agent} F(x: real) returns (a: real, b: real) requires x >= 0.0"
        " ensures a >= 0.0 && b >= 0.0 && a + b <= x",
        rows(lambda x: {"a": 0.2 * x, "b": 0.05 * x * x}, x=(0.0, 9.0)),
    ),
    "a record and an enumeration": (
        PARAMETER + "datatype Plan = Basic | Premium\ndatatype Order = Order(kilos: real, plan: Plan, note: string)\n"
        "method {:agent} F(o: Order) returns (y: real) ensures y >= 1.0 ensures o.plan == Basic ==> y <= 50.0",
        [
            {"o": {"kilos": i / 4, "plan": ("Basic", "Premium")[i % 2], "note": ""}, "y": 2 + i / 2 + 6 * (i % 2)}
            for i in range(60)
        ],
    ),
    "a function that is undefined on some allowed inputs": (
        MATH + PARAMETER + "method {:agent} F(x: real) returns (y: real) ensures y != 0.0",
        rows(lambda x: {"y": 2 * math.sqrt(x) + 3 / x}, x=(0.5, 9.0)),
    ),
    "non-linear bounds on both sides": (
        PARAMETER + "method {:agent} F(m: real, v: real, r: real) returns (y: real)"
        " requires m > 0.0 && v > 0.0 && r >= 1.0 ensures 0.5 * m * v / r < y <= 2.0 * m * v / r",
        rows(lambda m, v, r: {"y": m * v / r}, m=(1.0, 5.0), v=(1.0, 5.0), r=(1.0, 5.0)),
    ),
    "a clause that is no bound": (
        PARAMETER + "method {:agent} F(x: real) returns (y: real) requires x >= 0.0 ensures y * y <= x",
        rows(lambda x: {"y": 0.1 * x}, x=(0.0, 9.0)),
    ),
}


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("case", [*UNCLAMPED, *CLAMPED])
def test_the_first_candidate_of_each_kind_is_proved_and_fits(load, case):
    spec, examples = load(*(UNCLAMPED | CLAMPED)[case])
    candidates = FormulaPlanner().propose(problem(spec, examples), [])
    candidate = next(c for c in candidates if c.summary.endswith("clamped") == (case in CLAMPED))
    assert check(spec, examples, candidate) < 1e-4


@pytest.mark.slow
def test_data_that_was_cut_off_at_a_bound_is_explained_by_the_clamp(load):
    text = PARAMETER + "method {:agent} F(x: real) returns (y: real) ensures y <= 10.0"
    spec, examples = load(text, rows(lambda x: {"y": min(10, 1 + x * x)}, x=(0.0, 5.0)))
    found = {c.summary: c for c in FormulaPlanner().propose(problem(spec, examples), [])}["y = 1 + x^2, clamped"]
    cut_off = sum(example.inputs["x"] > 3 for example in examples) / len(examples)
    assert found.bounds == "clamp" and found.clamp(found.weights, examples) == cut_off > 0


@pytest.mark.slow
@pytest.mark.dafny
def test_a_network_is_guarded_by_the_contract(load):
    text = """method {:model "network"} Net(u: real, x: real) returns (v: real)
    method {:agent} F(x: real, n: int) returns (y: real) ensures 0.0 <= y < 99.0"""
    spec, examples = load(text, rows(lambda x, n: {"y": x + n}, x=(0.0, 5.0), n=(0, 5)))
    [candidate] = [c for c in FormulaPlanner().propose(problem(spec, examples), []) if "network" in c.summary]
    assert "Net((n as real), x)" in candidate.text
    assert check(spec, examples, candidate) == pytest.approx(1), "an untrained network says zero"


@pytest.mark.slow
@pytest.mark.dafny
def test_the_last_resort_needs_no_lemma(load):
    text = MATH + PARAMETER + "method {:agent} F(x: real) returns (y: real) requires x > 0.0 ensures y >= 0.0"
    spec, examples = load(text, rows(lambda x: {"y": 3 * math.sqrt(x) / (1 + 2 * x)}, x=(0.1, 9.0)))
    planner, task = FormulaPlanner(), problem(spec, examples)
    failed = [SearchAttempt(candidate, "gave up") for candidate in planner.propose(task, [])]
    [candidate] = planner.propose(task, failed)
    assert "include" not in candidate.text
    assert check(spec, examples, candidate) < 1e-4


@pytest.mark.slow
@pytest.mark.dafny
def test_bounds_that_contradict_each_other_are_explained(load):
    text = "method {:agent} F(x: real) returns (y: real) ensures x <= y <= 5.0"
    spec, examples = load(text, rows(lambda x: {"y": x + 1}, x=(0.0, 3.0)))
    planner, task = FormulaPlanner(), problem(spec, examples)
    first = planner.propose(task, [])[0]
    assert not prove(admit(spec, first.text)).proved
    assert not planner.propose(task, [SearchAttempt(first, "not proved")])
    assert "lower bounds may exceed the upper ones" in planner.explain()


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("method {:agent} F(x: real) returns (y: string)", {"x": 1, "y": "a"}),
        ("method {:agent} F(x: string) returns (y: real)", {"x": "a", "y": 1}),
        (
            'method {:model "llm"} Llm(x: real) returns (y: real) method {:agent} F(x: real) returns (y: real)',
            {"x": 1, "y": 1},
        ),
    ],
)
def test_other_specs_are_left_to_other_planners(load, text, row):
    planner = FormulaPlanner()
    assert not planner.propose(problem(*load(text, [row])), [])
    assert planner.explain() == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    "data",
    [
        [{"x": 1, "y": 2}],
        [{"x": 1, "y": 0}] * 3,
        [{"x": 2, "y": y} for y in range(9)],
        [{"x": x * 1e90, "y": x * 1e-90} for x in range(9)],
        [{"x": x, "y": "1e200" if x == 3 else x} for x in range(9)],
    ],
)
def test_degenerate_data_still_gives_an_admissible_candidate(load, data):
    text = MATH + PARAMETER + "method {:agent} F(x: real) returns (y: real) requires x >= 0.0 ensures 0.0 < y < 9.0"
    spec, examples = load(text, data)
    candidates = FormulaPlanner().propose(problem(spec, examples), [])
    assert candidates
    assert all(admit(spec, candidate.text).agent.body for candidate in candidates)


@pytest.mark.slow
def test_copies_of_a_row_do_not_vouch_for_each_other(load):
    rng = random.Random(0)
    data = [{"x": x, "y": round(2.3 * x + rng.gauss(0, 0.1), 3)} for x in range(1, 8)] * 10
    spec, examples = load("method {:agent} F(x: real) returns (y: real)", data)
    assert "^" not in FormulaPlanner().propose(problem(spec, examples), [])[0].summary


@pytest.mark.slow
def test_inputs_that_never_vary_cost_nothing(load):
    names = [f"x{n}" for n in range(60)]
    data = [{**dict.fromkeys(names, 1), "x0": x, "y": 2.2 * x} for x in range(1, 30)]
    spec, examples = load(f"method {{:agent}} F({', '.join(f'{n}: real' for n in names)}) returns (y: real)", data)
    assert FormulaPlanner().propose(problem(spec, examples), [])[0].summary == "y = 2.2*x0"


def test_data_with_no_column_for_the_result_is_left_to_other_planners(load):
    text = 'function L(y: real, best: real): real { y - best } method {:agent} {:loss "L"} F(x: real) returns (y: real)'
    assert not FormulaPlanner().propose(problem(*load(text, [{"x": 1, "best": 2}])), [])
