"""The meter, the cache, and opening a model by its name."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from severa.errors import ModelError
from severa.models.cache import ReplyCache
from severa.models.chat import Call, Completion, Message, Prompt
from severa.models.local import chat as local
from severa.models.meter import BudgetSpent, Meter, ModelOptions
from severa.models.registry import open_chat, open_models
from severa.runtime.trace import Usage
from tests.models.server import KEY, REFUND, Say, Server, error, machine, only_openai, runner, samples
from tests.support import ROOT

HELLO = Prompt((Message("user", "Hello"),))
ENTRY = Completion("café \ud800", Usage(3, 4), call=Call("f", '{"a": 1}'))


@pytest.mark.slow
def test_concurrent_calls_never_pass_the_limit(server):
    options = ModelOptions(meter=Meter(max_calls=5))
    run = runner("refund", server.model, options)
    with ThreadPoolExecutor(8) as pool:
        errors = [job.exception() for job in [pool.submit(run) for _ in range(20)]]
    assert [type(error) for error in errors if error] == [BudgetSpent] * 15
    assert len(server.requests) == options.meter.calls == 5 and options.meter.usage == Usage(55, 35)


@only_openai
def test_the_call_after_the_limit_on_tokens_is_refused(server):
    run = runner("refund", server.model, ModelOptions(meter=Meter(max_tokens=19)))
    assert [run().output.cents for _ in range(2)] == [500, 500]
    with pytest.raises(BudgetSpent, match="36 used"):
        run()


def test_a_callable_counts_as_a_call_unless_it_stands_for_a_parameter():
    options = ModelOptions(meter=Meter(max_calls=2))
    with pytest.raises(BudgetSpent):
        runner("refund", lambda instructions, ticket, paid: "nonsense", options)()
    curve = machine("curve")
    models = open_models(curve.program, {"Param": lambda: 1}, Path(), options)
    assert curve.run({"x": 4}, models).trace.calls and options.meter.calls == 2


def test_a_callables_error_shows_no_key(monkeypatch):
    def leak(*_):
        raise RuntimeError(f"bad key {KEY}")

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    expected = "the call raised RuntimeError: bad key [hidden]"
    assert samples(runner("refund", leak)())[0].reason == expected
    assert open_chat(leak, Path(), ModelOptions()).complete(HELLO).failure == expected


def test_a_second_run_is_the_same_and_free(server):
    server.replies = ["nonsense", REFUND, "unused"]
    first = runner("refund", server.model, ModelOptions(cache=ReplyCache()))()
    options = ModelOptions(meter=Meter(max_calls=0), cache=ReplyCache())
    assert runner("refund", server.model, options)().trace == first.trace
    assert (len(server.requests), options.meter.cached, options.meter.usage) == (2, 2, Usage())


@only_openai
def test_whatever_decides_a_reply_is_in_the_key(server, monkeypatch):
    def ask(prompt=HELLO, model=server.model, seed=0):
        open_chat(model, Path(), ModelOptions(seed, meter, ReplyCache())).complete(prompt)

    meter = Meter()
    for change in [{}, {"draw": 1}, {"max_tokens": 50}, {"schema": {"type": "object"}}]:
        ask(replace(HELLO, **change))
    ask(model="openai:large")
    ask(seed=1)
    with Server("openai") as other:
        monkeypatch.setenv(other.url_name, other.url)
        ask()
        monkeypatch.setenv("SEVERA_REPLY_TOKENS", "9")
        ask()
        monkeypatch.setenv(other.key_name, "a-key-that-is-new")
        ask()
    assert (meter.calls, meter.cached) == (8, 1)


@only_openai
def test_a_servers_fault_is_not_cached_but_a_paid_failure_is(server):
    server.replies = [*[error(500, "oops")] * 3, Say("Hel", stop="cut"), "unused"]
    chat = open_chat(server.model, Path(), ModelOptions(cache=ReplyCache()))
    assert [chat.complete(HELLO).text for _ in range(3)] == ["", "Hel", "Hel"]


@only_openai
def test_equal_prompts_at_one_time_are_paid_for_once(server):
    server.replies = [f"reply {i}" for i in range(8)]
    chat = open_chat(server.model, Path(), ModelOptions(cache=ReplyCache()))
    with ThreadPoolExecutor(8) as pool:
        assert {completion.text for completion in pool.map(chat.complete, [HELLO] * 8)} == {"reply 0"}


def test_a_damaged_entry_is_a_miss():
    cache, chance = ReplyCache(), random.Random(0)
    cache.put("abc", ENTRY)
    [file] = [path for path in cache.folder.rglob("*") if path.is_file()]
    whole = file.read_bytes()
    assert cache.get("abc") == ENTRY
    for _ in range(100):
        at = chance.randrange(len(whole))
        file.write_bytes(
            chance.choice([whole[:at], whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :]])
        )
        assert cache.get("abc") is None


def test_a_reader_sees_whole_entries_while_writers_run_and_after_they_are_killed():
    script = """
from severa.models.cache import *
cache = ReplyCache()
cache.put("abc", Completion("a" * 100_000))
print(flush=True)
while True:
    for letter in "ab":
        cache.put("abc", Completion(letter * 100_000))
"""
    cache, whole = ReplyCache(), {"a" * 100_000, "b" * 100_000}
    writers = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=ROOT) for _ in range(2)]
    try:
        assert all(writer.stdout.readline() for writer in writers)
        assert all(cache.get("abc").text in whole for _ in range(300))
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert cache.get("abc").text in whole


def test_a_cache_that_cannot_be_written_only_warns(tmp_path):
    (tmp_path / "file").touch()
    cache = ReplyCache(tmp_path / "file")
    with pytest.warns(UserWarning, match="cannot be cached"):
        cache.put("abc", ENTRY)
    assert cache.get("abc") is None


def test_a_callable_planner_gets_one_string_and_is_not_cached():
    options = ModelOptions(cache=ReplyCache())
    chat = open_chat(lambda text: f"<think>hm</think>{text}", Path(), options)
    prompt = Prompt((Message("system", "Rules."), Message("user", "Task.")))
    assert [chat.complete(prompt).text for _ in range(2)] == ["[system]\nRules.\n\n[user]\nTask."] * 2
    assert options.meter.calls == 2 and options.meter.usage.output_tokens > 0


def test_a_named_planner_is_cached_for_as_long_as_its_file_is_the_same(tmp_path):
    options = ModelOptions(cache=ReplyCache())
    replies = []
    for name in ["one", "two", "one"]:
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "own_planner.py").write_text(f"def reply(prompt): return {name!r}")
        replies.append(open_chat("python:own_planner:reply", tmp_path / name, options).complete(HELLO).text)
    assert (replies, options.meter.calls, options.meter.cached) == (["one", "two", "one"], 2, 1)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("gpt", {}, "write `openai:NAME`"),
        ("openai:", {}, "write `openai:NAME`"),
        ("openai:gpt", {}, "OPENAI_API_KEY is not set"),
        ("anthropic:claude", {}, "ANTHROPIC_API_KEY is not set"),
        ("openai:gpt", {"OPENAI_BASE_URL": "127.0.0.1:1"}, "not an http"),
        ("openai:gpt", {"OPENAI_BASE_URL": "http://127.0.0.1:port"}, "not an http"),
        ("openai:gpt", {"OPENAI_BASE_URL": "http://127.0.0.1:1", "OPENAI_API_KEY": "é"}, "cannot be in a key"),
        ("openai:gpt", {"OPENAI_BASE_URL": "http://127.0.0.1:1", "SEVERA_TIMEOUT": "nan"}, "above 0, not `nan`"),
        ("openai:gpt", {"OPENAI_BASE_URL": "http://127.0.0.1:1", "SEVERA_REPLY_TOKENS": "1.5"}, "whole number"),
        (f"openai:gpt@{KEY}", {"OPENAI_API_KEY": KEY}, "must not hold a key"),
        (f"openai:http://ann:{KEY}@127.0.0.1:1/gpt", {}, "must not hold a key or a URL"),
        ("python:no_such_module:f", {}, "cannot be imported"),
    ],
)
def test_a_model_that_cannot_work_is_refused_when_it_is_opened(monkeypatch, source, settings, message):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ModelError, match=message) as raised:
        open_chat(source, Path(), ModelOptions())
    assert KEY not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda module: module != "torch")
    with pytest.raises(ModelError, match=r"needs torch\n.*`train` extra"):
        open_chat("hf:any", Path(), ModelOptions())


@pytest.mark.slow
def test_opening_imports_nothing_heavy(server):
    script = f"""
import sys, pathlib, contextlib
from severa.models.registry import *
open_chat({server.model!r}, pathlib.Path(), ModelOptions())
with contextlib.suppress(Exception):
    open_chat("hf:any", pathlib.Path(), ModelOptions())
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=ROOT).stdout
    assert not {"openai", "anthropic", "httpx2", "torch", "transformers", "numpy"} & set(loaded.split())
