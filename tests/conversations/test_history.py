"""Remembered folds give the values that plain evaluation gives, and do each element's work once."""

import random

import pytest

from severa.lang.types import INT, Type
from severa.runtime import history as history_module
from severa.runtime.history import History
from severa.runtime.machine import Machine
from tests.support import program_of

PROGRAM = program_of("""
function {:extern "unused", "visit"} Visit(n: int): int
function Total(s: seq<int>): int { if s == [] then 0 else Total(s[..|s| - 1]) + Visit(s[|s| - 1]) }
function Count(x: int, s: seq<int>): nat
{ if |s| == 0 then 0 else Count(x, s[0..|s| - 1]) + (if s[|s| - 1] == x then 1 else 0) }
function Mixed(s: seq<int>, x: int): (int, nat, nat, bool, set<seq<int>>, seq<int>)
  requires |s| >= 2
{
  (Total(s[1..]), Count(x, s), Count(x, s[..1] + s), s[..1] == [s[0]] && x in s, {s[..2], [s[0], s[1]]}, s[1..][0 := x])
}
method {:agent} Sum(s: seq<int>) returns (r: int)
  ensures r == Total(s)
  ensures r + 1 > Total(s)
{ r := Total(s); }
""")


def growing():
    visits = []
    machine = Machine(PROGRAM, externs={"Visit": lambda n: visits.append(n) or n})
    return machine, History(machine.boundary, Type("seq", (INT,))), visits


def test_each_element_is_folded_once_over_all_runs():
    machine, history, visits = growing()
    for n in range(300):
        history.append(n)
        assert machine.run({"s": history}, {}).output == n * (n + 1) // 2
    assert visits == list(range(300))


@pytest.mark.parametrize("room", [5, 200_000])
def test_values_are_those_of_a_plain_sequence(room, monkeypatch):
    monkeypatch.setattr(history_module, "_MAX_MEMOISED", room)
    chance, (machine, history, _) = random.Random(room), growing()
    history.append(1)
    for _ in range(80):
        history.append(chance.randrange(4))
        x, s = chance.randrange(4), list(history)
        expected = (sum(s[1:]), s.count(x), [s[0], *s].count(x), x in s)
        assert machine.call("Mixed", history, x)[:4] == expected
        assert machine.call("Mixed", history, x) == machine.call("Mixed", s, x)


def test_a_long_history_is_folded_in_one_go():
    machine, history, _ = growing()
    for n in range(20_000):
        history.append(n % 2)
    assert machine.run({"s": history}, {}).output == 10_000


def test_another_machine_remembers_nothing_of_it():
    machine, history, _ = growing()
    history.append(3)
    assert machine.call("Total", history) == 3
    assert Machine(PROGRAM, externs={"Visit": lambda n: -n}).call("Total", history) == -3
