import math
import random
from fractions import Fraction

import pytest

from severa.errors import DataError
from severa.lang.source import SourceError
from severa.tasks.examples import Example
from severa.tasks.losses import WORST, loss_for
from severa.tasks.signature import loss_signature


def agent(loss, results="y: real", params="x: real"):
    return f'method {{:agent}} {{:loss "{loss}"}} A({params}) returns ({results})\n'


def pairs(wanted, got):
    return [Example({"x": 0}, {"y": y}, 1) for y in wanted], [{"y": y} for y in got]


@pytest.mark.parametrize(
    ("results", "name"),
    [("y: real", "nmse"), ("y: nat, z: real", "nmse"), ("y: bool", "exact"), ("y: string", "exact")],
)
def test_the_default_follows_the_results(spec, results, name):
    assert loss_for(spec(f"method {{:agent}} A(x: int) returns ({results})")).name == name


def test_squared_losses_are_their_formulas(spec):
    rng = random.Random(0)
    wanted, got = ([Fraction(rng.randint(-999, 999), 7) for _ in range(50)] for _ in range(2))
    squares = sum((a - b) ** 2 for a, b in zip(wanted, got, strict=True))
    for name, divisor in [("mse", 50), ("nmse", sum(y * y for y in wanted))]:
        loss = loss_for(spec(agent(name)))
        assert loss.total(*pairs(wanted, got)) == pytest.approx(float(squares / divisor))
        assert loss.score(0.1) > loss.score(0.2)


def test_nmse_survives_zero_and_huge_targets(spec):
    loss = loss_for(spec(agent("nmse")))
    assert loss.total(*pairs([0, 0], [1, 3])) == 5
    assert loss.total(*pairs([10**300], [2 * 10**300])) == pytest.approx(1)
    assert loss.total([], []) == 0


def test_squared_losses_reach_into_sequences(spec):
    assert loss_for(spec(agent("mse", "y: seq<(int, real)>"))).each(*pairs([[(1, 2), (3, 4)]], [[(1, 2)]])) == [25]


@pytest.mark.parametrize("name", ["nmse", "mse", "Gap"])
@pytest.mark.parametrize("output", [10**5000, -Fraction(10**400, 3), 1e308, math.inf, math.nan], ids=range(5))
def test_a_wild_output_gets_the_worst_loss(spec, name, output):
    program = spec(agent(name) + "function Gap(a: real, b: real): real { (a - b) * (a - b) }")
    assert loss_for(program).each(*pairs([1], [output])) == [WORST]


def test_exact_scores_the_share_that_is_right(spec):
    loss = loss_for(spec(agent("exact")))
    case = pairs([Fraction(1, 10)] * 4, [Fraction(1, 10), 0.1, Fraction(1, 9), Fraction(1, 10)])
    assert loss.each(*case) == [0, 0, 1, 0]
    assert loss.score(loss.total(*case)) == 0.75


@pytest.mark.parametrize(
    ("params", "roles"),
    [
        ("a: real, b: real", "predicted expected"),
        ("expected: real, actual: real", "expected predicted"),
        ("yTrue: real, y_pred: real", "expected predicted"),
        ("y: real, yhat: real", "expected predicted"),
        ("p: real, y: real", "predicted expected"),
        ("y: real, best: real", "predicted expected"),
        ("y: real", "predicted"),
        ("a: real", "predicted"),
        ("x: real, y: real", "input predicted"),
        ("y: real, x: real", "predicted input"),
        ("x: real, a: real", "input predicted"),
        ("x: real, a: real, b: real", "input predicted expected"),
        ("a: real, b: real, c: real", "input predicted expected"),
        ("y: real, target: real, weight: real", "predicted expected column"),
        ("a: real, tag: string", "predicted column"),
    ],
)
def test_a_function_takes_its_arguments_in_any_natural_order(spec, params, roles):
    signature = loss_signature(spec(agent("L") + f"function L({params}): real {{ 0.0 }}"))
    assert [argument.role for argument in signature.arguments.values()] == roles.split()


def test_several_results_are_told_apart_by_name(spec):
    function = "function L(wantedHi: int, hi: int, lo: int, wantedLo: int): int { 0 }"
    found = loss_signature(spec(agent("L", "lo: int, hi: int") + function)).arguments.values()
    assert [f"{a.role} {a.source}" for a in found] == ["expected hi", "predicted hi", "predicted lo", "expected lo"]


def test_a_function_needs_only_the_columns_that_it_reads(spec, rows):
    program = spec(agent("Cost") + "function Cost(x: real, y: real, price: real): real { (y - x) * price }")
    examples = rows(program, "x,price\n1,10\n2,0.5\n")
    assert [example.outputs for example in examples] == [{}, {}]
    assert loss_for(program).each(examples, [{"y": Fraction(3)}, {"y": 1.0}]) == [20, -0.5]


def test_a_column_that_a_function_reads_must_be_there(spec, rows):
    program = spec(agent("L") + "function L(y: real, expected: real, weight: nat): real { 0.0 }")
    with pytest.raises(DataError, match=r"(?s)no column `y`, which `L` needs.*no column `weight`"):
        rows(program, "x\n1\n")


def test_a_predicate_counts_mistakes_and_is_wrong_where_it_is_undefined(spec):
    loss = loss_for(spec(agent("Near") + "predicate Near(a: real, b: real) requires a > 0.0 { b / a < 2.0 }"))
    case = pairs([3, 3, 3, 3], [2, 1, 0, 3])
    assert loss.each(*case) == [0, 1, 1, 0]
    assert loss.score(loss.total(*case)) == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (agent("nsme"), "did you mean"),
        (agent("mse", "y: string"), "needs numbers"),
        (agent("L") + 'function L(y: real): string { "" }', "cannot be a loss"),
        (agent("L") + "function L(s: string): int { 0 }", "takes no result"),
        (agent("L") + "function L(y: real, x: string): int { 0 }", "`x` is a `real` in the agent"),
        (agent("L") + "ghost predicate P(y: real)\nghost predicate L(y: real) { P(y) }", "`P` has no body"),
    ],
)
def test_a_loss_that_cannot_serve_is_refused(spec, text, message):
    with pytest.raises(SourceError, match=message):
        loss_for(spec(text))
