"""The choice among proved candidates."""

import random

from severa.rollouts.metrics import Scores
from severa.search import pool
from severa.search.problem import SearchAttempt, SearchCandidate

rng = random.Random(0)
NOISE = [rng.gauss(0, 1) ** 2 for _ in range(100)]


def attempt(name, each=None, *, rank=0, planner="formulas", verdict="proved", errors=0):
    scores = each and Scores(len(each), "mse", sum(each) / len(each), 0, 0, errors, 1, 0, each, [])
    return SearchAttempt(SearchCandidate(name, planner, rank=rank), verdict, scores=scores)


def choice(*attempts, responsiveness=None):
    return pool.best(attempts, lambda a: responsiveness[a.candidate.text]).candidate.text


def test_a_clearly_lower_held_out_loss_wins():
    assert choice(attempt("simple", [x + 1 for x in NOISE]), attempt("right", NOISE, rank=9)) == "right"


def test_within_the_noise_the_planners_favourite_wins():
    lucky = [x - 0.01 + 0.2 * (-1) ** i for i, x in enumerate(NOISE)]
    assert choice(attempt("lucky", lucky, rank=9), attempt("simple", NOISE)) == "simple"


def test_one_huge_error_is_not_noise():
    assert choice(attempt("pole", [1e6, *NOISE[1:]]), attempt("sound", NOISE, rank=9)) == "sound"


def test_one_that_fails_to_finish_or_is_not_proved_never_wins():
    zeros = [0.0] * 100
    others = attempt("hangs", zeros, errors=1), attempt("wrong", zeros, verdict="refuted")
    assert choice(*others, attempt("sound", NOISE, rank=9)) == "sound"
    assert pool.best(others[1:], float) is None


def test_a_planner_model_must_beat_the_built_in_planner():
    assert choice(attempt("model's", NOISE, planner="llm"), attempt("built in", NOISE, rank=5)) == "built in"


def test_with_nothing_to_score_a_planner_model_must_listen_as_well():
    both = attempt("built in"), attempt("model's", [1.0, 0.0], planner="llm")
    assert choice(*both, responsiveness={"built in": 1, "model's": 0.5}) == "built in"
    assert choice(*both, responsiveness={"built in": 1, "model's": 0.9}) == "model's"
