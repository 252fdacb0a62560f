import random
from fractions import Fraction

import pytest

from severa.conversations.formats.messages import read_messages
from severa.conversations.transcript import TranscriptError
from severa.models.chat import Call
from tests.conversations.replay.messages import calls, result, says, user

A, B = Call("a"), Call("b")


def events(*messages):
    return [(entry.move, entry.reply) for entry in read_messages(messages)]


def test_a_user_opens_and_system_messages_keep_their_place():
    entries = read_messages([{"role": "system", "content": "x"}, {"role": "Developer"}, user("Hi"), says("Hello")])
    assert [(e.position, e.move, e.reply) for e in entries] == [(2, None, "Hi"), (3, "Hello", None)]


def test_user_messages_running_are_one_answer():
    assert events(says("Cancel?"), user("yes"), user("no, wait")) == [("Cancel?", "yes\nno, wait")]


def test_a_yes_answers_only_the_last_move():
    assert events(says("Cancel 7?"), says("Or 8?"), user("yes")) == [("Cancel 7?", None), ("Or 8?", "yes")]
    beside = events(says("Cancel 7?"), user("hm"), calls(("1", "a", {}), text="Or 8?"), result("1", "r"), user("yes"))
    assert beside == [("Cancel 7?", "hm"), ("Or 8?", None), (A, "r"), (None, "yes")]


def test_an_empty_assistant_message_is_no_move():
    assert events(says("Cancel?"), says(None), says(" "), user("yes")) == [("Cancel?", "yes")]


def test_content_parts():
    parts = [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {"url": "x"}}]
    refusal = [{"type": "thinking", "thinking": "x"}, {"type": "refusal", "refusal": "No."}]
    assert events(user(parts), says(refusal)) == [(None, "see\n[image_url]"), ("No.", None)]
    asked = calls(("1", "a", {}), ("2", "b", {}))
    assert events(asked, result("1", parts[:1]), result("2", [{"n": 1}])) == [(A, "see"), (B, '[{"n": 1}]')]


def test_the_legacy_form():
    asked = {"role": "assistant", "function_call": {"name": "a", "arguments": ""}}
    assert events(asked, {"role": "function", "name": "a", "content": None}) == [(A, "")]


def test_the_tau2_form():
    flat = [{"id": str(i), "name": "a", "arguments": {"x": Fraction(1, 4)}} for i in range(3)]
    replies = [{"id": "2", "content": "Error: no"}, {"id": "1", "content": "no", "error": True}, {"id": "0"}]
    own = [{"role": "user", "tool_calls": flat}, {"role": "tool", "id": "0", "requestor": "user"}]
    entries = read_messages(
        [{"role": "assistant", "tool_calls": flat}, {"role": "tool", "tool_messages": replies}, *own]
    )
    assert [(e.move.arguments, e.error) for e in entries] == [('{"x": 0.25}', error) for error in (False, True, True)]


@pytest.mark.parametrize(("given", "answered"), [(None, None), ("x", "x"), ("x", None), (None, "x")])
def test_results_go_by_position_where_ids_do_not_tell(given, answered):
    asked = calls((given, "a", {}), (given, "b", {}))
    assert events(asked, result(answered, "1"), result(answered, "2")) == [(A, "1"), (B, "2")]


def test_a_reused_id_goes_to_the_latest_call():
    found = events(calls(("0", "a", {})), user("well?"), calls(("0", "b", {})), result("0", "r"))
    assert found == [(A, None), (None, "well?"), (B, "r")]


def test_results_in_any_order_reach_their_calls():
    rng = random.Random(0)
    for _ in range(200):
        messages, owed, names = [], [], (f"t{n}" for n in range(1000))
        for _ in range(rng.randint(1, 6)):
            batch = [next(names) for _ in range(rng.randint(1, 4))]
            messages += [calls(*((name, name, {}) for name in batch)), *[user("hm")] * rng.randint(0, 1)]
            owed = rng.sample(owed + batch, len(owed + batch))
            messages += [result(name := owed.pop(), name) for _ in range(rng.randint(0, len(owed)))]
        made = [entry for entry in read_messages(messages) if entry.move]
        assert [e.reply for e in made] == [None if e.move.name in owed else e.move.name for e in made]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("hello", "an object with a `role`"),
        ({"role": "robot"}, "robot"),
        (result("9", "r"), "answers no open call"),
        (says(5), "`content`"),
        (says([{"type": "server_tool_use", "name": "a"}]), "server_tool_use"),
        (says([{"type": ["text"]}]), "content part"),
        ({"role": "assistant", "tool_calls": "a"}, "`tool_calls`"),
        ({"role": "assistant", "tool_calls": [{"function": {}}]}, "`name`"),
    ],
)
def test_a_fault_is_named_with_its_position(message, cause):
    with pytest.raises(TranscriptError, match=rf"messages\[1\].*{cause}"):
        read_messages([calls(("1", "a", {})), message])
