"""How the planner calls a model whose signature is not the agent's."""

import pytest

from severa.runtime.public import to_json
from tests.support import Scripted


def ask(machine, inputs, *replies):
    model = Scripted(*replies)
    run = machine.run(inputs, {"Llm": model})
    return to_json(run.output), model.requests, run.trace


@pytest.mark.slow
def test_arguments_are_matched_by_name_and_then_by_type(planned):
    machine = planned("""
        method {:model "llm"} Llm(most: int, question: string, system: string, least: int) returns (n: int)
        /** Say "how many". */
        method {:agent} Count(least: int, most: int, query: string, urgent: bool, sizes: seq<real>) returns (n: int)
          requires least <= most
          ensures {:error "stay in range"} least <= n <= most
    """)
    _, [request], _ = ask(machine, {"least": 1, "most": 9, "query": "Eggs?", "urgent": True, "sizes": [0.5, 2]}, 4)
    most, question, system, least = request.args
    assert (most, question, least) == (9, "Eggs?", 1)
    assert system == 'Say "how many".\nRules for `n`:\n- stay in range\nurgent: true\nsizes: [0.5, 2.0]'


PICK = """
    datatype Room = Room(name: string, seats: nat)
    method {:model "llm"} Llm(prompt: string, rooms: seq<Room>) returns (%s)
    method {:agent} Pick(rooms: seq<Room>, people: nat) returns (room: Room)
      requires |rooms| > 0 && rooms[0].seats >= people
      ensures room in rooms
      ensures {:error "everyone has a seat"} room.seats >= people
"""
ROOMS = [{"name": "Hall", "seats": 90}, {"name": "Nook", "seats": 2}, {"name": "Loft", "seats": 8}]


@pytest.mark.slow
@pytest.mark.parametrize(("result", "small", "fitting"), [("at: int", 1, 2), ("name: string", "Nook", "loft")])
def test_a_reply_may_point_into_a_list(planned, result, small, fitting):
    room, _, trace = ask(planned(PICK % result), {"rooms": ROOMS, "people": 5}, small, fitting)
    assert room == ROOMS[2]
    assert "everyone has a seat" in trace.calls[0].samples[0].reason


@pytest.mark.slow
def test_a_number_is_read_out_of_text(planned):
    machine = planned("""
        method {:model "llm"} Llm(prompt: string) returns (reply: string)
        method {:agent} Rate(review: string) returns (stars: int)
          ensures 1 <= stars <= 5
    """)
    assert ask(machine, {"review": ""}, "I cannot say.", "I give it 4 stars.")[0] == 4


@pytest.mark.slow
def test_results_are_matched_by_name_and_the_rest_are_worked_out(planned):
    machine = planned("""
        method {:model "llm"} Llm(prompt: string) returns (tip: int, food: int)
        method {:agent} Bill(most: nat) returns (food: int, tip: int, total: int)
          ensures 0 <= food <= most && 0 <= tip <= 5 && total == food + tip
    """)
    assert ask(machine, {"most": 50}, (3, 40))[0] == [40, 3, 43]
    assert ask(machine, {"most": 50}, (9, 40))[0] == [40, 5, 45]


@pytest.mark.slow
def test_the_model_is_not_asked_where_every_reply_would_be_rejected(planned):
    machine = planned("""
        datatype Option<T> = None | Some(value: T)
        method {:model "llm"} Llm(prompt: string, options: seq<string>) returns (choice: string)
        method {:agent} Choose(options: seq<string>) returns (choice: Option<string>)
          ensures choice.Some? ==> choice.value in options
    """)
    assert ask(machine, {"options": []}, "a")[:2] == (None, [])
    assert ask(machine, {"options": ["a"]}, "a")[0] == "a"
    assert ask(machine, {"options": ["a"]}, "b")[0] is None


@pytest.mark.slow
def test_a_models_own_requires_is_met(planned):
    machine = planned("""
        method {:model "llm"} Llm(size: nat) returns (n: int)
          requires size < 10
        method {:agent} Guess(size: int) returns (n: int)
          ensures n >= 0
    """)
    assert [len(ask(machine, {"size": size}, 1)[1]) for size in (-1, 3, 10)] == [0, 1, 0]


@pytest.mark.slow
def test_a_spec_may_use_the_names_that_the_library_does(planned):
    machine = planned("""
        datatype T = Truncate(s: seq<int>)
        method {:model "llm"} Llm(prompt: string) returns (r: T)
        method {:agent} Filter(n: nat) returns (repaired: T)
          ensures |repaired.s| <= n && forall x :: x in repaired.s ==> x != 0
    """)
    assert ask(machine, {"n": 2}, {"s": [0, 7, 8, 9]})[0] == {"s": [7, 8]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "way_out"), [("", {"kind": "Say", "text": "Sorry, I cannot do that."}), ("| HandOver", "HandOver")]
)
def test_a_conversation_never_falls_back_on_a_made_up_call(planned, other, way_out):
    machine = planned(f"""
        datatype Action = Say(text: string) {other} | Book(show: string) | Check(name: string)
        datatype Outcome = Heard(text: string) | Failed
        datatype Event = Event(action: Action, outcome: Outcome)
        method {{:model "llm"}} Llm(instructions: string, history: seq<Event>) returns (a: Action)
        method {{:agent}} Step(history: seq<Event>) returns (a: Action)
          ensures a.Book? ==> |history| > 0
    """)
    assert ask(machine, {"history": []}, {"kind": "Book", "show": "Faust"})[0] == way_out
