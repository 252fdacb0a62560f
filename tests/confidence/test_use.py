"""Confidence as users meet it: in eval, run and serve, and from Python."""

import json
import random
import re
import shutil

import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient

import severa
from severa.agents.agent import Agent
from severa.agents.bundle import Bundle, write_bundle
from severa.cli.main import main
from severa.confidence.bank import Bank
from severa.confidence.experience import BankOptions, attach_bank
from severa.confidence.records import AnswerCase
from severa.errors import UsageError
from severa.models.meter import ModelOptions
from severa.proof.gate import admit, read_spec
from severa.serve import create_app
from severa.serve.app import LOG
from tests.confidence import quiz
from tests.confidence.quiz import EASY, HARD
from tests.models.server import Server
from tests.support import EXAMPLES, ROOT, assumed, example, program_of
from tests.tasks.environments import desk

MODELS = {"Llm": quiz.ask}
NAMED = ("--model", "Llm=python:tests.confidence.quiz:ask")


def cli(*args):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


def unproved(program, model, bank):
    agent = Agent(Bundle(assumed(program), {}, {}), ROOT, {"Llm": model}, ModelOptions())
    attach_bank(agent, BankOptions(bank), create=True)
    return agent


@pytest.mark.slow
@pytest.mark.dafny
def test_eval_withholds_what_is_likely_wrong_and_banks_that_too(banked):
    done, bank = banked
    found, wrong = done.figures["confidence"], sum(bool(re.search(r"\d\d[1-46-9] t", q)) for q in quiz.questions(200))
    assert found["auroc"] > 0.85 and found["delivered"]["accuracy"] > found["all"]["accuracy"] + 0.1
    assert (Bank(bank).tallies()["Ask"].correct, found["added"], done.figures["violations"]) == (200 - wrong, 200, 0)
    withheld = [row for row in done.rows() if row["trace"]["abstained"]]
    assert done.figures["abstention_rate"] == done.figures["fallback_rate"] == len(withheld) / 200 > 0.1
    assert {row["outputs"]["r"] for row in withheld} == {"Unsure"}
    assert all(row["trace"]["abstained"] == (row["trace"]["confidence"] < 0.6) for row in done.rows())
    assert done.figures["calls"] == 200


@pytest.mark.slow
@pytest.mark.dafny
def test_no_run_is_assessed_by_its_own_outcome_however_it_came_into_the_bank(bundle, tmp_path):
    """So few records are all neighbours, so a confidence is exactly the hit rate of the other folds."""
    asked, bank = [f"What is {at} plus 1?" for at in range(10)], tmp_path / "bank.db"
    data = quiz.write_rows(tmp_path / "rows.jsonl", asked * 2, lambda q: quiz.truth(q) + (q != asked[0]))
    agent = severa.load(bundle, {"Llm": lambda instructions, question: quiz.reply(77)}, bank=bank)
    severa.grade(agent, agent.run(asked[0]), True, withheld=True)
    for learn in (True, True, False):
        done = severa.evaluate_agent(bundle, data, models=MODELS, bank=bank, learn=learn)
        assert [trial.trace.confidence for trial in done.trials] == pytest.approx([0, *[2 / 9] * 4] * 4)
    assert len(Bank(bank)) == 11


@pytest.mark.slow
@pytest.mark.dafny
def test_outcomes_that_are_noise_give_an_auroc_of_chance_also_when_they_were_banked_before(bundle, tmp_path):
    rng = random.Random(0)
    data = quiz.write_rows(tmp_path / "rows.jsonl", quiz.questions(100), lambda q: quiz.truth(q) + rng.randint(0, 1))
    models = {"Llm": lambda instructions, question: quiz.reply(quiz.truth(question))}
    first, second = (severa.evaluate_agent(bundle, data, models=models, bank=tmp_path / "b.db") for _ in range(2))
    assert first.figures["confidence"] == second.figures["confidence"]
    assert first.figures["confidence"]["intervals"]["auroc"][0] < 0.5


@pytest.mark.slow
@pytest.mark.dafny
def test_eval_with_no_bank_abstains_from_nothing_and_suggests_a_threshold(bundle, tmp_path):
    data = quiz.write_rows(tmp_path / "rows.jsonl", quiz.questions(40))
    done = cli("eval", bundle, "--data", data, *NAMED, "--coverage", 0.5)
    assert "never abstains" in done.stderr and "  abstained" not in done.stdout
    assert re.search(r"AUROC.*ECE.*risk.*for 50% coverage, \{:abstain 0\.\d+\}", done.stdout, re.S)
    unguarded = cli("eval", bundle, "--data", data, *NAMED, "--unguarded", "--json")
    assert "never abstains" in unguarded.stderr and json.loads(unguarded.stdout)["abstention_rate"] == 0


@pytest.mark.slow
@pytest.mark.dafny
def test_a_bundles_own_bank_is_consulted_and_left_unchanged_and_needs_no_labels(bundle, bank, tmp_path):
    carrier = shutil.copytree(bundle, tmp_path / "carrier")
    before = shutil.copy(bank, carrier / "experience.db").read_bytes()
    (tmp_path / "inputs.json").write_text(json.dumps([{"question": EASY}, {"question": HARD}]))
    done = severa.evaluate_agent(carrier, tmp_path / "inputs.json", models=MODELS)
    assert (done.figures["abstention_rate"], done.figures["confidence"]["auroc"]) == (0.5, None)
    assert "no run could be graded" in str(done) and severa.load(carrier, MODELS).run(HARD).trace.abstained
    assert (carrier / "experience.db").read_bytes() == before


@pytest.mark.slow
@pytest.mark.dafny
def test_a_limit_on_calls_keeps_what_was_graded_and_reports_no_confidence(bundle, tmp_path):
    data, bank = quiz.write_rows(tmp_path / "rows.jsonl", quiz.questions(5)), tmp_path / "bank.db"
    done = severa.evaluate_agent(bundle, data, models=MODELS, bank=bank, reflector=lambda prompt: "", max_calls=9)
    assert ("limit" in done.figures["stopped"], done.figures["confidence"], len(Bank(bank))) == (True, None, 2)


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "--bank", "missing.db"], "there is no experience bank"),
        (["run", "--reflector", "none"], "of no use without a bank"),
        (["eval", "--coverage", "90"], "write 90% as `0.9`"),
        (["eval", "--coverage", "nan"], "write 90% as `0.9`"),
        (["eval", "--unguarded", "--bank", "missing.db"], "estimates no confidence"),
    ],
)
def test_bad_usage(bundle, args, message):
    done = cli(args[0], bundle, *NAMED, *args[1:])
    assert (done.exit_code, message in done.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("question", "named", "output", "said"),
    [
        (HARD, True, "Unsure", "Ask abstained"),
        (EASY, True, "419", "confidence: "),
        (HARD, False, "666673", "never abst"),
    ],
)
def test_run_says_what_became_of_the_answer(bundle, bank, question, named, output, said):
    done = cli("run", bundle, *NAMED, "--input", json.dumps({"question": question}), *["--bank", bank] * named)
    assert (done.exit_code, output in done.stdout, said in done.stderr) == (0, True, True)


@pytest.mark.slow
@pytest.mark.dafny
def test_serve_marks_an_abstention_and_shows_nothing_of_the_sample(bundle, bank, caplog, monkeypatch):
    caplog.set_level("INFO", "severa.serve")
    monkeypatch.setattr(LOG, "propagate", True)
    client = TestClient(create_app(severa.load(bundle, MODELS, bank=bank)), base_url="http://127.0.0.1")
    done = client.post("/v1/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": HARD}]})
    assert (done.headers["X-Severa-Outcome"], done.json()["severa"]["confidence"] < 0.6) == ("abstained", True)
    assert '"outcome": "abstained"' in caplog.text and "666673" not in done.text + caplog.text


@pytest.mark.slow
@pytest.mark.dafny
def test_loading_with_no_bank_warns(bundle):
    with pytest.warns(UserWarning, match="`Ask` never abstains"):
        agent = severa.load(bundle, MODELS)
    with pytest.raises(UsageError, match="has no experience bank"):
        severa.grade(agent, agent.run(EASY), True)


@pytest.mark.slow
@pytest.mark.dafny
def test_an_agent_that_starts_by_abstaining_learns_from_what_it_withheld(bundle, tmp_path):
    agent = severa.load(bundle, MODELS, bank=tmp_path / "new.db")
    run = agent.run(EASY)
    assert (run.trace.abstained, run.trace.confidence) == (True, 0.5)
    with pytest.raises(UsageError, match="its output is not the answer to grade"):
        severa.grade(agent, run, False)
    assert severa.grade(agent, run, lambda output: output.text == "419")
    assert (agent("What is 2 plus 2?").text, agent.meter.calls) == ("4", 2)


def test_the_output_behind_an_abstention_is_worked_out_through_the_rest_of_the_program(tmp_path):
    text = """method {:model "llm"} Llm(n: int) returns (r: int)
        method {:guard} {:abstain 0.9} Doubtful(n: int) returns (r: int) ensures r >= 0 { r := Llm(n); r := 0; }
        method {:guard} Plain(n: int) returns (r: int) { r := Llm(n); }
        method {:agent} A(n: int) returns (r: int) { r := Doubtful(n); if r > 0 { r := Plain(r); } }"""
    asked, seen = [], []
    agent = unproved(program_of(text), lambda n: (asked.append(n), n + 1)[1], tmp_path / "bank.db")
    run = agent.run(5)
    severa.grade(agent, run, lambda output: seen.append(output) is None)
    assert (run.output, seen, asked) == (0, [7], [5, 6])
    assert [r.case.answer for r in Bank(tmp_path / "bank.db").nearest(AnswerCase("A/Doubtful#1", ""))] == ["6"]


def test_a_turn_of_a_conversation_is_assessed_and_graded(tmp_path):
    agent = unproved(example("desk"), lambda *args: {"kind": "Say", "text": "Hello."}, tmp_path / "bank.db")
    talks = [agent.conversation(), agent.conversation()]
    for talk in talks:
        talk.hear("Hi.")
    severa.grade(agent, turn := talks[0].step(), True)
    assert (turn.trace.confidence, talks[1].step().trace.confidence) == (0.5, 1)


def test_episodes_abstain_by_a_bank_that_they_do_not_change(tmp_path):
    text = (EXAMPLES / "desk" / "candidate.dfy").read_text()
    program = admit(read_spec(EXAMPLES / "desk" / "spec.dfy"), text.replace("{:guard}", "{:guard} {:abstain 0.6}"))
    said = []
    write_bundle(tmp_path / "desk", assumed(program), weights={}, models={}, scores={}, files={})
    options = {
        "models": {"Llm": desk.eager},
        "environment": "python:tests.tasks.environments.desk:Desk",
        "max_steps": 3,
    }
    bank = Bank(tmp_path / "bank.db")
    rates = [
        severa.evaluate_agent(tmp_path / "desk", bank=path, progress=said.append, **options).figures["abstention_rate"]
        for path in (None, bank.path)
    ]
    assert (rates, len(bank)) == ([0, 1], 0)
    assert "never abstains" in said[0] and "not added" in said[-1]


@pytest.mark.slow
@pytest.mark.dafny
def test_a_served_model_reflects_on_its_own_answer_and_its_tokens_count(bundle, bank, monkeypatch):
    with Server("openai") as server:
        monkeypatch.setenv(server.url_name, server.url)
        server.replies = [
            '{"value": {"kind": "Answer", "text": "419"}}',
            '{"reflection": "A carry may be lost.", "confidence": "50%"}',
            '{"pattern": "Large products.", "confidence": "10%"}',
            '{"lesson": "Sums are safe."}',
        ]
        with pytest.warns(UserWarning, match="are of a Python object with the reflector `none`, not of `openai:small`"):
            agent = severa.load(bundle, {"Llm": server.model}, bank=bank)
        severa.grade(agent, run := agent.run(EASY), lambda output: output.text == "419")
    found = run.trace.calls[0].assessment
    assert (found.reflect, run.trace.confidence) == (0.1, (found.recall + 0.1) / 2)
    assert (run.trace.abstained, run.trace.usage.input_tokens, len(server.requests)) == (True, 33, 4)
    [newest] = Bank(bank).nearest(AnswerCase("Ask", f"question: {EASY}", reflection=found.reflection), 1)
    assert (newest.case.reflection, newest.correct, newest.lesson) == ("A carry may be lost.", True, "Sums are safe.")


@pytest.mark.slow
@pytest.mark.dafny
def test_the_manuals_python_example(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(bundle, "out/ask")
    exec(quiz.PYTHON, names := {})
    assert severa.to_json(names["run"].output) == "Unsure" and len(Bank("ask.db")) == 1
