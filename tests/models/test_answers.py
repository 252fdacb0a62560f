"""From a model method to a prompt, and from a reply to a value."""

import random
from fractions import Fraction

import jsonschema
import pytest

from severa.analysis.generate import ValueGenerator
from severa.models.chat import Call, Completion
from severa.models.prompting.language import LanguageModel
from severa.models.prompting.replies import json_values, lone_word, without_reasoning, written_call
from severa.models.prompting.schemas import strict_form
from severa.runtime.machine import Machine
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import MALFORMED
from tests.models.server import TICKET, heard, machine, samples
from tests.models.typed import RESULTS, returning
from tests.support import program_of


class Replies:
    def __init__(self, *replies):
        self.replies, self.prompts = replies, []

    def complete(self, prompt):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(prompt)
        return Completion(reply) if isinstance(reply, str) else reply


def ask(machine, *replies, inputs=None):
    chat = Replies(*replies)
    return machine.run(inputs or {}, {"Llm": LanguageModel(chat)}), chat.prompts


@pytest.mark.slow
@pytest.mark.parametrize("results", RESULTS)
def test_every_value_meets_its_schema_and_is_read_back_bare_or_wrapped(results):
    program = returning(results)
    agent, generator = Machine(program), ValueGenerator(program, 0)
    schema = ask(agent, "")[1][0].schema
    jsonschema.Draft202012Validator.check_schema(schema)
    validators = [jsonschema.Draft202012Validator(s) for s in (schema, strict_form(schema)) if s]
    for _ in range(15):
        values = {result.name: generator.value(result.type) for result in program.agent.results}
        bare = to_json(values if len(values) > 1 else values["r"])
        asked = to_json(values if len(values) > 1 else values["r"], rounded=True)
        asked = asked if results in ("r: Rose", "r: Note", "r: Box") or len(values) > 1 else {"value": asked}
        for validator in validators:
            validator.validate(asked)
        texts = [dumps({"value": bare}), f"Sure:\n```json\n{dumps({'value': bare})}\n```\nAnything else?"]
        if results != "r: Option<Option<int>>":
            texts.append(dumps(bare))
        for text in texts:
            run, _ = ask(agent, text)
            assert (run.outputs, run.trace.first_try_rate) == (values, 1), text


@pytest.mark.parametrize(
    ("results", "text", "expected"),
    [
        ("r: real", '{"value": 0.1000000000000000000001}', to_json(Fraction("0.1000000000000000000001"))),
        ("r: real", "1/3", "1/3"),
        ("r: int", "**42**.", 42),
        ("r: int", '{"answer": 42}', 42),
        ("r: int", '{"why": "because", "value": 42}', 42),
        ("r: bool", "True", True),
        ("r: Decision", "Escalate.", "Escalate"),
        ("r: Decision", '{"kind": "Escalate"}', "Escalate"),
        (
            "r: Decision",
            'Not {"value": "Escalate"}, but {"kind": "Refund", "cents": 5} [1]',
            {"kind": "Refund", "cents": 5},
        ),
        ("r: Decision", '{"kind": "Deny", "reason": "see ```[1]``` }"}', {"kind": "Deny", "reason": "see ```[1]``` }"}),
        ("r: Option<Note>", '{"value": null}', None),
        ("r: map<string, int>", '{"value": 3}', {"value": 3}),
        ("r: map<string, int>", '{"value": 3, "other": 4}', {"value": 3, "other": 4}),
        ("r: string", ' ```\n{"value": "x"}\n```\n', '```\n{"value": "x"}\n```'),
        ("value: int, why: string", '[1, "a"]', [1, "a"]),
    ],
)
def test_replies_that_are_read(results, text, expected):
    run, _ = ask(Machine(returning(results)), text)
    assert (to_json(run.output), run.trace.first_try_rate) == (expected, 1)


@pytest.mark.parametrize(
    ("results", "text", "reason"),
    [
        ("r: int", "Between 3 and 4", "no valid JSON"),
        ("r: real", '{"value": NaN}', "expected a number"),
        ("r: real", '{"value": 1e999999999}', "no valid JSON"),
        ("r: nat", '{"value": -1}', "at least 0"),
        ("r: Option<string>", "I cannot say.", "no valid JSON"),
        ("r: Rose", '{"mark": "a", "children": [{"mark": "b", "children": []}, ', "no valid JSON"),
        ("r: Note", '{"error": "no"}', "expected the fields `title`, `stars`"),
        ("r: Note", '{"title": 5}', "expected a string"),
        ("r: Note", '{"value": {"title": 5}}', "expected a string"),
        ("r: Option<Note>", '{"value": {"title": 5}}', "expected a string"),
        ("r: Decision", '{"value": {"kind": "Refund"}}', "needs the field `cents`"),
        pytest.param("r: seq<int>", "[" * 100_000, "no valid JSON", id="deep"),
    ],
)
def test_replies_that_are_rejected(results, text, reason):
    [sample] = samples(ask(Machine(returning(results)), text)[0])
    assert (sample.clause, sample.text) == (MALFORMED, text) and reason in sample.reason


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>a</think>\n<thinking>b</thinking> c", "c"),
        ("[THINK]a[/THINK]b", "b"),
        ("<think>never ends", ""),
        ("a\n</think>\n\nb", "b"),
        ("Write <think>so</think>", "Write <think>so</think>"),
        ('{"tag": "</think>"}', '{"tag": "</think>"}'),
    ],
)
def test_reasoning(text, expected):
    assert without_reasoning(text) == expected


def test_no_text_makes_a_reader_raise():
    chance = random.Random(0)
    pieces = [*'{}[]",:\\ \n1-.e', '"name"', '"arguments"', "```", "null", "NaN", "<think>", "</think>", "\ud800"]
    found = 0
    for _ in range(3000):
        text = without_reasoning("".join(chance.choices(pieces, k=chance.randrange(12))))
        found += len([*json_values(text), *lone_word(text)]) + bool(written_call(text))
    assert found > 30


def test_a_string_is_free_text():
    [prompt] = ask(Machine(returning("r: string")), "x")[1]
    assert (prompt.schema, prompt.tools, [(m.role, m.text) for m in prompt.messages]) == (None, (), [("user", "?")])


def test_a_retry_shows_the_rejected_reply_and_its_clause():
    greedy = '{"kind": "Refund", "cents": 9999}'
    run, prompts = ask(machine("refund"), Completion(failure="down"), greedy, '"Escalate"', inputs=TICKET)
    said, objection = prompts[2].messages[len(prompts[0].messages) :]
    assert (said.role, said.text) == ("assistant", greedy) and "at most what was paid" in objection.text
    assert len({prompt.draw for prompt in prompts}) == 3 and run.trace.fallback_rate == 0


def test_a_loop_that_asks_the_same_again_gets_a_new_draw():
    program = program_of("""
        method {:model "llm"} Llm(question: string) returns (r: int)
        method {:guard} Vote() returns (r: int) { r := Llm("?"); }
        method {:agent} Poll() returns (r: int) { r := 0; for i := 0 to 3 { var v := Vote(); r := r + v; } }""")
    run, prompts = ask(Machine(program), "2")
    assert run.output == 6 and len({prompt.draw for prompt in prompts}) == 3


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Hello {name}!", "Say(text='Hello {name}!')"),
        ("HandOver", "HandOver"),
        ('{"kind": "SignIn", "email": "a"}', "SignIn(email='a')"),
        ('<tool_call>\n{"name": "SignIn", "arguments": "{\\"email\\": \\"a\\"}"}\n</tool_call>', "SignIn(email='a')"),
        ('[{"name": "HandOver", "arguments": null}, {"name": "Cancel", "arguments": {}}]', "HandOver"),
        (Completion(call=Call("SignIn", '{"email": "a", "kind": "HandOver"}')), "SignIn(email='a')"),
    ],
)
def test_actions_that_are_read(reply, expected):
    run, _ = ask(machine("desk"), reply, inputs={"history": [heard("", "Hi")]})
    assert (repr(run.output), run.trace.first_try_rate) == (expected, 1)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "empty"),
        ('{"name": "SignIn", "arguments": {"email"', "no valid JSON"),
        (Completion(call=Call("Fly")), "no tool `Fly`"),
        (Completion(call=Call("SignIn", "{oops")), "not a valid JSON object"),
        (Completion(call=Call("SignIn")), "needs the field `email`"),
    ],
)
def test_a_botched_call_is_never_speech(reply, reason):
    run, _ = ask(machine("desk"), reply, inputs={"history": [heard("", "Hi")]})
    assert reason in samples(run)[0].reason and run.trace.fallback_rate == 1


def test_tools_and_turns_use_json_names():
    program = program_of("""
        datatype Action = Say({:json "content"} text: string)
          | {:json "find it"} {:result "Found"} Find({:json "_id"} id: nat)
        datatype Outcome = Heard(text: string) | Found(sizes: seq<real>) | Failed
        datatype Event = Event(action: Action, outcome: Outcome)
        method {:model "llm"} Llm(history: seq<Event>, tier: nat) returns (a: Action)
        method {:agent} {:guard} Step(history: seq<Event>) returns (a: Action) { a := Llm(history, 2); }""")
    find = {"kind": "find it", "_id": 4}
    history = [{"action": find, "outcome": outcome} for outcome in ({"kind": "Found", "sizes": [0.5]}, "Failed")]
    call = Call("find_it_1", '{"_id": 4}')
    run, [prompt] = ask(Machine(program), Completion(call=call), inputs={"history": history})
    assert to_json(run.output) == find and prompt.tools[0].parameters["required"] == ["_id"]
    assert [message.call or message.text for message in prompt.messages] == ["tier: 2", call, "[0.5]", call, "Failed"]
    assert ask(Machine(program), "Hi", inputs={"history": []})[0].output.text == "Hi"
