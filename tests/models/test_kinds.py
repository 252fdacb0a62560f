"""A new kind of model takes one module, `echo.py` here, and one line in the registry."""

from pathlib import Path

import pytest

import severa
from severa.models import registry
from severa.models.cache import ReplyCache
from severa.models.chat import Message, Prompt
from severa.models.meter import ModelOptions
from severa.models.secrets import scrub
from tests.models.server import REFUND, TICKET, runner, samples

TOO_MUCH = '{"value": {"kind": "Refund", "cents": 999999}}'


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(registry.KINDS, "echo", "tests.models.echo:EchoKind")


@pytest.mark.slow
@pytest.mark.dafny
def test_an_agent_runs_with_a_new_kind_under_its_guard_and_its_meter(refund_bundle):
    agent = severa.load(refund_bundle, {"Llm": f"echo:{REFUND}"})
    assert agent(**TICKET).cents == 500
    assert agent.meter.calls == 1 and agent.meter.usage.output_tokens > 0
    assert severa.load(refund_bundle, {"Llm": f"echo:{TOO_MUCH}"}).run(**TICKET).trace.fallback_rate == 1


def test_a_new_kind_is_a_cached_chat():
    options = ModelOptions(cache=ReplyCache())
    chat = registry.open_chat("echo:Hi", Path(), options)
    assert [chat.complete(Prompt((Message("user", "?"),))).text for _ in range(2)] == ["Hi", "Hi"]
    assert (options.meter.calls, options.meter.cached) == (1, 1)


def test_a_router_can_name_a_new_kind(tmp_path):
    (tmp_path / "router.toml").write_text(f"models = ['echo:{TOO_MUCH}', 'echo:{REFUND}']")
    run = runner("refund", f"router:{tmp_path / 'router.toml'}")()
    assert [sample.route.to for sample in samples(run)] == [f"echo:{TOO_MUCH}", f"echo:{REFUND}"]


def test_the_key_of_a_new_kind_is_a_secret(monkeypatch):
    monkeypatch.setenv("ECHO_API_KEY", "0123456789abcdef")
    registry.open_chat("echo:Hi", Path(), ModelOptions())
    assert scrub("bad key 0123456789abcdef") == "bad key [hidden]"
    with pytest.raises(severa.ModelError, match="must not hold a key"):
        runner("refund", "echo:0123456789abcdef")


def test_the_help_lists_a_new_kind():
    with pytest.raises(severa.ModelError, match=r"`python:module:callable`, `router:FILE` or `echo:TEXT`$"):
        runner("refund", "ehco:Hi")


def test_only_a_name_of_one_language_model_counts_as_that():
    assert all(map(registry.is_language_model, ["echo:a", "openai:a", "anthropic:a", "hf:a"]))
    assert not any(map(registry.is_language_model, ["python:a:b", "router:a", "other:a", "openai", print, None]))
