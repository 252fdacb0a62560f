"""Sharing prefixes must change no logit."""

import random

import pytest

from severa.models.chat import Message, Prompt
from severa.models.local.prefixes import Tree, batches
from tests.learn.rl import tiny

torch = pytest.importorskip("torch", reason="local models need `tools/install --train`")


def related(chance, count, longest):
    """Sequences that branch off each other, repeat each other, and end inside each other."""
    found = [[1]]
    for _ in range(count):
        stem = chance.choice(found)
        found.append(stem[: chance.randint(1, len(stem))] + chance.choices(range(4), k=chance.randint(0, longest)))
    return found


@pytest.mark.parametrize(
    ("architecture", "settings", "reader"),
    [("llama", {}, "TreeReader"), ("qwen3", {}, "TreeReader"), ("mistral", {"sliding_window": 9}, "PaddedReader")],
)
def test_a_reader_agrees_with_the_plain_model(tmp_path, monkeypatch, architecture, settings, reader):
    from transformers import AutoModelForCausalLM

    from severa.models.local.engine import Engine

    monkeypatch.setattr("severa.models.local.readers._CROWDED", 0)
    folder, chance = tiny.save_model(tmp_path, architecture, **settings), random.Random(0)
    reading, plain = Engine(str(folder), torch.device("cpu")).reader(None), AutoModelForCausalLM.from_pretrained(folder)
    assert type(reading).__name__ == reader

    def agrees(answer, sequences):
        expected = torch.stack([plain(torch.tensor([tokens])).logits[0, -1] for tokens in sequences])
        torch.testing.assert_close(answer[0][answer[1]], expected, atol=1e-4, rtol=1e-4)

    pool = related(chance, 14, 150)
    with torch.no_grad():
        for _ in range(3):  # later rounds meet what earlier ones left
            sequences = chance.choices(pool, k=8)
            agrees(reading.start(sequences), sequences)
            for _ in range(3):
                going = sorted(chance.sample(range(len(sequences)), len(sequences) // 2))
                tails = [chance.choices(range(4), k=chance.randint(1, 1 + reading.takes_several)) for _ in going]
                sequences = [sequences[place] + tail for place, tail in zip(going, tails, strict=True)]
                agrees(reading.extend(going, tails), sequences)
            pool += sequences
        places = [[0, len(tokens) - 1] for tokens in pool]
        agrees(reading.score(pool, places), [part for tokens in pool for part in (tokens[:1], tokens)])


def test_long_replies_attend_along_their_own_paths(model, monkeypatch):
    from severa.models.local import readers
    from severa.models.local.engine import Engine

    engine, chance, used = Engine(str(model)), random.Random(0), []
    paths = readers._Paths.attend
    monkeypatch.setattr(readers._Paths, "attend", lambda *parts: used.append(True) or paths(*parts))
    sequences = [[1, 2, *chance.choices(range(200), k=chance.randint(10, 20))] for _ in range(24)]
    tails = [chance.choices(range(200), k=chance.randint(1, 2)) for _ in sequences]
    with torch.no_grad():
        (reading := engine.reader(None)).start(sequences)
        logits, places = reading.extend(range(len(tails)), tails)
        plain = [engine.model(torch.tensor([a + b])).logits[0, -1] for a, b in zip(sequences, tails, strict=True)]
    assert used
    torch.testing.assert_close(logits[places], torch.stack(plain), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_keeps_to_its_size(seed):
    sequences = related(random.Random(seed), 30, 12)
    found = batches(sequences, 25)
    assert sorted(position for batch in found for position in batch) == list(range(len(sequences)))
    for batch in found:
        tree = Tree()
        for position in batch:
            tree.add(sequences[position])
        assert len(tree) <= max(25, len(sequences[batch[0]]))


def test_a_conversation_reads_only_what_is_new(model):
    from severa.models.local.engine import Engine

    engine, read = Engine(str(model)), []
    engine.model.register_forward_pre_hook(lambda module, args: read.append(args[0].numel()))
    opening = (Message("system", "Rules. " * 50), Message("user", "Hello."))
    engine.write([engine.row(Prompt(opening, 1), seed) for seed in range(8)])
    engine.write([later := engine.row(Prompt((*opening, Message("assistant", "Yes?"), Message("user", "Bye.")), 1), 0)])
    assert sum(read) == len(later.prompt)


def test_a_temperature_of_zero_is_greedy(model):
    from severa.models.local.engine import Engine

    engine = Engine(str(model))
    rows = [engine.row(Prompt((Message("user", "Hi"),), 6, sampling={"temperature": 0}), seed) for seed in range(4)]
    engine.write(rows)
    assert len({tuple(row.written) for row in rows}) == 1
