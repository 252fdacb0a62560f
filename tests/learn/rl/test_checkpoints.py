"""The state of a checkpoint of format 1, from a run of the tiny recipe that was stopped after step 2."""

import json
from pathlib import Path

import pytest

from severa.learn.policy.sites import plan_adapters
from severa.learn.recipes import read_recipe
from severa.learn.shorten.traces import TracedExample, describe_traces
from severa.learn.workspace import recipe_identity
from severa.models.prompting.playbooks import Bullet, Playbook
from severa.rollouts.datasets import ExampleDataset
from severa.tasks.examples import Example, Split
from tests.learn.rl import tiny
from tests.support import program_of

STORED = json.loads((Path(__file__).parent / "format_1" / "severa.json").read_text())


def test_a_recipe_has_the_identity_that_was_stored(tmp_path):
    (tmp_path / "tiny.toml").write_text(tiny.RECIPE.format(model="tiny"))
    identity = recipe_identity(read_recipe(tmp_path / "tiny.toml"), free_keys=())
    stored = {
        key: value for key, value in STORED["identity"].items() if key not in ("program", "data", "models", "seed")
    }
    assert stored.items() <= identity.items()
    assert identity.keys() - stored.keys() == {
        "steps",
        "output.checkpoint_every",
        "output.trackers",
        "update.batch_tokens",
        "update.activation_checkpointing",
        "rollouts.vllm_memory",
    }


def test_the_texts_whose_digests_a_checkpoint_stores_keep_their_form():
    """They are made by `repr`, so to rename one of these classes or fields would stop stored runs from resuming."""
    playbook = Playbook("Be brief.", (Bullet("calc-00001", "formulas", "Add."),), 1)
    assert repr(playbook) == (
        "Playbook(instructions='Be brief.', "
        "bullets=(Bullet(id='calc-00001', section='formulas', text='Add.', helpful=0, harmful=0),), issued=1)"
    )
    traced = TracedExample(Example({"n": 1}, {"m": 2}, 3), [("1 + 1", "2")])
    assert describe_traces([traced]) == (
        "[Shown(example=Example(inputs={'n': 1}, outputs={'m': 2}, line=3, extras={}), replies=[('1 + 1', '2')])]"
    )


@pytest.mark.slow
@pytest.mark.torch
def test_a_loop_takes_up_the_stored_state_whole(model, recipe_file):
    import torch

    from severa.learn.rl.loop import GrpoLoop
    from severa.learn.rl.tuning import open_policy

    recipe, agent = read_recipe(recipe_file), tiny.unproved(program_of(tiny.PROGRAM), model)
    policy = open_policy(plan_adapters(agent, recipe.lora), recipe, torch.device("cpu"), 0)
    loop = GrpoLoop(agent, ExampleDataset.of(agent, Split([], [], [])), policy, recipe, {}, 0)
    loop.restore(STORED)
    assert vars(loop.state) == STORED["course"]
    assert loop.monitor_states() == {"signal": STORED["signal"], "collapse": STORED["collapse"]}
