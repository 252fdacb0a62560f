import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import severa
from severa.cli.main import main
from severa.learn.router import fitting
from severa.learn.router.fitting import fit_router
from severa.learn.router.thresholds import PairOutcomes, RoutingSignals, fit_thresholds
from severa.models.meter import BudgetSpent
from severa.models.routing.chooser import RoutingPair
from severa.models.routing.files import ThresholdSettings, read_router
from tests.models.routing.conftest import CITED_QA

QUESTIONS = CITED_QA / "questions.jsonl"
TWO = 'models = ["python:readers:cheap", "python:readers:careful"]\n'
START = ThresholdSettings(scorer="hf:any")


def test_the_oracle_takes_the_best_score_and_then_the_lowest_latency():
    seconds = np.array([[[2.0, 1.0], [3.0, 4.0]]] * 3)
    outcomes = PairOutcomes(np.array([[[0, 0], [1, 1]], [[0, 0], [0, 0]], [[0, 0], [0, 1]]], float), seconds)
    assert outcomes.oracle() == [RoutingPair(1, 0), RoutingPair(0, 1), RoutingPair(1, 1)]
    assert outcomes.best_fixed() == RoutingPair(1, 1)


@pytest.mark.parametrize(
    ("scoring", "share", "idf", "perplexity"),
    [(0.1, 0.5, (2.75,), (28.333,)), (50, 1, (2.75,), (0.0,)), (0.1, 0.001, (), ())],
)
def test_thresholds_follow_the_signals_as_far_as_they_pay(scoring, share, idf, perplexity):
    """A quarter of the questions need the dear retriever, and a third the dear model."""
    idfs = np.arange(12.0)
    perplexities = np.array([10, 10, 45, 10, 10, 45, 20, 20, 45, 20, 20, 45], float)
    needs = itertools.product(zip(idfs < 3, perplexities > 40, strict=True), range(2), range(2))
    scores = np.array([tier >= far and effort >= hard for (far, hard), tier, effort in needs], float).reshape(12, 2, 2)
    outcomes = PairOutcomes(scores, np.array([[[1.0, 10.0], [10.0, 19.0]]] * 12))
    seen = RoutingSignals(idfs, np.stack([perplexities] * 2, 1), np.full((12, 2), scoring))
    found = fit_thresholds(outcomes, seen, share, START)
    assert (found.idf, found.perplexity) == (idf, perplexity)


def test_thresholds_stay_within_the_latency_whenever_a_fixed_pair_does():
    rng = np.random.default_rng(0)
    for _ in range(5):
        outcomes = PairOutcomes(rng.integers(0, 2, (9, 3, 2)).astype(float), rng.random((9, 3, 2)))
        seen = RoutingSignals(rng.random(9), np.full((9, 3), math.nan), np.zeros((9, 3)))
        found = fit_thresholds(outcomes, seen, 1.0, ThresholdSettings())
        pairs = [RoutingPair(sum(cut > idf for cut in found.idf), len(found.perplexity)) for idf in seen.idf]
        (scores, seconds), best = outcomes.with_pairs(pairs), outcomes.with_pairs([outcomes.best_fixed()] * 9)
        assert scores.mean() >= best[0].mean() and seconds.mean() <= best[1].mean() + 1e-9


@pytest.mark.slow
def test_the_command_compares_on_other_questions_and_writes_a_router(cited_qa, router):
    command = ["route", str(cited_qa), "--model", f"Llm={router(TWO)}", "--data", str(QUESTIONS), "--latency", "99"]
    command += ["--train", "6", "--test", "8"]
    table = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    (cheap, careful), [routed] = table["fixed"], table["routers"]
    assert cheap["score"] < careful["score"] == routed["score"] == table["oracle"]["score"]
    assert routed["routes"] == {"bm25 + python:readers:careful": 8}
    assert json.loads(Path("out/router/table.json").read_text()) == table
    assert "The best fixed pair is bm25 + python:readers:careful" in CliRunner().invoke(main, command).stdout

    Path("readers.py").unlink()
    agent = severa.load(cited_qa, {"Llm": f"router:{table['files']['training-free router']}"})
    assert agent("Who founded Varmouth?").kind == "Cited"


@pytest.mark.slow
def test_a_stopped_run_resumes_and_a_changed_model_starts_afresh(cited_qa, router):
    def fit(calls, **options):
        options = {"models": {"Llm": router(TWO)}, "data": QUESTIONS, "train": 4, "test": 2, **options}
        return fit_router(cited_qa, max_calls=calls, **options)

    with pytest.raises(BudgetSpent):
        fit(11)
    assert fit(11).to_json() == fit(0).to_json()
    Path("readers.py").write_text(Path("readers.py").read_text() + "\n# edited\n")
    with pytest.raises(severa.UsageError, match="fitted from other runs"):
        fit(0)
    with pytest.raises(severa.UsageError, match="is the input"):
        fit(0, models={"Llm": "router:out/router/thresholds.toml"})
    with pytest.raises(BudgetSpent):
        fit(0, replace=True)


@pytest.mark.slow
def test_a_shared_search_is_charged_to_every_pair(cited_qa, router, monkeypatch):
    from severa.library.retrieval.corpus import Corpus

    searches, search = [], Corpus.search
    monkeypatch.setattr(Corpus, "search", lambda *args, **named: searches.append(args[1]) or search(*args, **named))
    monkeypatch.setitem(fitting.CLOCKS, "wall", lambda: len(searches))
    done = fit_router(cited_qa, models={"Llm": router(TWO)}, data=QUESTIONS, train=2, test=3)
    assert [row.seconds for row in (*done.fixed, *done.routers)] == [1, 1, 1]
    tested = {run["tools"][0]["args"][0] for run in done.best.runs}
    assert tested.isdisjoint(searches[:3]) and all(searches.count(question) == 2 for question in tested)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": {"Llm": "python:readers:careful"}}, "has none"),
        ({"test": 47}, "48 different questions, and 49 are needed"),
        ({"data": None}, "has no questions"),
        ({"latency": math.nan}, "must be above 0"),
        ({"tune": "openai:a"}, "only a local model"),
        ({"out": "."}, "holds other files"),
        ({"out": "readers.py/below"}, "cannot write"),
    ],
)
def test_bad_options_are_refused(cited_qa, options, message):
    with pytest.raises(severa.UsageError, match=message):
        fit_router(cited_qa, **{"models": {"Llm": "router:inner.toml"}, "data": QUESTIONS, **options})


@pytest.mark.slow
@pytest.mark.torch
def test_a_real_model_is_tuned_to_name_the_oracles_pair_and_travels(cited_qa, bundled, router, tiny, here, tmp_path):
    rows = [line for line in QUESTIONS.read_text().splitlines(True) if "Who founded" in line]
    (here / "few.jsonl").write_text("".join(rows))
    source = router(TWO + f'[thresholds]\nscorer = "hf:{tiny}"')
    done = fit_router(cited_qa, models={"Llm": source}, data="few.jsonl", test=2, tune=f"hf:{tiny}", epochs=25)
    assert [run["routes"][1] for run in done.routers[1].runs] == [["python:readers:careful", "the tuned router"]] * 2

    bundle = bundled(tmp_path / "bundle", Llm="router:out/router/tuned.toml")
    (here / "out").rename("gone")
    agent = severa.load(bundle)
    assert Path(read_router(agent.sources["Llm"]).settings.tuned.adapter).is_relative_to(bundle.resolve())
    assert agent.run("Who founded Varmouth?").trace.calls[1].samples[0].route.why == "the tuned router"
