import json
from types import SimpleNamespace

import pytest

from severa.agents.bundle import write_bundle
from severa.api.training import train
from severa.proof.prover import prove
from tests.learn.rl import tiny
from tests.support import program_of


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    pytest.importorskip("trl", reason="training needs `tools/install --train`")
    return tiny.save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def recipe_file(tmp_path_factory, model):
    path = tmp_path_factory.mktemp("recipe") / "tiny.toml"
    path.write_text(tiny.RECIPE.format(model=model))
    return path


@pytest.fixture(scope="session")
def judge(tmp_path_factory, recipe_file):
    """A proved bundle, its data, and how to train it."""
    folder, program = tmp_path_factory.mktemp("judge"), program_of(tiny.PROGRAM)
    bundle, data = folder / "bundle", folder / "data.jsonl"
    write_bundle(bundle, prove(program).proof, weights={}, models={}, scores={}, files={})
    data.write_text("".join(f"{json.dumps(row)}\n" for row in tiny.ROWS))
    return SimpleNamespace(
        bundle=bundle,
        data=data,
        arguments=["-m", "severa", "train", bundle, "--recipe", recipe_file, "--data", data, "--json"],
        train=lambda out, *overrides, agent=bundle, **options: train(
            agent, recipe_file, out, overrides=overrides, **{"data": data, **options}
        ),
    )


@pytest.fixture(scope="session")
def trained(tmp_path_factory, judge):
    return judge.train(tmp_path_factory.mktemp("trained") / "out")
