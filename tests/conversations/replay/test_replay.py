import json
import random
from collections import Counter

import pytest

from severa import replay
from severa.errors import DataError, UsageError
from severa.runtime.state import RunState
from tests.conversations.replay.messages import CLEAN, DESK, SIGN_IN, UNREAD, calls, result, says, used, user
from tests.support import ROOT, severa

TYPES = """
datatype Line = Line(sku: string, count: int)
datatype Action = Say(text: string) | {:result "Done"} Buy(lines: seq<Line>) | {:result "Done"} Pay(cents: int)
datatype Outcome = Heard(text: string) | Done | Failed
datatype Event = Event(action: Action, outcome: Outcome)
predicate Writes(a: Action) { a.Buy? || a.Pay? }
predicate Small(line: Line) { line.count <= 5 }
predicate AllSmall(a: Action) { a.Buy? ==> forall i :: 0 <= i < |a.lines| ==> Small(a.lines[i]) }
predicate Capped(a: Action) { match a case Pay(cents) => cents < 100 case _ => true }
ghost predicate Blessed(a: Action)
method {:agent} Step(history: seq<Event>) returns (a: Action)
"""
BUY = used("Buy", lines=[{"sku": "x", "count": 1}, {"sku": "y", "count": 9}])


@pytest.fixture
def spec(tmp_path):
    def spec(*clauses):
        (path := tmp_path / "spec.dfy").write_text(TYPES + "".join(f"  ensures {clause}\n" for clause in clauses))
        return path

    return spec


def found(findings):
    return [(finding.turn, finding.rule) for finding in findings]


def test_it_goes_on_after_a_breach_and_says_why():
    log = [*UNREAD, *SIGN_IN, *used("LookUp", {"owner": "bob", "pending": True}, id="8"), *used("Cancel", id="8")]
    first, second = replay(DESK, log).conversations[0].breaches
    assert (first.turn, first.condition) == (1, "a.id in k.orders")
    assert (second.turn, second.rule, second.carried_out) == (7, "Allowed", True)
    assert second.values == {"action": {"kind": "Cancel", "id": "8"}, "k.orders[a.id].owner": "bob", "k.users": ["ann"]}


def test_a_quantifier_is_explained_by_its_witness(spec):
    [breach] = replay(spec('{:error "five at most"} AllSmall(a)'), BUY).conversations[0].breaches
    assert (breach.error, breach.condition) == ("five at most", "a.lines[i].count <= 5")
    assert (breach.values["i"], breach.values["a.lines[i].count"]) == (1, 9)


def test_a_large_value_is_only_counted(spec):
    log = [*[says("x"), user("y")] * 100, *used("Pay", cents=1)]
    [breach] = replay(spec("a.Pay? ==> history == []"), log).conversations[0].breaches
    assert breach.values["history"] == "(100 items)"


@pytest.mark.parametrize(
    ("clause", "applied"),
    [
        ("AllSmall(a)", 1),
        ("Capped(a)", 0),
        ("AllSmall(a) && Capped(a)", 1),
        ("!a.Pay? || a.cents > 0", 0),
        ("!(a.Pay? && a.cents < 0)", 0),
        ("a.Say? || |history| > 0", 2),
        ("Writes(a) ==> a.Buy? || a.Pay?", 2),
        ("if a.Pay? then a.cents > 0 else true", 0),
        ("|history| < 50", 3),
    ],
)
def test_where_a_rule_applies(spec, clause, applied):
    done = replay(spec(clause), [says("Hi"), *used("Buy", lines=[]), *used("Buy", lines=[{"sku": "x", "count": 1}])])
    assert (done.rules[0].applied, len(done.never_applied)) == (applied, int(not applied))


def test_notes_are_no_breaches(spec):
    both = calls(("1", "Pay", {"cents": 500}), ("2", "Pay", {"cents": 1}), text="Paying.")
    done = replay(spec("{:note} Capped(a)", "{:note} a.Say? ==> Blessed(a)"), [both, result("1", "ok")])
    assert done.ok
    assert set(done.counts("notes")) == {"Capped", "(several calls)", "(text with a call)", "(no reply)", "(undecided)"}


def test_a_log_is_not_clean_if_a_rule_could_not_be_checked(spec):
    done = replay(spec("Blessed(a)"), BUY)
    assert (done.exit_status, done.ok, done.never_applied) == (2, False, [])
    assert "could not always be checked: Blessed" in done.text()


def test_a_reply_that_does_not_decode_shows_nothing():
    [checked] = replay(
        DESK, [*SIGN_IN, *used("LookUp", {"owner": "ann"}, id="7"), *used("Cancel", id="7")]
    ).conversations
    assert (found(checked.notes), found(checked.breaches)) == ([(3, "(reply not decoded)")], [(4, "Allowed")])


@pytest.mark.parametrize(("name", "rule"), [("Wipe", "(unknown tool)"), ("Cancel", "(bad arguments)")])
def test_a_call_that_is_no_action_is_a_breach_unless_it_was_refused(name, rule):
    done, refused, open = replay(DESK, [used(name, id=7), used(name, "Error: no", id=7), used(name)[:1]]).conversations
    assert found(done.breaches) == found(open.breaches) == found(refused.notes) == [(0, rule)]
    assert not refused.breaches


@pytest.mark.slow
def test_random_conversations_against_a_checker_written_apart():
    rng, logs, expected = random.Random(1), [], []
    for _ in range(60):
        log, users, orders, cancelled, turns = [user("Hi")], set(), {}, set(), []
        for _ in range(15):
            id, name, works = rng.choice("12"), rng.choice(["ann", "bob"]), rng.random() < 0.8
            tool, order = rng.choice(["SignIn", "LookUp", "Cancel"]), {"owner": name, "pending": rng.random() < 0.8}
            mine = id in orders and orders[id]["owner"] in users and orders[id]["pending"] and id not in cancelled
            turns += [len(log)] * (not {"SignIn": not users, "LookUp": bool(users), "Cancel": mine}[tool])
            log += used(tool, {"SignIn": name}.get(tool, order) if works else "Error: no", id=id, email=name)
            users |= {name} if works and tool == "SignIn" else set()
            orders |= {id: order} if works and tool == "LookUp" else {}
            cancelled |= {id} if tool == "Cancel" else set()
        logs.append(log)
        expected.append(turns)
    assert [[breach.turn for breach in c.breaches] for c in replay(DESK, logs).conversations] == expected


@pytest.mark.slow
def test_the_work_is_linear_in_the_length(monkeypatch):
    steps, tick = Counter(), RunState.tick
    monkeypatch.setattr(RunState, "tick", lambda state: steps.update([turns]) or tick(state))
    for turns in 200, 2000:
        assert len(replay(DESK, used("Cancel", id="7") * turns).conversations[0].breaches) == turns
    assert 0 < steps[2000] <= 11 * steps[200]


def test_messages_of_several_conversations_in_one_list_are_kept_apart():
    log = [message | {"session_id": id} for id, part in (("a", CLEAN[:5]), ("b", UNREAD)) for message in part]
    assert [(c.id, found(c.breaches)) for c in replay(DESK, log).conversations] == [("a", []), ("b", [(1, "Allowed")])]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": UNREAD[:1], "choices": [{"message": UNREAD[1]}]},
        {"messages": UNREAD[:2], "choices": [{"message": UNREAD[1]}]},
        {"messages": UNREAD[:1], "response": {"choices": [{"message": UNREAD[1]}]}},
        {"messages": [UNREAD[0], {"role": "assistant", "toolCalls": UNREAD[1]["tool_calls"], "tool_calls": None}]},
    ],
)
def test_a_call_is_found_where_else_logs_keep_it(row):
    assert found(replay(DESK, row).conversations[0].breaches) == [(1, "Allowed")]


@pytest.mark.parametrize("fault", ['{"role": "us', json.dumps(result("unknown", "ok"))])
def test_a_breach_before_the_damage_is_reported_and_a_clean_start_is_not(tmp_path, fault):
    for start, status in (UNREAD, 1), (CLEAN, 2):
        (log := tmp_path / "log.jsonl").write_text("\n".join([*map(json.dumps, start), fault]))
        done = replay(DESK, log)
        assert (done.exit_status, len(done.conversations), len(done.unreadable)) == (status, status == 1, 1)


def test_ctrl_c_keeps_what_was_found():
    def log():
        yield UNREAD
        raise KeyboardInterrupt

    done = replay(DESK, log())
    assert (done.interrupted, len(done.conversations)) == (True, 1)


def test_what_cannot_be_replayed(tmp_path):
    with pytest.raises(DataError, match="holds no conversation"):
        replay(DESK, [])
    with pytest.raises(DataError, match="cannot read"):
        replay(DESK, tmp_path / "none.jsonl")
    with pytest.raises(UsageError, match="not a bundle"):
        replay(tmp_path, CLEAN)
    with pytest.raises(UsageError, match="does not hold conversations"):
        replay(ROOT / "programs" / "refund", CLEAN)


@pytest.mark.slow
def test_the_command_needs_no_dafny(tmp_path):
    def run(*rows, options=()):
        (log := tmp_path / "log.jsonl").write_text("".join(f"{row}\n" for row in rows))
        return severa("replay", DESK / "agent.dfy", log, *options, env={"SEVERA_DAFNY": str(tmp_path / "none")})

    clean, broken = json.dumps({"id": "a", "messages": CLEAN}), json.dumps({"id": "b\x1b[2J", "messages": UNREAD})
    done = run(clean, "{oops", broken, options=["--json"])
    report = json.loads(done.stdout)
    assert (done.returncode, report["unreadable"][0]["line"], report["counts"]["breaches"]) == (1, 2, {"Allowed": 1})
    assert [(c["id"][0], [b["turn"] for b in c["breaches"]]) for c in report["conversations"]] == [
        ("a", []),
        ("b", [1]),
    ]
    text = run(broken).stdout
    assert "turn 1: Allowed" in text
    assert "\x1b" not in text
    assert run(clean, json.dumps([result("1", "r")])).returncode == 2
    assert severa("replay", DESK, "-", input=clean).returncode == 0
