"""Rules that let an action out because a tool's error passed for a success."""

import shutil

import pytest

from severa.api.audit import audit, findings_before_search
from severa.api.replaying import open_contract
from severa.conversations.audit import unchecked_replies
from severa.conversations.conversation import Conversation
from severa.conversations.replies.reliance import RelianceAnalysis
from severa.runtime.machine import Machine
from tests.support import ROOT, program_of, severa

SPEC = """
include "contracts/confirmation.dfy"
include "contracts/dates.dfy"
include "contracts/text.dfy"
datatype Option<T> = None | Some(value: T)
datatype Order = Order(owner: string, status: string, total: int)
datatype Loose = Loose(note: Option<string>)
datatype Verdict = {{:json "passed"}} Passed | {{:json "waived"}} Waived
{declarations}
datatype Action =
  | Say(text: string)
  | {{:result "Checked"}} {attribute} Check(id: string)
  | {{:result "Found"}} Get(id: string)
  | {{:result "Paid"}} Pay(id: string, cents: int)
datatype Outcome = Heard(text: string) | Checked{fields} | Found(order: Order) | Paid(receipt: nat) | Failed
datatype Event = Event(action: Action, outcome: Outcome)
predicate IsOk(reply: string) {{ reply == "ok" }}
predicate IsFilled(reply: string) {{ reply != "" }}
predicate IsOneWord(reply: string) {{ reply != "" && ' ' !in reply }}
predicate IsLong(reply: string) {{ |reply| == 137 }}
predicate HasAt(reply: string) {{ '@' in reply }}
predicate SaysVerified(reply: string) {{ Contains(reply, "verified") }}
predicate IsToken(reply: string) {{ "tok_" <= reply && |reply| == 12 }}
predicate HasOddId(e: Event) {{ e.action.Check? && |e.action.id| == 6 && e.action.id[0] == 'Z' && e.outcome.Checked? }}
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


def spec(*clauses, fields=TEXT, attribute="", declarations=""):
    head = SPEC.format(fields=fields, attribute=attribute, declarations=declarations)
    return head + "".join(f"  ensures {clause}\n" for clause in clauses)


def findings(*clauses, **parts):
    return list(unchecked_replies(Machine(program_of(spec(*clauses, **parts)))))


def codes(*clauses, **parts):
    return [(finding.code, finding.severity) for finding in findings(*clauses, **parts)]


FOUND = [("any-reply-succeeds", "error")]


@pytest.mark.slow
def test_the_audit_before_a_search_checks_replies(tmp_path):
    found = findings_before_search(program_of(spec(CHECKED)), tmp_path)
    assert [(finding.code, finding.severity) for finding in found if finding.severity == "error"] == FOUND


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields",
    [
        *(TEXT, "", "(loose: Loose)", "(maybe: Option<string>)", "(table: map<string, string>)"),
        *("(lines: seq<string>)", "(maybe: Option<Order>)", "(code: int, message: string)"),
        *("(passed: bool)", "(pair: (bool, string))"),
    ],
)
def test_a_type_that_an_error_fits_is_found(fields):
    assert codes(CHECKED, fields=fields) == FOUND


@pytest.mark.slow
@pytest.mark.parametrize("fields", ["(score: int)", "(seen: Order)", "(verdict: Verdict)", "(ids: seq<nat>)"])
def test_a_type_that_no_error_fits_is_not(fields):
    assert codes(CHECKED, fields=fields) == []


def record_codes(fields, test="true"):
    declarations = f'datatype M = M({fields}) datatype State = {{:json "ok"}} Good | {{:json "declined"}} Bad'
    rule = f"{CHECKED} && var o := Results(h)[a.id]; o.Checked? && var m := o.m; {test}"
    return codes(rule, fields="(m: M)", declarations=declarations)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "good", "weak"),
    [
        ("message: string", 'm.message == "Welcome"', 'm.message != ""'),
        ("status: string", 'm.status == "ok"', 'm.status != "error"'),
        ("status: State", "m.status.Good?", "m.status.Good? || a.cents < 5"),
        ("statusCode: int, body: string", "m.statusCode == 200", "m.statusCode != 401"),
        ("success: bool", "m.success", "m.success || a.cents < 5"),
        ("verified: bool", "m.verified", "m.verified || a.cents < 5"),
        ("valid: bool, attempts_left: int", "m.valid", "m.attempts_left >= 0"),
        ("ok: bool, balance: int", "m.ok && a.cents <= m.balance", "a.cents <= m.balance"),
        ("result: string, token: Option<string>", "m.token.Some?", "|m.result| > 3"),
        ('{:json "check_status"} s: string', 'm.s in {"clear", "waived"}', '!("fail" <= m.s)'),
    ],
)
def test_a_record_that_errors_also_fit_needs_a_rule_that_tests_it(fields, good, weak):
    assert (record_codes(fields), record_codes(fields, weak), record_codes(fields, good)) == (FOUND, FOUND, [])


@pytest.mark.slow
@pytest.mark.parametrize("fields", ["token: string", "id: string, status: string", "zip_code: string", "data: Order"])
def test_a_record_with_a_field_of_the_tools_own_does_not(fields):
    assert record_codes(fields) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, []) for name in ("IsOk", "IsToken", "IsDate")),
        *((name, FOUND) for name in ("IsFilled", "IsNoError", "IsOneWord", "IsLong", "HasAt", "SaysVerified")),
        ("HasOddId", FOUND),
    ],
)
def test_a_predicate_must_say_what_is_good(name, expected):
    assert codes(CHECKED, attribute=f'{{:reply "{name}"}}') == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ('e.outcome.reply == "Checked " + e.action.id', []),
        ("e.outcome.reply != e.action.id", FOUND),
        ("e.outcome.reply <= e.action.id", FOUND),
        ("Contains(e.outcome.reply, e.action.id)", FOUND),
    ],
)
def test_a_predicate_may_tie_the_reply_to_the_call(test, expected):
    declarations = f"predicate Tied(e: Event) {{ e.action.Check? && e.outcome.Checked? && {test} }}"
    assert codes(CHECKED, attribute='{:reply "Tied"}', declarations=declarations) == expected


@pytest.mark.slow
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
        ["a.Pay? ==> |Results(h)| >= 40"],
        [f"{CHECKED} && '@' in a.id && a.cents % 977 == 13"],
        ["a.Pay? ==> exists i :: 0 <= i < |h| && h[i].action.Check? && h[i].outcome.Checked? && |h[i].action.id| == 6"],
        ["a.Pay? ==> forall e | e in h && e.action.Check? :: !e.outcome.Failed?"],
        ["a.Check? ==> |set i | 0 <= i < |h| && h[i].action.Check? && h[i].outcome.Failed?| < 3"],
        ["a.Pay? ==> h != [] && h[|h| - 1].action.Check?", "a.Pay? && h != [] ==> !h[|h| - 1].outcome.Failed?"],
        ["a.Pay? && (exists e | e in h :: e.action == a) ==> a.id in Results(h)"],
        ["a.Pay? ==> exists e | e in h + h :: e.outcome.Checked?"],
        ["a.Pay? ==> exists e | e in h :: ((x: Event) => x.outcome.Checked?)(e)"],
    ],
)
def test_every_way_to_rely_on_it_is_found(clauses):
    assert codes(*clauses) == FOUND


@pytest.mark.slow
@pytest.mark.parametrize(
    "clauses",
    [
        [f'{CHECKED} && {REPLY} == "verified"'],
        [CHECKED, f'a.Pay? && a.id in Results(h) ==> {REPLY} in ["verified", "trusted"]'],
        [CHECKED, f'{CHECKED} && {REPLY} == "verified"'],
        [f'{CHECKED} && DateAfter({REPLY}, "2025-02-25")'],
        [f'{CHECKED} && {REPLY} != "" && forall c | c in {REPLY} :: IsDigit(c)'],
        ["a.Check? ==> a.id !in Results(h)"],
        [f"a.Pay? ==> {PENDING}"],
        ["!a.Say? ==> forall e | e in h :: !e.outcome.Checked?"],
        ["!a.Say? ==> forall i :: 0 <= i < |h| ==> !(h[i].action.Check? && !h[i].outcome.Failed?)"],
        ['a.Check? ==> Event(a, Checked("")) !in h[..|h| / 2]'],
        ["a.Check? ==> |Results(h)| < 3", "a.Pay? ==> Confirmed(h)"],
        ["a.Pay? ==> Results(h) == map[]"],
        ["a.Check? ==> |set e | e in h && e.outcome.Checked? :: e.action| <= 2"],
        ['a.Pay? ==> exists e | e in h :: e.outcome.Checked? && e.outcome.reply == "ok"'],
        ["h != [] && h[|h| - 1].outcome.Failed? ==> a != h[|h| - 1].action"],
    ],
)
def test_a_rule_that_reads_the_text_or_only_forbids_is_not(clauses):
    assert codes(*clauses) == []


def folded(type, start, on_success, *clauses):
    """The codes for rules about `k`, a fold that changes when a `Check` succeeds, with the reply `r`."""
    declarations = f"""
        datatype Both = Both(seen: bool, last: string)
        function K(h: seq<Event>): {type} {{
          if h == [] then {start} else
            var k, e := K(h[..|h| - 1]), h[|h| - 1];
            if e.action.Check? && e.outcome.Checked? then var r := e.outcome.reply; {on_success} else k
        }}"""
    return codes(*(f"var k := K(h); a.Pay? ==> {clause}" for clause in clauses), declarations=declarations)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("type", "start", "on_success", "harmless", "harmful"),
    [
        ("bool", "false", "true", "!k", "k"),
        ("nat", "0", "k + 1", "k < 3", "k != 2"),
        ("int", "5", "k - 1", "k > 0", "k < a.cents"),
        ("string", '""', "r", 'k == "ok"', 'k != ""'),
        ("Option<string>", "None", "Some(r)", 'k == Some("ok")', "k.Some?"),
        ("set<string>", "{}", "k + {e.action.id}", "a.id !in k", "k != {}"),
        ("seq<string>", "[]", "k + [e.action.id]", "a.id !in k && |k| < 2", 'k != [] && k[0] == "a"'),
        ("seq<string>", "[]", "[e.action.id] + k", "k == []", "k != []"),
        ("(bool, int)", "(false, 0)", "(true, k.1 + 1)", "!k.0 || k.1 < 2", "k.0 && k.1 < 2"),
        ("Both", 'Both(false, "")', "Both(true, r)", 'k.seen && k.last == "ok"', 'k.seen && k.last != "no"'),
        ("Both", 'Both(false, "")', 'if r == "ok" then k.(seen := true) else k.(last := r)', "k.seen", 'k.last != ""'),
    ],
)
def test_a_fold_is_followed(type, start, on_success, harmless, harmful):
    assert (folded(type, start, on_success, harmless), folded(type, start, on_success, harmful)) == ([], FOUND)


@pytest.mark.slow
@pytest.mark.parametrize(("floor", "expected"), [("0 < a.cents", []), ("a.cents != 0", FOUND)])
def test_a_limit_on_a_sum_is_harmless_if_no_amount_can_be_negative(floor, expected):
    declarations = """function Spent(h: seq<Event>): int {
      if h == [] then 0
      else Spent(h[1..]) + if h[0].action.Pay? && h[0].outcome.Paid? then h[0].action.cents else 0 }"""
    text = spec(f"a.Pay? ==> {floor} && Spent(h) + a.cents <= 100", declarations=declarations)
    found = unchecked_replies(Machine(program_of(text.replace("Paid(receipt: nat)", "Paid"))))
    assert [(finding.code, finding.severity) for finding in found] == expected


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "expected"), [("!k.seen && k.n < 3", []), ("k.seen", FOUND), ("k.n > 1", FOUND)])
def test_a_fold_with_an_accumulator_is_followed(rule, expected):
    declarations = """datatype Tally = Tally(seen: bool, n: nat)
      function From(k: Tally, h: seq<Event>): Tally decreases h {
        if h == [] then k else From(if h[0].outcome.Checked? then Tally(true, k.n + 1) else k, h[1..]) }"""
    assert codes(f"a.Pay? ==> var k := From(Tally(false, 0), h); {rule}", declarations=declarations) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failed", "otherwise", "expected"),
    [
        ("k + {e.action}", "{}", []),
        ("k + {e.action}", "if e.outcome.Checked? then {} else k", FOUND),
        ("if e.action.Check? then k + {Pay(e.action.id, 1)} else k", "{}", FOUND),
    ],
)
def test_an_error_may_allow_a_retry_only_if_a_word_to_the_user_would(failed, otherwise, expected):
    declarations = f"""function Barred(h: seq<Event>): set<Action> {{
      if h == [] then {{}} else
        var k, e := Barred(h[..|h| - 1]), h[|h| - 1]; if e.outcome.Failed? then {failed} else {otherwise} }}"""
    assert codes("!a.Say? ==> a !in Barred(h)", "a.Pay? ==> Confirmed(h)", declarations=declarations) == expected


@pytest.mark.slow
def test_rules_that_are_too_tangled_to_follow_are_a_finding(monkeypatch):
    monkeypatch.setattr("severa.conversations.replies.terms._MAX_STEPS", 50)
    [finding] = findings("a.Check? ==> a.id !in Results(h)")
    assert finding.severity == "error" and "too tangled" in finding.message


@pytest.mark.slow
def test_the_finding_names_the_tool_the_action_and_the_rule():
    [finding] = findings(f"a.Pay? ==> {PENDING}", CHECKED)
    assert finding.values == {"tool": "Check", "reply": "Invalid credentials", "action": "Pay"}
    assert [span.text for span, _ in finding.related] == [CHECKED]


@pytest.mark.slow
def test_the_finding_shows_an_error_that_meets_the_rule():
    [finding] = findings(f"{CHECKED} && '@' in {REPLY}")
    assert "@" in finding.values["reply"]


@pytest.mark.slow
def test_a_rule_that_ignores_the_outcome_gets_a_warning():
    assert codes("a.Pay? ==> exists e | e in h :: e.action == Get(a.id)") == [("failed-call-counts", "warning")]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["IsOkay", "Confirmed", "Line"])
def test_a_reply_attribute_must_name_a_predicate_of_a_reply(name):
    assert codes(CHECKED, attribute=f'{{:reply "{name}"}}') == [("bad-reply-predicate", "error")]


@pytest.mark.slow
def test_synthesize_stops_and_says_how_to_describe_a_reply(tmp_path):
    shutil.copy(ROOT / "tests" / "conversations" / "undescribed.dfy", tmp_path / "spec.dfy")
    done = severa("synthesize", "spec.dfy", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1 and not (tmp_path / "out").exists()
    assert "an error from `SignIn`" in done.stderr and '{:reply "IsGood"}' in done.stderr
    assert audit(tmp_path / "spec.dfy").exit_status == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["desk", "shop", "preferences", "inspect_first", "tau2_retail", "tau2_airline"])
def test_no_shipped_tool_takes_an_error_for_a_success(name):
    machine = open_contract(ROOT / "programs" / name)
    dialogue = Conversation(machine, {}).dialogue
    reliance = RelianceAnalysis(machine, dialogue)
    assert not [tool.name for tool in dialogue.actions.values() if reliance.passing_errors(tool.name)]
    assert list(unchecked_replies(machine)) == []
