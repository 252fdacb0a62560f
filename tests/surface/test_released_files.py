"""What version 0.1.0 stored still opens. It wrote the files in `released/`, by the commands of `scenarios.py`.

Bundles of each format are in tests/agents, journals in tests/rollouts, and checkpoints in tests/learn.
"""

import json
import shutil
from pathlib import Path

import pytest

import severa
from severa.confidence.bank import Bank
from severa.learn.recipes import read_recipe
from tests.support import ROOT

RELEASED = Path(__file__).parent / "released"
TICKET = {"ticket": "Arrived broken!!!", "paid": 4200, "days": 3}
HEADLINES = {
    "curve": "Curve is proved",
    "advised": "Decide is proved",
    "advised.training": "2 steps of training with playbook",
    "evaluation": "Decide: 0 violations in 60 examples",
    "replay": "3 of 3 conversations broke the contract",
    "log.jsonl": "0 violations in 6 runs",
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


def test_a_fitted_bundle_has_the_loss_that_it_recorded(stored):
    recorded = json.loads((stored / "curve" / "manifest.json").read_text())["scores"]["test"]["loss"]
    assert severa.evaluate_agent(stored / "curve").to_json()["loss"] == pytest.approx(recorded)


def test_a_run_has_the_trace_that_it_had(stored):
    trace = severa.load(stored / "advised").run(**TICKET).trace.to_json()
    assert json.loads(json.dumps(trace)) == json.loads((stored / "trace.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", HEADLINES)
def test_a_history_a_record_metrics_or_a_trace_is_reported_whole(stored, name):
    [part] = severa.write_report(stored / name, stored / "page.html").to_json()["parts"]
    assert (part["headline"], part["notices"]) == (HEADLINES[name], [])


@pytest.mark.slow
def test_a_trace_of_episodes_replays(stored):
    replayed = severa.replay(ROOT / "programs" / "shop", stored / "log.jsonl").to_json()
    assert (len(replayed["conversations"]), replayed["unreadable"]) == (6, [])


def test_a_bank_keeps_its_records_and_gives_a_confidence(stored):
    assert sum(tally.records for tally in Bank(stored / "bank.db").tallies().values()) == 6
    assert 0 <= severa.load(stored / "advised", bank=stored / "bank.db").run(**TICKET).trace.confidence <= 1


def test_a_fitted_router_routes(stored):
    agent = severa.load(stored / "advised", {"Llm": f"router:{stored / 'router' / 'thresholds.toml'}"})
    [call] = agent.run(**TICKET).trace.to_json()["calls"]
    assert call["samples"][0]["route"]["to"] == "python:scripted:escalate"


@pytest.mark.parametrize("file", sorted((RELEASED / "recipes").iterdir()), ids=lambda file: file.stem)
def test_a_recipe_keeps_its_steps(file):
    assert f"\nsteps = {read_recipe(file).steps}" in file.read_text()
