"""Sampling, rejection and fallback."""

import json

import pytest

from severa.errors import ModelError
from severa.runtime.machine import Machine
from severa.runtime.model import Reply
from severa.runtime.trace import FAILED, MALFORMED, Usage
from tests.support import Scripted, example, program_of

LLM = 'method {:model "llm"} Llm() returns (r: int)\n'
TICKET = {"ticket": "Broken.", "paid": 100, "days": 1}


def refund(*replies):
    model = Scripted(*replies)
    return Machine(example("refund")).run(TICKET, {"Llm": model}), model


def guarded(clauses, fallback, *replies, more="", **options):
    program = program_of(
        f"{LLM} {more} method {{:agent}} {{:guard}} A() returns (r: int) {clauses} {{ r := Llm(); {fallback} }}"
    )
    return Machine(program, **options).run({}, {"Llm": Scripted(*replies)})


def test_the_first_good_sample_is_returned_and_a_retry_is_told_why():
    run, model = refund({"kind": "Refund", "cents": 500}, {"kind": "Refund", "cents": 40}, "Escalate")
    assert run.output.cents == 40
    assert [s.reason for s in model.requests[1].rejected] == ["a refund is positive and at most what was paid"]
    assert model.requests[0].args == ("Decide this refund request.", "Broken.", 100)
    assert (run.trace.first_try_rate, run.trace.fallback_rate) == (0, 0)


def test_the_fallback_sees_the_last_sample_that_decoded():
    run, _ = refund({"kind": "Refund", "cents": 500}, "nonsense", TimeoutError("slow"))
    [call] = run.trace.calls
    assert run.output.cents == 100
    assert [s.clause for s in call.samples] == ["d.Refund? ==> 0 < d.cents <= paid", MALFORMED, FAILED]
    assert json.loads(json.dumps(run.trace.to_json()))["calls"][0]["output"] == {"kind": "Refund", "cents": 100}


def test_with_nothing_decoded_the_fallback_sees_the_default():
    assert guarded("ensures r > 0", "r := r * r + 1;", None, SystemExit()).output == 1


def test_a_misconfigured_or_missing_model_is_an_error():
    with pytest.raises(ModelError, match="bad key"):
        refund(ModelError("bad key"))
    with pytest.raises(ModelError, match="--model Llm=MODEL"):
        Machine(example("refund")).run(TICKET, {})


def test_a_final_failure_is_not_retried_and_its_tokens_count():
    run, model = refund(Reply(failure="the reply was cut off", final=True, usage=Usage(3, 4)))
    assert (len(model.requests), run.trace.usage, run.trace.fallback_rate) == (1, Usage(3, 4), 1)


def test_a_repair_clause_goes_straight_to_the_fallback():
    even = "predicate Even(n: int) { n % 2 == 0 }"
    run = guarded("ensures r > 0 ensures {:repair} Even(r)", "r := 2 * r * r + 2;", -1, 3, 4, more=even)
    [call] = run.trace.calls
    assert (run.output, call.repaired, [s.clause for s in call.samples]) == (20, True, ["r > 0", "Even"])


@pytest.mark.parametrize(("sample", "accepted"), [(4, True), (3, False), (-9, False), (10**40, True)])
def test_an_unbounded_quantifier_is_decided_by_z3(sample, accepted):
    run = Machine(example("threshold")).run({"limit": 10}, {"Llm": Scripted(sample)})
    assert (run.output, run.trace.calls[0].first_try) == (sample if accepted else 11, accepted)


@pytest.mark.slow
def test_what_z3_cannot_decide_is_rejected_in_a_guard_and_noted_on_exit():
    cubes = "ensures r == 0 || forall x: int, y: int, z: int :: x * x * x + y * y * y + z * z * z != r"
    run = guarded(cubes, "r := 0;", Reply(33, final=True), check_seconds=0.3)
    assert run.output == 0
    assert "could not be checked" in run.trace.calls[0].samples[0].reason
    run = guarded(cubes, "r := 33;", None, check_seconds=0.3)
    assert run.output == 33
    assert "was not checked" in run.trace.notes[0]


def test_z3_is_given_what_python_can_work_out():
    length = "function Length(s: seq<int>): nat { if s == [] then 0 else 1 + Length(s[1..]) }"
    clause = "ensures forall n: int :: n > r ==> n > Length(seq(3000, i => i)) || (r == 0 && [1][r] == n)"
    assert guarded(clause, "r := 5000;", 2999, 3000, more=length).output == 3000


def test_a_huge_sample_cannot_hang_a_check_or_a_fallback():
    clause = "ensures forall i :: 0 <= i < r ==> i % 2 < 2"
    run = guarded(clause, "while r > 0 { r := r - 1; }", Reply(10**30, final=True), check_seconds=0.1)
    assert run.output == 0
    assert "took the default" in run.trace.notes[0]


def test_several_results_come_as_an_array_or_an_object():
    program = program_of("""
        method {:model "llm"} Llm() returns (a: int, b: string)
        method {:agent} {:guard} A() returns (a: int, b: string) ensures |b| == a { a, b := Llm(); a := |b|; }
    """)
    for reply in [(2, "hi"), [2, "hi"], {"b": "hi", "a": 2}, {"b": "hi", "a": 9}]:
        assert Machine(program).run({}, {"Llm": Scripted(reply)}).outputs == {"a": 2, "b": "hi"}


def test_a_model_cannot_change_what_the_program_holds():
    class Meddler(Scripted):
        def sample(self, request):
            request.args[0].append(9)
            return 9

    program = program_of("""
        method {:model "llm"} Llm(s: seq<int>) returns (r: int)
        method {:agent} {:guard} A(s: seq<int>) returns (r: int) requires s != [] ensures r in s
        { r := Llm(s); r := s[0]; }
    """)
    run = Machine(program).run({"s": [1]}, {"Llm": Meddler()})
    assert (run.output, run.trace.calls[0].args) == (1, ([1],))


def test_a_site_is_the_chain_of_calls_and_turns_share_one():
    machine = Machine(program_of(LLM + """
        method {:guard} Ask() returns (r: int) { r := Llm(); }
        method Even(n: nat) { var r := Ask(); if n > 0 { Odd(n - 1); } }
        method Odd(n: nat) { var r := Ask(); if n > 0 { Even(n - 1); } }
        method {:agent} A() returns (r: int) { r := Ask(); for i := 0 to 2 { r := Ask(); } Even(2); }
    """))  # fmt: skip
    sites = [call.site for call in machine.run({}, {"Llm": Scripted(1)}).trace.calls]
    assert sites == ["A/Ask#1", "A/Ask#2", "A/Ask#2", "A/Even#1/Ask#1", "A/Even#1/Ask#2", "A/Even#1/Ask#1"]
    assert set(machine.sites()) == set(sites)
