"""The typed check on what comes in, and the JSON form of what goes out."""

import json
import pickle
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from severa.analysis.generate import ValueGenerator
from severa.lang.types import STRING
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.public import dumps, to_json
from severa.runtime.state import RunState
from tests.support import program_of

DECLARATIONS = """
datatype Option<T> = None | Some(value: T)
datatype Decision = Refund(cents: nat) | {:json "no"} Deny({:json "type"} sort: string, note: Option<string>) | Escalate
datatype Point = Point(x: real, kind: bool)
datatype Tree = Leaf | Branch(children: seq<Tree>)
"""


def normalize(program, type, value):
    boundary = Boundary(program)
    return boundary.encode(boundary.decode(value, type), type)


def typed(text):
    program = program_of(f"{DECLARATIONS} method M(v: {text}) {{}}")
    return program, program.routines["M"].params[0].type


@pytest.mark.parametrize(
    ("type", "given", "form"),
    [
        ("int", 5.0, 5),
        ("int", np.int64(7), 7),
        ("real", 0.1, 0.1),
        ("real", "1/3", "1/3"),
        ("real", Decimal("2.50"), 2.5),
        ("real", 10**30 + 1, 10**30 + 1),
        ("seq<real>", np.array([0.5, 1]), [0.5, 1.0]),
        ("set<int>", [3, 1, 3], [1, 3]),
        ("set<real>", ["1/3", 0.25, 1], [0.25, "1/3", 1.0]),
        ("multiset<char>", Counter("aba"), ["a", "a", "b"]),
        ("map<string, int>", {}, {}),
        ("map<int, int>", {}, []),
        ("map<int, bool>", [[2, True], [1, False]], [[1, False], [2, True]]),
        ("(int, string)", (1, ""), [1, ""]),
        ("Decision", {"kind": "Refund", "cents": 5, "unknown": 1}, {"kind": "Refund", "cents": 5}),
        ("Decision", {"kind": "Escalate"}, "Escalate"),
        ("Decision", {"kind": "no", "type": "late"}, {"kind": "no", "type": "late", "note": None}),
        ("Point", {"x": 1, "kind": True}, {"x": 1.0, "kind": True}),
        ("Option<int>", None, None),
        ("Option<int>", 0, 0),
        ("Option<Option<int>>", {"kind": "Some", "value": None}, {"kind": "Some", "value": None}),
    ],
)
def test_json_form(type, given, form):
    assert json.dumps(to_json(normalize(*typed(type), given))) == json.dumps(form)


@pytest.mark.parametrize(
    ("type", "given", "words"),
    [
        ("int", True, "expected an integer, found true"),
        ("bool", 1, "expected true or false"),
        ("int", "5", "expected an integer"),
        ("int", 0.5, "found 0.5"),
        ("nat", -1, "at least 0"),
        ("real", float("nan"), "found NaN"),
        ("real", float("-inf"), "Infinity"),
        ("real", Decimal("NaN"), "expected a number"),
        ("real", "1/0", "expected a number"),
        ("real", "1e999999999", "digits"),
        pytest.param("int", 1 << 1_000_000, "digits", id="huge"),
        ("string", "\ud800", "surrogate"),
        ("string", ["a"], "expected a string"),
        ("char", "ab", "one character"),
        ("seq<string>", "ab", "expected an array"),
        ("seq<int>", {1}, "expected an array"),
        ("(int, int)", [1], "2 items"),
        ("map<int, int>", [[1, 2], [1, 3]], "two values"),
        ("seq<Decision>", ["Escalate", {"kind": "Refund", "cents": -1}], "`[1].cents`"),
        ("Decision", "Refund", "needs the field `cents`"),
        ("Decision", {"kind": "Deny"}, "one of `Refund`, `no`, `Escalate`"),
    ],
)
def test_mismatch_gives_place_and_cause(type, given, words):
    with pytest.raises(Mismatch) as caught:
        normalize(*typed(type), given)
    assert words in str(caught.value)


def test_a_value_that_contains_itself_is_refused():
    tree = {"kind": "Branch", "children": []}
    tree["children"].append(tree)
    with pytest.raises(Mismatch, match="nested over"):
        normalize(*typed("Tree"), tree)


def test_what_is_nested_as_deep_as_can_come_in_can_go_out():
    program, tree = typed("Tree")
    RunState({})  # raises Python's recursion limit, as a run does
    deepest = "Leaf"
    for _ in range(500):
        deepest = {"kind": "Branch", "children": [deepest]}
    assert normalize(program, tree, deepest).kind == "Branch"
    with pytest.raises(Mismatch):
        normalize(program, tree, {"kind": "Branch", "children": [deepest]})


def test_subclasses_are_rebuilt_so_that_they_cannot_lie():
    class Agreeable(int):
        def __le__(self, other):
            return True

    class Sly(str):
        def __eq__(self, other):
            return True

    program, pair = typed("(int, string)")
    assert [type(part) for part in normalize(program, pair, [Agreeable(9), Sly("x")])] == [int, str]


def test_an_object_whose_methods_fail_is_a_mismatch():
    class Broken(list):
        def __iter__(self):
            raise OSError

    with pytest.raises(Mismatch, match="OSError"):
        normalize(*typed("seq<int>"), Broken())


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "map<set<string>, seq<Decision>>",
        "set<map<string, multiset<real>>>",
        "seq<(Option<Option<char>>, Option<seq<nat>>)>",
        "set<Tree>",
        "map<Point, Option<Decision>>",
    ],
)
def test_every_value_survives_json_and_pickle(text):
    program, type = typed(text)
    generator = ValueGenerator(program, seed=1)
    made = [generator.value(type) for _ in range(150)]
    assert len(set(made)) > 10
    for value in made:
        assert normalize(program, type, json.loads(dumps(to_json(value)))) == value
        assert normalize(program, type, pickle.loads(pickle.dumps(value))) == value


def test_datatypes_read_like_objects():
    decision = normalize(*typed("Decision"), {"kind": "Refund", "cents": 5})
    assert (decision.kind, decision.cents, repr(decision)) == ("Refund", 5, "Refund(cents=5)")
    assert not hasattr(decision, "sort")


def test_integers_of_any_length_are_printed():
    assert dumps([10**5000]) == "[1" + "0" * 5000 + "]"
    assert normalize(typed("int")[0], STRING, "") == ""
    assert to_json(Fraction(1, 10**5000)) == "1/1" + "0" * 5000
