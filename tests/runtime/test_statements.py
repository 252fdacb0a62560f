"""Methods run with Dafny's meaning."""

import pytest

from severa.errors import LimitError
from severa.runtime.machine import Machine
from tests.support import program_of


def result(body, more="", type="seq<int>"):
    return Machine(program_of(f"{more} method M() returns (r: {type}) {{ {body} }}")).run({}, {}, "M").output


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("r := []; for i := 3 downto 1 { r := r + [i]; }", [2, 1]),
        ("r := []; var n := 2; for i := 0 to n { n := n + 1; r := r + [i]; }", [0, 1]),
        ("var a, b := 1, 2; a, b := b, a + b; r := [a, b];", [2, 3]),
        ("var x := 1; { var x := 2; x := 3; } r := [x];", [1]),
        ("var x := 1; var f := y => x + y; x := 10; r := [f(1)];", [2]),
        ("var f := (y: int) => 0; for i := 0 to 3 { if i == 1 { f := y => i; } } r := [f(0)];", [1]),
        ("var s := [1]; var u := s; s := s[0 := 2]; r := u + s;", [1, 2]),
        ("r := []; for i := 0 to 4 { if i == 1 { continue; } if i == 3 { break; } r := r + [i]; }", [0, 2]),
        (
            "r := []; label outer: for i := 0 to 4 { for j := 0 to 4 { for k := 0 to 1 {"
            " if j == 1 { continue outer; } if i == 2 { break outer; } } r := r + [i]; } r := r + [9]; }",
            [0, 1],
        ),
        (
            "r := []; for i := 0 to 3 {"
            " label b: { if i == 0 { break b; } if i == 2 { break; } r := [7]; } r := r + [i]; }",
            [7, 1],
        ),
        ("r := [1]; while true { return [2]; }", [2]),
        ("ghost var g := 1; g := g + 1; assert g == 2; r := [0];", [0]),
        (
            "var None, len, x', state, depth, jump := 1, 2, 3, 4, 5, 6; r := [None, len, x', state, depth, jump];",
            [1, 2, 3, 4, 5, 6],
        ),
        ("match (1, true) { case (0, _) => r := [0]; case (n, true) => r := [n]; case _ => r := []; }", [1]),
    ],
)
def test_statement(body, expected):
    assert result(body) == expected


def test_text_is_never_code():
    assert result(r"""r := "\"); import os; #{0}\n\\";""", type="string") == '"); import os; #{0}\n\\'


def test_a_method_recurses_over_ten_thousand_elements():
    total = "method T(s: seq<int>) returns (n: int) { if s == [] { return 0; } n := T(s[1..]); n := n + s[0]; }"
    assert result("r := T(seq(10000, i => 2));", total, "int") == 20_000


@pytest.mark.slow
def test_endless_recursion_is_an_error_and_not_a_crash():
    with pytest.raises(LimitError, match="calls deep"):
        result("r := Up(0);", "function Up(n: int): int { 1 + Up(n + 1) }", "int")


@pytest.mark.slow
def test_bounds_that_double_at_each_level_are_refused():
    def nested(levels):
        return "(if forall v | v in {" * levels + "7" + "} :: v == 7 then 7 else 0)" * levels

    assert result(f"r := {nested(9)} + {nested(9)};", type="int") == 14
    with pytest.raises(LimitError, match="the bound on line 1 is too large"):
        result(f"r := {nested(30)};", type="int")


def test_long_chains_of_operators_compile():
    assert result(f"r := {' + '.join(['1'] * 180)};", type="int") == 180
