"""`synthesize --recipe`, and a search that is scored by episodes."""

import json

import pytest

import severa
from tests.support import ROOT

pytestmark = pytest.mark.slow

SPEC = """
method {:model "llm"} Llm(question: string) returns (yes: bool)
/** Answer. */
method {:agent} Judge(question: string) returns (yes: bool)
  ensures {:error "say yes to a long question"} |question| > 3 ==> yes
"""
DESK = """
from severa.tasks.environments.interface import Task, ToolReply

class Desk:
    name = "desk"
    def tasks(self, split):
        return [Task(f"{split} {n}") for n in range({"train": 1, "validation": 2, "test": 3}[split])]
    def start(self, task):
        return Visit()

class Visit:
    def call(self, call):
        return ToolReply("ok")
    def customer(self):
        return self
    def reply(self, said):
        return None if said else "Hello"
    def score(self, said):
        return float("Welcome" in said)
"""


@pytest.mark.dafny
@pytest.mark.torch
def test_the_search_tunes_what_it_proves(tmp_path, judge, recipe_file):
    (spec := tmp_path / "spec.dfy").write_text(SPEC)
    done = severa.synthesize(spec, tmp_path / "out", data=judge.data, recipe=recipe_file)
    tuned = done.chosen.tuned
    assert tuned.updates > 0 and "test" not in tuned.after
    assert done.scores["test"].violations == 0
    assert severa.load(done).bundle.adapters.keys() == tuned.adapters.keys()
    assert len(json.loads((done.path / "history.json").read_text())["training"]) == 1
    assert "tuned:" in str(done)


@pytest.mark.torch
def test_a_recipe_with_nothing_to_train_on_is_refused_before_any_proof(tmp_path, recipe_file):
    (spec := tmp_path / "spec.dfy").write_text(SPEC)
    with pytest.raises(severa.UsageError, match="nothing to train on"):
        severa.synthesize(spec, tmp_path / "out", recipe=recipe_file)


@pytest.mark.dafny
def test_an_agent_with_an_environment_is_scored_by_episodes(tmp_path):
    text = (ROOT / "programs" / "desk" / "agent.dfy").read_text()
    (tmp_path / "mine.dfy").write_text(text.replace("{:agent}", '{:agent} {:environment "python:my_desk:Desk"}'))
    (tmp_path / "my_desk.py").write_text(DESK)
    models = {"Llm": lambda instructions, history: {"kind": "Say", "text": "Welcome"}}
    done = severa.synthesize(tmp_path / "mine.dfy", tmp_path / "out", models=models)
    assert {part: (found.examples, found.score) for part, found in done.scores.items()} == {
        "validation": (2, 1),
        "test": (3, 1),
    }
    assert (done.path / "my_desk.py").is_file()
