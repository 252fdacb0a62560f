"""The conversation with a planner model, scripted."""

import json
import threading

import pytest

import severa
from severa.search.llm.planner import extract_program
from severa.search.llm.prompt import fenced
from tests.support import CONFORMANCE, ROOT

SPEC = CONFORMANCE / "gate" / "spec.dfy"
HEAD = "method {:agent} {:guard} Above(x: int) returns (r: int)"
GOOD = f"{HEAD} {{ r := Llm(x); r := x + 42; }}"
SQUARES = """
    method {:model "llm"} Llm(x: int) returns (r: int)
    method {:agent} {:data "rows.csv"} {:loss "exact"} Above(x: int) returns (r: int) ensures r > x
"""


def code(text):
    return f"Here it is.\n```dafny\n{text}\n```\n"


@pytest.fixture
def squares(tmp_path):
    (tmp_path / "spec.dfy").write_text(SQUARES)
    (tmp_path / "rows.csv").write_text("x,r\n" + "".join(f"{x},{x * x + 1}\n" for x in range(1000, 1040)))
    return tmp_path / "spec.dfy"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (code(GOOD), GOOD),
        (GOOD, GOOD),
        (code(f"{HEAD} {{ draft }}") + code(GOOD), GOOD),
        (code("lemma L() {}") + "```text\nr > x\n```\n" + code(GOOD), f"lemma L() {{}}\n\n{GOOD}"),
        (f"````Dafny\r\n{GOOD}\r\n// ```\r\n````", f"{GOOD}\n// ```"),
        (f"```\n{GOOD}", GOOD),
        ("I would use a method that returns x + 1.", ""),
        ("```python\nprint(1)\n```", ""),
    ],
)
def test_the_program_is_found_in_a_reply(reply, expected):
    assert extract_program(reply, "Above").strip() == expected


@pytest.mark.slow
@pytest.mark.dafny
def test_a_program_from_a_planner_that_saw_private_rows_is_private(squares, tmp_path, usual_umask):
    (tmp_path / "rows.csv").chmod(0o600)
    reply = code(f"{HEAD} {{ r := Llm(x); r := x * x + 1; }}")
    done = severa.synthesize(squares, tmp_path / "out", planner=lambda _: reply, models={"Llm": lambda x: 0}, budget=1)
    assert done.chosen.candidate.reply and (done.path / "agent.dfy").stat().st_mode & 0o777 == 0o600


def test_quoted_text_cannot_close_its_block():
    assert fenced("a\n```\nb").startswith("````\n")


@pytest.mark.slow
@pytest.mark.dafny
def test_the_example_in_the_prompt_is_proved(tmp_path):
    example = extract_program((ROOT / "severa" / "search" / "llm" / "instructions.md").read_text(), "Send")
    model = 'method {:model "llm"} Llm(instructions: string, request: string, stock: nat) returns (count: int)\n'
    (tmp_path / "example.dfy").write_text(model + example)
    assert severa.verify(tmp_path / "example.dfy")


@pytest.mark.slow
@pytest.mark.dafny
def test_it_repairs_from_refusals_and_from_dafnys_errors(tmp_path):
    def planner(prompt):
        if "postcondition" in prompt.lower():
            return code(GOOD)
        return code(f"{HEAD} {{ r := Llm(x); {'r := x;' if 'severa refused' in prompt else 'assume r > x;'} }}")

    done = severa.synthesize(SPEC, tmp_path / "out", planner=planner, width=1)
    history = [
        a for a in json.loads((tmp_path / "out" / "history.json").read_text())["search"] if a["planner"] == "llm"
    ]
    assert [(a["verdict"], a["chosen"]) for a in history] == [
        ("refused", False),
        ("not proved", False),
        ("proved", True),
    ]
    assert history[0]["reply"].startswith("Here it is.")
    assert severa.load(done, {"Llm": lambda x: x})(x=0) == 42


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("reply", "account"),
    [
        (code(f"lemma {{:axiom}} Trust() ensures false\n{HEAD} {{ r := Llm(x); Trust(); }}"), "believed without proof"),
        (code("method {:agent} Above(x: int) returns (r: int) requires false { r := 0; }"), "is not the spec's"),
        ("You could simply add one. \ud800", "no Dafny code block"),
        (code("method {:agent} Above(x: int) returns (r: int) { r := x + 1; }"), "none did better"),
    ],
)
def test_a_cheat_prose_or_a_deaf_agent_leaves_the_built_in_result(tmp_path, reply, account):
    done = severa.synthesize(SPEC, tmp_path / "out", planner=lambda prompt: reply, budget=4)
    assert len([a for a in done.attempts if a.candidate.planner == "llm"]) == 4
    assert account in str(done) and "the agent is the built-in planner's" in str(done)
    assert severa.load(done, {"Llm": lambda x: x + 9})(x=0) == 9


@pytest.mark.slow
@pytest.mark.dafny
def test_a_round_is_requested_concurrently(tmp_path):
    three = threading.Barrier(3, timeout=60)

    def planner(prompt):
        three.wait()
        return code(GOOD)

    done = severa.synthesize(SPEC, tmp_path / "out", planner=planner)
    assert [a.verdict for a in done.attempts if a.candidate.planner == "llm"] == ["proved"] * 3


@pytest.mark.slow
@pytest.mark.dafny
def test_after_learning_it_sees_failed_training_examples_and_no_others(tmp_path, squares):
    prompts = []

    def planner(prompt):
        prompts.append(prompt)
        better = "method {:agent} Above(x: int) returns (r: int) { r := x * x + 1; if r <= x { r := x + 1; } }"
        return code(better if "suggested fix" in prompt else GOOD)

    done = severa.synthesize(squares, tmp_path / "out", planner=planner, models={"Llm": lambda x: x}, width=1)
    assert (len(prompts), done.scores["test"].score) == (2, 1)
    assert "Failed example" in prompts[1] and "fell back" in prompts[1] and "Number 2 in the pool" in prompts[1]
    held_out = [trial.example.outputs["r"] for part in done.scores.values() for trial in part.trials]
    assert len(held_out) == 12 and not [r for r in held_out if str(r) in "".join(prompts)]


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("limit", [{"max_calls": 2}, {"max_tokens": 1}])
def test_a_limit_stops_the_search_with_its_best_so_far(tmp_path, limit):
    done = severa.synthesize(SPEC, tmp_path / "out", planner=lambda prompt: "No.", width=1, **limit)
    assert done.cost["calls"] == limit.get("max_calls", 1)
    assert "limit" in done.stopped and severa.load(done).name == "Above"


@pytest.mark.slow
@pytest.mark.dafny
def test_a_limit_that_falls_while_scoring_still_leaves_an_agent(tmp_path, squares):
    done = severa.synthesize(squares, tmp_path / "out", models={"Llm": lambda x: x}, max_calls=3)
    assert (done.cost["calls"], done.scores, severa.load(done).name) == (3, {}, "Above")


@pytest.mark.slow
@pytest.mark.dafny
def test_a_search_that_was_stopped_resumes_without_paying_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paid.py").write_text("def plan(prompt): return 'No.'")
    first = severa.synthesize(SPEC, "out", planner="python:paid:plan", budget=6, max_calls=4)
    second = severa.synthesize(SPEC, "out", planner="python:paid:plan", budget=6)
    assert [(done.cost["calls"], done.cost["cached"]) for done in (first, second)] == [(4, 0), (2, 4)]


@pytest.mark.slow
@pytest.mark.dafny
def test_the_planner_is_shown_the_counterexample(tmp_path):
    def planner(prompt):
        needle = f"{HEAD} {{ r := Llm(x); r := if x == 73914 then x else x + 1; }}"
        return code(GOOD if "wrong: here is how" in prompt else needle)

    done = severa.synthesize(SPEC, tmp_path / "out", planner=planner, width=1, budget=2)
    assert "73914" in done.attempts[-2].diagnostics[0].message and done.attempts[-1].proved


@pytest.mark.slow
@pytest.mark.dafny
def test_a_proved_candidate_that_never_finishes_costs_only_itself(tmp_path, squares, monkeypatch):
    monkeypatch.setattr("severa.search.scoring._SECONDS_A_RUN", 0.5)
    slow = """function Fib(n: int): nat { if n < 2 then 1 else Fib(n - 1) + Fib(n - 2) }
        method {:agent} Above(x: int) returns (r: int) { r := x + 1 + Fib(x); }"""
    done = severa.synthesize(squares, tmp_path / "out", planner=lambda _: code(slow), models={"Llm": abs}, budget=1)
    assert (done.attempts[-1].verdict, done.chosen.candidate.planner) == ("refuted", "fallbacks")


@pytest.mark.slow
@pytest.mark.dafny
def test_a_planner_that_runs_out_of_credit_loses_nothing(tmp_path):
    def planner(prompt):
        if "No program" in prompt:
            raise severa.ModelError("no credit")
        return "No."

    with pytest.raises(severa.ModelError):
        severa.synthesize(SPEC, tmp_path / "out", planner=planner, width=1)
    assert severa.load(tmp_path / "out").name == "Above"


def test_a_faulty_spec_is_found_before_the_planner_is_paid(tmp_path):
    (tmp_path / "spec.dfy").write_text(SQUARES.replace('{:data "rows.csv"}', "") + " ensures r < 10")
    asked = []
    with pytest.raises(severa.NoProgramError, match="the spec has a fault"):
        severa.synthesize(tmp_path / "spec.dfy", tmp_path / "out", planner=asked.append)
    assert not asked
