"""Rules that take any text from a tool for a success."""

import shutil

import pytest

from severa.agents.conversation import Conversation
from severa.agents.replies.releases import ReleaseSearch
from severa.diagnose.audit import audit
from severa.diagnose.audit.replies import unchecked_replies
from severa.diagnose.replay import open_contract
from severa.runtime.machine import Machine
from tests.support import ROOT, program_of, severa

SPEC = """
include "contracts/confirmation.dfy"
include "contracts/dates.dfy"
datatype Option<T> = None | Some(value: T)
datatype Order = Order(owner: string, status: string, total: int)
datatype Loose = Loose(note: Option<string>)
datatype Verdict = {{:json "passed"}} Passed | {{:json "refused"}} Refused
datatype Action =
  | Say(text: string)
  | {{:result "Checked"}} {attribute} Check(id: string)
  | {{:result "Found"}} Get(id: string)
  | {{:result "Paid"}} Pay(id: string, cents: int)
datatype Outcome = Heard(text: string) | Checked{fields} | Found(order: Order) | Paid(receipt: nat) | Failed
datatype Event = Event(action: Action, outcome: Outcome)
predicate IsOk(reply: string) {{ reply == "ok" }}
predicate IsFilled(reply: string) {{ reply != "" }}
predicate IsNoError(reply: string) {{ !("Error" <= reply) }}
function Results(h: seq<Event>): map<string, Outcome> {{
  if h == [] then map[] else
    var m, e := Results(h[..|h| - 1]), h[|h| - 1];
    if e.action.Check? && e.outcome.Checked? then m[e.action.id := e.outcome] else m
}}
function Orders(h: seq<Event>): map<string, Order> {{
  if h == [] then map[] else
    var m, e := Orders(h[..|h| - 1]), h[|h| - 1];
    if e.action.Get? && e.outcome.Found? then m[e.action.id := e.outcome.order] else m
}}
predicate Confirmed(h: seq<Event>) {{
  h != [] && var e := h[|h| - 1];
  e.action.Say? && e.outcome.Heard? && Covers(Agreed(e.action.text, e.outcome.text, {{"Pay"}}), Entry("Pay", Figure(1)))
}}
method {{:agent}} Step(h: seq<Event>) returns (a: Action)
"""
TEXT, CHECKED = "(reply: string)", "a.Pay? ==> a.id in Results(h)"
REPLY = "Results(h)[a.id].reply"
PENDING = 'a.id in Orders(h) && Orders(h)[a.id].status == "pending" && 0 < a.cents <= Orders(h)[a.id].total'


def spec(*clauses, fields=TEXT, attribute=""):
    return SPEC.format(fields=fields, attribute=attribute) + "".join(f"  ensures {clause}\n" for clause in clauses)


def findings(*clauses, **parts):
    return list(unchecked_replies(Machine(program_of(spec(*clauses, **parts)))))


def codes(*clauses, **parts):
    return [(finding.code, finding.severity) for finding in findings(*clauses, **parts)]


FOUND = [("any-reply-succeeds", "error")]


@pytest.mark.parametrize(
    "fields", [TEXT, "", "(loose: Loose)", "(maybe: Option<string>)", "(table: map<string, string>)"]
)
def test_a_type_that_an_error_fits_is_found(fields):
    assert codes(CHECKED, fields=fields) == FOUND


@pytest.mark.parametrize("fields", ["(score: int)", "(seen: Order)", "(verdict: Verdict)", "(ids: seq<string>)"])
def test_a_type_that_no_error_fits_is_not(fields):
    assert codes(CHECKED, fields=fields) == []


@pytest.mark.parametrize(("name", "expected"), [("IsOk", []), ("IsFilled", FOUND), ("IsNoError", FOUND)])
def test_a_predicate_must_say_what_is_good(name, expected):
    assert codes(CHECKED, attribute=f'{{:reply "{name}"}}') == expected


@pytest.mark.parametrize(
    "clauses",
    [
        ["a.Pay? ==> exists e | e in h :: e.action.Check? && !e.outcome.Failed?"],
        ["a.Pay? ==> h != [] && h[|h| - 1].outcome.Checked?"],
        [f'{CHECKED} && {REPLY} != "denied"'],
        [f'{CHECKED} && !DateBefore({REPLY}, "2025-02-25")'],
        ["a.Pay? ==> exists e | e in h :: e.outcome == Checked(a.id)"],
        ["a.Pay? && a.cents > 50000 ==> a.id in Results(h)"],
        ["a.Pay? && a.id in Orders(h) && Orders(h)[a.id].total >= 900 ==> a.id in Results(h)"],
        [f"a.Pay? ==> {PENDING} && a.id in Results(h)"],
        [f"a.Pay? ==> {PENDING}", CHECKED, "a.Pay? ==> Confirmed(h)"],
        [f"a.Pay? ==> Confirmed(h) && {PENDING} && a.id in Results(h)"],
        ['a == Say("You are verified.") ==> |Results(h)| > 0'],
        ["a.Pay? ==> |Results(h)| >= 2"],
    ],
)
def test_every_way_to_rely_on_it_is_found(clauses):
    assert codes(*clauses) == FOUND


@pytest.mark.parametrize(
    "clauses",
    [
        [f'{CHECKED} && {REPLY} == "verified"'],
        [CHECKED, f'a.Pay? && a.id in Results(h) ==> {REPLY} in ["verified", "trusted"]'],
        [CHECKED, f'{CHECKED} && {REPLY} == "verified"'],
        [f'{CHECKED} && DateAfter({REPLY}, "2025-02-25")'],
        ["a.Check? ==> a.id !in Results(h)"],
        [f"a.Pay? ==> {PENDING}"],
    ],
)
def test_a_rule_that_reads_the_text_or_only_forbids_is_not(clauses):
    assert FOUND[0] not in codes(*clauses)


def test_the_witness_shows_the_fault():
    [finding] = findings(f"a.Pay? ==> {PENDING} && a.id in Results(h)")
    machine = Machine(program_of(spec(f"a.Pay? ==> {PENDING} && a.id in Results(h)")))
    history, action = finding.values["history"], finding.values["action"]
    assert sorted(event.action.constructor for event in history) == ["Check", "Get"]
    assert not machine.broken({"h": history}, {"a": action})
    assert machine.broken({"h": [e for e in history if e.action.constructor != "Check"]}, {"a": action})


def test_a_rule_that_ignores_the_outcome_gets_a_warning():
    assert codes("a.Pay? ==> exists e | e in h :: e.action == Get(a.id)") == [("failed-call-counts", "warning")]


@pytest.mark.parametrize("name", ["IsOkay", "Confirmed", "Line"])
def test_a_reply_attribute_must_name_a_predicate_of_a_reply(name):
    assert codes(CHECKED, attribute=f'{{:reply "{name}"}}') == [("bad-reply-predicate", "error")]


def test_synthesize_stops_and_says_how_to_describe_a_reply(tmp_path):
    shutil.copy(ROOT / "tests" / "conversation" / "undescribed.dfy", tmp_path / "spec.dfy")
    done = severa("synthesize", "spec.dfy", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1 and not (tmp_path / "out").exists()
    assert "any text from `SignIn`" in done.stderr and '{:reply "IsGood"}' in done.stderr
    assert audit(tmp_path / "spec.dfy").exit_status == 1


@pytest.mark.parametrize("name", ["desk", "shop", "preferences", "inspect_first", "tau2_retail", "tau2_airline"])
def test_no_shipped_tool_takes_meaningless_text_for_a_success(name):
    machine = open_contract(ROOT / "programs" / name)
    dialogue = Conversation(machine, {}).dialogue
    search = ReleaseSearch(machine, dialogue)
    assert not [tool.name for tool in dialogue.actions.values() if search.passing_replies(tool.name)]
