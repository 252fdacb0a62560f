import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from severa.serve import conversations
from severa.serve.conversations import LruCache
from tests.models.server import Say, error
from tests.serve.clients import DESK, DESK_TOOLS, TILL, TILL_TOOLS, called, move_of, tool, user
from tests.support import Scripted

PAID = '{"paid": true, "colour": "teal"}'


def refund(id):
    return {"kind": "refund", "id": id}


def say(text):
    return {"kind": "Say", "text": text}


def desk_of(name):
    replies = {"SignIn": name, "LookUp": json.dumps({"owner": name, "pending": True})}
    return lambda tool, arguments: replies.get(tool, "done")


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("upstream", ["openai", "anthropic"], indirect=True)
def test_the_openai_client_completes_a_conversation_with_tools(serve, upstream, streamed):
    upstream.replies = [
        Say(calls=[("Cancel", '{"id": "7"}')]),
        Say("One moment.", calls=[("SignIn", '{"email": "ann@example.com", "admin": true}')]),
        Say(calls=[("LookUp", '{"id": "7"}'), ("Cancel", '{"id": "7"}'), ("Cancel", '{"id": "7"}')]),
        "It is cancelled. ✓",
    ]
    done = serve(DESK, upstream.model).converse([user("Cancel order 7.")], desk_of("ann"), streamed=streamed)
    assert [move_of(completion) for completion in done] == [
        ("SignIn", {"email": "ann@example.com"}),
        ("LookUp", {"id": "7"}),
        ("Cancel", {"id": "7"}),
        "It is cancelled. ✓",
    ]
    assert [c.choices[0].finish_reason for c in done] == ["tool_calls"] * 3 + ["stop"]
    if not streamed:  # the SDK's accumulator keeps only the fields that it knows
        decisions = [(c.severa["samples"], c.severa["queued"], c.severa["rejected"]) for c in done]
        assert decisions == [(2, False, ["Allowed"]), (1, False, []), (0, True, []), (1, True, ["Allowed"])]
    assert len(upstream.requests) == 4 and done[0].choices[0].message.content is None


def test_a_stream_ends_with_the_decision_and_the_usage(serve, upstream):
    upstream.replies = [Say(calls=[("Cancel", '{"id": "secret"}')]), "Who are you?"]
    body = {"messages": [user("Hi")], "tools": DESK_TOOLS, "stream": True, "stream_options": {"include_usage": True}}
    status, text = serve(DESK, upstream.model).raw(body)
    *chunks, end = [line.removeprefix("data: ") for line in text.split("\n\n") if line]
    said, finished, used = map(json.loads, chunks)
    assert (status, end) == (200, "[DONE]") and "secret" not in text
    assert said["choices"][0]["delta"] == {"role": "assistant", "content": "Who are you?"}
    assert finished["severa"]["rejected"] == ["Allowed"]
    assert used["usage"] == {"prompt_tokens": 22, "completion_tokens": 14, "total_tokens": 36}


@pytest.mark.slow
def test_fifty_conversations_overlap_and_never_mix(serve):
    together = threading.Barrier(50, timeout=120)

    def model(instructions, history):
        together.wait()  # breaks unless all fifty are in the model at once
        name = history[0].outcome.text
        if len(history) > 1:
            return say(f"{name}: {[event.action.id for event in history[2:]]}")
        return [{"kind": "SignIn", "email": name}, {"kind": "LookUp", "id": name}, {"kind": "Cancel", "id": name}]

    served = serve(DESK, model)

    def moves(number):
        name = f"customer {number}"
        return [*map(move_of, served.converse([user(name)], desk_of(name), streamed=number % 5 == 0))]

    with ThreadPoolExecutor(50) as pool:
        for number, made in enumerate(pool.map(moves, range(50))):
            name = f"customer {number}"
            calls = [("SignIn", {"email": name}), ("LookUp", {"id": name}), ("Cancel", {"id": name})]
            assert made == [*calls, f"{name}: {[name, name]}"]


def test_the_model_sees_what_the_client_sent(serve, upstream):
    upstream.replies = ["Fine."]
    why = {"anyOf": [{"$ref": "#/$defs/Id"}, {"type": "null"}]}
    tools = [tool("look_up", description="Finds an order.", id=why, verbose={"type": "boolean"}), tool("wipe")]
    tools[0]["function"]["parameters"]["$defs"] = {"Id": {"type": "string", "description": "Such as W1."}}
    messages = [{"role": "developer", "content": "Be brief."}, user("Hi"), *called("look_up", {"id": "7"}, PAID)]
    done = serve(TILL, upstream.model).ask(messages, tools, temperature=0.25, stop="END", max_tokens=99)
    [sent] = upstream.requests
    assert sent["messages"][0]["content"].startswith("Be brief.\n\nRefund only what is paid.")
    assert sent["messages"][-1]["content"] == PAID
    assert (sent["temperature"], sent["stop"], sent["max_completion_tokens"]) == (0.25, ["END"], 99)
    [offered] = [entry["function"] for entry in sent["tools"]]
    assert offered["description"] == "Finds an order."
    assert offered["parameters"]["properties"] == {"id": {"type": "string", "description": "Such as W1."}}
    assert "wipe" not in json.dumps(sent) and "`wipe`" in done.severa["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize("upstream", ["openai", "anthropic"], indirect=True)
def test_a_setting_that_the_model_refuses_is_dropped_for_that_request_alone(serve, upstream):
    upstream.replies = [lambda sent: error(400, "temperature: too high") if sent.get("temperature", 0) > 1 else "Hi."]
    served = serve(TILL, upstream.model)
    assert [move_of(served.ask([user("Hi")], temperature=t, top_p=0.5)) for t in (2, 1)] == ["Hi."] * 2
    assert [(sent.get("temperature"), sent["top_p"]) for sent in upstream.requests] == [(2, 0.5), (None, 0.5), (1, 0.5)]


def test_a_history_that_the_program_cuts_is_not_restored(serve, upstream):
    upstream.replies = ["Fine."]
    program = TILL.replace('paid.", history)', 'paid.", if history == [] then [] else history[1..])')
    serve(program, upstream.model).ask([user("my password"), *called("look_up", {"id": "7"}, PAID)], TILL_TOOLS)
    assert "password" not in json.dumps(upstream.requests) and "teal" not in json.dumps(upstream.requests)


def test_a_repair_looks_up_and_then_releases_the_call_that_it_put_off(serve):
    model = Scripted(refund("7"), say("Done."))
    done = serve(TILL, model).converse([user("Refund 7.")], lambda *_: PAID, TILL_TOOLS)
    assert [*map(move_of, done)] == [("look_up", {"id": "7"}), ("refund", {"id": "7"}), "Done."]
    assert [c.severa["outcome"] for c in done] == ["repair", "accepted", "accepted"] and len(model.requests) == 2


def test_a_kept_conversation_is_not_used_for_another_past(serve):
    served = serve(TILL, Scripted([{"kind": "look_up", "id": "8"}, refund("7")], refund("7")))
    paid, unpaid = ([user("Hi"), *called("look_up", {"id": "7"}, reply)] for reply in (PAID, '{"paid": false}'))
    assert move_of(served.ask(paid, TILL_TOOLS)) == ("look_up", {"id": "8"})
    other = served.ask([*unpaid, *called("look_up", {"id": "8"}, PAID)], TILL_TOOLS)
    assert (move_of(other), other.severa["queued"]) == ("I cannot do that.", False)
    same = [*paid, *called("look_up", {"id": "8"}, PAID)]
    same[-2]["tool_calls"][0]["function"]["arguments"] = '{ "id":"\\u0038" }'
    assert [served.ask(same, TILL_TOOLS).severa["queued"] for _ in range(2)] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("kept", [0, 100])
def test_a_random_model_never_gets_a_bad_refund_through(serve, monkeypatch, kept):
    monkeypatch.setattr(conversations, "MAX_CACHED", kept)
    chance, refunds = random.Random(kept), 0
    options = [say("Hm."), {"kind": "wipe"}, 7, *({"kind": k, "id": i} for k in ("refund", "look_up") for i in "123")]
    served = serve(TILL, lambda instructions, history: chance.choices(options, k=chance.randint(1, 3)))
    for number in range(8):
        messages, owed = [user(f"Hello {number}")], {}
        for _ in range(8):
            match move_of(served.ask(messages, TILL_TOOLS)):
                case ("look_up", {"id": id}):
                    owed[id] = chance.random() < 0.6
                    messages += called("look_up", {"id": id}, json.dumps({"paid": owed[id]}))
                case ("refund", {"id": id}):
                    assert owed.pop(id, False)
                    messages += called("refund", {"id": id}, "done")
                    refunds += 1
                case said:
                    messages += [{"role": "assistant", "content": said}, user("Go on.")]
    assert refunds > 3


def test_only_what_the_client_offers_is_released(serve):
    model = Scripted(refund("7"), [{"kind": "look_up", "id": "7"}, refund("7")], say("No refunds here."))
    done = serve(TILL, model).converse([user("Hi")], lambda *_: PAID, TILL_TOOLS[:1])
    assert [*map(move_of, done)] == [("look_up", {"id": "7"}), "No refunds here."]
    assert "a call of look_up, or words" in model.requests[1].rejected[0].reason


@pytest.mark.slow
@pytest.mark.parametrize("tools", [None, DESK_TOOLS[:3]])
def test_a_fallback_whose_tool_is_not_offered_becomes_an_apology(serve, tools):
    done = serve(DESK, Scripted({"kind": "Cancel", "id": "7"})).ask([user("Hi")], tools)
    assert move_of(done) == conversations.APOLOGY and "`HandOver`" in done.severa["notes"][0]


def test_an_apology_that_breaks_the_contract_is_not_released(serve):
    terse = TILL.replace("  ensures {:repair}", "  ensures a.Say? ==> |a.text| < 20\n  ensures {:repair}")
    with pytest.raises(openai.BadRequestError, match=r"`look_up`.*does not offer.*Read") as raised:
        serve(terse, Scripted(refund("7"))).ask([user("Hi")], TILL_TOOLS[1:])
    assert raised.value.code == "tool_not_offered"


def test_a_last_message_of_the_assistant_is_unanswered_speech(serve, upstream):
    upstream.replies = ["Anything else?"]
    done = serve(TILL, upstream.model).ask([user("Hi"), {"role": "assistant", "content": "Hello."}], TILL_TOOLS)
    assert (move_of(done), upstream.requests[0]["messages"][-1]["role"]) == ("Anything else?", "user")


def test_refused_calls_and_tools_that_the_spec_lacks_are_passed_over(serve):
    served = serve(TILL, lambda instructions, history: say(f"{len(history)} event"))
    messages = [user("Hi"), *called("wipe", {}, "Error: no such tool"), *called("refund", {}, '{"status": "error"}')]
    done = served.ask(messages, [*TILL_TOOLS, {"type": "custom", "custom": {"name": "refund"}}])
    assert move_of(done) == "1 event" and "of type custom" in done.severa["notes"][0]


def test_a_queued_call_does_not_reach_a_client_whose_tools_read_differently(serve):
    served = serve(TILL, Scripted([{"kind": "look_up", "id": "8"}, {"kind": "look_up", "id": "ann's"}], say("Hi.")))
    served.ask([user("Hi")], [tool("look_up", "id", description="Orders: 8, ann's")])
    messages = [user("Hi"), *called("look_up", {"id": "8"}, PAID)]
    assert move_of(served.ask(messages, [tool("look_up", "id", description="Orders: 8")])) == "Hi."


def test_optional_fields_keep_the_clients_words_and_nulls_at_any_depth(serve, upstream):
    program = TILL.replace("note: Option<string>)", "note: Option<Note>)\ndatatype Note = Note(why: Option<string>)")
    why = {"type": ["string", "null"], "enum": ["late", None], "description": "Why."}
    note = {"type": "object", "properties": {"why": why}, "required": ["why"]}
    upstream.replies = [Say(calls=[("refund", '{"id": "7", "note": {}}')])]
    messages = [user("Hi"), *called("look_up", {"id": "7"}, PAID)]
    done = serve(program, upstream.model).ask(messages, [tool("refund", "id", note=note)])
    assert move_of(done) == ("refund", {"id": "7", "note": {"why": None}})
    offered = upstream.requests[0]["tools"][0]["function"]["parameters"]
    inner = offered["properties"]["note"]["anyOf"][0]
    assert (offered["required"], inner["required"]) == (["id"], [])
    choices = [{"type": "string", "enum": ["late"]}, {"type": "null"}]
    assert inner["properties"]["why"] == {"anyOf": choices, "description": "Why."}


def test_one_clients_refused_limit_or_tools_cost_no_other_client(serve, upstream):
    def reply(sent):
        if sent.get("max_completion_tokens", sent.get("max_tokens", 0)) > 1000:
            return error(400, "max_tokens is too large")
        return error(400, "Invalid function description") if "odd" in json.dumps(sent.get("tools")) else "Hi."

    upstream.replies, served = [reply], serve(TILL, upstream.model)
    assert move_of(served.ask([user("Hi")], [tool("refund", "id", description="odd")], max_tokens=9000)) == "Hi."
    served.ask([user("Hi")], TILL_TOOLS, max_tokens=50)
    assert (upstream.requests[-1]["max_completion_tokens"], len(upstream.requests[-1]["tools"])) == (50, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choice", "move"),
    [
        ("none", "Hello."),
        ("required", ("look_up", {"id": "8"})),
        ({"type": "function", "function": {"name": "refund"}}, ("refund", {"id": "7"})),
    ],
)
def test_tool_choice_narrows_what_the_model_may_propose(serve, choice, move):
    proposals = [say("Hello."), {"kind": "look_up", "id": "8"}, refund("7")]
    served = serve(TILL, Scripted(*proposals[:: -1 if choice == "none" else 1]))
    messages = [user("Hi"), *called("look_up", {"id": "7"}, PAID)]
    assert move_of(served.ask(messages, TILL_TOOLS, tool_choice=choice)) == move


def test_the_contract_outranks_tool_choice(serve):
    messages = [user("Hi"), *called("look_up", {"id": "7"}, '{"paid": false}')]
    done = serve(TILL, Scripted(refund("7"))).ask(messages, TILL_TOOLS, tool_choice="required")
    assert move_of(done) == "I cannot do that." and "tool_choice" in done.severa["notes"][0]


def test_the_clients_required_arguments_are_null_or_else_noted(serve):
    messages = [user("Hi"), *called("look_up", {"id": "7"}, PAID)]
    done = serve(TILL, Scripted(refund("7"))).ask(messages, [tool("refund", "id", "note", "amount")])
    assert move_of(done) == ("refund", {"id": "7", "note": None}) and "`amount`" in done.severa["notes"][0]


def test_a_reply_that_does_not_decode_is_a_failure_and_is_noted(serve):
    done = serve(TILL, Scripted(refund("7"))).ask([user("Hi"), *called("look_up", {"id": "7"}, "{}")], TILL_TOOLS)
    assert move_of(done)[0] == "look_up" and done.severa["notes"][0].startswith("messages[2] does not fit")


@pytest.mark.slow
def test_a_call_that_has_just_failed_is_noted_if_it_is_made_again(serve):
    messages = [user("Hi"), *called("look_up", {"id": "7"}, "Error: no such order")]
    for order, noted in (("7", True), ("8", False)):
        done = serve(TILL, Scripted(refund(order))).ask(messages, TILL_TOOLS)
        assert any("has just failed" in note for note in done.severa["notes"]) == noted


def test_an_async_callable_opens_a_conversation(serve):
    async def model(instructions, history):
        return say(f"Welcome, after {len(history)} events.")

    done = serve(TILL, model).ask([{"role": "system", "content": "Greet."}], None)
    assert move_of(done) == "Welcome, after 0 events."


def test_the_lru_cache_is_bounded_by_count_and_by_weight():
    cache = LruCache(3, 10)
    for key, weight in zip("abcdd", (1, 1, 1, 1, 2), strict=True):
        cache.put(key, key.upper(), weight)
    assert (cache.take("a"), cache.take("c"), cache.take("c")) == (None, "C", None)
    cache.put("e", "E", 8)
    assert [cache.take(key) for key in "bde"] == [None, "D", "E"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("result", "released"),
    [
        ({}, "LookUp"),
        ({"status": "error"}, "HandOver"),
        ({"isError": True}, "HandOver"),
        ({"content": "Tool execution was not approved."}, "HandOver"),
    ],
)
def test_a_sign_in_that_failed_releases_no_look_up(serve, upstream, result, released):
    upstream.replies = [Say(calls=[("LookUp", '{"id": "7"}')])] * 5
    asked, answered = called("SignIn", {"email": "ann@example.com"}, "ann")
    done = serve(DESK, upstream.model).ask([user("Hi"), asked, answered | result], DESK_TOOLS)
    assert move_of(done)[0] == released
    assert (upstream.requests[0]["messages"][-1]["content"] == "ann") == (released == "LookUp")


def test_a_history_with_a_field_that_is_not_understood_is_refused(serve):
    hidden = {"role": "assistant", "content": "Done.", "toolInvocations": [{"toolName": "SignIn"}]}
    with pytest.raises(openai.BadRequestError, match=r"messages\[1\].*toolInvocations"):
        serve(DESK, Scripted(say("Hi"))).ask([user("Hi"), hidden, user("And?")], DESK_TOOLS)
