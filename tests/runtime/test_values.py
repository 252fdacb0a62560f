"""The runtime computes what Dafny 4 computes."""

import json
from fractions import Fraction

import pytest

from severa.lang.checker import check_expression
from severa.runtime.machine import Machine
from severa.runtime.public import to_json
from severa.runtime.values import Undefined
from tests.support import CONFORMANCE, program_of

CASES = [json.loads(line) for line in (CONFORMANCE / "values.jsonl").read_text(encoding="utf-8").splitlines()]
PRELUDE = (CONFORMANCE / "prelude.dfy").read_text(encoding="utf-8")
MORE = """
datatype List<T> = Nil | Cons(head: T, tail: List<T>)
function One<T>(x: T): seq<T> { [x] }
function Twice<T>(s: seq<T>): seq<T> { s + s }
function Reverse<T>(s: seq<T>): seq<T> { if s == [] then [] else Reverse(s[1..]) + [s[0]] }
function Listed<T>(s: seq<T>): List<T> { if s == [] then Nil else Cons(s[0], Listed(s[1..])) }
predicate Down(n: nat) { n == 0 || forall k :: n - 1 <= k < n ==> Down(k) }
function Adder(n: int): int -> int { x => x + n }
function Half(n: nat): nat requires n % 2 == 0 { if n == 0 then 0 else 1 + Half(n - 2) }
"""


@pytest.fixture(scope="module")
def evaluate():
    machine = Machine(program_of(PRELUDE + MORE))
    return lambda text: machine.evaluator(check_expression(machine.program, text, {}), {})({})


@pytest.mark.slow
def test_every_recorded_expression_has_its_value():
    methods = [f"method E{i}() returns (r: {c['type']}) {{ r := {c['expression']}; }}" for i, c in enumerate(CASES)]
    machine = Machine(program_of(PRELUDE + "\n".join(methods)))
    found = [to_json(machine.run({}, {}, f"E{i}").output) for i in range(len(CASES))]
    assert [(c, value) for c, value in zip(CASES, found, strict=True) if value != c["value"]] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        """One('a') == "a" && Twice(One('a')) == "aa" && Reverse("") == [] && Reverse("ab") == ['b', 'a']""",
        """{"ab"[..0], []} == {""} && |{seq(2, _ => 'a'), "aa"}| == 1""",
        "var s := seq(200, i => i); s[1..][..100] == s[1..101] == seq(100, i => i + 1) && s[1..] in {s[1..] + []}",
        "var s := seq(200, i => 'a'); s[1..] == s[..199] && s[1..] < s && 'a' in s[1..] && s[1..][0 := 'b'][0] == 'b'",
        "Sum(seq(10000, i => i)) == 49995000",
        "Reverse(seq(10000, i => i))[0] == 9999",
        "Listed(seq(50000, i => i)) in {Listed(seq(50000, i => i))}",
        "Listed(seq(10000, i => i)) != Listed(seq(10000, i => if i == 9999 then 0 else i))",
        "Down(10000)",
        "Adder(1)(2) + Adder(10)(2) == 15",
        "forall n: nat :: n in [-1, 2] ==> n == 2",
        "forall s: seq<nat> :: s in [[-1], [2]] ==> s == [2]",
        "var d := Dot; forall i :: d.Line? && 0 <= i < d.length ==> false",
        "var n := 3; forall i :: n % 2 == 0 && 0 <= i < Half(n) ==> false",
        "|set c: char | '\\U{D7FF}' <= c <= '\\U{E000}'| == 2",
        "(set i, j | 0 <= i < j < 3 :: (i, j)) == {(0, 1), (0, 2), (1, 2)}",
        "multiset{1, 1}[1 := 0] == multiset{} && 1 !in multiset{1} - multiset{1, 1}",
    ],
)
def test_true_in_dafny_is_true_here(evaluate, text):
    assert evaluate(text) is True


@pytest.mark.parametrize(
    "text", ["[1][-1]", "[1][..2]", "1 / 0", "1.0 / 0.0", "map[1 := 2][2]", "Dot.length", "0.5 as int", "55296 as char"]
)
def test_what_python_would_let_pass_is_undefined(evaluate, text):
    with pytest.raises(Undefined):
        evaluate(text)


def test_reals_are_exact(evaluate):
    assert evaluate("0.1 + 0.2 + 1.0 / 3.0") == Fraction(19, 30)
