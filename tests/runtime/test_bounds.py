"""A quantifier's bound is not evaluated where the conditions before it would have kept the source from it."""

import pytest

from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from tests.support import CONFORMANCE, program_of

PRELUDE = """
function Sum(s: seq<int>, n: nat): int requires n <= |s| { if n == 0 then 0 else Sum(s, n - 1) + s[n - 1] }
function Down(n: int): int requires n >= 0 { if n == 0 then 2 else Down(n - 1) }
function Upto(n: nat): set<int> { if n == 0 then {0} else Upto(n - 1) + {n} }
function {:extern "tools", "first"} First(s: seq<int>): int
predicate Inside(i: int, s: seq<int>) { 0 <= i < |s| }
"""


def test_the_reported_case():
    machine = Machine(read_program(CONFORMANCE / "proof" / "bound-before-its-guard.dfy"))
    assert [machine.run({"s": s}, {}).output for s in ([], [1, -1], [5, -1, 3])] == [True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quantifier", "on_three"),
    [
        ("i | 0 <= i < |s| && i < Sum(s, |s| - 1)", 2),
        ("i | 0 <= i < |s| && i < First(s)", 1),
        ("i | 0 <= i < |s| && First(s) <= i", 2),
        ("i | 0 <= i < |s| && i % 2 == 0 && i < First(s)", 1),
        ("i: nat | i < |s| && i < First(s)", 1),
        ("i | 0 <= i < |s| && i in Upto(|s| - 1)", 3),
        ("i | 0 <= i < |s| && i == Down(|s| - 1)", 1),
        ("i | Inside(i, s) && i < First(s)", 1),
        ("i | 0 <= i && |s| > 0 && i < First(s)", 1),
        ("i | 0 <= i < |s| && i < ((n: int) requires n >= 0 => Down(n))(|s| - 1)", 2),
        ("i | i + 2 in s + s && 0 <= i + 1 < Down(|s| - 1)", 1),
        ("i | i * 1 + 2 in s && -1 <= i < Sum(s, |s| - 1)", 1),
        ("i, j | 0 <= i < j < |s| && j < Down(|s| - 1)", 1),
        ("i, j | j in s && 0 <= i < Down(|s| - 1)", 2),
    ],
)
def test_a_bound_is_evaluated_only_where_it_is_defined(quantifier, on_three):
    program = program_of(
        f"{PRELUDE} method {{:agent}} A(s: seq<int>) returns (n: int) {{ n := |set {quantifier} :: i|; }}"
    )
    machine = Machine(program, externs={"First": lambda s: s[0]})
    assert [machine.run({"s": s}, {}, seconds=0.05).output for s in ([], [1, 1, 1])] == [0, on_three]


def test_a_later_bound_still_narrows_a_huge_range():
    program = program_of(f"{PRELUDE} predicate F(n: nat) {{ forall i :: 0 <= i < n && i < Down(n % 5) ==> i < 2 }}")
    assert Machine(program).call("F", 10**30)
