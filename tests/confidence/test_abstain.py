"""`{:abstain}` in the trusted core: what is admitted, what is proved and what runs."""

import random
from fractions import Fraction

import pytest

from severa.analysis.adversarial import adversarial_models
from severa.errors import ModelError
from severa.lang.emit import emit
from severa.lang.source import SourceError
from severa.proof.gate import admit
from severa.runtime.machine import Machine
from tests.support import Scripted, program_of

LLM = 'method {:model "llm"} Llm() returns (r: int)\n'
CLAMP = "returns (r: int) ensures 1 <= r <= 9 { r := Llm(); r := if r < 1 then 1 else if r > 9 then 9 else r; }"
HEAD = "method {:agent} {:guard} A() "


def run(reply, said, mark="{:abstain 0.6}"):
    def assessor(call, trace):
        if isinstance(said, BaseException):
            raise said
        return said

    machine = Machine(program_of(f"{LLM} method {{:agent}} {{:guard}} {mark} A() {CLAMP}"))
    machine.assessor = assessor
    return machine.run({}, {"Llm": Scripted(reply)})


@pytest.mark.parametrize(
    ("reply", "said", "output", "withheld"),
    [(5, 0.6, 5, None), (5, 0.599, 1, 5), (5, Fraction(3, 5), 5, None), (50, 0.9, 9, None), (50, 0.1, 1, 9)],
)
def test_below_its_threshold_a_guard_falls_back_on_the_default_and_not_on_the_sample(reply, said, output, withheld):
    done = run(reply, said)
    [call] = done.trace.to_json()["calls"]
    assert (done.output, call["output"], call["withheld"]) == (output, output, withheld)
    assert (done.trace.abstained, done.trace.confidence) == (withheld is not None, float(said))


@pytest.mark.parametrize("said", [float("nan"), float("inf"), -0.1, 10**400, "sure", None, KeyError(), SystemExit()])
def test_a_confidence_that_cannot_be_had_counts_as_too_low(said):
    done = run(5, said)
    assert (done.output, done.trace.confidence) == (1, None)
    assert "A abstained: its confidence is not known" in done.trace.remarks()


def test_a_misconfigured_reflector_is_an_error_and_not_an_abstention():
    with pytest.raises(ModelError, match="bad key"):
        run(5, ModelError("bad key"))


def test_nothing_is_withheld_without_a_mark_or_without_a_sample():
    assert (run(5, 0.0, mark="").output, run(5, 0.0, mark="").trace.confidence) == (5, 0)
    assert not run("nonsense", 0.0).trace.abstained


def test_whatever_the_model_and_the_assessor_do_a_guards_result_meets_its_contract():
    """The agent promises nothing, so no check on exit stands behind the guard."""
    program = program_of(
        f"{LLM} method {{:guard}} {{:abstain 0.5}} G() {CLAMP} method {{:agent}} A() returns (r: int) {{ r := G(); }}"
    )
    machine, rng = Machine(program), random.Random(0)

    def meddle(call, trace):
        call.output = call.withheld = 1_000
        return rng.choice([rng.random(), float("nan"), None, 2])

    machine.assessor, models = meddle, adversarial_models(program)
    runs = [machine.run({}, models) for _ in range(300)]
    assert all(1 <= done.output <= 9 for done in runs)
    assert {done.output for done in runs if done.trace.abstained} == {1}
    assert len({done.output for done in runs}) > 2


def test_dafny_is_shown_the_path_that_abstains():
    text = " ".join(emit(program_of(f"{LLM} method {{:guard}} {{:abstain 0.6}} Ask() {CLAMP}")).text.split())
    assert "AskAbstains() returns (abstains: bool) method Ask(" in text
    assert "if ok { if !abstains { return; } }" in text
    assert "if abstains { r := 0; } r := " in text


@pytest.mark.parametrize(
    ("text", "underlined", "message"),
    [
        *[
            (f"method {{:guard}} {mark} A() {CLAMP}", mark, "wrong arguments")
            for mark in ("{:abstain}", "{:abstain 60}", '{:abstain "0.6"}', "{:abstain 0.1, 0.2}", "{:abstain -0.1}")
        ],
        (f"method {{:guard}} {{:abstain 1.01}} A() {CLAMP}", "{:abstain 1.01}", "from 0.0 to 1.0"),
        (f"method {{:guard}} {{:abstain 0.1}} {{:abstain 0.2}} A() {CLAMP}", "{:abstain 0.2}", "does not belong"),
        ("method {:agent} {:abstain 0.6} A() returns (r: int)", "{:abstain 0.6}", "needs `{:guard}`"),
        ("function {:abstain 0.6} F(): int { 1 }", "{:abstain 0.6}", "does not belong"),
        ("method {:agent} A() returns (r: int) ensures {:abstain 0.6} r > 0", "{:abstain 0.6}", "does not belong"),
    ],
)
def test_a_bad_mark_is_refused_at_its_place(text, underlined, message):
    with pytest.raises(SourceError) as raised:
        program_of(LLM + text)
    [fault] = raised.value.diagnostics
    assert (fault.span.text, message in fault.message) == (underlined, True)


MARKED_AGENT = f"{LLM} method {{:agent}} {{:guard}} {{:abstain 0.6}} A() returns (r: int) ensures 1 <= r <= 9"
MARKED_GUARD = f"{LLM} method {{:guard}} {{:abstain 0.6}} G() {CLAMP} method {{:agent}} A() returns (r: int)"
CALLS = "method {:agent} A() returns (r: int) { r := %s(); }"


@pytest.mark.parametrize(
    ("spec", "candidate"),
    [
        (MARKED_AGENT, HEAD + CLAMP),
        (MARKED_GUARD, CALLS % "G"),
        (MARKED_GUARD, f"method {{:guard}} {{:abstain 0.60}} Own() {CLAMP} {CALLS % 'Own'}"),
    ],
)
def test_the_specs_mark_holds_for_a_candidate(spec, candidate):
    sites = Machine(admit(program_of(spec), candidate)).sites()
    assert [guard.setting("abstain") for guard, _ in sites.values()] == ["3/5"]


@pytest.mark.parametrize(
    ("spec", "candidate"),
    [
        (MARKED_AGENT, f"method {{:agent}} {{:guard}} {{:abstain 0.0}} A() {CLAMP}"),
        (
            MARKED_AGENT,
            f"method {{:guard}} Own() {CLAMP} {HEAD} returns (r: int) {{ var x := Own(); r := Llm(); r := x; }}",
        ),
        (MARKED_GUARD, f"method {{:guard}} G() {CLAMP} {CALLS % 'G'}"),
        (MARKED_GUARD, f"method {{:guard}} Own() {CLAMP} {CALLS % 'Own'}"),
        (MARKED_GUARD, f"method {{:guard}} {{:abstain 0.1}} Own() {CLAMP} {CALLS % 'Own'}"),
        (MARKED_GUARD, HEAD + "returns (r: int) { r := Llm(); }"),
    ],
)
def test_a_candidate_cannot_drop_lower_or_go_round_the_mark(spec, candidate):
    with pytest.raises(SourceError) as raised:
        admit(program_of(spec), candidate)
    assert {fault.code for fault in raised.value.diagnostics} <= {"changes-spec", "redefines"}
