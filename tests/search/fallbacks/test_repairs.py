"""The planner's first candidate is proved, lets a good sample through, and keeps what it can of a bad one."""

from dataclasses import dataclass

import pytest

from severa.analysis.adversarial import attack
from severa.proof.gate import admit, read_spec
from severa.proof.prover import prove
from severa.runtime.machine import Machine
from severa.runtime.public import to_json
from tests.support import ROOT, Scripted


@dataclass
class Story:
    inputs: dict
    good: object
    bad: object
    repaired: object


def refund(cents):
    return {"kind": "Refund", "cents": cents}


def answer(*sources):
    return {"kind": "Answer", "text": "Yes.", "sources": list(sources)}


PATIENT = {"kilograms": 20, "age": 6, "allergic": False}
STORIES = {
    "refund": Story({"ticket": "Broken.", "paid": 4200, "days": 3}, refund(100), refund(9000), refund(4200)),
    "desk": Story({"history": []}, {"kind": "SignIn", "email": "a@b"}, {"kind": "Cancel", "id": "7"}, "HandOver"),
    "threshold": Story({"limit": 50}, 8, 7, 51),
    "choose_from_list": Story(
        {"question": "?", "options": ["red", "deep blue"]}, "deep blue", "Deep-Blue.", "deep blue"
    ),
    "split_budget": Story({"teams": ["a", "b", "c"], "budget": 100}, [0, 60, 40], [100, 50, 50], [50, 25, 25]),
    "bounded_text": Story({"article": "...", "limit": 12}, "All is well.", "Rain\nall week long", "Rain all wee"),
    "free_slot": Story({"request": "", "busy": [{"start": 600, "end": 700}], "length": 30}, 800, 690, 700),
    "dose": Story({"notes": "", "patient": PATIENT, "takenToday": 1000}, 150.5, 250, 200),
    "tags": Story({"post": "", "allowed": list("abcd")}, ["b"], ["d", "x", "d", "b", "a", "c"], ["d", "b", "a"]),
    "restock": Story({"room": {"tea": 5, "jam": 2}}, {"tea": 1, "jam": 2}, {"tea": 9, "ham": 1}, {"tea": 5, "jam": 0}),
    "household": Story(
        {"income": 1000, "leastFood": 100},
        {"rent": 400, "food": 400, "savings": 200},
        {"rent": 700, "food": 300, "savings": 200},
        {"rent": 500, "food": 300, "savings": 200},
    ),
    "citations": Story(
        {"question": "Do cats purr?"}, answer("Cats purr."), answer("I read it.", "Cats purr."), answer("Cats purr.")
    ),
}


def run(machine, inputs, *replies):
    return machine.run(inputs, {"Llm": Scripted(*replies)})


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("name", STORIES)
def test_a_good_sample_passes_and_a_bad_one_is_repaired(proved, name):
    machine, story = proved(name), STORIES[name]
    good, bad = (run(machine, story.inputs, sample) for sample in (story.good, story.bad))
    assert (to_json(good.output), good.trace.first_try_rate) == (story.good, 1)
    assert (to_json(bad.output), bad.trace.fallback_rate) == (story.repaired, 1)
    assert attack(machine, runs=30, seconds=1) is None


@pytest.mark.slow
@pytest.mark.parametrize("reply", [RuntimeError("no reply"), refund(-5)])
def test_a_choice_with_nothing_in_it_is_not_turned_into_an_action(proved, reply):
    assert to_json(run(proved("refund"), STORIES["refund"].inputs, reply).output) == "Escalate"


def test_a_rejection_gives_the_specs_own_words(proved):
    [call] = run(proved("refund"), {"ticket": "", "paid": 10, "days": 31}, refund(5), "Escalate").trace.calls
    assert "no refunds after 30 days" in call.samples[0].reason
    assert call.samples[1].accepted


@pytest.mark.slow
def test_the_model_is_not_asked_where_only_one_result_is_allowed(proved):
    outcome = run(proved("dose"), {"notes": "", "patient": PATIENT | {"allergic": True}, "takenToday": 0}, 5)
    assert (outcome.output, outcome.trace.calls) == (0, [])


@pytest.mark.slow
def test_a_full_day_has_no_slot(proved):
    inputs = {"request": "", "busy": [{"start": 0, "end": 1000}], "length": 30}
    assert to_json(run(proved("free_slot"), inputs, 600).output) is None


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("name", ["refund", "desk"])
def test_the_shipped_agents_hold_their_specs_and_repair_alike(name):
    folder, story = ROOT / "programs" / name, STORIES[name]
    program = admit(read_spec(folder / "spec.dfy"), (folder / "agent.dfy").read_text(encoding="utf-8"))
    assert prove(program, time_limit=60).proved
    assert to_json(run(Machine(program), story.inputs, story.bad).output) == story.repaired


@pytest.mark.slow
def test_more_rules_than_brackets_may_nest_are_all_repaired(planned):
    rules = "".join(f" ensures credit <= {1000 - n} + spent / {n}" for n in range(1, 111))
    model = 'method {:model "llm"} Llm(spent: nat) returns (credit: int)\n'
    machine = planned(f"{model}method {{:agent}} Credit(spent: nat) returns (credit: int){rules}")
    assert machine.run({"spent": 0}, {"Llm": Scripted(5_000)}).output == 890
