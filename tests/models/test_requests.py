"""What is sent to a server, and what is sent instead to one that lacks a part of the API."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

from severa.models.cache import ReplyCache
from severa.models.chat import Call, Message, Prompt, Tool
from severa.models.meter import ModelOptions
from severa.models.prompting.replies import written_calls
from severa.models.registry import open_chat
from severa.runtime.jsontext import read_value
from severa.store import Store, digest
from tests.models.server import (
    KEY,
    REFUND,
    TICKET,
    Raw,
    Say,
    error,
    heard,
    only_anthropic,
    only_openai,
    runner,
    samples,
)

SIGNED_IN = [
    heard("", "I am ann@example.com."),
    {"action": {"kind": "SignIn", "email": "ann@example.com"}, "outcome": {"kind": "SignedIn", "user": "ann"}},
]
LOOK_UP = '{"name": "LookUp", "arguments": {"id": "7"}}'
LIMITED = Prompt((Message("user", "Hello"),), max_tokens=9000)


def lacking(has, rejection, reply=REFUND):
    return lambda request: rejection if has(request) else reply


@only_openai
def test_a_typed_result_is_asked_for_by_a_strict_schema(server):
    runner("refund", server.model)()
    [request] = server.requests
    form = request["response_format"]["json_schema"]
    assert form["strict"] and form["schema"]["required"] == ["value"]
    assert request["messages"][0] == {"role": "system", "content": "Decide this refund request."}
    assert request["messages"][1]["content"].startswith("Arrived broken.\n\npaid: 4200\n\nReply with one JSON object")


@only_anthropic
def test_a_typed_result_is_asked_for_by_an_output_format(server):
    runner("refund", server.model)()
    [request] = server.requests
    assert request["output_config"]["format"]["schema"]["required"] == ["value"]
    assert (request["system"], [m["role"] for m in request["messages"]]) == ("Decide this refund request.", ["user"])


@only_openai
def test_the_seed_follows_the_users_seed_and_the_draw(server):
    for seed, draw in [(0, 0), (0, 0), (1, 0), (0, 1)]:
        open_chat(server.model, Path(), ModelOptions(seed)).complete(Prompt(LIMITED.messages, draw=draw))
    seeds = [request["seed"] for request in server.requests]
    assert seeds[0] == seeds[1] and len(set(seeds)) == 3


@only_openai
def test_a_history_is_chat_turns(server):
    server.replies = [Say("One moment.", calls=[("LookUp", '{"id": "7"}'), ("HandOver", "")])]
    assert repr(runner("desk", server.model)({"history": SIGNED_IN}).output) == "LookUp(id='7')"
    [request] = server.requests
    _, user, call, result = request["messages"]
    assert [tool["function"]["name"] for tool in request["tools"]] == ["SignIn", "LookUp", "Cancel", "HandOver"]
    assert user == {"role": "user", "content": "I am ann@example.com."}
    assert call["tool_calls"][0]["function"] == {"name": "SignIn", "arguments": '{"email": "ann@example.com"}'}
    assert result == {"role": "tool", "content": "ann", "tool_call_id": call["tool_calls"][0]["id"]}


@only_anthropic
def test_a_history_is_content_blocks(server):
    server.replies = [Say("One moment.", calls=[("LookUp", '{"id": "7"}'), ("HandOver", "{}")])]
    assert repr(runner("desk", server.model)({"history": SIGNED_IN}).output) == "LookUp(id='7')"
    _, call, result = server.requests[0]["messages"]
    [use] = call["content"]
    assert (use["type"], use["name"], use["input"]) == ("tool_use", "SignIn", {"email": "ann@example.com"})
    assert result == {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use["id"], "content": "ann"}]}


@pytest.mark.parametrize("history", [[], [heard("Hello!", "")], [heard("", "a"), heard("", "b")]])
def test_the_user_speaks_first_and_last_and_no_turn_is_empty(server, history):
    server.replies = ["Hello."]
    runner("desk", server.model)({"history": history})
    turns = [turn for turn in server.requests[0]["messages"] if turn["role"] != "system"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    assert all(turn["content"] for turn in turns)


def test_a_rejected_call_is_answered_as_a_tool_would(server):
    server.replies = [Say(calls=[("Cancel", '{"id": "7"}')]), Say(calls=[("HandOver", "{}")])]
    run = runner("desk", server.model)({"history": SIGNED_IN})
    call, result = map(json.dumps, server.requests[1]["messages"][-2:])
    assert (run.output.kind, run.trace.fallback_rate) == ("HandOver", 0)
    assert "Cancel" in call and "tool_" in result and samples(run)[0].reason in result


def test_a_real_in_a_tool_call_is_exact(server):
    server.replies = [Say(calls=[("Pay", '{"sum": 0.10000000000000000000001}')])]
    prompt = Prompt(LIMITED.messages, tools=(Tool("Pay", {"type": "object"}),))
    call = open_chat(server.model, Path(), ModelOptions()).complete(prompt).call
    assert Fraction(read_value(call.arguments)["sum"]) == Fraction("0.10000000000000000000001")


def has_schema(request):
    return "response_format" in request or "output_config" in request


@pytest.mark.parametrize("words", ["json_schema is not supported", "Bad request"])
def test_a_rejected_schema_is_dropped_once_and_for_all(server, words):
    server.replies = [lacking(has_schema, error(400, words), f"Here you are:\n```json\n{REFUND}\n```")]
    run = runner("refund", server.model)
    assert run().trace.first_try_rate == 1
    before = len(server.requests)
    assert run().output.cents == 500 and len(server.requests) == before + 1
    assert server.api == "anthropic" or "seed" in server.requests[-1]


@only_openai
def test_a_rejected_seed_does_not_cost_the_schema(server):
    detail = [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted", "input": "the schema of the system"}]
    server.replies = [lacking(lambda request: "seed" in request, Raw(422, json.dumps({"detail": detail})))]
    runner("refund", server.model)()
    assert len(server.requests) == 2 and has_schema(server.requests[1])


def test_a_rejected_system_role_moves_into_the_users_turn(server):
    def has_system(request):
        return "system" in request or request["messages"][0]["role"] == "system"

    server.replies = [lacking(has_system, error(500, "System role not supported"))]
    assert runner("refund", server.model)().trace.first_try_rate == 1
    [message] = server.requests[1]["messages"]
    assert message["content"].startswith(f"Decide this refund request.\n\n{TICKET['ticket']}")


def test_rejected_tools_are_described_in_text(server):
    server.replies = [lacking(lambda request: "tools" in request, error(400, "small does not support tools"), LOOK_UP)]
    assert runner("desk", server.model)({"history": SIGNED_IN}).output.id == "7"
    call, result = server.requests[1]["messages"][-2:]
    assert json.loads(call["content"]) == {"name": "SignIn", "arguments": {"email": "ann@example.com"}}
    assert result == {"role": "user", "content": "The tool replied: ann"}


@only_openai
def test_ignored_tools_still_reach_the_model_and_are_not_sent_again(server):
    server.replies = [LOOK_UP]
    run = runner("desk", server.model)
    assert [run({"history": SIGNED_IN}).output.id for _ in range(2)] == ["7", "7"]
    assert 'LookUp: {"id": string}' in server.requests[0]["messages"][0]["content"]
    assert ["tools" in request for request in server.requests] == [True, False]


@only_openai
@pytest.mark.parametrize("first", [error(400, "Unknown field max_completion_tokens"), Say("Hi", usage=(1, 9001))])
def test_an_older_server_gets_the_older_name_of_the_limit(server, first):
    server.replies = [first, "Hi"]
    chat = open_chat(server.model, Path(), ModelOptions())
    assert [chat.complete(LIMITED).text for _ in range(2)] == ["Hi", "Hi"]
    assert server.requests[0]["max_completion_tokens"] == server.requests[-1]["max_tokens"] == 9000


@pytest.mark.slow
@pytest.mark.parametrize("words", ["max_tokens is too large", "max_tokens does not fit in the context length"])
def test_a_limit_that_is_too_large_for_the_model_gives_way(server, words):
    def too_large(request):
        return request.get("max_tokens", request.get("max_completion_tokens", 0)) > 4096

    server.replies = [lacking(too_large, error(400, words), "Hi")]
    assert open_chat(server.model, Path(), ModelOptions()).complete(LIMITED).text == "Hi"


def test_the_users_limit_on_a_reply_overrides_the_prompts(server, monkeypatch):
    monkeypatch.setenv("SEVERA_REPLY_TOKENS", "50")
    open_chat(server.model, Path(), ModelOptions()).complete(LIMITED)
    assert server.requests[0].get("max_tokens", server.requests[0].get("max_completion_tokens")) == 50


def test_calls_that_are_proposed_together_survive_the_back_end_and_the_cache(server):
    server.replies = [Say(calls=[("a", '{"x": 1}'), ("b", f'{{"key": "{KEY}"}}'), ("c", "{}")])]
    chat = open_chat(server.model, Path(), ModelOptions(cache=ReplyCache()))
    prompt = Prompt((Message("user", "Go."),), tools=(Tool("a", {"type": "object"}, "Does a thing."),))
    calls = Call("a", '{"x": 1}'), Call("b", '{"key": "[hidden]"}'), Call("c")
    assert [chat.complete(prompt).calls for _ in range(2)] == [calls] * 2
    [request] = server.requests
    assert "Does a thing." in json.dumps(request["tools"])


def test_an_entry_without_the_optional_fields_is_found_and_read():
    cache, prompt = ReplyCache(), Prompt((), tools=(Tool("a", {}),))
    asked = {"messages": [], "max_tokens": None, "draw": 0, "schema": None, "tools": [{"name": "a", "parameters": {}}]}
    entry = {"text": "", "usage": {}, "failure": "", "final": False, "call": {"name": "a"}, "transient": False}
    Store(cache.folder / "replies-v1").write(digest(json.dumps(["model", asked, 0])), entry)
    assert cache.get(cache.key("model", prompt, 0)).calls == (Call("a"),)


def test_every_call_in_a_text_is_found():
    calls = [Call(name) for name in "abc"]
    assert written_calls(f"<tool_call>{calls[0]}</tool_call> then [{calls[1]}, 7, {calls[2]}]") == calls
