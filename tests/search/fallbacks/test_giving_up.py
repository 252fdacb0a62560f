"""When the planner stops, and what it says."""

from dataclasses import replace

import pytest

from severa.search.fallbacks.planner import MOST_CANDIDATES, FallbackPlanner
from severa.search.problem import SearchAttempt
from severa.tasks.examples import Example

MODEL = 'method {:model "llm"} Llm(prompt: string) returns (r: int)\n'
ABOVE = "method {:agent} A(x: int) returns (r: int) ensures r > x"


def explanation(problem, seconds=float("inf")):
    planner = FallbackPlanner(seconds)
    assert not planner.propose(problem, [])
    return planner.explain()


@pytest.mark.slow
def test_it_names_an_input_that_no_result_suits(problem):
    text = explanation(problem(MODEL + "method {:agent} A(x: nat) returns (r: int) ensures 0 <= r < x"))
    assert 'no result can meet the contract for the input {"x": 0}' in text


def test_it_does_not_call_a_contract_impossible_when_only_its_search_failed(problem):
    text = explanation(problem("method {:agent} A(x: nat) returns (r: nat) ensures r * r <= x < (r + 1) * (r + 1)"))
    assert "it found no result" in text


def test_it_says_when_a_reply_cannot_be_read(problem):
    text = explanation(problem('method {:model "llm"} Llm() returns (r: set<bool>)\n' + ABOVE))
    assert "`set<bool>`" in text and "`int`" in text


def test_it_stops_when_its_time_is_up(problem):
    assert "out of time" in explanation(problem(MODEL + ABOVE), seconds=0)


@pytest.mark.slow
def test_it_offers_a_few_distinct_candidates_and_none_after_a_proof(problem):
    posed, planner, attempts = problem(MODEL + ABOVE), FallbackPlanner(float("inf")), []
    while candidates := planner.propose(posed, attempts):
        attempts += [SearchAttempt(candidate, "not proved") for candidate in candidates]
    assert 1 < len({attempt.candidate.text for attempt in attempts}) == len(attempts) <= MOST_CANDIDATES
    assert "Dafny proved none" in planner.explain()
    assert not FallbackPlanner().propose(posed, [replace(attempts[0], verdict="proved")])


def test_it_leaves_numeric_data_to_the_formula_planner(problem):
    posed = problem('method {:model "parameter"} P() returns (p: real)\nmethod {:agent} A(x: real) returns (y: real)')
    assert not FallbackPlanner().propose(replace(posed, train=[Example({"x": 1}, {"y": 2}, 1)]), [])
    assert FallbackPlanner().propose(posed, [])


def test_it_says_when_no_guard_could_check_a_clause(problem):
    text = explanation(
        problem("ghost predicate Wise(r: int)\n" + MODEL + "method {:agent} A() returns (r: int) ensures Wise(r)")
    )
    assert "cannot check `Wise`" in text


def test_it_says_why_it_cannot_choose_from_a_set_of_strings(problem):
    agent = "method {:agent} A(tags: set<string>) returns (r: string) requires tags != {} ensures r in tags"
    assert "pass the choices as a `seq`" in explanation(problem(agent))
