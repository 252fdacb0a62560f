"""Fitting programs that people wrote. None of this needs a proof, so Dafny is not run."""

import json
import math
import statistics
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest

from severa.errors import ModelError
from severa.learn.fit.fitting import fit
from severa.models.registry import with_weights
from severa.proof.gate import admit, read_spec
from severa.runtime.machine import Machine
from severa.tasks.examples import read_examples
from severa.tasks.losses import loss_for

ROOT = Path(__file__).parents[3]
XS = [i / 10 for i in range(1, 61)]
BETWEEN = """
method {:model "parameter"} Param() returns (p: real)
method {:guard} Between(lo: real, hi: real) returns (p: real)
  requires lo <= hi
  ensures lo <= p <= hi
{
  p := Param();
  p := if p < lo then lo else if p > hi then hi else p;
}
"""


@pytest.fixture
def load(tmp_path):
    """Writes spec.dfy and train.json into `tmp_path`, and reads them back."""

    def write_and_read(text, rows):
        (tmp_path / "spec.dfy").write_text(text)
        (tmp_path / "train.json").write_text(json.dumps(rows))
        program = read_spec(tmp_path / "spec.dfy")
        return program, read_examples(tmp_path / "train.json", program)

    return write_and_read


def fitted(program, examples, start=None, models=None):
    """The weights, then the exact loss and first-try rate that they give after a trip through JSON."""
    loss, models = loss_for(program), models or {}
    weights = fit(program, examples, loss, start or {}, folder=None, seed=0, models=models)
    weights, machine = json.loads(json.dumps(weights, allow_nan=False)), Machine(program)
    runs = [machine.run(example.inputs, with_weights(program, models, weights)) for example in examples]
    total = loss.total(examples, [run.outputs for run in runs])
    return weights, total, statistics.mean(run.trace.first_try_rate for run in runs)


@pytest.mark.slow
def test_the_curve_candidate_learns_its_scale_and_exponent():
    folder = ROOT / "tests/conformance/examples/curve"
    program = admit(read_spec(folder / "spec.dfy"), (folder / "candidate.dfy").read_text())
    weights, _, first_try = fitted(program, read_examples(ROOT / "programs/curve/train.csv", program)[:100])
    assert weights["Curve/Between#1"] == pytest.approx(math.sqrt(1.23), abs=0.05)
    assert weights["Curve/Between#2"] == pytest.approx(0.5, abs=0.03)
    assert first_try == 1


@pytest.mark.slow
def test_a_value_that_wants_to_leave_its_range_stops_exactly_at_the_end(load):
    agent = """method {:agent} F(x: real) returns (y: real)
    { var a := Between(0.0, 5.0 / 3.0); var b := Between(-9.0, 9.0); y := a * x + b; }"""
    weights, _, first_try = fitted(*load(BETWEEN + agent, [{"x": x, "y": 2 * x} for x in XS]))
    assert Fraction(weights["F/Between#1"]) == Fraction(5, 3)
    assert weights["F/Between#2"] == pytest.approx(statistics.mean(XS) / 3, rel=1e-4)
    assert first_try == 1


@pytest.mark.slow
def test_a_product_of_untrained_parameters_leaves_its_saddle(load):
    agent = """method {:agent} F(x: real) returns (y: real)
    { var a := Between(-9.0, 9.0); var b := Between(-9.0, 9.0); y := a * b * x; }"""
    assert fitted(*load(BETWEEN + agent, [{"x": x, "y": -3 * x} for x in XS]))[1] < 1e-10


@pytest.mark.slow
def test_a_threshold_is_found_though_it_has_no_slope(load):
    agent = """method {:agent} F(x: real) returns (y: real)
    { var cut := Between(0.0, 9.0); var high := Between(0.0, 9.0); y := if x < cut then 1.0 else high; }"""
    assert fitted(*load(BETWEEN + agent, [{"x": x, "y": 1 if x < 4.25 else 7} for x in XS]))[1] < 1e-10


def test_a_range_that_depends_on_the_input_is_met_on_every_example(load):
    agent = "method {:agent} F(x: real) returns (y: real) { y := Between(-9.0, 2.0 + x); }"
    rows = [{"x": x, "y": 2.4 + (-1) ** i} for i, x in enumerate(XS * 2) if x < 1]
    assert fitted(*load(BETWEEN + agent, rows))[2] == 1


@pytest.mark.slow
def test_integers_booleans_and_enumerations_in_one_model(load):
    text = """
    datatype Side = Left | Right
    method {:model "parameter"} Param() returns (cut: int, strict: bool, side: Side)
    method {:guard} Rule() returns (cut: int, strict: bool, side: Side) ensures cut >= 0
    { cut, strict, side := Param(); cut := 0; }
    method {:agent} F(n: int) returns (high: bool, tag: bool, at: Side)
    { var cut, strict, side := Rule(); high, tag, at := n >= cut, strict, side; }"""
    rows = [{"n": n, "high": n >= 37, "tag": True, "at": "Right"} for n in range(80)]
    weights, loss, first_try = fitted(*load(text, rows))
    assert (weights, loss, first_try) == ({"F/Rule#1": [37, True, "Right"]}, 0, 1)


@pytest.mark.slow
def test_a_sequence_takes_its_length_from_the_fallback(load):
    text = """
    method {:model "parameter"} Param() returns (w: seq<real>)
    method {:guard} Pair() returns (w: seq<real>) ensures |w| == 2 { w := Param(); w := [0.0, 0.0]; }
    method {:agent} F(x: real) returns (y: real) { var w := Pair(); y := w[0] + w[1] * x; }"""
    weights, _, _ = fitted(*load(text, [{"x": x, "y": 4 - 2 * x} for x in XS]))
    assert weights["F/Pair#1"] == pytest.approx([4, -2])


@pytest.mark.slow
def test_the_specs_own_loss_is_the_one_minimised(load):
    agent = """
    function Distance(predicted: real, y: real): real { if predicted < y then y - predicted else predicted - y }
    method {:agent} {:loss "Distance"} F(x: real) returns (y: real) { y := Between(0.0, 100.0); }"""
    weights, _, _ = fitted(*load(BETWEEN + agent, [{"x": x, "y": 90 if x > 5 else 3} for x in XS]))
    assert weights["F/Between#1"] == pytest.approx(3, abs=0.01)


def test_a_language_model_is_asked_once_for_each_question(load):
    class Doubler:
        deterministic, asked = False, 0

        def sample(self, request):
            self.asked += 1
            return 2 * request.args[0]

    agent = """
    method {:model "llm"} Llm(x: real) returns (r: real)
    method {:guard} Ask(x: real) returns (r: real) { r := Llm(x); }
    method {:agent} F(x: real) returns (y: real) { var r := Ask(x); var a := Between(0.0, 9.0); y := a * r; }"""
    program, examples = load(BETWEEN + agent, [{"x": x, "y": 6 * x} for x in XS])
    model = Doubler()
    weights = fit(program, examples, loss_for(program), {}, folder=None, seed=0, models={"Llm": model})
    assert (weights["F/Between#1"], model.asked) == (pytest.approx(3), len(XS))


def test_a_network_learns_through_the_program_and_keeps_its_guard(load):
    text = """
    method {:model "network"} Net(x: real) returns (g: real)
    method {:guard} Gain(x: real) returns (g: real) ensures 1.0 <= g <= 3.0 { g := Net(x); g := 1.0; }
    method {:agent} F(x: real) returns (y: real) { var g := Gain(x); y := g * x; }"""
    _, loss, first_try = fitted(*load(text, [{"x": x, "y": x * (2 + math.sin(x))} for x in XS]))
    assert loss < 1e-3
    assert first_try > 0.95


@pytest.mark.slow
def test_a_network_with_a_record_for_input_and_whole_and_boolean_results(load):
    text = """
    datatype Point = Point(a: real, b: int)
    method {:model "network"} Net(p: Point) returns (n: nat, inside: bool)
    method {:agent} {:guard} {:loss "Miss"} F(p: Point) returns (n: nat, inside: bool) { n, inside := Net(p); }
    function Miss(n: nat, inside: bool, expected_n: nat, expected_inside: bool): real
    { ((n - expected_n) * (n - expected_n)) as real + if inside == expected_inside then 0.0 else 1.0 }"""
    rows = [{"p": {"a": x, "b": i % 4}, "n": 5 * (i % 4), "inside": 2 < x < 4} for i, x in enumerate(XS)]
    assert fitted(*load(text, rows))[1] < 0.1


def test_a_network_cannot_return_text(load):
    text = """method {:model "network"} Net(x: real) returns (s: string)
    method {:agent} {:guard} F(x: real) returns (s: string) { s := Net(x); }"""
    with pytest.raises(ModelError, match="`Net` cannot return `s: string`"):
        fitted(*load(text, [{"x": 1, "s": "a"}]))


def test_a_program_with_nothing_to_fit_keeps_its_weights(load):
    program, examples = load("method {:agent} F(x: real) returns (y: real) { y := x; }", [{"x": 1, "y": 1}])
    assert fitted(program, examples, {"other": 1})[0] == {"other": 1}


def test_running_weights_loads_no_numeric_library():
    code = "import sys, severa.models.numeric, severa.learn.fit.fitting; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "scipy", "torch"} & set(loaded)
