import json
import sys
from types import ModuleType, SimpleNamespace

import pytest

from severa.agents.bundle import read_bundle, write_bundle
from severa.api.training import train
from tests.learn.prompts import tickets
from tests.support import ROOT


@pytest.fixture(scope="session")
def router(tmp_path_factory):
    """The program of the kept bundle, with no playbook, and its data."""
    folder, kept = tmp_path_factory.mktemp("router"), read_bundle(ROOT / "tests" / "agents" / "format_3")
    write_bundle(folder / "bundle", kept.proof, weights={}, models={}, scores={}, files={})
    (folder / "data.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in tickets.ROWS))
    return SimpleNamespace(bundle=folder / "bundle", data=folder / "data.jsonl")


@pytest.fixture
def standins(monkeypatch):
    """The module behind `python:standins:router` and `python:standins:reflector`, which a test may change."""
    module = ModuleType("standins")
    module.router, module.reflector = tickets.router, tickets.reflector
    monkeypatch.setitem(sys.modules, "standins", module)
    return module


@pytest.fixture(params=["playbook", "gepa"])
def method(request):
    return request.param


@pytest.fixture
def learn(router, standins, tmp_path):
    def run(method, *overrides, agent=router.bundle, out="out", **options):
        settings = ["reflection.model=python:standins:reflector", "batch.size=9", "rollouts.workers=1", *overrides]
        options = {"data": router.data, "models": {"Llm": "python:standins:router"}, **options}
        return train(agent, method, tmp_path / out, overrides=settings, **options)

    return run
