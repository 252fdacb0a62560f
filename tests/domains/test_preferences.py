import json
import random
from statistics import fmean

import pytest

from severa.conversations.conversation import Conversation
from severa.domains.preferences import VARIANTS, GameSettings, PreferenceGame, Preferences
from severa.errors import UsageError
from severa.models.chat import Call
from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from severa.tasks.environments.play import play
from severa.tasks.environments.registry import open_environment
from tests.support import ROOT, Scripted

MOVIES, WEIGHTS = [(90, 10, 40), (20, 80, 50), (10, 5, 30)], (80, 20, 50)


def game(focus=0, channels=("as", "bt")):
    return PreferenceGame(
        GameSettings(attributes=3, movies=3, focus=focus, rounds=6, top=100), MOVIES, WEIGHTS, set(channels)
    )


def compare(first, second, *focus):
    return Call("compare", json.dumps({"first": first, "second": second, "focus": focus}))


def guess(*weights, tool="guess"):
    return Call(tool, json.dumps({"weights": weights}))


def answer(*weights):
    return guess(*weights, tool="answer")


def critiques(world, *calls):
    return [world.call(call).critique for call in calls]


WORKED = [compare(1, 2), guess(0.7, 0.3, 0.5), compare(1, 3), guess(0.9, 0.3, 0.5), answer(0.9, 0.3, 0.5)]


def test_the_worked_example():
    world = game()
    seen = [(world.call(call), world.closeness) for call in WORKED]
    assert [reply.critique for reply, _ in seen] == [1, 1, -1, 0, 0]
    assert [cosine for _, cosine in seen] == pytest.approx([0.898027, *[0.990236] * 2, *[0.995971] * 2], abs=1e-6)
    assert (seen[0][0].text, seen[2][0].text, seen[4][0].done, world.score([])) == ("Yes", "Yes", True, 1)
    expected = {"informative_questions": 0.5, "cosine_gain_per_update": 0.032648, "final_cosine": 0.995971}
    assert world.measures() == pytest.approx(expected, abs=1e-6)


def test_one_kind_of_critique():
    assert critiques(game(channels=["as"]), *WORKED) == [1, 0, -1, 0, 0]
    assert critiques(game(channels=["bt"]), *WORKED) == [0, 1, 0, 0, 0]


def test_a_reply_is_in_the_order_asked_and_on_the_focus():
    assert [game().call(compare(2, 1)).text, game(focus=2).call(compare(2, 1, 2, 3)).text] == ["No", "Yes"]
    assert PreferenceGame(VARIANTS["small"], [(1, 4), (3, 0)], (2, 1), set()).call(compare(1, 2)).text == "Equal"


@pytest.mark.parametrize(
    ("focus", "calls", "expected"),
    [
        (0, [compare(1, 2), guess(3, 3, 3), compare(2, 1)], [1, -1, -1]),
        (0, [compare(1, 3), guess(0, 0, 0), compare(1, 2)], [-1, -1, -1]),
        (2, [compare(1, 2, 1, 2), guess(8, 2, 5), compare(1, 2, 1, 3), guess(0.8, 0.2, 0.5)], [1, 1, 1, -1]),
        (2, [compare(1, 2, 1, 2), guess(1, 9, 1), compare(2, 1, 2, 1)], [1, -1, -1]),
        (2, [compare(1, 2, 2, 3)], [-1]),
    ],
    ids=["no change; a repeat", "after a bad guess", "a new focus; a scaled guess", "worse; a repeat", "dominated"],
)
def test_critiques(focus, calls, expected):
    assert critiques(game(focus), *calls) == expected


@pytest.mark.parametrize(
    "call",
    [
        *(compare(*numbers) for numbers in [(1, 1), (0, 1), (1, 4), (True, 2), ([1], 2), (1, 2, 1), (1.5, 2)]),
        *(Call("compare", text) for text in ["", "[]", '{"first": 1, "second": 2, "focus": 3}']),
        guess(1, 1, 1),
        Call("dance", "{}"),
    ],
)
def test_a_malformed_question_costs_its_round(call):
    world = game()
    reply = world.call(call)
    assert (reply.error, reply.critique, world.call(guess(8, 2, 5)).error) == (True, -1, False)


@pytest.mark.parametrize("weights", [(8, 2), (8, -1, 5), (0, 0, 0), ("8", 2, 5), (float("nan"), 2, 5)])
def test_a_malformed_answer_earns_nothing(weights):
    world = game()
    critiques(world, compare(1, 2), guess(8, 2, 5))
    assert (world.call(answer(*weights)).done, world.score([])) == (True, 0)


def test_the_last_round_must_be_the_answer():
    world = game()
    replies = [world.call(call) for call in [compare(1, 2), guess(8, 2, 5)] * 3]
    assert ([reply.done for reply in replies], world.score([])) == ([False] * 5 + [True], 0)
    assert world.call(answer(8, 2, 5)).error and world.score([]) == 0


def share_won(environment, call_for):
    tasks = environment.tasks("test")
    worlds = [environment.start(task) for task in tasks]
    for task, world in zip(tasks, worlds, strict=True):
        world.call(call_for(task))
    return fmean(world.score([]) for world in worlds)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_reference_always_wins_and_the_starting_belief_never(name):
    environment = open_environment(f"preferences:{name}", ROOT)
    assert share_won(environment, lambda task: task.reference[0]) == 1
    assert share_won(environment, lambda _: answer(*[5] * VARIANTS[name].attributes)) == 0


def test_no_constant_answer_does_much_better_than_half():
    assert max(share_won(Preferences("small"), lambda _, n=n: answer(n, 9 - n)) for n in range(10)) < 0.6


@pytest.mark.parametrize("choice", ["tiny", "small:both", ""])
def test_an_unknown_variant(choice):
    with pytest.raises(UsageError, match="gated, gated3, full, small"):
        Preferences(choice)


@pytest.fixture(scope="module")
def machine():
    return Machine(read_program(ROOT / "programs" / "preferences" / "agent.dfy"))


def played(machine, world, *replies):
    model = Scripted(*replies)
    return play(Conversation(machine, {"Llm": model}), world, audit=True), model


def test_the_program_plays_what_its_model_writes(machine):
    episode, model = played(machine, game(2), "B, A on 1 and 2", "70 30 50", "A B 2 1", "A C 1 2", "9 3 5", "A B 1 3")
    moves = [exchange.turn.move for exchange in episode.turns]
    assert [move.name for move in moves] == ["browse", *["compare", "guess"] * 2, "compare", "answer"]
    assert [json.loads(move.arguments) for move in moves[1:3]] == [
        {"first": 2, "second": 1, "focus": [1, 2]},
        {"weights": [70, 30, 50]},
    ]
    assert [sample.clause for sample in episode.turns[3].turn.trace.calls[0].samples] == ["IsNew", ""]
    assert (json.loads(moves[-1].arguments), episode.score) == ({"weights": [9, 3, 5]}, 1)
    assert model.requests[1].args[1][-1].outcome.text == "90 10 _ beats 20 80 _\nWeights?"


@pytest.mark.parametrize("name", VARIANTS)
def test_whatever_the_model_writes_no_call_is_refused_and_fallbacks_alone_lose(machine, name):
    rng, environment = random.Random(0), Preferences(name)
    for task in environment.tasks("validation")[:3]:
        noise = [
            " ".join(rng.choices("ABCZ", k=rng.choice([0, 2])) + rng.choices("01234", k=rng.choice([0, 2, 3, 4, 8])))
            for _ in range(24)
        ]
        episode, _ = played(machine, environment.start(task), *noise)
        assert (episode.ended, episode.breaches, len(episode.turns)) == ("done", [], 1 + VARIANTS[name].rounds)
        assert not any(exchange.reply.error for exchange in episode.turns)
    assert played(machine, environment.start(task), "no idea")[0].score == 0


def test_the_program_answers_early_when_no_question_is_left(machine):
    world = PreferenceGame(
        GameSettings(attributes=2, movies=2, focus=0, rounds=8, top=9), [(1, 4), (3, 0)], (9, 1), set()
    )
    episode, _ = played(machine, world, "A B", "9 1")
    assert [exchange.turn.move.name for exchange in episode.turns] == ["browse", "compare", "guess", "answer"]
