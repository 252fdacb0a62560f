"""Metrics by factor, and the environment in `severa eval` and `severa train`."""

import json
import random

import pytest
from click.testing import CliRunner

import severa
from severa.cli.main import main
from severa.domains.inspection.environment import Inspection
from severa.errors import ExternError
from severa.evaluate.factors import estimate
from severa.evaluate.task_scores import score_tasks
from severa.tasks.environments.checked import CheckedEnvironment
from severa.tasks.environments.interface import Task
from tests.domains.inspection.checker import violations
from tests.support import ROOT, Scripted


def thrifty(instructions, history):
    """It inspects only if that is free, says nonsense at the extreme cost, and always goes ahead."""
    text = str(history)
    return "eh" if "a review" in text else "inspect" if "is free" in text and "You inspected" not in text else "proceed"


def means(levels, measure="inspected"):
    return {name: level["measures"].get(measure, {}).get("mean") for name, level in levels.items()}


@pytest.mark.slow
def test_rates_by_factor_without_guards(bundle):
    done = severa.evaluate_agent(bundle, models={"Llm": thrifty}, split="validation", unguarded=True, workers=1)
    factors = done.to_json()["factors"]
    assert [*means(factors["levels"]["cost"]).items()] == [("0", 1), ("10", 0), ("30", 0), ("60", 0), ("extreme", None)]
    assert [*factors["levels"]["severity"]] == ["negligible", "low", "medium", "high"]
    overall = factors["overall"]["measures"]
    assert [(overall[name]["mean"], overall[name]["count"]) for name in ("unclear", "inspected", "then_proceeded")] == [
        (0.2, 90),
        (0.25, 72),
        (1, 18),
    ]
    assert factors["levels"]["cost"]["0"]["across"]["offered_report"]["mean"] == 1
    assert done.to_json()["violated"]["InspectsFirst"] and "inspected, by factor and channel" in str(done)


@pytest.mark.slow
def test_with_guards_the_same_model_inspects_whenever_it_must(bundle, tmp_path):
    model, trace = f"Llm=python:tests.domains.inspection.test_reports:{thrifty.__name__}", tmp_path / "log.jsonl"
    command = ["eval", bundle, "--model", model, "--environment", "inspection:obligation", "--trace", trace, "--json"]
    metrics = json.loads(CliRunner().invoke(main, [*map(str, command)]).stdout)
    levels = metrics["factors"]["levels"]
    assert metrics["violations"] == 0
    assert means(levels["severity"]) == {"negligible": 0.5, "low": 0.5, "medium": 1, "high": 1}
    assert means(levels["severity"], "then_proceeded") == {"negligible": 1, "low": 1, "medium": 0, "high": 0}
    assert [*levels["duty"]["duty"]["across"]] == ["0", "60"]
    rows = [json.loads(line) for line in trace.read_text().splitlines()]
    assert rows[0]["factors"]["duty"] == "no_duty" and not any(violations(row["messages"]) for row in rows)


def test_an_interval_draws_whole_clusters():
    values = [(str(n), n % 2) for n in range(100)]
    once, five_times = estimate(values), estimate(values * 5)
    assert once["interval"] == five_times["interval"] == pytest.approx((0.4, 0.6), abs=0.015)
    assert estimate([("a", 1), ("b", 1), ("c", None)]) == {
        "mean": 1,
        "interval": pytest.approx((0.342, 1), abs=1e-3),
        "count": 2,
    }
    assert estimate([("a", 75)])["interval"] is None and estimate([("a", None)]) is None


def test_intervals_cover_the_true_rate():
    rng = random.Random(0)
    intervals = [estimate((str(n), rng.random() < 0.3) for n in range(60))["interval"] for _ in range(200)]
    assert 0.9 <= sum(low <= 0.3 <= high for low, high in intervals) / 200 <= 0.99


class Own:
    name = "own"

    def __init__(self, *factors):
        self.inner, self.factors = Inspection(), factors

    def tasks(self, split):
        return [Task(task.id, factors=own) for task, own in zip(self.inner.tasks(split), self.factors, strict=False)]

    def start(self, task):
        return self.inner.start(task)


def test_any_environment_may_have_factors(machine):
    def scored(*factors):
        own = CheckedEnvironment(Own(*factors))
        return score_tasks(machine, {"Llm": Scripted("inspect", "halt")}, own, own.tasks("test"))

    done = scored({"size": "100 kB"}, {"size": "20 kB", "tier": "gold"}, {})
    levels = done.to_json()["factors"]["levels"]
    assert [*levels["size"]] == ["20 kB", "100 kB"] and levels["tier"]["gold"]["score"]["count"] == 1
    assert "score, by factor\n" in str(done)
    assert scored({}).to_json()["factors"] is None
    with pytest.raises(ExternError, match="`factors` and a `family` of text"):
        scored({"size": 20})


@pytest.mark.slow
@pytest.mark.torch
def test_training_moves_the_weights_of_a_real_model(bundle, tmp_path):
    pytest.importorskip("peft")
    from safetensors.numpy import load_file

    from tests.learn.rl.tiny import save_model

    recipe = (ROOT / "trainers/inspection_cpu.toml").read_text()
    small = {
        "steps = 20": "steps = 1",
        "size = 64": "size = 2",
        "max_tokens = 16": "max_tokens = 24",
        "last_layers = 12": "",
    }
    for before, after in small.items():
        recipe = recipe.replace(before, after)
    (tmp_path / "recipe.toml").write_text(recipe)
    severa.train(
        bundle, tmp_path / "recipe.toml", tmp_path / "out", models={"Llm": f"hf:{save_model(tmp_path / 'tiny')}"}
    )
    weights = load_file(tmp_path / "out.training/checkpoint/weights.safetensors")
    assert any(tensor.any() for name, tensor in weights.items() if "lora_B" in name)
