"""Sharing prefixes must change no logit."""

import platform
import random

import pytest

from severa.models.chat import Message, Prompt
from severa.models.local.prefix_tree import PrefixTree, tree_batches
from severa.precision import fastest_type
from tests.learn.rl import tiny

pytestmark = [pytest.mark.slow, pytest.mark.torch]

torch = pytest.importorskip("torch", reason="local models need `tools/install --train`")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("model"))


def related(rng, count, longest):
    """Sequences that branch off each other, repeat each other, and end inside each other."""
    found = [[1]]
    for _ in range(count):
        stem = rng.choice(found)
        found.append(stem[: rng.randint(1, len(stem))] + rng.choices(range(4), k=rng.randint(0, longest)))
    return found


@pytest.mark.parametrize(
    ("architecture", "settings", "kind"),
    [("llama", {}, "TreeForward"), ("qwen3", {}, "TreeForward"), ("mistral", {"sliding_window": 9}, "PaddedForward")],
)
def test_a_forward_pass_agrees_with_the_plain_model(tmp_path, monkeypatch, architecture, settings, kind):
    from transformers import AutoModelForCausalLM

    from severa.models.local.engine import InferenceEngine

    monkeypatch.setattr("severa.models.local.forward._EVICTION_NODES", 0)
    folder, rng = tiny.save_model(tmp_path, architecture, **settings), random.Random(0)
    forward_pass, plain = (
        InferenceEngine(str(folder), torch.device("cpu")).forward_pass(None),
        AutoModelForCausalLM.from_pretrained(folder),
    )
    assert type(forward_pass).__name__ == kind

    def agrees(answer, sequences):
        expected = torch.stack([plain(torch.tensor([tokens])).logits[0, -1] for tokens in sequences])
        torch.testing.assert_close(answer[0][answer[1]], expected, atol=1e-4, rtol=1e-4)

    pool = related(rng, 14, 150)
    with torch.no_grad():
        for _ in range(3):  # later rounds meet what earlier ones left
            sequences = rng.choices(pool, k=8)
            agrees(forward_pass.prefill(sequences), sequences)
            for _ in range(3):
                active = sorted(rng.sample(range(len(sequences)), len(sequences) // 2))
                tails = [rng.choices(range(4), k=rng.randint(1, 1 + forward_pass.multi_token)) for _ in active]
                sequences = [sequences[place] + tail for place, tail in zip(active, tails, strict=True)]
                agrees(forward_pass.extend(active, tails), sequences)
            pool += sequences
        places = [[0, len(tokens) - 1] for tokens in pool]
        agrees(forward_pass.score(pool, places), [part for tokens in pool for part in (tokens[:1], tokens)])


def test_long_replies_attend_along_their_own_paths(model, monkeypatch):
    from severa.models.local import forward
    from severa.models.local.engine import InferenceEngine

    engine, rng, used = InferenceEngine(str(model)), random.Random(0), []
    paths = forward._GatheredAttention.attend
    monkeypatch.setattr(forward._GatheredAttention, "attend", lambda *parts: used.append(True) or paths(*parts))
    sequences = [[1, 2, *rng.choices(range(200), k=rng.randint(10, 20))] for _ in range(24)]
    tails = [rng.choices(range(200), k=rng.randint(1, 2)) for _ in sequences]
    with torch.no_grad():
        (forward_pass := engine.forward_pass(None)).prefill(sequences)
        logits, places = forward_pass.extend(range(len(tails)), tails)
        plain = [engine.model(torch.tensor([a + b])).logits[0, -1] for a, b in zip(sequences, tails, strict=True)]
    assert used
    torch.testing.assert_close(logits[places], torch.stack(plain), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_keeps_to_its_size(seed):
    sequences = related(random.Random(seed), 30, 12)
    found = tree_batches(sequences, 25)
    assert sorted(position for batch in found for position in batch) == list(range(len(sequences)))
    for batch in found:
        tree = PrefixTree()
        for position in batch:
            tree.add(sequences[position])
        assert len(tree) <= max(25, len(sequences[batch[0]]))


def test_a_conversation_reads_only_what_is_new(model):
    from severa.models.local.engine import InferenceEngine

    engine, read = InferenceEngine(str(model)), []
    engine.model.register_forward_pre_hook(lambda module, args: read.append(args[0].numel()))
    opening = (Message("system", "Rules. " * 50), Message("user", "Hello."))
    engine.generate([engine.encode(Prompt(opening, 1), seed) for seed in range(8)])
    engine.generate(
        [later := engine.encode(Prompt((*opening, Message("assistant", "Yes?"), Message("user", "Bye.")), 1), 0)]
    )
    assert sum(read) == len(later.prompt)


def test_a_temperature_of_zero_is_greedy(model):
    from severa.models.local.engine import InferenceEngine

    engine = InferenceEngine(str(model))
    rows = [engine.encode(Prompt((Message("user", "Hi"),), 6, sampling={"temperature": 0}), seed) for seed in range(4)]
    engine.generate(rows)
    assert len({tuple(row.written) for row in rows}) == 1


def test_only_the_named_adapter_is_active_and_all_stay_trainable(model):
    """The engine sets a private attribute of peft's layers, so this must fail if peft renames it."""
    from peft import LoraConfig
    from peft.tuners.tuners_utils import BaseTunerLayer

    from severa.models.local.engine import InferenceEngine

    engine = InferenceEngine(str(model))
    for name in ("one", "two"):
        engine.add_adapter(name, LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False))
    weights = [weight.requires_grad_() for name, weight in engine.model.named_parameters() if "lora_" in name]
    layers = [layer for layer in engine.model.modules() if isinstance(layer, BaseTunerLayer)]
    outputs = set()
    for adapter in ("two", None, "one"):
        logits = engine.forward_pass(adapter).score([[1, 2, 3]], [[2]]).distinct
        outputs.add(tuple(logits[0].tolist()))
        assert {tuple(layer.active_adapters) for layer in layers} == {(adapter,) if adapter else ()}
    assert len(outputs) == 3
    assert weights and all(weight.requires_grad for weight in weights)


@pytest.mark.parametrize("instructions", ["avx512_bf16", "amx_tile", "avx2"])
def test_a_cpu_computes_in_bf16_only_if_it_has_instructions_for_that(monkeypatch, instructions):
    if platform.machine() == "x86_64":
        assert instructions in torch.cpu.get_capabilities()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {instructions: True})
    assert fastest_type(torch.device("cpu")) == (torch.float32 if instructions == "avx2" else torch.bfloat16)
