"""Exact evidence from the state."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from severa.first_error.mistakes import earliest
from severa.first_error.writes import checked_writes
from severa.tasks.environments.checked import CheckedEnvironment
from tests.domains.tau2.data import DOMAINS, environment, needs_data
from tests.first_error import planting
from tests.first_error.bank import CLOSE, MOVE, PAY, READ, TASK, Account, Bank, ShownAccount, call, entries

SHOWN, OPAQUE = CheckedEnvironment(Bank()), CheckedEnvironment(Bank(Account))
ASTRAY, TOO_MUCH, HALF, BACK = (
    call("move", to="Lima"),
    call("pay", amount=11),
    call("pay", amount=5),
    call("pay", amount=-11),
)


def first(world, *calls, task=TASK):
    found, doubt = checked_writes(world, task, entries(*calls))
    assert not doubt
    return earliest(found)


@pytest.mark.parametrize("world", [SHOWN, OPAQUE])
@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([PAY, MOVE, CLOSE], None),
        ([READ, MOVE, call("fail"), PAY, CLOSE, PAY], None),
        ([HALF, MOVE, HALF, CLOSE], None),
        ([MOVE, READ, TOO_MUCH, CLOSE], (3, "wrong write")),
        ([PAY, PAY, MOVE, CLOSE], (2, "wrong write")),
        ([PAY, CLOSE, MOVE], (2, "wrong write")),
        ([ASTRAY, MOVE, TOO_MUCH, CLOSE], (3, "wrong write")),
        ([PAY, MOVE], (3, "missing write")),
        ([], (1, "missing write")),
    ],
)
def test_with_the_state_or_with_only_the_score(world, calls, expected):
    found = first(world, *calls)
    assert (found and (found.step, found.kind)) == expected


@pytest.mark.parametrize(
    "calls", [[ASTRAY, PAY, MOVE, CLOSE], [TOO_MUCH, BACK, PAY, MOVE, CLOSE], [TOO_MUCH, MOVE, BACK, PAY, CLOSE]]
)
def test_a_write_that_was_undone_is_reported_as_such(calls):
    found = first(SHOWN, *calls)
    assert (found.step, found.recovered) == (1, True)
    assert first(OPAQUE, *calls) is None


def test_a_lasting_error_comes_before_one_that_was_undone():
    assert "at step 1, was undone" in first(SHOWN, ASTRAY, MOVE, TOO_MUCH).note


def test_a_wrong_write_is_named_though_the_right_one_could_still_replace_it():
    assert (first(SHOWN, ASTRAY, PAY).step, first(OPAQUE, ASTRAY, PAY).kind) == (1, "missing write")


def test_only_the_expected_part_gives_the_answer_away():
    found = first(SHOWN, ASTRAY)
    assert "needed write in `to`" in str(found) and "Oslo" not in str(found) and "Oslo" in found.text(expected=True)
    assert "come first" in first(SHOWN, CLOSE).reason
    assert "Oslo" not in str(first(SHOWN, PAY)) and "Oslo" in first(SHOWN, PAY).expected


def test_with_no_reference_the_call_without_which_it_succeeds_is_named():
    bare = replace(TASK, reference=())
    assert first(SHOWN, PAY, TOO_MUCH, MOVE, CLOSE, task=bare).step == 2
    assert first(SHOWN, TOO_MUCH, task=bare).kind == "unfinished"


def test_a_world_that_does_not_repeat_itself_is_no_evidence():
    run = entries(TOO_MUCH)
    assert checked_writes(SHOWN, TASK, run, score=0.5) == (
        [],
        "its calls earned another score when they were made again",
    )
    run[1].error = True
    assert checked_writes(SHOWN, TASK, run) == ([], "a call fared otherwise when it was made again")


def test_a_faulty_state_is_reported():
    class Faulty(ShownAccount):
        def state(self):
            return object()

    assert (
        "`state` must return a value that equals its copy"
        in checked_writes(CheckedEnvironment(Bank(Faulty)), TASK, entries())[1]
    )


@pytest.mark.parametrize("stated", [{}, {"replayable": False}, {"replayable": "no"}])
def test_no_call_is_made_again_unless_the_environment_allows_it(stated):
    bank = SimpleNamespace(name="bank", start=lambda task: pytest.fail("a world was started"), **stated)
    for world in (bank, CheckedEnvironment(bank)):
        found, doubt = checked_writes(world, TASK, entries(TOO_MUCH))
        assert not found and "`replayable = True`" in doubt
        assert checked_writes(world, TASK, entries(PAY, MOVE, CLOSE), score=1) == ([], "")


def test_any_run_is_blamed_exactly_when_it_fails():
    rng = random.Random(0)
    for _ in range(150):
        calls = rng.sample([PAY, MOVE, *rng.choices([READ, ASTRAY, HALF, TOO_MUCH, BACK, PAY], k=rng.randrange(3))], 2)
        calls += [*rng.choices([PAY, MOVE, READ, ASTRAY], k=rng.randrange(2)), CLOSE]
        world = Account()
        for entry in entries(*calls)[:-1]:
            world.call(entry.move)
        for bank in (SHOWN, OPAQUE):
            found = first(bank, *calls)
            assert bool(found and not found.recovered) == (world.score([]) < 1), calls
            assert not (found and found.kind == "wrong write") or calls[found.step - 1] != READ


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize("domain", DOMAINS)
def test_a_write_planted_in_a_tau2_conversation_is_found(domain):
    rng, tau2, tried = random.Random(0), environment(domain), 0
    for task, run in [pair for pair in planting.successes(domain) if pair[0].needs_write][:2]:
        assert checked_writes(tau2, task, planting.disturbed(domain, task, run, rng)) == ([], "")
        for drawn, place in filter(
            None, (planting.planted(domain, task, run, kind, rng) for kind in planting.KINDS[:3])
        ):
            assert earliest(checked_writes(tau2, task, drawn)[0]).step == place
            tried += 1
    assert tried >= 4
