"""Many programs at once: each gets the verdict that it would get alone, whatever the others do."""

import os
import random
from dataclasses import replace

import pytest

from severa.lang.emit import emit
from severa.proof.batch import prove_all
from severa.proof.cache import VerdictCache
from severa.proof.gate import prove
from severa.proof.pieces import cut, gather
from severa.proof.report import Outcome
from severa.proof.toolchain import find_dafny
from tests.support import program_of

LIBRARY = """
datatype Box = Box(n: int) | Empty
predicate Above(x: int, b: Box) { b.Box? &&
  b.n > x }
lemma Next(x: int) ensures Above(x, Box(x + 1)) { assert x + 424242 > x; }
"""
AGENT = "method {:agent} Step(x: int) returns (b: Box)\n  ensures Above(x, b)\n"


def agent(body, helpers=""):
    return program_of(f"{LIBRARY}{helpers}\n{AGENT}{{ {body} }}")


def verdicts(programs, **options):
    found = dict(prove_all(programs, **options))
    assert sorted(found) == list(range(len(programs)))
    return [found[i] for i in range(len(programs))]


def proved(programs, **options):
    return [verdict.proved for verdict in verdicts(programs, **options)]


def test_verdicts_and_diagnostics_are_those_of_each_program_alone(runs):
    shared = "lemma Wrong(x: int)\n  ensures x > 0 {}"
    programs = [
        agent("Next(x); b := Box(x + 1);"),
        agent('var s := "Step(\\" Next"; assert |s| == 11 && s[0] == \'S\'; b := Box(x + 2);'),
        agent("b := Box(x);"),
        agent("Wrong(x); b := Empty;", "\n\n" + shared),
        agent("b := Box(Up(x));", "function Up(x: int): int { x + [1, 2][x] }"),
        agent("Wrong(x); b := Box(x + x);", shared),
    ]
    together = verdicts(programs, refuted=lambda position: position >= 2)
    assert [verdict.proved for verdict in together] == [True, True, False, False, False, False]
    assert together[2:] == [prove(program) for program in programs[2:]]
    [(text, _)] = runs
    assert text.count("424242") == 1


def test_no_program_leans_on_another_or_on_its_namesake(runs):
    liar = "function Liar(): int ensures false { 0 }"
    programs = [
        agent("var n := Liar(); b := Empty;", liar),
        agent("b := Empty;"),
        agent("Fact(x); b := Box(x);", "lemma {:axiom} Fact(x: int) ensures false"),
        agent("Fact(x); b := Box(x);", "lemma Fact(x: int) ensures false {}"),
        agent("Fact(x); b := Box(x);", "lemma Fact(x: int) ensures true {}"),
        agent("b := Box(Up(x));", "function Up(x: int): int { x + 1 }"),
        agent("b := Box(Up(x));", "function Up(x: int): int { x - 1 }"),
        agent(
            "Loop(x); b := Empty;",
            "lemma Loop(x: int) ensures false { Pool(x); }\nlemma Pool(x: int) ensures false { Loop(x); }",
        ),
    ]
    cache = VerdictCache()
    expected = [False, False, True, False, False, True, False, False]
    assert proved(programs, cache=cache) == expected
    runs.clear()
    assert (proved(programs, cache=cache), runs) == (expected, [])


def test_a_proof_that_an_axiom_allowed_is_not_used_without_the_axiom():
    claim, cache = "lemma Claim(x: int) ensures x > 0 {}", VerdictCache()
    absurd = "ghost function {:axiom} Absurd(): int ensures false\n"
    verdicts([program_of(absurd + claim)], cache=cache)
    assert proved([program_of(claim)], cache=cache) == [False]


def test_a_library_is_proved_once_across_rounds_even_if_the_first_round_fails(runs):
    def candidate(step):
        body = f"method M(x: int) returns (r: int) ensures r > x {{ IntProductOrder(0, 1, 1); r := x + {step}; }}"
        return program_of('include "contracts/arithmetic.dfy"\n' + body)

    assert proved([candidate(0)], cache=VerdictCache()) == [False]
    assert "RealProductSign" in "".join(text for text, _ in runs)
    runs.clear()
    assert proved([candidate(1)], cache=VerdictCache()) == [True]
    [(text, _)] = runs
    assert "RealProductSign" not in text and text.count("\n{\n") == 1


def set_load(monkeypatch, per_core):
    monkeypatch.setattr(os, "getloadavg", lambda: (per_core * os.cpu_count(),) * 3)


@pytest.mark.parametrize(("per_core", "seconds"), [(0, 5), (2, 10), (50, 20)])
def test_the_brief_attempt_grows_with_the_load_up_to_the_time_limit(per_core, seconds, stand_in, runs, monkeypatch):
    set_load(monkeypatch, per_core)
    assert proved([agent("b := Box(x + 1);")]) == [True]
    assert {given for _, given in runs} == {seconds}


@pytest.mark.parametrize(
    ("word", "outcome"), [("crash", Outcome.TOOL_FAILURE), ("hang", Outcome.GAVE_UP), ("slow", Outcome.GAVE_UP)]
)
def test_a_program_that_upsets_dafny_costs_only_itself_and_is_not_cached(word, outcome, stand_in, runs, monkeypatch):
    set_load(monkeypatch, 0)
    programs = [agent(f"var {name} := 1; b := Box(x + 1);") for name in ("a", "c", word, "d")]
    for _ in range(2):
        runs.clear()
        found = verdicts(programs, wall_limit=3 if word == "hang" else None, cache=VerdictCache())
        assert [verdict.outcome for verdict in found] == [Outcome.PROVED, Outcome.PROVED, outcome, Outcome.PROVED]
    assert [(word in text, seconds) for text, seconds in runs] == [(True, 5), (True, 20)]
    assert runs[-1][0] == emit(programs[2]).text


def test_a_part_that_dafny_rejects_is_tried_within_its_whole_program(stand_in):
    assert proved([agent("var mistyped := 1; Next(x); b := Empty;"), agent("b := Empty;")]) == [True, True]


@pytest.mark.parametrize(("step", "attempts"), [("2 * x - x * 2 + x / 2", 1), ("x * 2 * x", 2)])
def test_a_failure_with_nonlinear_arithmetic_is_tried_on_the_whole_text(step, attempts, runs):
    program = agent(f"b := Box({step});")
    assert (proved([program]), len(runs)) == ([False], attempts if find_dafny().legacy else 2)


def test_a_large_program_is_tried_again_only_on_what_is_not_proved(runs, monkeypatch):
    monkeypatch.setattr("severa.proof.batch._MOST_CHECKED_AGAIN", 0)
    programs = [agent("Next(x); b := Box(x * 2 * x);"), agent("Next(x); b := Box(x + 1);")]
    assert verdicts(programs) == [prove(program) for program in programs]
    assert ["424242" in text for text, _ in runs] == [True, not find_dafny().legacy]


def test_a_large_program_is_not_given_a_lemma_that_failed(runs, monkeypatch):
    monkeypatch.setattr("severa.proof.batch._MOST_CHECKED_AGAIN", 0)
    wrong = "lemma Wrong(x: int) ensures x * x < 0 {}"
    assert proved([agent("Wrong(x); b := Empty;", wrong), agent("Wrong(x); b := Box(x);", wrong)]) == [False, False]
    assert sum("ensures x * x < 0\n{" in text for text, _ in runs) == 3


def test_a_refuted_program_is_not_given_the_whole_time_limit(stand_in, runs):
    verdicts([agent("var slow := 1; b := Empty;")], refuted=lambda position: True)
    assert max(seconds for _, seconds in runs) < 20


def test_another_version_or_time_limit_is_a_miss(stand_in, runs):
    dafny = find_dafny()
    for options in [{}, {}, {"time_limit": 21}, {"dafny": replace(dafny, version="4.10.0")}]:
        verdicts([agent("b := Empty;")], cache=VerdictCache(), **options)
    assert len(runs) == 3


@pytest.mark.parametrize("seed", range(10))
def test_each_piece_is_checked_once_and_sees_only_what_its_holders_have(seed):
    chance = random.Random(seed)
    edges = [[chance.randrange(6) for _ in range(chance.randrange(3))] for _ in range(6)]

    def program():
        calls = [" ".join(f"L{j}();" for j in row) + " assert true;" * (chance.random() < 0.2) for row in edges]
        axiom = "lemma {:axiom} Given() ensures false\n" * (chance.random() < 0.3)
        return program_of(axiom + "\n".join(f"lemma L{i}() {{ {body} }}" for i, body in enumerate(calls)))

    programs = {i: cut(emit(program()), None) for i in range(5)}
    units = gather(programs, ())
    checked = [key for unit in units for key in unit.checked]
    assert sorted(checked) == sorted({key for pieces in programs.values() for key in pieces})
    for unit in units:
        assert all(piece.key in programs[i] for piece in unit.pieces for i in unit.holders)
        assert not any(piece.context & unit.checked for piece in unit.pieces if piece.key not in unit.checked)
