"""Both SDKs against a server that fails."""

import json
import logging
import socket
import traceback
from pathlib import Path

import pytest

from severa.errors import ModelError
from severa.models.cache import ReplyCache
from severa.models.chat import CUT_OFF, OVERFULL, REFUSED, Message, Prompt
from severa.models.meter import ModelOptions
from severa.models.providers import remote
from severa.models.registry import open_chat
from severa.models.secrets import basic_token
from severa.runtime.trace import Usage
from tests.models.server import DROP, HANG, KEY, REFUND, TRICKLE, Raw, Say, error, heard, runner, samples

HELLO = Prompt((Message("user", "Hello"),))


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(remote, "sleep", taken.append)
    return taken


def test_a_good_reply_is_accepted_and_counted(server):
    options = ModelOptions()
    run = runner("refund", server.model, options)()
    assert (run.output.cents, run.trace.first_try_rate, run.trace.usage) == (500, 1, Usage(11, 7))
    assert (samples(run)[0].text, options.meter.calls, options.meter.usage) == (REFUND, 1, Usage(11, 7))
    assert KEY in server.headers[0].get("X-Api-Key", server.headers[0]["Authorization"])


def test_missing_usage_is_estimated(server):
    server.replies = [Say(REFUND, usage=None)]
    usage = runner("refund", server.model)().trace.usage
    assert usage.input_tokens > 20 and usage.output_tokens == 11


def test_reasoning_is_left_out(server):
    server.replies = [Say('<think>{"value": "Escalate"}</think>\n' + REFUND, reasoning='"Escalate"')]
    assert [sample.text for sample in samples(runner("refund", server.model)())] == [REFUND]


def test_a_rate_limit_is_waited_out_for_as_long_as_the_server_asks(server, pauses):
    server.replies = [error(429, "slow down", retry_after="7"), error(429, "slower", retry_after_ms="250"), REFUND]
    assert runner("refund", server.model)().trace.first_try_rate == 1
    assert pauses == [7, 0.25]


@pytest.mark.parametrize(("wait", "requests"), [("86400", 1), ("Fri, 31 Dec 2100 23:59:59 GMT", 1), ("soon", 6)])
def test_a_rate_limit_that_does_not_lift_ends_the_sampling(server, pauses, wait, requests):
    server.replies = [error(429, "slow down", retry_after=wait)]
    [sample] = samples(runner("refund", server.model)())
    assert "rate limit" in sample.reason and len(server.requests) == requests


PASSING_FAULTS = [
    error(500, "oops"),
    error(529, "overloaded"),
    Raw(502, "<html>Bad gateway</html>"),
    Raw(200, '{"choices": [{"mess'),
    Raw(200, '{"choices": []}'),
    Raw(200, "[1]"),
    Raw(200, '{"error": {"code": 502, "message": "upstream"}}'),
    DROP,
]


@pytest.mark.slow
@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_costs_no_sample_and_a_lasting_one_ends_in_the_fallback(server, fault):
    server.replies = [fault, REFUND, fault]
    run = runner("refund", server.model)
    assert run().trace.first_try_rate == 1
    failed = run()
    assert failed.output.kind == "Escalate"
    assert [sample.reason.startswith("the server failed") for sample in samples(failed)] == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("fault", [HANG, TRICKLE], ids=["silent", "trickling"])
def test_a_hang_times_out(server, monkeypatch, fault):
    monkeypatch.setenv("SEVERA_TIMEOUT", "0.3")
    server.replies = [fault]
    run = runner("refund", server.model)()
    assert ["timed out after 0.3 s" in sample.reason for sample in samples(run)] == [True, True]
    assert run.output.kind == "Escalate"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (Say(REFUND, stop="cut"), CUT_OFF),
        (Say("No.", stop="refusal"), REFUSED),
        (error(400, "The prompt triggered the content management policy"), REFUSED),
        (error(400, "This model's maximum context length is 8192 tokens"), OVERFULL),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), OVERFULL),
        (error(400, "request (4476 tokens) exceeds the available context size (4096 tokens)"), OVERFULL),
    ],
)
def test_a_failure_that_would_recur_is_named_and_not_retried(server, reply, failure):
    server.replies = [reply]
    run = runner("refund", server.model)()
    [sample] = samples(run)
    assert sample.reason.startswith(failure) and run.output.kind == "Escalate" and len(server.requests) == 1


def test_bad_json_is_shown_to_the_model_with_the_reason(server):
    server.replies = ['{"value": {"kind": "Refund", "cents": 5', REFUND]
    assert runner("refund", server.model)().output.cents == 500
    said, objection = server.requests[1]["messages"][-2:]
    assert said == {"role": "assistant", "content": server.replies[0]} and "no valid JSON" in objection["content"]


def test_half_a_surrogate_pair_does_not_spoil_the_retry(server):
    server.replies = ["\ud83d", REFUND]
    assert runner("refund", server.model)().output.cents == 500


def test_an_overfull_context_loses_its_oldest_turns(server):
    server.replies = [lambda request: error(400, "prompt is too long") if len(request["messages"]) > 12 else "Hi."]
    run = runner("desk", server.model)({"history": [heard(f"question {i}", f"answer {i}") for i in range(30)]})
    sent = json.dumps(server.requests[-1])
    assert (run.output.text, run.trace.first_try_rate) == ("Hi.", 1)
    assert all(part in sent for part in ("support agent", "left out", "answer 29")) and "answer 20" not in sent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (error(401, "Incorrect API key provided"), "_API_KEY"),
        (error(403, "forbidden"), "_API_KEY"),
        (error(400, "API key not valid. Please pass a valid API key."), "_API_KEY"),
        (Raw(429, '{"error": {"message": "You exceeded your quota", "code": "insufficient_quota"}}'), "quota"),
        (error(404, "model: small"), "check the name"),
        (error(400, "small is not a valid model ID"), "check the name"),
        (Raw(405, "<html>Not allowed</html>"), "base URL"),
        (error(400, "no"), "plainest request"),
    ],
)
def test_a_misconfiguration_is_an_error_and_never_a_fallback(server, reply, message):
    server.replies = [reply]
    with pytest.raises(ModelError, match=message):
        runner("refund", server.model)()


def test_a_rejection_by_a_server_that_has_worked_is_a_failed_sample(server):
    server.replies = [REFUND, error(400, "no")]
    run = runner("refund", server.model)
    run()
    assert [sample.reason for sample in samples(run())] == ["the server rejected the request (HTTP 400: no)"]


def test_a_server_that_refuses_connections_is_an_error(server, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(server.url_name, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(ModelError, match="cannot be reached"):
            runner("refund", server.model)()


def test_a_server_of_the_users_own_needs_no_key(server, monkeypatch):
    monkeypatch.delenv(server.key_name)
    assert runner("refund", server.model)().output.cents == 500


def test_no_secret_reaches_an_error_a_trace_a_log_or_the_cache(server, monkeypatch, caplog):
    login = "ann:open-sesame-4711"
    secrets = [KEY, "open-sesame-4711", basic_token(login), "query-secret-99"]
    monkeypatch.setenv(server.url_name, server.url.replace("://", f"://{login}@"))
    monkeypatch.setenv("HF_ENDPOINT", f"{server.url}?token=query-secret-99")
    caplog.set_level(logging.DEBUG)
    echo = " ".join(secrets)
    server.replies = [*[error(500, echo)] * 3, echo, Say(calls=[("f", json.dumps({"a": echo}))]), error(401, echo)]
    cache = ReplyCache()
    run = runner("refund", server.model, ModelOptions(cache=cache))
    trace = json.dumps(run().trace.to_json())
    with pytest.raises(ModelError) as raised:
        run()
    entries = [file.read_text() for file in cache.folder.rglob("*") if file.is_file()]
    assert len(entries) == 2 and trace.count("[hidden]") == 12
    assert server.headers[0]["Authorization"] == f"Basic {basic_token(login)}"
    shown = " ".join([trace, caplog.text, *entries, *traceback.format_exception(raised.value)])
    assert caplog.text and not [secret for secret in secrets if secret in shown]


def test_a_placeholder_key_is_not_cut_out_of_a_reply(server, monkeypatch):
    monkeypatch.setenv(server.key_name, "anything")
    server.replies = ["Ask me anything."]
    assert open_chat(server.model, Path(), ModelOptions()).complete(HELLO).text == "Ask me anything."
