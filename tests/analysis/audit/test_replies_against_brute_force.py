"""Whenever some short history shows that an error lets a payment out, the static analysis must say that it may."""

from itertools import product
from random import Random

import pytest

from severa.conversations.conversation import dialogue_of
from severa.conversations.replies.reliance import RelianceAnalysis
from severa.runtime.machine import Machine
from tests.support import program_of

SPEC = """
datatype Option<T> = None | Some(value: T)
datatype Action = Say(text: string) | {{:result "Told"}} Check(id: string) | {{:result "Paid"}} Pay(id: string)
datatype Outcome = Heard(text: string) | Told(reply: string) | Paid(receipt: nat) | Failed
datatype Event = Event(action: Action, outcome: Outcome)
datatype Known =
  Known(flag: bool, n: int, ids: set<string>, last: Option<string>, m: map<string, string>, s: seq<string>)
function Learn(k: Known, e: Event): Known {{
  var id, r := if e.action.Say? then "a" else e.action.id, if e.outcome.Told? then e.outcome.reply else "";
  if {} then k.({}) else if {} then k.({}) else k
}}
function K(h: seq<Event>): Known {{
  if h == [] then Known(false, 0, {{}}, None, map[], []) else Learn(K(h[..|h| - 1]), h[|h| - 1])
}}
method {{:agent}} Step(h: seq<Event>) returns (a: Action)
  ensures var k := K(h); a.Pay? ==> {}
  ensures var k := K(h); a.Pay? ==> {}
"""
EVENTS = [
    *("e.outcome.Told?", "e.outcome.Failed?", "e.action.Check?", "e.action.Say?", 'r == "ok"', 'r != ""', "k.flag"),
    *("e.action.Check? && !e.outcome.Failed?", "e.outcome.Told? && id !in k.ids", "e.outcome.Told? && k.n > 0"),
]
FIELDS = [
    (["flag := true", "flag := false", "flag := !k.flag", "flag := k.n > 0"], ["k.flag"]),
    (["n := k.n + 1", "n := k.n - 1", "n := 0", "n := |k.ids|"], ["k.n < 1", "k.n >= 2", "k.n == 1", "0 - k.n <= 0"]),
    (["ids := k.ids + {id}", "ids := k.ids - {id}", "ids := {id}"], ["a.id in k.ids", "k.ids == {}", "|k.ids| > 1"]),
    (["last := Some(r)", "last := None", "last := Some(id)"], ["k.last.Some?", 'k.last == Some("ok")']),
    (
        ["m := k.m[id := r]", "m := k.m - {id}", "m := map[id := r] + k.m", 'm := k.m + map[id := "ok"]'],
        ["a.id in k.m", '(a.id in k.m && k.m[a.id] == "ok")', "|k.m.Keys| < 1", '"ok" in k.m.Values'],
    ),
    (["s := k.s + [id]", "s := [r] + k.s", "s := []"], ["a.id in k.s", "|k.s| < 2", '(k.s != [] && k.s[0] == "ok")']),
]
OF_HISTORY = [
    "(exists e | e in h :: e.outcome.Told? && e.action == Check(a.id))",
    '(forall e | e in h && e.outcome.Told? :: e.outcome.reply == "ok")',
    "(exists i, j :: 0 <= i < j < |h| && h[i].outcome.Failed? && h[j].action.Say?)",
    "(h != [] && h[|h| - 1].outcome.Failed?)",
    "(h != [] && K(h[..|h| - 1]).flag)",
    "|set e | e in h && e.outcome.Told? :: e.action| < 2",
]
FAILED, ERROR = {"kind": "Failed"}, {"kind": "Told", "reply": "Wrong PIN"}
STEPS = [
    ({"kind": "Say", "text": ""}, {"kind": "Heard", "text": ""}),
    *(({"kind": "Check", "id": "a"}, outcome) for outcome in (FAILED, ERROR, {"kind": "Told", "reply": "ok"})),
    ({"kind": "Check", "id": "b"}, ERROR),
]


def drawn_spec(random):
    updates, tests = (
        [item for part in parts for item in part] for parts in zip(*random.sample(FIELDS, 2), strict=True)
    )

    def rule():
        one, other = (random.choice(["", "!"]) + f"({random.choice(tests * 4 + OF_HISTORY)})" for _ in range(2))
        return random.choice([one, one, f"({one} && {other})", f"({one} || {other})"])

    branches = [random.choice(options) for options in (EVENTS, updates) * 2]
    return SPEC.format(*branches, rule(), random.choice(["true", rule()]))


def is_released_by_an_error(machine):
    def allows(steps):
        history = [{"action": action, "outcome": outcome} for action, outcome in steps]
        return not machine.broken({"h": history}, {"a": {"kind": "Pay", "id": "a"}})

    return any(
        allows(steps) and not allows([(action, FAILED if outcome is ERROR else outcome) for action, outcome in steps])
        for length in (1, 2, 3)
        for steps in product(STEPS, repeat=length)
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_rule_that_an_error_can_meet_is_called_harmless(seed):
    random, cleared = Random(seed), 0
    for _ in range(20):
        machine = Machine(program_of(text := drawn_spec(random)))
        if RelianceAnalysis(machine, dialogue_of(machine)).on_error("Check") is None:
            assert not is_released_by_an_error(machine), text
            cleared += 1
    assert 0 < cleared < 20
