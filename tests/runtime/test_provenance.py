"""Clauses about abstract functions are checked against what externs established. No program here has been proved."""

import itertools
import random

import pytest

from severa.errors import ContractError
from severa.proof.gate import admit, read_spec
from severa.runtime.history import History
from severa.runtime.machine import Machine
from tests.support import CONFORMANCE, ROOT, program_of

ABSTRACT = """
ghost predicate P(n: int)
ghost predicate Q(n: int)
ghost function Price(n: int): int
ghost function Stock(): set<int>
ghost function Shelf(n: int): seq<int>
ghost predicate All(s: seq<int>) { s == [] || (P(s[0]) && All(s[1..])) }
"""


def outcome(promise, claim, more="", body="", found=(1, 2)):
    """What becomes of an agent that claims `claim` after one call of an extern that promises `promise`."""
    program = program_of(f"""{ABSTRACT} {more}
        method {{:extern "tools", "find"}} Find() returns (s: seq<int>) ensures {promise}
        method {{:agent}} A() returns (s: seq<int>) ensures {claim} {{ s := Find(); {body} }}""")
    try:
        run = Machine(program, externs={"Find": lambda: list(found), "Known": lambda n: n == 7}).run({}, {})
    except ContractError as error:
        return "extern at fault" if "the extern" in str(error) else "error"
    return "unchecked" if any("of `A`" in note for note in run.trace.notes) else "checked"


def test_an_invented_passage_is_an_error_and_never_a_result():
    folder = ROOT / "programs" / "cited_qa"
    program = admit(read_spec(folder / "spec.dfy"), (CONFORMANCE / "proof" / "invented-passage.dfy").read_text())
    with pytest.raises(ContractError, match="a passage that the retriever returned"):
        Machine(program, folder).run({"question": "What is the moon made of?"}, {})


@pytest.mark.parametrize(
    ("promise", "follows", "invented"),
    [
        ("forall n | n in s :: P(n)", "P(2) && P(1)", "P(3)"),
        ("forall i :: 0 <= i < |s| ==> P(s[i])", "All(s)", "All(s + [3])"),
        ("All(s)", "exists n | n in {2, 9} :: P(n)", "exists n | n in {8, 9} :: P(n)"),
        ("!exists n | n in s :: P(n)", "!P(1)", "!P(3)"),
        ("|s| > 1 <==> P(1)", "P(1)", "Q(1)"),
        ("P(1) != (|s| > 1)", "!P(1)", "P(1)"),
        ("var n := |s|; if n > 0 then P(n) else Q(n)", "P(2)", "Q(2)"),
        ("|s| == Price(1)", "Price(1) == 2", "Price(5) == 2"),
        ("P(1) || P(2)", "!P(1) ==> P(2)", "P(2)"),
        ("exists n | n in s :: P(n)", "P(1) || P(2)", "P(1) || P(3)"),
        ("P(1) ==> Q(1)", "!Q(1) ==> !P(1)", "Q(1)"),
        ("true", "P(1) ==> P(1)", "P(1) ==> P(2)"),
    ],
)
def test_a_claim_passes_only_if_it_follows_from_what_the_extern_promised(promise, follows, invented):
    assert (outcome(promise, follows), outcome(promise, invented)) == ("checked", "error")


@pytest.mark.parametrize(
    ("promise", "follows", "invented"),
    [
        ("forall n | n in s :: n in Stock()", "2 in Stock() && Stock() != {}", "3 in Stock()"),
        ("s[0] in Shelf(1) && 5 !in Shelf(1)", "1 in Shelf(1) && 5 !in Shelf(1)", "1 in Shelf(2)"),
        ("1 in Stock() && |Stock()| == 2", "Stock() != {1}", "P(1)"),
        ("forall n | n in s :: Price(n) > 0 && P(n)", "P(2) && Price(1) > 0", "P(3)"),
        ("forall n | n in s :: P(n) || Q(n)", "P(2) || Q(2)", "P(3) || Q(3)"),
        ("forall n :: P(n) <==> n in s", "P(2) && !P(3)", "P(3)"),
        ("All(s)", "exists n :: P(n) && n > 1", "exists n :: P(n) && n > 2"),
        ("All(s) && forall n :: P(n) ==> Q(n)", "Q(2)", "Q(3)"),
        ("exists n :: P(n)", "exists n :: P(n)", "Q(1)"),
    ],
)
def test_an_invention_is_an_error_also_where_the_truth_cannot_be_confirmed(promise, follows, invented):
    assert outcome(promise, follows) != "error"
    assert outcome(promise, invented) == "error"


def formula(chance, depth):
    if depth == 0 or chance.random() < 0.2:
        return chance.choice(["P(1)", "P(2)", "Q(1)", "true"])
    a, b, c = (formula(chance, depth - 1) for _ in range(3))
    return chance.choice([f"!({a})", *(f"({a}) {op} ({b})" for op in OPERATORS), f"if {a} then {b} else {c}"])


OPERATORS = ("&&", "&&", "||", "==>", "<==>", "!=")


def models(text):
    """The values of the three atoms that make a formula true, by the runtime's plain evaluation."""
    plain = text.replace("P(1)", "a").replace("P(2)", "b").replace("Q(1)", "c")
    machine = Machine(program_of(f"predicate F(a: bool, b: bool, c: bool) {{ {plain} }}"))
    return {values for values in itertools.product((False, True), repeat=3) if machine.call("F", *values)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_check_agrees_with_a_truth_table(seed):
    chance, seen = random.Random(seed), set()
    for _ in range(40):
        promise, claim = formula(chance, 3), formula(chance, 2)
        if allowed := models(promise):
            expected = "checked" if allowed <= models(claim) else "error"
            assert outcome(promise, claim) == expected, (promise, claim)
            seen.add(expected)
    assert seen == {"checked", "error"}


def test_an_extern_that_contradicts_itself_is_at_fault():
    assert outcome("P(1) && !P(|s| - 1)", "true") == "extern at fault"


def test_what_an_axiom_may_have_given_is_left_unchecked_only_if_the_proof_uses_the_axiom():
    axiom = "lemma {:axiom} Next(n: int) requires P(n) ensures P(n + 1)"
    assert outcome("All(s)", "P(3)", axiom, "Next(2);") == "unchecked"
    assert outcome("All(s)", "P(3)", axiom) == outcome("All(s)", "Q(3)", axiom, "Next(2);") == "error"
    assert outcome("All(s)", "P(2)", axiom, "Next(2);") == "checked"


def test_a_promise_that_cannot_be_evaluated_causes_no_false_alarm():
    assert outcome("forall n :: n > 0 ==> P(n)", "P(3)") == "unchecked"


def test_an_extern_function_establishes_facts_even_while_the_claim_is_checked():
    known = 'predicate {:extern "tools", "known"} Known(n: int) ensures Known(n) <==> P(n)'
    assert outcome("true", "(P(7) || !Known(7)) && (P(8) ==> Known(8))", known) == "checked"
    assert outcome("true", "Known(8) || P(8)", known) == "error"


@pytest.mark.parametrize("body", ["Seven();", "ghost var b := Known(7);", "assert Inner();"])
def test_a_proof_may_lean_on_an_extern_function_that_no_run_calls(body):
    more = 'predicate {:extern "tools", "known"} Known(n: int) ensures P(n) predicate Inner() { Known(7) || true }'
    more += " lemma Seven() ensures P(7) { var b := Known(7); }" * (body == "Seven();")
    assert outcome("true", "P(7)", more, body) == "unchecked"
    assert outcome("true", "Q(7)", more, body) == "error"


def test_an_extern_is_not_called_on_a_value_without_the_provenance_that_it_requires():
    sent = []
    program = program_of(f"""{ABSTRACT}
        method {{:extern "tools", "find"}} Find() returns (n: int) ensures P(n)
        method {{:extern "tools", "send"}} Send(n: int) returns (ok: bool) requires P(n)
        method {{:agent}} A(shift: int) returns (ok: bool) {{ var n := Find(); ok := Send(n + shift); }}""")
    machine = Machine(program, externs={"Find": lambda: 4, "Send": lambda n: not sent.append(n)})
    assert machine.run({"shift": 0}, {}).output
    with pytest.raises(ContractError, match=r"`Send` was called where `P\(n\)` is false"):
        machine.run({"shift": 1}, {})
    assert sent == [4]


def test_facts_do_not_outlive_their_run_and_a_fold_establishes_them_again():
    program = program_of(f"""{ABSTRACT}
        function {{:extern "tools", "same"}} Same(n: int): (r: int) ensures P(r)
        function Last(h: seq<int>): int {{ if |h| <= 1 then Same(5) else Last(h[..|h| - 1]) }}
        method {{:agent}} A(h: seq<int>, ask: bool) returns (r: int) ensures P(r)
        {{ r := if ask then Last(h) else 5; }}""")
    machine = Machine(program, externs={"Same": lambda n: n})
    history = History(machine.boundary, program.agent.params[0].type)
    for turn in range(3):
        history.append(turn)
        assert machine.run({"h": history, "ask": True}, {}).output == 5
    with pytest.raises(ContractError):
        machine.run({"h": history, "ask": False}, {})


def test_many_facts_cost_no_search():
    every = "forall i :: 0 <= i < |s| ==> P(s[i])"
    assert outcome(every, every, found=range(20_000)) == "checked"
