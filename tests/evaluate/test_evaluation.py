"""`severa eval`."""

import json
import threading
import time
from dataclasses import replace

import pytest

import severa
from severa.evaluate.metrics import guard_metrics
from severa.learn.metrics import summarize
from severa.rollouts.metrics import Grade, RolloutCounts
from severa.runtime.trace import GuardCall, Sample, Trace
from tests import support

LIMIT = "d.Refund? ==> 0 < d.cents <= paid"
MODEL = """
def ask(instructions, ticket, paid):
    return {"right": {"kind": "Refund", "cents": paid}, "greedy": {"kind": "Refund", "cents": paid + 1},
            "wrong": "Escalate", "garbled": "?"}[ticket]
"""


@pytest.fixture
def data(tmp_path):
    """Ten rows whose tickets tell the model how to answer."""
    tickets = ["right"] * 4 + ["greedy"] * 3 + ["wrong"] * 2 + ["garbled"]
    rows = [
        {"ticket": t, "paid": 10 + i, "days": 0, "d": {"kind": "Refund", "cents": 10 + i}}
        for i, t in enumerate(tickets)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "rows.jsonl"


@pytest.fixture
def models(tmp_path, monkeypatch):
    (tmp_path / "by_ticket.py").write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    return {"Llm": "python:by_ticket:ask"}


def picked(figures, *names):
    return [pytest.approx(figures[name]) for name in names]


@pytest.mark.slow
@pytest.mark.dafny
def test_guarded_figures_by_guard_and_clause(refund_bundle, data, models):
    figures = severa.evaluate_agent(refund_bundle, data, models=models).figures
    assert picked(figures, "score", "violations", "first_try_rate", "fallback_rate", "calls") == [0.7, 0, 0.6, 0.4, 18]
    [guard] = figures["guards"]
    clauses = [(c["clause"], c["rejections"], c["fallback_rate"]) for c in guard["clauses"]]
    assert (guard["site"], clauses) == ("Decide/Ask#1", [(LIMIT, 9, 0.3), ("(wrong type)", 3, 0.1)])
    assert figures["intervals"]["score"] == pytest.approx((0.3968, 0.8922), abs=1e-4)


@pytest.mark.slow
@pytest.mark.dafny
def test_unguarded_is_the_same_model_with_its_first_sample_let_through(refund_bundle, data, models):
    before = sorted(refund_bundle.parent.rglob("*.dfy"))
    figures = severa.evaluate_agent(refund_bundle, data, models=models, unguarded=True).figures
    assert picked(figures, "score", "violations", "first_try_rate", "fallback_rate", "calls") == [0.4, 4, 0.6, 0, 10]
    assert figures["violated"] == {LIMIT: 3, "(wrong type)": 1}
    assert sorted(refund_bundle.parent.rglob("*.dfy")) == before


@pytest.mark.slow
@pytest.mark.dafny
def test_examples_run_at_the_same_time(refund_bundle, data):
    five = threading.Barrier(5, timeout=30)

    def model(*args):
        five.wait()
        return "Escalate"

    assert severa.evaluate_agent(refund_bundle, data, models={"Llm": model}, workers=5).figures["first_try_rate"] == 1


@pytest.mark.slow
@pytest.mark.dafny
def test_a_limit_on_calls_gives_the_figures_so_far(refund_bundle, data, models):
    figures = severa.evaluate_agent(refund_bundle, data, models=models, workers=1, max_calls=5).figures
    assert (figures["examples"], figures["calls"]) == (4, 5)
    assert "limit on model calls" in figures["stopped"]


@pytest.mark.slow
@pytest.mark.dafny
def test_runs_that_are_under_way_at_the_limit_are_not_wasted(refund_bundle, data):
    def model(*args):
        time.sleep(0.05)
        return "Escalate"

    assert (
        severa.evaluate_agent(refund_bundle, data, models={"Llm": model}, workers=9, max_calls=6).figures["examples"]
        == 6
    )


@pytest.mark.slow
@pytest.mark.dafny
def test_inputs_alone_give_rates_and_no_score(refund_bundle, tmp_path, models):
    (tmp_path / "inputs.csv").write_text("ticket,paid,days\nright,5,0\ngreedy,5,0\n")
    done = severa.evaluate_agent(refund_bundle, tmp_path / "inputs.csv", models=models)
    assert picked(done.figures, "score", "fallback_rate") == [None, 0.5]
    assert "no expected results" in str(done)


@pytest.mark.slow
@pytest.mark.dafny
def test_the_command_prints_text_json_and_traces(refund_bundle, data, models, tmp_path):
    args = "eval", refund_bundle, "--model", f"Llm={models['Llm']}"
    text = support.severa(*args, "--data", data, "--trace", "runs.jsonl")
    assert text.returncode == 0 and "60.0% [31.3%, 83.2%] of 10 guard calls" in text.stdout
    assert [json.loads(line)["loss"] for line in (tmp_path / "runs.jsonl").open()] == [0] * 7 + [1] * 3
    form = support.severa(*args, "--data", data, "--unguarded", "--json")
    assert (form.returncode, json.loads(form.stdout)["violations"]) == (0, 4)
    none = support.severa(*args)
    assert none.returncode == 2 and "--data FILE" in none.stderr


def test_a_trace_an_evaluation_and_training_have_one_first_try_rate():
    waited, passed, failed = Sample(1, True, queued=True), Sample(1, True), Sample(2, False, "Small")
    samples = [[waited], [failed, passed], [replace(failed, queued=True), passed], [failed]]
    calls = [GuardCall("Site", "Guard", "Llm", samples=own) for own in samples]
    trained = summarize([Grade(1.0, 1.0, RolloutCounts.of_rollouts([], calls))])
    found = [Trace(calls).to_json(), guard_metrics([calls]), trained]
    assert [figures["first_try_rate"] for figures in found] == [1 / 3] * 3
