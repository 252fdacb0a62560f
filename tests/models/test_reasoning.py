"""A model may reason before it answers. The reasoning is counted and traced, and goes nowhere else."""

import json
import random

import pytest

from severa.evaluate.metrics import example_metrics
from severa.evaluate.summary import example_summary
from severa.models.cache import ReplyCache
from severa.models.chat import CUT_OFF, Completion, Message, Prompt, Tool
from severa.models.registry import open_models
from severa.rollouts.datasets import ExampleDataset
from severa.runtime.model import Reply
from severa.runtime.public import to_json
from severa.runtime.trace import Usage
from severa.tasks.examples import Example
from tests.learn.rl import tiny
from tests.models.server import REFUND, TICKET, Raw, Say, machine, only_openai, runner, samples

TOO_MUCH = '{"value": {"kind": "Refund", "cents": 99999}}'
SCHEMA = {"type": "object", "properties": {"value": {"type": "boolean"}}, "required": ["value"]}


def test_eval_counts_the_reasoning_of_every_try(server, tmp_path):
    server.replies = [Say(text, reasoning="m" * len(text), usage=(9, 40)) for text in (TOO_MUCH, REFUND)]
    models = open_models(machine("refund").program, {"Llm": server.model}, tmp_path)
    rollout = ExampleDataset().run(machine("refund"), models, Example(TICKET, {}, 1))
    assert [set(sample.reasoning) for sample in samples(rollout)] == [{"m"}, {"m"}]
    assert "mmm" not in json.dumps(server.requests[-1], default=str)
    found = example_metrics([rollout], None, [])
    assert (found["reasoning_tokens"], found["tokens"]["output"]) == (40, 80)
    assert "reasoning   40 of the tokens out" in example_summary(
        {**found, "agent": "A", "unguarded": False, "seconds": 1}
    )


@only_openai
@pytest.mark.parametrize(("written", "counted"), [(50, Usage(1, 50, 45)), (5, Usage(1, 50, 45))])
def test_a_servers_own_count_is_used_though_it_hides_the_text(server, written, counted):
    usage = {"prompt_tokens": 1, "completion_tokens": written, "completion_tokens_details": {"reasoning_tokens": 45}}
    server.replies = [Raw(200, json.dumps({"choices": [{"message": {"content": REFUND}}], "usage": usage}))]
    assert runner("refund", server.model)().trace.usage == counted


def test_a_reply_cut_off_mid_thought_is_all_reasoning(server):
    server.replies = [Say(f"<think>Perhaps {REFUND}", stop="cut")]
    [sample] = samples(runner("refund", server.model)())
    assert (sample.reason, sample.text, sample.usage) == (CUT_OFF, "", Usage(11, 7, 7))


@pytest.mark.parametrize(
    "answer",
    [f"<think>Not {TOO_MUCH}</think>{REFUND}", Reply(json.loads(REFUND)["value"], reasoning=f"Not {TOO_MUCH}")],
)
def test_a_callable_may_reason(answer):
    run = runner("refund", lambda *args: answer)()
    [sample] = samples(run)
    assert to_json(run.output)["cents"] == 500 and sample.reasoning == f"Not {TOO_MUCH}"
    assert 0 < sample.usage.reasoning_tokens <= sample.usage.output_tokens


def test_a_cache_entry_from_before_reasoning_still_opens(tmp_path):
    cache = ReplyCache(tmp_path)
    old = {"text": "a", "usage": {"input_tokens": 2, "output_tokens": 1}, "failure": "", "final": False, "call": None}
    cache._store.write("0" * 64, old)
    cache.put("1" * 64, new := Completion("a", Usage(2, 3, 2), reasoning="hm"))
    assert (cache.get("0" * 64), cache.get("1" * 64)) == (Completion("a", Usage(2, 1)), new)


@pytest.fixture(scope="module", params=["text", "added", "special"])
def engine(request, tmp_path_factory):
    """Of random weights. Its tags are plain text, or tokens of either kind."""
    transformers = pytest.importorskip("transformers", reason="local models need `tools/install --train`")
    from severa.models.local.engine import InferenceEngine

    folder = tiny.save_model(tmp_path_factory.mktemp("model"))
    tokenizer, model = (
        kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoModelForCausalLM)
    )
    if request.param != "text":
        tokenizer.add_tokens(["<think>", "</think>"], special_tokens=request.param == "special")
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    tokenizer.chat_template = "{{ messages[-1]['content'] }}{# <think> #}"
    for part in (tokenizer, model):
        part.save_pretrained(folder)
    return InferenceEngine(str(folder))


def follows(engine, sequence, tokens):
    from llguidance import LLMatcher

    matcher = LLMatcher(engine.vocabulary, sequence.grammar, log_level=0)
    return matcher.consume_tokens(tokens) and matcher.is_accepting()


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize("opened", [False, True])
def test_a_grammar_leaves_room_for_any_thought_and_still_binds_the_answer(engine, opened, monkeypatch):
    monkeypatch.setattr(engine.tokenizer, "chat_template", engine.tokenizer.chat_template + "<think>" * opened)
    rng, asked = random.Random(0), (Message("user", "?"),)
    for form, answer, wrong in [
        ({"schema": SCHEMA}, '{"value": true}', "1"),
        ({"tools": (Tool("f", SCHEMA),)}, "Hi", "{1"),
    ]:
        sequence = engine.encode(Prompt(asked, 99, **form), 0)
        for _ in range(20):
            thought = "".join(rng.choices(["a", " b", "\nc", "{", '"', "<", "</", "think", "é"], k=6)).strip()
            sequence.written, sequence.ended = engine.reasoning.encode(thought, answer, opened), True
            said = engine.completion(sequence)
            assert (said.reasoning, said.text) == (thought, answer) and follows(engine, sequence, sequence.written)
            assert said.usage.output_tokens - said.usage.reasoning_tokens == len(f"\n\n{answer}")
            assert not follows(engine, sequence, engine.reasoning.encode(thought, wrong, opened))
        assert follows(engine, sequence, engine.reasoning.encode("", answer, False)) != opened


@pytest.mark.slow
@pytest.mark.torch
def test_a_local_model_that_is_cut_off_mid_thought(engine, monkeypatch):
    monkeypatch.setattr(engine.tokenizer, "chat_template", "<think>")
    said = engine.complete((Prompt((Message("user", "?"),), 6, schema=SCHEMA), 0, None))
    assert (said.failure, said.text, said.usage.reasoning_tokens) == (CUT_OFF, "", 6) and said.reasoning


@pytest.mark.slow
@pytest.mark.torch
def test_reasoning_can_be_turned_off(engine, monkeypatch):
    monkeypatch.setenv("SEVERA_REASONING", "off")
    sequence = engine.encode(Prompt((Message("user", "?"),), 99, schema=SCHEMA), 0)
    assert not follows(engine, sequence, engine.reasoning.encode("hm", '{"value": true}', False))
