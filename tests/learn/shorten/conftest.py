import json
from types import SimpleNamespace

import pytest

from severa.api.training import tune
from severa.learn.recipes import read_recipe
from severa.progress import reporting
from severa.tasks.examples import read_examples, split
from tests.learn.rl import tiny
from tests.learn.shorten import thinker
from tests.support import program_of


@pytest.fixture(scope="session")
def adder(tmp_path_factory):
    """The tiny reasoner as a guarded agent, with its files and how to shorten it."""
    pytest.importorskip("trl", reason="training needs `tools/install --train`")
    folder, program = tmp_path_factory.mktemp("adder"), program_of(thinker.PROGRAM)
    model, data, recipe = thinker.save_model(folder / "model"), folder / "data.jsonl", folder / "recipe.toml"
    data.write_text("".join(f"{json.dumps(row)}\n" for row in thinker.ROWS))
    recipe.write_text(thinker.RECIPE)
    agent, parts = tiny.unproved(program, model), split(read_examples(data, program))

    def shorten(workspace, *overrides, progress=None):
        with reporting(progress):
            return tune(agent, read_recipe(recipe, overrides), parts, workspace)

    return SimpleNamespace(model=model, data=data, recipe=recipe, agent=agent, parts=parts, shorten=shorten)
