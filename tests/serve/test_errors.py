import json
import logging
import sys
import threading
from fractions import Fraction
from types import SimpleNamespace

import openai
import pytest
from starlette.testclient import TestClient

from severa.errors import DataError, ModelError, UsageError
from severa.serve import app, create_app
from severa.serve.errors import ApiError
from severa.serve.requests import read_request
from severa.serve.server import Listener
from tests.models.server import DROP, HANG, TRICKLE, Raw, error
from tests.serve.clients import DESK, JSON, TILL, TILL_TOOLS, called, move_of, unproved, user
from tests.support import Scripted

HI = {"messages": [user("Hi")], "tools": TILL_TOOLS}
HELLO = {"kind": "Say", "text": "Hello."}


def refusal(answer):
    status, text = answer
    error = json.loads(text)["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return status, error["message"]


@pytest.fixture
def logged(caplog):
    """Gives the last line of the server's log."""
    caplog.set_level(logging.INFO, "severa.serve")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "severa.serve"][-1]


@pytest.mark.slow
def test_a_slow_or_broken_upstream_gives_the_fallback(serve, upstream, monkeypatch):
    monkeypatch.setenv("SEVERA_TIMEOUT", "0.1")
    served = serve(DESK, upstream.model)
    for reply in (HANG, TRICKLE, DROP, Raw(200, "<html>"), Raw(200, '{"choices": 7}'), error(500, "oops"), '{"na'):
        upstream.replies = [reply]
        done = served.ask([user("Hi")])
        assert (move_of(done), done.severa["outcome"]) == (("HandOver", {}), "fallback")
    upstream.replies = [DROP]
    with pytest.raises(openai.InternalServerError, match=r"502.*`HandOver`.*the (server failed|call timed out)"):
        served.ask([user("Hi")], None)


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
def test_a_dead_upstream_is_a_clear_error(serve, upstream, streamed):
    served = serve(DESK, upstream.model)
    upstream.shutdown()
    upstream.server_close()
    with pytest.raises(openai.InternalServerError, match=r"502.*cannot be reached"):
        served.ask([user("Hi")], streamed=streamed)


def test_a_server_that_is_its_own_upstream_says_so(serve, monkeypatch, logged):
    listener = Listener("127.0.0.1", 0)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://localhost:{listener.port}/v1")
    assert ["itself" in warning for warning in listener.warnings(keyed=False)] == [True]
    with pytest.raises(openai.InternalServerError, match="502"):
        serve(DESK, "openai:any", listener, key="k").ask([user("Hi")])
    assert "`severa serve` itself" in logged()


def test_instructions_that_fill_the_context_are_a_clear_error(serve, upstream):
    upstream.replies = [error(400, "This model's maximum context length is 512 tokens")]
    with pytest.raises(openai.BadRequestError, match="leave no room") as raised:
        serve(DESK, upstream.model).ask([user("Hi")])
    assert raised.value.code == "context_length_exceeded"


@pytest.mark.slow
def test_a_model_that_hangs_times_out_holds_its_place_and_is_not_asked_again(serve, monkeypatch):
    monkeypatch.setattr(app, "MAX_AT_ONCE", 1)
    threads, freed = [], threading.Event()

    def model(instructions, history):
        threads.append(threading.current_thread())
        freed.wait(60)

    served = serve(TILL, model, timeout=0.5)
    assert [refusal(served.raw(HI))[0] for _ in range(2)] == [504, 429]
    assert served.raw(method="GET", path="/health")[0] == 200
    freed.set()
    threads[0].join()
    assert len(threads) == 1
    assert served.raw(HI)[0] == 200


def test_a_bug_in_the_server_is_logged_by_its_place_and_not_its_words(serve, monkeypatch, logged):
    monkeypatch.setattr(app, "read_request", lambda body: int("private"))
    status, message = refusal(serve(TILL, Scripted(HELLO)).raw(HI))
    assert status == 500 and "ValueError" not in message and "private" not in message
    assert "ValueError at test_errors.py" in logged() and "private" not in logged()


@pytest.mark.slow
@pytest.mark.parametrize("raised", [RuntimeError, DataError, ModelError, FileNotFoundError])
@pytest.mark.parametrize("use", ["{ r := Look(text); }", 'requires Look(text) != "" { r := text; }'])
def test_an_externs_exception_is_logged_and_not_sent(serve, monkeypatch, logged, raised, use):
    def look(text):
        raise raised("cannot log in with hunter2")

    monkeypatch.setitem(sys.modules, "accounts", SimpleNamespace(look=look))
    extern = 'function {:extern "accounts", "look"} Look(s: string): string'
    status, text = serve(f"{extern} method {{:agent}} A(text: string) returns (r: string) {use}", None).raw(HI)
    assert status >= 500 and "hunter2" not in text
    assert "cannot log in with hunter2" in logged()


@pytest.mark.slow
@pytest.mark.parametrize("log_text", [False, True])
def test_what_an_extern_returned_against_its_contract_is_not_sent(serve, monkeypatch, logged, log_text):
    monkeypatch.setitem(sys.modules, "accounts", SimpleNamespace(look=lambda text: "hunter2"))
    extern = 'method {:extern "accounts", "look"} Look(s: string) returns (r: string) ensures |r| < 3'
    program = f"{extern} method {{:agent}} A(text: string) returns (r: string) {{ r := Look(text); }}"
    status, text = serve(program, None, log_text=log_text).raw(HI)
    assert status == 500 and "hunter2" not in text
    assert "|r| < 3" in logged() and ("hunter2" in logged()) == log_text


def test_a_banks_error_is_logged_and_left_out_of_the_notes(logged):
    def assess(call, trace):
        raise DataError("the experience bank /srv/private.db cannot be used")

    agent = unproved(TILL, Scripted(HELLO))
    agent.machine.assessor = assess
    answer = TestClient(create_app(agent)).post("/v1/chat/completions", json=HI).json()
    assert [note.endswith("could not be estimated") for note in answer["severa"]["notes"]] == [True]
    assert "/srv/private.db" in logged()


def test_bad_requests_are_refused_by_name_and_reach_no_model(serve):
    model = Scripted(HELLO)
    served = serve(TILL, model)
    looked = called("look_up", {"id": "7"}, "{}")
    for body, words in [
        (b"", "JSON"),
        (b"[]", "object"),
        (b"\xff\xfe", "UTF-8"),
        (b"[" * 100_000, "Nested more than 100"),
        (b'{"seed": 1e9999}', "exponent"),
        (b'{"messages": [], "messages": []}', "twice"),
        ({}, "`messages`"),
        ({"messages": "Hi"}, "`messages`"),
        ({"messages": [7]}, "messages[0]"),
        ({"messages": [{"role": "robot"}]}, "messages[0]"),
        ({"messages": [user("Hi"), looked[0], user("Well?")]}, "messages[1]: a tool call has no"),
        ({"messages": [user("Hi"), looked[1]]}, "messages[1]"),
        ({"messages": [user("Hi"), *called("wipe", {}, "ok")]}, "no tool `wipe`"),
        ({"messages": [user("Hi"), *called("refund", {"id": 7}, "ok")]}, "expected a string"),
        (HI | {"n": 2}, "`n`"),
        (HI | {"stream": "yes"}, "`stream`"),
        (HI | {"temperature": float("nan")}, "`temperature`"),
        (HI | {"max_tokens": 0}, "`max_tokens`"),
        (HI | {"stop": [1]}, "`stop`"),
        (HI | {"logprobs": True}, "`logprobs`"),
        (HI | {"tools": [{"type": "function"}]}, "`tools[0]`"),
        (HI | {"tool_choice": {"function": {"name": "wipe"}}}, "`tool_choice`"),
        (HI | {"tools": [{"function": {"name": "wipe"}}], "tool_choice": "required"}, "does not know"),
        (HI | {"response_format": {"type": "json_object"}}, "`response_format`"),
    ]:
        status, message = refusal(served.raw(body))
        assert status == 400 and words in message, (body, message)
    assert refusal(served.raw(method="GET"))[0] == 405 and refusal(served.raw(path="/v1/responses"))[0] == 404
    assert not model.requests


def test_odd_but_ordinary_requests_are_read(serve):
    served = serve(TILL, lambda instructions, history: {"kind": "Say", "text": history[-1].outcome.text})
    nulls = dict.fromkeys(["n", "tools", "tool_choice", "stream", "stop", "temperature", "response_format"])
    body = json.dumps({"messages": [user([{"type": "text", "text": "é \ud83d"}])], "store": True, **nulls})
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    status, text = served.raw(b"\xef\xbb\xbf" + body.encode(), headers, path="/chat/completions")
    assert (status, json.loads(text)["choices"][0]["message"]["content"]) == (200, "é ?")


def test_the_size_limit_holds_for_declared_and_chunked_bodies(serve):
    served, body = serve(TILL, Scripted(HELLO), max_bytes=1000), json.dumps(HI).encode()
    assert served.raw(body.ljust(1000))[0] == served.raw(iter([body[:9], body[9:]]))[0] == 200
    assert refusal(served.raw(None, JSON | {"Content-Length": "1001"}))[0] == 413
    assert refusal(served.raw(iter([body, b" " * 1000])))[0] == 413


def test_what_a_web_page_could_send_is_refused(serve):
    served = serve(TILL, Scripted(HELLO))
    for foreign in ({"Host": "shop.example"}, {"Host": "localhost.example:80"}, {"Host": "["}, {"Origin": "null"}):
        assert refusal(served.raw(HI, JSON | foreign))[0] == 403
    for own in ({"Host": "LOCALHOST:1"}, {"Host": "[::1]:1"}, {"Origin": "http://localhost:3000"}):
        assert served.raw(HI, JSON | own)[0] == 200
    assert refusal(served.raw(HI, {"Content-Type": "text/plain"}))[0] == refusal(served.raw(HI, {}))[0] == 415


def test_the_key_guards_all_but_health(serve):
    served = serve(TILL, Scripted(HELLO), key="open-sesame")
    for given in ("", "Bearer", "Bearer open", "Basic open-sesame", "Bearer open-sesamé"):
        assert refusal(served.raw(HI, JSON | {"Authorization": given}))[0] == 401
    assert served.raw(method="GET", path="/v1/models")[0] == 401
    assert served.raw(method="GET", path="/health") == (200, '{"status": "ok"}')
    assert served.raw(HI, JSON | {"Authorization": "Bearer open-sesame", "Host": "proxy.example"})[0] == 200
    assert [model.id for model in served.client.models.list()] == ["Step"]


def test_what_could_never_work_is_refused_at_the_start():
    with pytest.raises(ModelError, match="--model Llm="):
        create_app(unproved(TILL, None))
    with pytest.raises(UsageError, match="not empty"):
        create_app(unproved(TILL, Scripted(HELLO)), key="")


def test_only_the_servers_own_errors_are_logged_by_default(serve, upstream, caplog):
    caplog.set_level(logging.WARNING, "severa.serve")
    served = serve(DESK, upstream.model)
    with pytest.raises(openai.BadRequestError):
        served.ask([user("Hi"), *called("unknown", {}, "ok")])
    upstream.shutdown()
    upstream.server_close()
    with pytest.raises(openai.InternalServerError):
        served.ask([user("Hi")])
    [record] = [record for record in caplog.records if record.name == "severa.serve"]
    assert record.levelno == logging.ERROR and json.loads(record.getMessage())["message"]


@pytest.mark.slow
@pytest.mark.parametrize("log_text", [False, True])
def test_each_request_is_one_line_of_the_log(serve, caplog, log_text):
    caplog.set_level(logging.INFO, "severa.serve")
    replies = ValueError("private"), {"kind": "private"}, {"kind": "refund", "id": "private\n\x1b[2J"}
    served = serve(TILL, Scripted(*replies), key="open-sesame", log_text=log_text)
    done = served.ask([user("private")], TILL_TOOLS)
    with pytest.raises(openai.BadRequestError):
        served.ask([user("Hi"), *called("private", {}, "ok")])
    lines = [record.getMessage() for record in caplog.records if record.name == "severa.serve"]
    decided, refused = map(json.loads, lines)
    assert (decided["id"], decided["tool"], decided["outcome"], decided["samples"]) == (done.id, "look_up", "repair", 3)
    assert decided["rejected"] == ["(the call raised ValueError)", "(wrong type)", "Read"]
    assert (refused["status"], refused["released"], refused["error"]) == (400, None, "invalid_messages")
    assert all(line.isprintable() and "sesame" not in line and ("private" in line) == log_text for line in lines)


@pytest.mark.parametrize(
    ("fields", "param", "complaint"),
    [
        ({"n": True}, "n", "must be an integer"),
        ({"seed": "7"}, "seed", "must be an integer"),
        ({"messages": None}, "messages", "must be an array of one message or more"),
        ({"max_completion_tokens": 0, "max_tokens": 5}, "max_completion_tokens", "must be 1 or more"),
        ({"stream_options": []}, "stream_options", "must be an object"),
        ({"stream_options": {"include_usage": 1}}, "include_usage", "must be true or false"),
        ({"tools": [{"function": {"name": "f", "description": 1}}]}, "description", "must be a string"),
        ({"tools": [{"type": "web"}, None]}, "tools[1]", 'must be {"type": "function", "function": {"name": ...}}'),
    ],
)
def test_a_wrong_field_is_named_in_openais_form(fields, param, complaint):
    with pytest.raises(ApiError) as raised:
        read_request(json.dumps(HI | fields).encode())
    error = {"message": f"`{param}` {complaint}", "type": "invalid_request_error", "param": param}
    assert (raised.value.status, raised.value.to_json()) == (400, {"error": error | {"code": "invalid_value"}})


def test_numbers_in_a_body_are_exact():
    start = b'{"messages": [{"role": "user", "content": "Hi"}], '
    with pytest.raises(ApiError, match="from 0 to 2"):
        read_request(start + b'"temperature": 2.00000000000000000001}')
    request = read_request(start + b'"seed": 1e30, "tools": [{"function": {"name": "f", "parameters": {"a": 0.1}}}]}')
    assert (request.seed, request.tools["f"].parameters) == (10**30, {"a": Fraction(1, 10)})
