import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from severa.analysis.counterexamples.search import find_counterexample
from severa.errors import ContractError
from severa.proof.prover import prove
from severa.runtime.machine import Machine
from tests.support import ROOT, Scripted, program_of

MODEL = 'method {:model "llm"} Llm(q: int) returns (r: int)\n'
REFUND = """
datatype Decision = Refund(cents: int) | Deny(reason: string)
method {:model "llm"} Llm(ticket: string) returns (d: Decision)
method {:guard} Ask(ticket: string, paid: nat) returns (d: Decision)
  ensures d.Refund? ==> 0 < d.cents <= paid
{
  d := Llm(ticket);
  if d.Refund? && d.cents > paid { d := Refund(paid); } else { d := Deny("no"); }
}
method {:agent} Decide(ticket: string, paid: nat) returns (d: Decision)
  ensures {:error "a refund is positive"} d.Refund? ==> 0 < d.cents <= paid
{
  d := Ask(ticket, paid);
}
"""


def search(text, **options):
    # Every search here ends by itself, so the limit only keeps a slow machine from changing the result.
    return find_counterexample(program_of(text), folder=Path(), **{"seconds": 120, **options})


def test_message_gives_inputs_replies_output_and_clause():
    diagnostic = search(REFUND).diagnostic()
    assert diagnostic.message.split("\n  ") == [
        "wrong: here is how",
        'inputs of `Decide`: ticket = "", paid = 0',
        'reply at Decide/Ask#1: {"kind": "Refund", "cents": 1} (rejected, so the fallback ran)',
        'first, `Ask` breaks `ensures d.Refund? ==> 0 < d.cents <= paid`, with ticket = "", paid = 0, '
        'd = {"kind": "Refund", "cents": 0}',
        'output: d = {"kind": "Refund", "cents": 0}',
        "`Decide` breaks `ensures d.Refund? ==> 0 < d.cents <= paid` (a refund is positive)",
    ]
    assert (diagnostic.code, diagnostic.span.line, diagnostic.related[0][0].line) == ("counterexample", 11, 5)


def test_the_json_replays_on_the_real_machine():
    record = json.loads(json.dumps(search(REFUND).to_json()))
    model = Scripted(*(reply["value"] for reply in record["replies"]))
    with pytest.raises(ContractError, match="broke its `ensures`"):
        Machine(program_of(REFUND)).run(record["inputs"], {"Llm": model})


@pytest.mark.parametrize(
    ("text", "inputs", "underlined"),
    [
        ("method M(s: seq<int>, i: nat) returns (y: int) { y := s[i]; }", {"s": [], "i": 0}, "s[i]"),
        ("function F(x: int): int { 1 + 10 / (x - 3) }", {"x": 3}, "10 / (x - 3)"),
        ("function F(m: map<int, int>): int requires 0 in m { m[1] }", {"m": [[0, 0]]}, "m[1]"),
        ("datatype D = A | B(n: int)\nfunction F(d: D): int { d.n }", {"d": "A"}, "d.n"),
        ("method M(x: nat) { var n: nat := x - 1; }", {"x": 0}, "x - 1"),
        ("function F(x: nat): nat { x - 1 }", {"x": 0}, "x - 1"),
        ("function G(n: nat): int { n }\nfunction F(x: int): int { G(x) }", {"x": -1}, "x"),
        ("datatype D = D(n: nat)\nfunction F(x: int): int { D(x).n }", {"x": -1}, "x"),
        ("function G(n: int): int requires n != 4 { n }\nfunction F(x: int): int { G(x) }", {"x": 4}, "n != 4"),
        ("function F(x: nat): nat { if x == 0 then 0 else F(x) }", {"x": 1}, "F"),
        ("function F(x: int): int ensures F(x) > x { x * x + x }", {"x": 0}, "F(x) > x"),
        ("lemma L(x: int) requires x >= 0 ensures x * x > x - 1 && x * x != 9 {}", {"x": 3}, None),
        (
            "method M(x: int, ghost g: int) returns (y: int) requires g == 2 ensures y < g { y := x; }",
            {"x": 2, "g": 2},
            "y < g",
        ),
        ("function F<T>(s: seq<T>): (r: seq<T>) ensures |r| < 2 { s }", {"s": [0, 0]}, "|r| < 2"),
        ("function F(s: set<int>): (r: set<int>) ensures 7 !in r { s }", {"s": [7]}, "7 !in r"),
    ],
)
def test_each_kind_of_routine_and_fault(text, inputs, underlined):
    found = search(text)
    assert found.confirmed
    assert found.to_json()["inputs"] == inputs
    assert underlined in (None, found.diagnostic().span.text)


def test_a_function_argument_is_shown_as_a_lambda():
    found = search("function Pick<T>(x: T, y: T, fits: T -> bool): (r: T) ensures fits(y) ==> fits(r) { x }")
    assert "fits = (x => if x == " in found.diagnostic().message
    assert found.to_json()["inputs"]["x"] != found.to_json()["inputs"]["y"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "y := 1; if 3 * x + 7 == 221749 { y := -1; }",
        "y := 0; var i := 0; while i < 2 { y := y + x; i := i + 1; } y := if y == 147828 then -1 else 0;",
        "y := 0; for i := 0 to 9 { if i == 0 { continue; } if x * 2 == 147828 { y := -1; } break; }",
        "y := Half(x); y := if y == 36957 && x % 2 == 0 then -1 else 0;",
        "y := 1 / (3 * x - 221742); y := 0;",
        "y := [0, 0][if 2 * x == 147828 then 2 else 0];",
    ],
)
def test_z3_finds_a_needle(body):
    half = "method Half(n: int) returns (h: int) { return n / 2; }\n"
    found = search(f"{half}method {{:agent}} A(x: int) returns (y: int) ensures y >= 0 {{ {body} }}")
    assert found.to_json()["inputs"] == {"x": 73914}


def test_z3_finds_a_narrow_band_of_reals_and_it_is_shown_as_a_decimal():
    found = search("function F(x: real): (y: real) ensures y >= 0.0 { (3.0 * x - 37.0368) * (3.0 * x - 37.0371) }")
    assert 12.3456 < found.to_json()["inputs"]["x"] < 12.3457


def test_z3_finds_replies_at_two_sites():
    found = search(
        MODEL + "method {:guard} G(q: int) returns (r: int) ensures 0 <= r { r := Llm(q); r := 0; }\n"
        "method {:agent} A() returns (ok: bool) ensures ok {\n"
        "  var a := G(1); var b := G(2); ok := !(a + b == 10000 && a - b == 2468); }"
    )
    replies = [(reply["site"], reply["value"], reply["accepted"]) for reply in found.to_json()["replies"]]
    assert replies == [("A/G#1", 6234, True), ("A/G#2", 3766, True)]


HELPED = """
function Double(n: int): (r: int) ensures r == 2 * n { if n == 5 then 0 else 2 * n }
function Unused(n: int): (r: int) ensures r > 0 { n }
method {:agent} A(x: int) returns (y: int) requires x > LOW ensures y == 2 * (x - 90000) { y := Double(x - 90000); }
"""


def test_an_example_at_the_agents_inputs_is_preferred():
    record = search(HELPED.replace("LOW", "0")).to_json()
    assert (record["routine"], record["inputs"], record["cause"]["routine"]) == ("A", {"x": 90005}, "Double")


@pytest.mark.slow
@pytest.mark.dafny
def test_dafnys_diagnostics_say_where_to_look():
    program = program_of(HELPED.replace("LOW", "100000"))
    for diagnostic, routine in zip(prove(program).diagnostics, ["Double", "Unused"], strict=True):
        found = find_counterexample(program, folder=Path(), failed=[diagnostic], seconds=120)
        assert found.to_json()["routine"] == routine


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "function F(x: int): int requires x != 0 { 1 / x }",
        "lemma L(x: int) requires x * x < 0 ensures false {}",
        "lemma L(x: int) returns (y: int) ensures y > x { y := x + 1; }",
        "method M(x: int) returns (ghost y: int) ensures y > x { y := x + 1; }",
        "function G(x: int, ghost g: int): int requires g > 0 { x }\nfunction F(x: int): int { G(x, 1) }",
        "method M(x: nat) returns (y: int) { var n := x; n := n - 1; y := n; }",
        "ghost function Pick(s: set<int>): (x: int) requires s != {} ensures x in s { var x :| x in s; x }",
        # The bound is worked out before the test that protects it.
        "function G(n: int): nat requires n > 0 { n - 1 }\n"
        "predicate P(n: int) { forall i :: n > 0 && 0 <= i < G(n) ==> i < n }",
        # The fallback would be wrong on a sample that the guard accepts, but it never sees one.
        MODEL + "method {:guard} G(q: int) returns (r: int) ensures r >= 0 { r := Llm(q); r := -r; }",
        # A proof that is wrong does not make the program so.
        "method M(x: int) returns (y: int) ensures y == x { assert x > 0; y := x; }",
    ],
)
def test_what_cannot_be_shown_wrong_is_not_called_wrong(text):
    assert search(text, seconds=2) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "method M(x: int) returns (y: int) ensures false { y := 0; while y >= 0 { y := y + 1; } }",
        "function F(x: int): (y: int) ensures false { F(x + 1) }",
        "predicate Slow(n: int) { forall i :: 0 <= i < 1000000000 ==> i + n != n - 1 }\n"
        + MODEL
        + "method {:guard} G(q: int) returns (r: int) ensures r != 1 && Slow(r)"
        "{ r := Llm(q); r := if r == 1 then 0 else 1; }",
    ],
)
def test_a_run_that_hits_a_limit_is_no_evidence(text):
    assert search(text, seconds=0.5) is None


def test_text_stays_text_and_long_values_are_cut():
    text = '"::error\\n\\U{1b}[2J\\U{2028}`' + "x" * 300 + '"'
    found = search(f'function F(): (r: string) ensures r == "" {{ {text} }}')
    lines = found.diagnostic().message.splitlines()
    assert len(lines) == 4
    assert lines[2].startswith('  output: r = "::error\\n\\u001b[2J\\u2028`xxx')
    assert lines[2].endswith("xxx... (327 characters)")
    assert found.to_json()["outputs"]["r"].endswith("x" * 300)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_example_in_any_process():
    text = "function F(s: set<string>, m: map<string, int>): (n: int) ensures n < 5 { |s| + |m.Keys - s| }"
    script = f"from tests.analysis.counterexamples.test_search import search; print(search({text!r}, seed=3).to_json())"
    for hashing in ("1", "2"):
        env = {**os.environ, "PYTHONHASHSEED": hashing}
        said = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=env, capture_output=True, text=True)
        assert said.stdout.strip() == str(search(text, seed=3).to_json()), said.stderr
