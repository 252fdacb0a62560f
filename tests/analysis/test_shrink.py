"""The shrinker finds small failing cases, and keeps what the failure needs."""

from fractions import Fraction

import pytest

from severa.analysis.shrink import Shrinker
from severa.analysis.terms import types_of
from severa.analysis.values import PublicValues
from tests.support import program_of


def shrink(params, case, fails, *, runs=2_000):
    program = program_of(f"datatype Tree = Leaf | Node(left: Tree, n: int, right: Tree)\nmethod M({params}) {{}}")
    values, types = PublicValues(program), types_of(program.routines["M"].params)
    tried = []

    def retry(smaller):
        tried.append(smaller)
        return smaller if fails(**smaller) else None

    start = {name: values.public(value, types[name]) for name, value in case.items()}
    return Shrinker(values, types.__getitem__).shrink(start, retry, lambda: len(tried) < runs)


@pytest.mark.parametrize(
    ("params", "case", "fails", "smallest"),
    [
        ("x: int", {"x": 10**12}, lambda x: x >= 731, {"x": 731}),
        ("x: nat", {"x": 40}, lambda x: x != 0, {"x": 1}),
        ("x: real", {"x": Fraction(737, 100)}, lambda x: 7 < x < 8, {"x": Fraction(15, 2)}),
        ("s: string", {"s": "héllo, wörld"}, lambda s: len(s) > 2, {"s": "aaa"}),
        ("m: map<int, int>", {"m": {5: 6, 7: 80}}, lambda m: max(m.values(), default=0) > 9, {"m": {0: 10}}),
        ("a: int, b: int", {"a": 977, "b": 977}, lambda a, b: a == b, {"a": 0, "b": 0}),
        (
            "a: seq<int>, b: seq<int>",
            {"a": [4, 9, 2], "b": [7, 3, 8]},
            lambda a, b: len(a) == len(b) and any(x > y for x, y in zip(a, b, strict=True)),
            {"a": [1], "b": [0]},
        ),
    ],
)
def test_the_result_is_small_and_still_fails(params, case, fails, smallest):
    assert shrink(params, case, fails) == smallest


def test_a_ratio_becomes_the_shortest_decimal_that_fails():
    x = shrink("x: real", {"x": Fraction(1000, 81)}, lambda x: 123456 < 10_000 * x < 123457)["x"]
    assert 123456 < 10_000 * x < 123457
    assert (100_000 * x).denominator == 1


def test_a_tree_shrinks_to_the_subtree_that_matters():
    def node(left, n, right):
        return {"kind": "Node", "left": left, "n": n, "right": right}

    def has_seven(tree):
        return tree.constructor == "Node" and (tree.n == 7 or has_seven(tree.left) or has_seven(tree.right))

    tree = node(node("Leaf", 3, "Leaf"), 5, node("Leaf", 9, node("Leaf", 7, "Leaf")))
    assert repr(shrink("tree: Tree", {"tree": tree}, has_seven)["tree"]) == "Node(left=Leaf, n=7, right=Leaf)"


def test_with_no_time_the_case_stays_as_it_is():
    assert shrink("x: int", {"x": 99}, lambda x: True, runs=0) == {"x": 99}
