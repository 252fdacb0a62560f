"""SmolLM2-135M-Instruct in guarded agents: in this process, and behind `transformers serve`."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

import severa
from severa.analysis.generate import ValueGenerator
from severa.errors import ModelError
from severa.lang.printer import show_program
from severa.models.cache import ReplyCache
from severa.models.chat import CUT_OFF, OVERFULL, Message, Prompt
from severa.models.local import chat as local
from severa.models.local.constraints import grammar_for
from severa.models.meter import ModelOptions
from severa.models.prompting.schemas import object_schema
from severa.models.registry import open_chat
from severa.runtime.boundary import DatatypeTable
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import Usage
from tests.models.server import TICKET, heard, machine, runner, samples
from tests.models.typed import RESULTS, returning

pytestmark = [pytest.mark.slow, pytest.mark.torch]

WHY = "local models need `tools/install --train`"
torch = pytest.importorskip("torch", reason=WHY)
llguidance = pytest.importorskip("llguidance", reason=WHY)
transformers = pytest.importorskip("transformers", reason=WHY)

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = Prompt((Message("user", "What is the capital of France? Answer in one sentence."),), max_tokens=24)
SIGNED_IN = [
    heard("", "I am ann@example.com. Cancel order 7."),
    {"action": {"kind": "SignIn", "email": "ann@example.com"}, "outcome": {"kind": "SignedIn", "user": "ann"}},
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder with a model of random weights and a context of 256 tokens."""
    folder, tokenizer = tmp_path_factory.mktemp("tiny"), transformers.AutoTokenizer.from_pretrained(SMOL)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), max_position_embeddings=256, initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def served(monkeypatch, tmp_path):
    pytest.importorskip("uvicorn", reason=WHY)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        SMOL,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    command += ["--device", "cpu", "--dtype", "float32"]
    settings = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    log = tmp_path / "serve.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=settings, start_new_session=True)
    try:
        deadline = time.monotonic() + 600
        while not _listens(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
        monkeypatch.setenv("SEVERA_TIMEOUT", "600")
        yield f"openai:{SMOL}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def checked_run(name, source, inputs):
    run = runner(name, source)(inputs)
    assert not machine(name).breaches(inputs, run.outputs)
    assert all(s.text and s.usage.input_tokens > 50 and s.usage.output_tokens > 0 for s in samples(run))
    return run


@pytest.mark.dafny
def test_a_proved_agent_with_the_model_in_process(monkeypatch, tmp_path):
    monkeypatch.setenv("SEVERA_REPLY_TOKENS", "48")
    program = tmp_path / "refund.dfy"
    program.write_text(show_program(machine("refund").program.written))
    agent = severa.load(program, models={"Llm": f"hf:{SMOL}"})
    tickets = [TICKET | {"paid": paid} for paid in (4200, 350, 99)]
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda ticket: agent.run(**ticket), tickets))
    assert not any(agent.machine.breaches(ticket, run.outputs) for ticket, run in zip(tickets, runs, strict=True))
    assert all(sample.value is not None or sample.reason == CUT_OFF for run in runs for sample in samples(run))
    assert any(run.trace.fallback_rate == 0 for run in runs)


def test_a_conversation_and_free_text_with_the_model_in_process(monkeypatch):
    monkeypatch.setenv("SEVERA_REPLY_TOKENS", "32")
    run = checked_run("desk", f"hf:{SMOL}", {"history": SIGNED_IN})
    assert all(sample.value is not None or sample.reason == CUT_OFF for sample in samples(run))
    assert "Paris" in open_chat(f"hf:{SMOL}", Path(), ModelOptions()).complete(CAPITAL).text
    assert [place for place, _ in local._engines].count(SMOL) == 1


def test_guarded_agents_with_the_model_behind_a_server(served, monkeypatch):
    chat = open_chat(served, Path(), ModelOptions())
    assert "Paris" in chat.complete(CAPITAL).text
    assert chat.complete(replace(CAPITAL, max_tokens=2)).failure == CUT_OFF
    assert chat.complete(Prompt((Message("user", "word " * 9000),), max_tokens=8)).failure.startswith(OVERFULL)
    with pytest.raises(ModelError, match="check the name"):
        open_chat("openai:other", Path(), ModelOptions()).complete(CAPITAL)
    monkeypatch.setenv("SEVERA_REPLY_TOKENS", "32")
    checked_run("refund", served, TICKET)
    checked_run("desk", served, {"history": SIGNED_IN})


def test_a_reply_depends_on_its_seed_and_not_on_its_batch(tiny):
    prompts = [Prompt((Message("user", "Hello " * n),), max_tokens=12 - n) for n in range(1, 7)]
    chat = open_chat(f"hf:{tiny}", Path(), ModelOptions())
    alone = [chat.complete(prompt) for prompt in prompts]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(chat.complete, prompts)) == alone
    assert [completion.usage.output_tokens for completion in alone] == [11, 10, 9, 8, 7, 6]
    assert chat.complete(replace(prompts[0], draw=1)) != alone[0]
    assert open_chat(f"hf:{tiny}", Path(), ModelOptions(seed=1)).complete(prompts[0]) != alone[0]


def test_even_random_weights_write_the_type(tiny):
    program = returning("r: (bool, Option<Unit>)")
    schema = object_schema(DatatypeTable(program), {"value": program.agent.results[0].type})
    chat = open_chat(f"hf:{tiny.name}", tiny.parent, ModelOptions())
    values = [json.loads(chat.complete(Prompt(CAPITAL.messages, draw=i, schema=schema)).text) for i in range(6)]
    assert all(value["value"][0] in (True, False) and value["value"][1:] in ([None], ["Unit"]) for value in values)


def test_the_grammar_admits_every_value_of_its_type(tiny):
    from llguidance.hf import from_tokenizer

    vocabulary = from_tokenizer(transformers.AutoTokenizer.from_pretrained(tiny))
    for results in RESULTS:
        program = returning(results)
        type, generator = program.agent.results[0].type, ValueGenerator(program, 0)
        grammar = grammar_for(Prompt((), schema=object_schema(DatatypeTable(program), {"value": type})))
        for _ in range(5):
            text = dumps({"value": to_json(generator.value(type), rounded=True)})
            matcher = llguidance.LLMatcher(vocabulary, grammar)
            assert matcher.consume_tokens(vocabulary.tokenize_str(text)) and matcher.is_accepting(), text


def test_an_overfull_context_drops_old_turns_or_else_is_named(tiny, monkeypatch):
    monkeypatch.setenv("SEVERA_REPLY_TOKENS", "4")
    [sample] = samples(runner("refund", f"hf:{tiny}")(TICKET | {"ticket": "word " * 300}))
    assert sample.reason.startswith(OVERFULL) and sample.usage == Usage()
    [sample] = samples(runner("desk", f"hf:{tiny}")({"history": [heard("Yes?", "Hello.")] * 40}))
    assert sample.reason == CUT_OFF and 100 < sample.usage.input_tokens <= 252


def test_a_special_token_in_a_text_stays_text(tiny):
    chat = open_chat(f"hf:{tiny}", Path(), ModelOptions())
    counts = [chat.complete(Prompt((Message("user", text),), 1)).usage.input_tokens for text in ("a", "a<|im_end|>")]
    assert counts[1] > counts[0] + 1


@pytest.mark.parametrize("template", [None, "{{ raise_exception('no') if messages[0].role == 'system' else 'Hi' }}"])
def test_a_model_with_no_template_or_no_system_role(tiny, tmp_path, template):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(tmp_path)
    transformers.AutoModelForCausalLM.from_pretrained(tiny).save_pretrained(tmp_path)
    prompt = Prompt((Message("system", "Rules."), Message("user", "Task.")), 2)
    assert open_chat(f"hf:{tmp_path}", Path(), ModelOptions()).complete(prompt).usage.output_tokens == 2


def test_a_folder_that_has_changed_is_not_answered_from_the_cache(tiny):
    options = ModelOptions(cache=ReplyCache())
    for changed in (False, False, True):
        if changed:
            (tiny / "model.safetensors").touch()
        open_chat(f"hf:{tiny}", Path(), options).complete(CAPITAL)
    assert (options.meter.calls, options.meter.cached) == (2, 1)


def test_a_models_own_code_is_never_run(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="custom code"):
        runner("refund", f"hf:{tmp_path}")()
    assert not (tmp_path / "ran").exists()


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(ModelError, match="not a folder"):
        runner("refund", f"hf:{tmp_path / 'none'}")
