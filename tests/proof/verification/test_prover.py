"""Many programs at once: each gets the verdict that it would get alone, whatever the others do."""

import random
import re
from dataclasses import replace

import pytest

from severa.lang.emit import emit
from severa.lang.printer import show_program
from severa.proof import schedule
from severa.proof.cache import VerdictCache
from severa.proof.prover import prove, prove_all
from severa.proof.report import ProofOutcome
from severa.proof.schedule import ModuleBatch
from severa.proof.toolchain import find_dafny
from severa.proof.units import split_into_units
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


@pytest.mark.slow
@pytest.mark.dafny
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


def test_what_dafny_is_asked_about_a_program_depends_on_no_other_program(stand_in, monkeypatch):
    asked = []
    monkeypatch.setattr(schedule, "ModuleBatch", lambda texts: asked.extend(texts) or ModuleBatch(texts))
    programs = [agent("Next(x); b := Box(x + 1);"), agent("b := Box(Up(x));", "function Up(x: int): int { x + 1 }")]
    programs += [program_of(LIBRARY), program_of(f'include "fallbacks/clamp.dfy" {LIBRARY}')]
    alone = set()
    for program in programs:
        verdicts([program])
        alone |= set(asked)
        asked.clear()
    verdicts(programs)
    assert sorted(asked) == sorted(alone)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_fragile_proof_has_one_verdict_alone_and_in_any_company():
    goals = [
        "a * c / (b + c) <= a",
        "a * a * b + c >= 0.0",
        "a * b * c <= (a + 1.0) * (b + 1.0) * (c + 1.0)",
        "a * b < c",
    ]
    head = "lemma L(a: real, b: real, c: real) requires a >= 0.0 && b > 0.0 && c >= 0.0 ensures"
    programs = [program_of(f"{head} {goal} {{}}") for goal in goals]
    alone = [prove(program, time_limit=1) for program in programs]
    assert verdicts(programs, time_limit=1) == alone == verdicts(programs[::-1], time_limit=1)[::-1]
    assert not alone[-1].proved


@pytest.mark.slow
@pytest.mark.dafny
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


@pytest.mark.slow
@pytest.mark.dafny
def test_a_proof_that_an_axiom_allowed_is_not_used_without_the_axiom():
    claim, cache = "lemma Claim(x: int) ensures x > 0 {}", VerdictCache()
    absurd = "ghost function {:axiom} Absurd(): int ensures false\n"
    verdicts([program_of(absurd + claim)], cache=cache)
    assert proved([program_of(claim)], cache=cache) == [False]


@pytest.mark.slow
@pytest.mark.dafny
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


@pytest.mark.parametrize("legacy", [False, True])
def test_a_bundle_is_cut_as_its_spec_and_candidate_were(legacy):
    program = program_of(f'include "contracts/arithmetic.dfy" include "fallbacks/clamp.dfy" {LIBRARY} {AGENT} {{}}')
    flattened = program_of(show_program(program.written))
    units = [
        [unit.text for unit in split_into_units(emit(each, legacy=legacy), legacy=legacy)]
        for each in (program, flattened)
    ]
    assert units[0] == units[1] and len(units[0]) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("word", "outcome"),
    [("crash", ProofOutcome.TOOL_FAILURE), ("hang", ProofOutcome.GAVE_UP), ("slow", ProofOutcome.GAVE_UP)],
)
def test_a_program_that_upsets_dafny_costs_only_itself_and_is_not_cached(word, outcome, stand_in, runs):
    programs = [agent(f"var {name} := 1; b := Box(x + 1);") for name in ("a", "c", word, "d")]
    for _ in range(2):
        runs.clear()
        found = verdicts(programs, wall_limit=3 if word == "hang" else None, cache=VerdictCache())
        assert [verdict.outcome for verdict in found] == [
            ProofOutcome.PROVED,
            ProofOutcome.PROVED,
            outcome,
            ProofOutcome.PROVED,
        ]
    assert [(word in text, seconds) for text, seconds in runs] == [(True, 5), *[(True, 20)] * (len(runs) - 1)]
    assert (runs[-1][0] == emit(programs[2]).text) == (word != "hang"), (
        "the whole text is tried last, unless Dafny hung"
    )


def test_a_part_that_dafny_rejects_is_tried_within_its_whole_program(stand_in):
    assert proved([agent("var mistyped := 1; Next(x); b := Empty;"), agent("b := Empty;")]) == [True, True]


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(("step", "attempts"), [("2 * x - x * 2 + x / 2", 1), ("x * 2 * x", 2)])
def test_a_failure_with_nonlinear_arithmetic_is_tried_on_the_whole_text(step, attempts, runs):
    program = agent(f"b := Box({step});")
    assert (proved([program]), len(runs)) == ([False], attempts if find_dafny().legacy else 2)


MANY = "\n".join(f"const C{i} := {i}" for i in range(70))


@pytest.mark.slow
@pytest.mark.dafny
def test_a_large_program_is_tried_again_only_on_what_is_not_proved(runs, monkeypatch):
    monkeypatch.setattr("severa.proof.dafny2.MAX_CHECKED_AGAIN", 0)
    assert proved([agent("Next(x); b := Box(x * 2 * x);", MANY)]) == [False]
    assert ["424242" in text for text, _ in runs] == [True, not find_dafny().legacy]


@pytest.mark.slow
@pytest.mark.dafny
def test_a_false_lemma_fails_the_program_although_its_user_is_proved_apart(runs, monkeypatch):
    monkeypatch.setattr("severa.proof.dafny2.MAX_CHECKED_AGAIN", 0)
    wrong = "lemma Wrong(x: int) ensures x * x < 0 {}"
    [verdict] = verdicts([agent("Wrong(x); b := Empty;", f"{wrong}\n{MANY}")])
    assert not verdict.proved and {found.span.line for found in verdict.diagnostics} == {6}
    assert ["ensures x * x < 0\n{" in text for text, _ in runs] == [True, True]


def test_a_refuted_program_is_not_given_the_whole_time_limit(stand_in, runs):
    verdicts([agent("var slow := 1; b := Empty;")], refuted=lambda position: True)
    assert max(seconds for _, seconds in runs) < 20


@pytest.mark.slow
def test_giving_up_counts_only_in_a_process_of_its_own(stand_in, runs):
    helpers = "\n".join(f"lemma L{i}() {{}}" for i in range(13))
    found = verdicts([agent(f"var slow := {n}; L0(); b := Empty;", helpers) for n in range(3)])
    assert [verdict.outcome for verdict in found] == [ProofOutcome.GAVE_UP] * 3
    assert {text.count("var slow") for text, seconds in runs if seconds == 20} == {1}


def test_another_version_or_time_limit_is_a_miss(stand_in, runs):
    dafny = find_dafny()
    for options in [{}, {}, {"time_limit": 21}, {"dafny": replace(dafny, version="4.10.0")}]:
        verdicts([agent("b := Empty;")], cache=VerdictCache(), **options)
    assert len(runs) == 3


@pytest.mark.slow
@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_each_declaration_is_checked_once_and_after_all_that_it_is_given(seed, legacy):
    chance, count = random.Random(seed), 90
    calls = [[min(count - 1, max(0, i + chance.randrange(-6, 3))) for _ in range(2)] for i in range(count)]
    lines = [
        f"lemma L{i}() {{ L{a}(); L{b}(); assert |map[{i} := 1] - {{1}}| >= 0; }}" for i, (a, b) in enumerate(calls)
    ]
    lines.insert(chance.randrange(count), f"ghost function {{:axiom}} Given(): int ensures (L{seed}(); true)")
    emitted = emit(program_of("\n".join([*lines, "method M() { L9(); }"])), legacy=legacy)
    units, done = split_into_units(emitted, legacy=legacy), set()
    assert len(units) > 1
    for unit in units:
        assert done.isdisjoint(unit.checked)
        done |= unit.checked
        assert unit.checked <= unit.shown <= done
        declared = {emitted.parts[i].names[0] for i in unit.shown}
        assert {"Given", *re.findall(r"\bL\d+", unit.text)} <= declared
    assert done == set(range(len(emitted.parts)))


COUNTS_A_SET = """
method Positives(xs: seq<int>) returns (n: int)
  ensures n == |set k | 0 <= k < |xs| && xs[k] > 0|
{
  n := 0;
  ghost var seen: set<int> := {};
  for i := 0 to |xs|
    invariant seen == (set k | 0 <= k < i && xs[k] > 0) && n == |seen|
  {
    if xs[i] > 0 { n, seen := n + 1, seen + {i}; }
  }
}
"""
CRASHES_LAMBDA_LIFTING = """
ghost function Share(bag: multiset<int>, d: int): int -> int { (n: int) => n + bag[var k :| k == d; k] }
"""


@pytest.mark.slow
@pytest.mark.dafny
def test_a_proof_about_a_set_comprehension_passes_at_the_first_try(runs):
    """Dafny 2.3 loses it with `/freeVarLambdaLifting`."""
    assert (proved([program_of(COUNTS_A_SET)]), len(runs)) == ([True], 1)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_unit_that_crashes_dafny_2_is_tried_by_itself_with_the_other_lambda_lifting(runs):
    assert proved([program_of(CRASHES_LAMBDA_LIFTING), program_of(COUNTS_A_SET)]) == [True, True]
    held = sorted(("Share" in text, "Positives" in text) for text, _ in runs)
    # The batch crashes, each half runs alone, and only the half that crashes again gets a second try.
    assert held == [(False, True), (True, False), (True, False), (True, True)] or not find_dafny().legacy
