"""The builder that asks a model."""

import json

import pytest

from severa.errors import ModelError
from severa.learn.prune_traces.model_builder import ModelGraphBuilder
from severa.learn.prune_traces.pruning import prune
from severa.models.chat import Completion

TEXT = "Uno es uno. Dos son dos. Espera, repaso. Sigue igual. La respuesta es tres."


class Replies:
    """Gives its replies in order, then the last for ever."""

    def __init__(self, *replies):
        self.replies, self.prompts = replies, []

    def complete(self, prompt):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(prompt)
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, Completion) else Completion(reply)


def said(kind, decision, *nodes):
    return json.dumps({"type": kind, "decision": decision, "nodes": nodes, "summary": "a note"})


def test_a_model_finds_reviews_in_any_language():
    replies = [said("progress", "insert", 1), said("review", "insert", 2), said("review", "merge", 3)]
    pruned = prune(TEXT, builder=ModelGraphBuilder(Replies(*replies, f"```json\n{said('progress', 'insert', 2)}\n```")))
    assert pruned.text == "Uno es uno. Dos son dos. La respuesta es tres."
    assert list(pruned.graph.edges) == [(1, 2), (2, 3), (2, "final answer")]


@pytest.mark.parametrize(
    "reply",
    [
        "I cannot.",
        said("review", "insert", 99),
        said("review", "insert", None),
        said("review", "merge", 1),
        said("aside", "insert", 1),
        Completion(said("review", "insert", 1), failure="timed out"),
        OSError("no route"),
    ],
)
def test_a_failing_model_deletes_nothing(reply):
    pruned = prune(TEXT, builder=ModelGraphBuilder(Replies(reply)))
    assert pruned.text == TEXT
    assert pruned.failure or pruned.graph.graph["unplaced"] == 4


def test_a_cycle_is_refused_and_the_model_is_told():
    chat = Replies(*[said("review", "insert", 2)] * 3, said("progress", "insert"))
    assert prune(TEXT, builder=ModelGraphBuilder(chat)).text == TEXT
    assert "cycle" in chat.prompts[1].messages[-1].text


def test_a_model_that_keeps_failing_is_given_up():
    chat = Replies(said("review", "insert", 1), "no")
    pruned = prune(text := "Paso. " * 100, builder=ModelGraphBuilder(chat))
    assert (pruned.text, len(chat.prompts)) == (text, 16)
    assert "5 steps in a row" in pruned.failure


def test_a_misconfigured_model_is_an_error():
    with pytest.raises(ModelError):
        prune(TEXT, builder=ModelGraphBuilder(Replies(ModelError("bad key"))))


def test_prompts_do_not_grow_with_the_trace():
    chat = Replies(said("progress", "insert"))
    prune("Paso. " * 600, builder=ModelGraphBuilder(chat))
    sizes = [len(prompt.messages[-1].text) for prompt in chat.prompts]
    assert len(sizes) == 599
    assert max(sizes) < 1.2 * sizes[50]


@pytest.mark.slow
@pytest.mark.torch
def test_a_real_model_is_held_to_the_schema_and_counts_tokens(command, tmp_path):
    pytest.importorskip("torch")
    from tests.learn.rl.tiny import save_model

    folder = save_model(tmp_path / "tiny", max_position_embeddings=4096)
    done = command([{"thinking": "Uno. So dos."}], "--model", f"hf:{folder}", "--tokenizer", folder, "--json")
    [trace] = json.loads(done.stdout)["each"]
    assert json.loads(done.stdout)["model_calls"] >= 1
    assert (trace["failure"], trace["tokens_before"], trace["tokens_after"]) == ("", 12, 12)
