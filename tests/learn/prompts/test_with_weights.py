"""With a real local model of random weights: adapters and playbooks carry each other."""

import json

import pytest

from severa.agents.bundle import read_bundle, write_bundle
from severa.api.training import train
from severa.models.prompting.playbooks import Playbook
from tests.learn.rl import tiny
from tests.support import assumed, program_of


@pytest.mark.slow
@pytest.mark.torch
def test_grpo_trains_on_the_advised_prompt_and_prompt_learning_keeps_the_adapters(tmp_path, monkeypatch):
    pytest.importorskip("trl", reason="training needs `tools/install --train`")
    from severa.models.local.engine import InferenceEngine

    prompts, encode = [], InferenceEngine.encode
    monkeypatch.setattr(
        InferenceEngine, "encode", lambda self, prompt, *rest: prompts.append(prompt) or encode(self, prompt, *rest)
    )
    model, data, recipe = tiny.save_model(tmp_path / "model"), tmp_path / "data.jsonl", tmp_path / "tiny.toml"
    data.write_text("".join(f"{json.dumps(row)}\n" for row in tiny.ROWS))
    recipe.write_text(tiny.RECIPE.format(model=model))
    playbooks = {tiny.SECOND: Playbook("Agree.")}
    given = {"weights": {}, "models": {}, "scores": {}, "files": {}, "playbooks": playbooks}
    write_bundle(tmp_path / "given", assumed(program_of(tiny.PROGRAM)), **given)

    tuned = read_bundle(train(tmp_path / "given", recipe, tmp_path / "tuned", data=data).path)
    assert tuned.adapters and tuned.playbooks == playbooks
    advised = {prompt.messages[0].text == "Agree." for prompt in prompts if prompt.messages[0].role == "system"}
    assert advised == {True} and {prompt.messages[0].role for prompt in prompts} == {"system", "user"}

    data.write_text("".join(f"{json.dumps(row | {'yes': False})}\n" for row in tiny.ROWS))
    small = ["steps=1", "batch.size=1", "budget.tokens=10", "validation.size=2", f"sites={tiny.FIRST}"]
    done = train(tmp_path / "tuned", "playbook", tmp_path / "both", data=data, overrides=small)
    both = read_bundle(done.path)
    assert done.tuned.metrics[1]["reflection/questions"] > 0 and any("coach" in p.messages[0].text for p in prompts)
    assert both.adapters.keys() == tuned.adapters.keys() and both.playbooks[tiny.SECOND] == playbooks[tiny.SECOND]
