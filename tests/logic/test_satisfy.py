import pytest

from severa.analysis.witness import satisfy
from severa.lang import tree as t
from severa.lang.checker import check_expression
from severa.lang.types import BOOL
from severa.lang.walk import substitute, walk
from severa.logic.solve import decide


def question(program, binders, text):
    variables = {b.name: b.type for b in check_expression(program, f"forall {binders} :: true", {}, BOOL).binders}
    return [check_expression(program, text, variables, BOOL)], variables


@pytest.mark.slow
@pytest.mark.parametrize(
    ("binders", "text"),
    [
        ("n: int, b: bool", "n * n == 144 && n < 0 && b"),
        ("x: real", "3.0 * x == -1.0"),
        ("c: char", "c as int > 0xD7FF && c as int < 0xE001"),
        ("s: string", '|s| == 4 && StartsWith(s, "ab") && HasNoDigits(s)'),
        ("s: string, p: string", "|p| == 2 && |s| > 2 && Contains(s, p) && !StartsWith(s, p)"),
        ("s: seq<nat>", "|s| == 3 && Sum(s) == 10 && s[0] < s[1] < s[2]"),
        ("s: seq<int>", "|s| > 2 && forall i, j :: 0 <= i < j < |s| ==> s[i] > s[j]"),
        ("s: seq<string>", "|s| == 2 && s[0] != s[1]"),
        ("s: set<int>", "|s| == 3 && forall x :: x in s ==> 10 < x < 14"),
        ("s: set<int>", "s != {} && 0 !in s"),
        ("m: multiset<int>", "m[4] == 2"),
        ("m: map<string, nat>", '"a" in m && m["a"] > 7'),
        ("m: map<int, int>, s: set<int>", "m.Keys == s && 3 in s && m[3] == 4"),
        ("p: (nat, Option<real>)", "p.1.Some? && p.1.value > p.0 as real"),
        ("l: List<nat>", "Length(l) == 3"),
        ("e: Even", "e.AfterOdd? && e.odd.weight > 2"),
        ("o: Order", "Red in o.tags && |o.lines| == 2 && o.lines[1].Box? && o.id != []"),
    ],
)
def test_finds_values_that_meet_the_conditions(program, binders, text):
    conditions, variables = question(program, binders, text)
    model = satisfy(program, conditions, variables, 6)
    assert isinstance(model, dict) and model.keys() == variables.keys()
    assert all(isinstance(n, t.Literal | t.Display | t.Construct) for value in model.values() for n in walk(value))
    assert decide(program, substitute(conditions[0], model), 10) is True


@pytest.mark.parametrize(
    ("binders", "text"),
    [
        ("n: nat", "n < 0"),
        ("s: seq<nat>", "|s| > 0 && s[0] < 0"),
        ("x: real", "x >= 0.0 && Sqrt(x) < 0.0"),
        ("c: Colour", "c != Red && c != Green && c != Blue"),
    ],
)
def test_knows_when_there_are_none(program, binders, text):
    assert satisfy(program, *question(program, binders, text), 10) == "impossible"


@pytest.mark.parametrize(
    ("binders", "text"),
    [
        ("x: real", "x * x == 2.0"),
        ("s: set<int>", "forall n: int :: n in s"),
        ("r: Rose", "|r.children| == 1"),
        ("f: int -> int", "f(0) == 1"),
    ],
)
def test_offers_no_value_that_dafny_lacks(program, binders, text):
    assert satisfy(program, *question(program, binders, text), 1) == "unknown"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("binders", "text"),
    [("s: set<int>", "|s| == 50"), ("a: multiset<int>, b: multiset<int>", "(a + b)[1] == 3 && (a - b)[1] == 1")],
)
def test_what_is_too_hard_to_find_is_not_called_impossible(program, binders, text):
    assert satisfy(program, *question(program, binders, text), 1) != "impossible"
