"""What a call needs travels on its request, and what it produced on its reply."""

import asyncio
from dataclasses import replace

import pytest

import severa
from severa.models.cache import ReplyCache
from severa.models.callables import CallableChat
from severa.models.chat import Completion, Message, Prompt
from severa.models.prompting.framing import Framing, with_framing
from severa.models.prompting.language import LanguageModel
from severa.models.prompting.playbooks import Playbook, with_playbooks
from severa.models.registry import open_models
from severa.models.wrapper import wrap_models
from severa.runtime.trace import GuardCounts
from tests.models.server import REFUND, TICKET, machine, runner, samples


class Recording:
    """A chat that gives its completions in order, and keeps its prompts."""

    def __init__(self, *completions):
        self.completions = iter(completions)
        self.prompts = []

    def complete(self, prompt):
        self.prompts.append(prompt)
        return next(self.completions)


def framed(model, request):
    return model.sample(with_framing(request, Framing(system="Be brief.", max_tokens=7)))


def test_a_framing_passes_through_other_wrappers():
    chat = Recording(Completion(REFUND))
    playbooks = {site: Playbook("Be fair.") for site in machine("refund").sites()}
    models = wrap_models(with_playbooks({"Llm": LanguageModel(chat)}, playbooks), framed)
    machine("refund").run(TICKET, models)
    [prompt] = chat.prompts
    system = prompt.messages[0].text
    assert system.startswith("Be brief.") and system.endswith("Be fair.") and prompt.max_tokens == 7


def test_an_agent_within_a_callable_inherits_the_framing_but_not_the_advice():
    chat = Recording(Completion(REFUND), Completion(REFUND))
    inner = runner("refund", LanguageModel(chat))
    outer = open_models(machine("refund").program, {"Llm": lambda *args: inner().output}, None)
    playbooks = {site: Playbook("Be fair.") for site in machine("refund").sites()}
    machine("refund").run(TICKET, wrap_models(with_playbooks(outer, playbooks), framed))
    inner()
    within, afterwards = (prompt.messages[0].text for prompt in chat.prompts)
    assert within.startswith("Be brief.") and "Be fair." not in within
    assert "Be brief." not in afterwards


@pytest.mark.slow
@pytest.mark.dafny
def test_an_async_chat_that_is_asked_without_a_request_runs_on_the_callers_loop(refund_bundle):
    loops = []

    async def reflector(prompt):
        loops.append(asyncio.get_running_loop())
        return '{"reflection": "None.", "confidence": "90%"}'

    def assess(call, trace):
        CallableChat(reflector).complete(Prompt((Message("user", "?"),)))

    async def main():
        agent = severa.load(refund_bundle, {"Llm": lambda *args: {"kind": "Refund", "cents": 7}})
        agent.machine.assessor = assess
        await agent.arun(**TICKET)
        return asyncio.get_running_loop()

    loop = asyncio.run(main())
    assert loops == [loop]


def test_tokens_reach_every_sample_and_no_output():
    chat = Recording(Completion("nonsense", tokens=[1]), Completion(REFUND, tokens=[2]))
    run = runner("refund", LanguageModel(chat))()
    assert [sample.tokens for sample in samples(run)] == [[1], [2]]
    for sample in samples(run):
        assert "tokens" not in sample.to_json()
        assert sample == replace(sample, tokens=None) and repr(sample) == repr(replace(sample, tokens=None))


def test_tokens_are_not_cached():
    cache = ReplyCache()
    cache.put("0" * 64, Completion("Hi", tokens=object()))
    assert "tokens" not in cache._store.read("0" * 64)
    assert cache.get("0" * 64).text == "Hi"


def test_guard_counts_add_up_over_runs():
    run = runner("refund", LanguageModel(Recording(Completion(REFUND), Completion("?"), Completion(REFUND))))
    total = sum((GuardCounts.of(run().trace.calls) for _ in range(2)), GuardCounts())
    assert total == GuardCounts(calls=2, asked=2, first_tries=1, fallbacks=0)
    assert (total.first_try_rate, total.fallback_rate) == (0.5, 0)
