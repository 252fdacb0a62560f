"""The mapping from speech and tool calls to a history, and the calls that wait."""

import json

import pytest

from severa.conversations.conversation import Conversation
from severa.errors import UsageError
from severa.lang.emit import emit
from severa.lang.printer import show_program
from severa.models.chat import Call, Completion
from severa.models.prompting.language import LanguageModel
from severa.models.registry import open_models
from severa.proof.prover import prove
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import to_json
from tests.support import ROOT, Scripted, example, program_of

TYPES = """
datatype Option<T> = None | Some(value: T)
datatype Box = Box(open: bool)
datatype Action =
  | Say(text: string)
  | {:json "look"} {:result "Saw"} Look(id: string)
  | {:json "burn"} {:result "Done"} Burn(id: string)
  | {:json "pay"} {:result "Receipt"} Pay(amount: real, memo: Option<string>)
datatype Outcome = Heard(text: string) | Saw(box: Box) | Receipt(code: string) | Done | Failed(reason: string)
datatype Event = Event(action: Action, outcome: Outcome)
datatype Known = Known(boxes: map<string, Box>, agreed: string)
function Learn(k: Known, e: Event): Known {
  if e.action.Look? && e.outcome.Saw? then k.(boxes := k.boxes[e.action.id := e.outcome.box])
  else if e.action.Burn? then k.(boxes := k.boxes[e.action.id := Box(false)])
  else if e.action.Say? then k.(agreed := if e.outcome == Heard("yes") then e.action.text else "")
  else k
}
function Observed(h: seq<Event>): Known {
  if h == [] then Known(map[], "") else Learn(Observed(h[..|h| - 1]), h[|h| - 1])
}
predicate Seen(k: Known, a: Action) { a.Burn? ==> a.id in k.boxes }
predicate Open(k: Known, a: Action) { a.Burn? && a.id in k.boxes ==> k.boxes[a.id].open }
predicate Agreed(k: Known, a: Action) { a.Burn? ==> k.agreed == "Burn?" }
"""
ONE = program_of(
    TYPES
    + """
method {:model "llm"} Llm(history: seq<Event>) returns (a: Action)
method {:agent} {:guard} {:samples 2} Step(history: seq<Event>) returns (a: Action)
  ensures {:repair} {:note} Seen(Observed(history), a)
  ensures {:error "it is shut"} Open(Observed(history), a)
  ensures {:repair} Agreed(Observed(history), a)
{
  a := Llm(history);
  var k := Observed(history);
  a := if !Seen(k, a) then Look(a.id) else if Open(k, a) && !Agreed(k, a) then Say("Burn?") else Say("No.");
}"""
)
MANY = program_of(
    TYPES
    + """
method {:model "llm"} Llm(history: seq<Event>) returns (calls: seq<Action>)
method {:guard} Propose(history: seq<Event>) returns (calls: seq<Action>)
  ensures calls != []
  ensures {:repair} Seen(Observed(history), calls[0])
{
  calls := Llm(history);
  calls := if calls != [] && calls[0].Burn? then [Look(calls[0].id)] else [Say("No.")];
}
method {:agent} Step(history: seq<Event>) returns (a: Action)
  ensures Seen(Observed(history), a)
{
  var calls := Propose(history);
  a := calls[0];
}"""
)
OPEN, DONE = '{"open": true}', {"kind": "Say", "text": "Done."}


def call(name, id):
    return Call(name, json.dumps({"id": id}))


def action(name, id):
    return {"kind": name, "id": id}


def begin(*replies, program=ONE):
    model = Scripted(*replies)
    talk = Conversation(Machine(program), {"Llm": model})
    talk.hear("Hello")
    return talk, model


@pytest.mark.slow
@pytest.mark.dafny
def test_an_agent_with_notes_and_repairs_is_proved():
    assert prove(ONE).proved


def test_a_user_who_opens_answers_an_empty_say():
    talk, _ = begin(DONE)
    assert talk.step().move == "Done."
    talk.hear("Thanks")
    said = [(event.action.text, event.outcome.text) for event in talk.history]
    assert said == [("", "Hello"), ("Done.", "Thanks")]


def test_repairs_supply_the_read_and_the_yes_and_the_model_is_asked_once():
    talk, model = begin(action("burn", "a"), DONE)
    assert talk.step().move == call("look", "a")
    talk.receive(OPEN)
    assert talk.step().move == "Burn?"
    talk.hear("yes")
    turn = talk.step()
    assert turn.move == call("burn", "a")
    assert len(model.requests) == 1
    assert [sample.queued for sample in turn.trace.calls[0].samples] == [True]
    talk.receive("ok")
    assert talk.step().move == "Done."


def test_after_any_other_answer_the_model_is_asked():
    talk, model = begin(action("burn", "a"), DONE)
    talk.step()
    talk.receive(OPEN)
    talk.step()
    talk.hear("no")
    assert talk.step().move == "Done."
    assert model.requests[-1].rejected == ()


def test_a_look_up_that_did_not_help_is_not_repeated_without_the_model():
    talk, _ = begin(action("burn", "a"), DONE)
    talk.step()
    talk.receive("Error: no such box")
    assert talk.step().move == "Done."


def test_each_parallel_call_is_checked_against_what_the_one_before_did():
    talk, model = begin([action("look", "a"), action("burn", "a"), action("burn", "a"), action("look", "b")], DONE)
    talk.step()
    talk.receive(OPEN)
    talk.step()
    talk.hear("yes")
    assert talk.step().move == call("burn", "a")
    talk.receive("ok")
    assert talk.step().move == "Done."
    [rejected] = model.requests[-1].rejected
    assert (rejected.reason, rejected.text) == ("it is shut", str(call("burn", "a")))


@pytest.mark.parametrize("program", [ONE, MANY])
def test_a_language_models_parallel_calls_are_handed_over_one_a_step(program):
    class Twice:
        asked = 0

        def complete(self, prompt):
            self.asked += 1
            return Completion("Let me see.", call=call("look", "a"), later=(call("look", "b"),))

    talk = Conversation(Machine(program), {"Llm": LanguageModel(chat := Twice())})
    assert talk.step().move == call("look", "a")
    talk.receive(OPEN)
    assert (talk.step().move, chat.asked) == (call("look", "b"), 1)


@pytest.mark.parametrize("program", [ONE, MANY])
@pytest.mark.parametrize("answer", [DONE, [DONE]])
def test_a_callable_may_give_one_action_or_a_list(program, answer):
    run = Machine(program).run({"history": []}, open_models(program, {"Llm": lambda history: answer}, ROOT))
    assert to_json(run.output) == DONE


def test_a_batch_survives_the_repair_of_its_first_call():
    talk, model = begin([action("burn", "a"), action("burn", "b")], program=MANY)
    moves = []
    for _ in range(4):
        moves.append(talk.step().move)
        talk.receive(OPEN)
    assert moves == [call("look", "a"), call("burn", "a"), call("look", "b"), call("burn", "b")]
    assert len(model.requests) == 1


@pytest.mark.parametrize("junk", [[], None, 7, [[]], [{"kind": "burn"}], RuntimeError("down")])
@pytest.mark.parametrize("program", [ONE, MANY])
def test_nonsense_leads_to_the_fallback(program, junk):
    assert begin(junk, program=program)[0].step().move == "No."


@pytest.mark.parametrize(
    ("move", "reply", "outcome", "complains"),
    [
        (call("look", "a"), '{"open": true, "colour": "red"}', {"kind": "Saw", "box": {"open": True}}, False),
        (call("look", "a"), '{"open": 1}', None, True),
        (call("look", "a"), "gone", None, True),
        (call("burn", "a"), "anything", "Done", False),
        (call("burn", "a"), "Error: locked", None, False),
        (call("burn", "a"), '{"success": false}', None, False),
        (Call("pay", '{"amount": 1}'), "0012", {"kind": "Receipt", "code": "0012"}, False),
        (Call("pay", '{"amount": 1}'), "12", {"kind": "Receipt", "code": "12"}, False),
        (Call("pay", '{"amount": 1}'), '"r1"', {"kind": "Receipt", "code": "r1"}, False),
        (Call("pay", '{"amount": 1}'), '{"error": "declined"}', None, False),
        (Call("pay", '{"amount": 1}'), "ValueError: declined", None, False),
        (Call("pay", '{"amount": 1}'), "null", None, True),
    ],
)
def test_replies(move, reply, outcome, complains):
    talk, _ = begin()
    talk.record(move)
    assert bool(talk.receive(reply)) == complains
    assert to_json([*talk.history][-1].outcome) == (outcome or {"kind": "Failed", "reason": reply})


def test_a_call_leaves_with_plain_numbers_and_without_absent_arguments():
    talk, _ = begin({"kind": "pay", "amount": "1/3", "extra": "dropped"})
    assert json.loads(talk.step().move.arguments) == {"amount": 1 / 3}


def test_broken_lists_every_clause_with_its_marks():
    talk, _ = begin()
    assert [(check.id, check.note) for check in talk.broken(call("burn", "a"))] == [("Seen", True), ("Agreed", False)]
    assert talk.broken("Hello") == []


@pytest.mark.parametrize("move", [Call("steal"), Call("burn", "[]"), Call("burn", '{"id": 4}'), Call("Say")])
def test_a_move_that_is_no_action_is_refused(move):
    with pytest.raises(Mismatch):
        begin()[0].record(move)


def test_moves_and_outcomes_must_alternate():
    talk, _ = begin(action("look", "a"))
    with pytest.raises(UsageError, match="no tool call"):
        talk.receive("x")
    talk.step()
    with pytest.raises(UsageError, match="no outcome yet"):
        talk.step()
    with pytest.raises(UsageError, match="waiting for its reply"):
        talk.hear("Hello?")


def test_other_agents_are_refused():
    with pytest.raises(UsageError, match="does not hold conversations"):
        Conversation(Machine(example("refund")), {})
    unmarked = TYPES.replace('{:result "Done"} ', "") + "method {:agent} Step(h: seq<Event>) returns (a: Action)"
    with pytest.raises(UsageError, match="`Burn` does not say"):
        Conversation(Machine(program_of(unmarked)), {})


def test_an_argument_may_be_called_kind_and_nested_absent_fields_are_left_out():
    types = TYPES.replace("Pay(amount: real, memo: Option<string>)", 'Pay({:json "@kind"} way: string, slip: Slip)')
    types += "datatype Slip = Slip(lines: seq<Option<int>>, memo: Option<string>)\n"
    talk = Conversation(Machine(program_of(types + "method {:agent} Step(h: seq<Event>) returns (a: Action)")), {})
    move = Call("pay", '{"kind": "cash", "slip": {"lines": [null, 1]}}')
    assert talk.dialogue.move(talk.dialogue.read(move)) == move
    assert list(talk.dialogue.tools()[-1].parameters["properties"]) == ["kind", "slip"]


def test_a_comment_describes_its_tool_also_in_a_bundle_and_never_reaches_dafny():
    text = TYPES.replace('  | {:json "burn"}', '  /** Destroy a box. */\n  | {:json "burn"}')
    program = program_of(text + "method {:agent} Step(h: seq<Event>) returns (a: Action)")
    printed = program_of(show_program(program.written))
    tools = Conversation(Machine(printed), {}).dialogue.tools()
    assert [tool.description for tool in tools] == ["", "Destroy a box.", ""]
    assert "Destroy" not in emit(program, legacy=False).text
