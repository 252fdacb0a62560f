"""A tool that failed is never recorded as a success."""

import json
from pathlib import Path

import pytest

from severa.api.replaying import open_contract
from severa.conversations.conversation import Conversation
from severa.errors import UsageError
from severa.models.chat import Call
from severa.runtime.machine import Machine
from tests.support import ROOT, program_of

HERE = Path(__file__).parent
KNOWN = [json.loads(line)["reply"] for line in (HERE / "failed_replies.jsonl").read_text().splitlines()]
OTHERS = [
    *("Tool 'SignIn' timed out after 5 seconds.", "Unknown user\n\nFix the errors and try again.", "403 Forbidden"),
    *("The upstream is having a moment.", "timeout", "Unauthorized", "USER_NOT_FOUND", "userNotFound", "null", "{}"),
    *("[]", "False", "503", '{"message": "Slow down"}', '{"code": 17, "msg": "quota"}', "<h1>Bad Gateway</h1>"),
    *('{"verified": false}', '{"valid": false, "attempts_left": 2}', '{"statusCode": 500, "body": "boom"}'),
    *('{"errorMessage": "boom", "errorType": "KeyError"}', '{"data": {"ok": false}}', '{"user": null}'),
    *('{"statusCode": 200, "body": "{\\"message\\": \\"Wrong PIN\\"}"}', '[{"errorCode": "X"}]', '["Invalid PIN"]'),
    *("Wrong PIN", "Fehler", "Acceso denegado", "Account frozen", "エラー"),
]
DESK, UNDESCRIBED = open_contract(ROOT / "programs" / "desk"), open_contract(HERE / "undescribed.dfy")
SIGN_IN, LOOK_UP = Call("SignIn", '{"email": "kim@example.org"}'), Call("LookUp", '{"id": "7"}')


def after(machine, call, reply):
    talk = Conversation(machine, {})
    talk.record(call)
    talk.receive(reply)
    return talk


def outcome(talk):
    return [*talk.history][-1].outcome.constructor


@pytest.mark.parametrize("reply", [*KNOWN, *OTHERS, "Kontofehler", "nope", "bob", "ki"])
def test_only_the_customers_id_signs_in_at_the_desk(reply):
    talk = after(DESK, SIGN_IN, reply)
    assert outcome(talk) == "Failed" and talk.broken(LOOK_UP)


@pytest.mark.parametrize("reply", [*KNOWN, *OTHERS])
def test_a_program_that_describes_no_reply_takes_no_error_for_one_that_a_rule_relies_on(reply):
    assert after(UNDESCRIBED, SIGN_IN, reply).broken(LOOK_UP)


@pytest.mark.parametrize(
    ("machine", "reply"),
    [
        *((DESK, reply) for reply in ("kim", '"kim"', "kim@example.org")),
        *((UNDESCRIBED, reply) for reply in ("kim", "user_404", "Kim Lee", "Signed in as Kim Lee.", '{"user": "kim"}')),
        *((UNDESCRIBED, reply) for reply in ('{"verified": true}', '{"statusCode": 200, "body": "kim"}', '{"id": 0}')),
    ],
)
def test_a_good_reply_signs_in(machine, reply):
    assert not after(machine, SIGN_IN, reply).broken(LOOK_UP)


@pytest.mark.parametrize("reply", ["", "None", "Your refund is on its way, no need to wait."])
def test_a_reply_that_releases_nothing_still_counts_towards_a_limit(reply):
    text = (HERE / "undescribed.dfy").read_text()
    once = "  ensures a.HandOver? ==> forall e | e in history :: !e.outcome.Done?\n{\n  a :="
    talk = after(Machine(program_of(text.replace("{\n  a :=", once))), Call("HandOver"), reply)
    assert outcome(talk) == "Done" and talk.broken(Call("HandOver"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "call", "good"),
    [
        ("shop", Call("status", '{"id": 7}'), "pending\n"),
        ("inspect_first", Call("halt"), "Noted"),
        ("preferences", Call("guess", '{"weights": [1]}'), "Noted"),
        ("tau2_retail", Call("find_user_id_by_email", '{"email": "a@b.c"}'), "sara_doe_496"),
        ("tau2_retail", Call("list_all_product_types"), '{"Desk Lamp": "6817146515"}'),
        ("tau2_retail", Call("calculate", '{"expression": "1 - 3"}'), "-2.0"),
        ("tau2_airline", Call("get_flight_status", '{"flight_number": "A", "date": "B"}'), "on time"),
    ],
)
def test_the_shipped_programs_tell_a_good_reply_from_an_error(name, call, good):
    machine = open_contract(ROOT / "programs" / name)
    errors = [reply for reply in (*KNOWN, *OTHERS) if reply != "503"]  # which is a good sum
    assert outcome(after(machine, call, good)) != "Failed"
    assert {outcome(after(machine, call, reply)) for reply in errors} == {"Failed"}


@pytest.mark.parametrize(
    ("old", "new", "good"),
    [
        ("e.outcome.SignedIn? }", "e.outcome.SignedIn? && e.action.SignIn? && '@' in e.action.email }", "kim"),
        ("e.outcome.SignedIn? }", "e.action.SignIn? && !e.outcome.Failed? && |e.action.email| == 15 }", "kim"),
        ("SignedIn(user: string)", "SignedIn(status: string, message: string)", '{"status": "ok", "message": "Hi"}'),
        (" SignIn(", ' {:reply "IsWord"} SignIn(', "kim"),
    ],
)
def test_nor_does_one_whose_rule_has_more_conditions_or_whose_description_is_too_wide(old, new, good):
    text = (HERE / "undescribed.dfy").read_text().replace(old, new)
    machine = Machine(program_of(f"{text}\npredicate IsWord(reply: string) {{ reply != [] && ' ' !in reply }}"))
    errors = *KNOWN, *OTHERS, '{"status": "failed", "message": "Hi"}', '{"status": "401", "message": "Invalid PIN"}'
    assert [reply for reply in errors if not after(machine, SIGN_IN, reply).broken(LOOK_UP)] == []
    assert not after(machine, SIGN_IN, good).broken(LOOK_UP)


def test_a_reply_attribute_that_names_nothing_is_refused():
    text = (HERE / "undescribed.dfy").read_text().replace(" SignIn(", ' {:reply "IsId"} SignIn(')
    with pytest.raises(UsageError, match="`IsId` is none"):
        Conversation(Machine(program_of(text)), {})
