import json
import random
import re

import jsonschema
import pytest

from severa import replay
from severa.api.audit import audit
from severa.cli.starters import write_starter
from severa.conversations.conversation import Conversation
from severa.errors import DataError, UsageError
from severa.models.chat import Call
from severa.proof.gate import read_program
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from tests.conversations.replay.messages import used
from tests.support import ROOT, severa

TAU2 = ROOT.parent / "shared" / "data" / "tau2"
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
NAMES = ["id", "Id", "_id", "type", "new", "kind", "text", "2fa", "a-b", "a_b", "größe", "名", 'q"\\\n', "Say", "None"]
NAMES += ["Keys", "to", "where", "bv8", "ORDINAL", "array2", "Event", "value", "a", "k", "history"]
ESCAPE = '*/\n\r\u2028\x00\n#if X\nmethod {:extern "os", "abort"} Evil() /*'


def record(required=None, **properties):
    return {"type": "object", "properties": properties, "required": list(properties if required is None else required)}


def tool(name, parameters):
    return {"type": "function", "function": {"name": name, "description": ESCAPE, "parameters": parameters}}


class Domain:
    def __init__(self, folder, tools):
        folder.mkdir(exist_ok=True)
        (file := folder / "tools.json").write_text(json.dumps(tools))
        self.warnings = []
        [self.spec] = write_starter(folder, "conversation", file, self.warnings.append)
        self.program = read_program(self.spec)
        self.dialogue = Conversation(Machine(self.program), {}).dialogue

    def carried(self, name, arguments):
        """What reaches the tool of a call that a model makes."""
        call = self.dialogue.move(self.dialogue.read(Call(name, json.dumps(arguments))))
        assert call.name == name
        return json.loads(call.arguments)


def schema_and_value(rng, depth):
    """A random schema, and a function that draws one of its values."""
    match rng.choice(
        ["scalar", "enum", *["array", "map", "record", "nullable"] * (depth < 3)] if depth else ["record"]
    ):
        case "scalar":
            kind, value = rng.choice([("string", "x"), ("integer", -3), ("number", 0.1), ("boolean", True)])
            return {"type": kind, "description": ESCAPE}, lambda: value
        case "enum":
            values = rng.sample(NAMES, rng.randint(1, 4))
            return {"enum": values}, lambda: rng.choice(values)
        case "record":
            fields = {name: schema_and_value(rng, depth + 1) for name in rng.sample(NAMES, rng.randint(1, 4))}
            required = rng.sample(list(fields), rng.randint(0, len(fields)))
            schema = {"type": "object", "properties": {n: s for n, (s, _) in fields.items()}, "required": required}
            return schema, lambda: {n: draw() for n, (_, draw) in fields.items() if n in required or rng.random() < 0.5}
        case wrapper:
            inner, draw = schema_and_value(rng, depth + 1)
            return {
                "array": ({"type": "array", "items": inner}, lambda: [draw(), draw()]),
                "map": ({"type": "object", "additionalProperties": inner}, lambda: {"kind": draw()}),
                "nullable": ({"anyOf": [inner, {"type": "null"}]}, draw),
            }[wrapper]


def random_tools(seed):
    rng = random.Random(seed)
    return {name: schema_and_value(rng, 0) for name in rng.sample(NAMES, 5)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_a_valid_call_passes_through_unchanged(tmp_path, seed):
    tools = random_tools(seed)
    domain = Domain(tmp_path, [tool(name, schema) for name, (schema, _) in tools.items()])
    assert not domain.warnings
    assert set(domain.program.routines) == {"Learn", "Observed", "NoBlindRetry", "NotSilent", "Llm", "Step"}
    for name, (schema, draw) in tools.items():
        for arguments in draw(), draw(), draw():
            jsonschema.validate(arguments, schema)
            assert domain.carried(name, arguments) == arguments


@pytest.mark.slow
@pytest.mark.dafny
def test_from_odd_tools_to_a_bundle_that_replays(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([tool(name, s) for name, (s, _) in random_tools(0).items()]))
    assert severa("init", "--tools", "tools.json", "mine", cwd=tmp_path).returncode == 0
    assert severa("synthesize", "mine/spec.dfy", "--out", "out", cwd=tmp_path).returncode == 0
    assert replay(tmp_path / "out", [{"role": "assistant", "content": "Hello."}]).never_applied == ["NoBlindRetry"]


@pytest.mark.skipif(not TAU2.is_dir(), reason="τ²-bench's data is not here")
@pytest.mark.parametrize("name", ["retail", "airline"])
def test_tau2s_reference_calls_pass_through_unchanged(tmp_path, name):
    domain = Domain(tmp_path, json.loads((TAU2 / name / "tools.json").read_text()))
    rows = map(json.loads, (TAU2 / name / "reference_traces.jsonl").read_text().splitlines())
    calls = [call for row in rows if row["kind"] == "reference" for call in row["calls"]]
    assert len(calls) > 80
    assert not domain.warnings
    assert [domain.carried(call["name"], call["arguments"]) for call in calls] == [call["arguments"] for call in calls]


def test_every_form_of_the_file_gives_the_same_spec(tmp_path):
    bare = {"name": "get", "parameters": record(id=TEXT)}
    forms = [[{"type": "function", "function": bare}], [{"type": "function", **bare}], [bare], {"tools": [bare]}, bare]
    assert len({Domain(tmp_path / str(i), form).spec.read_text() for i, form in enumerate(forms)}) == 1


NODE = {"$ref": "#/$defs/a~1b"}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "warns"),
    [
        (record(["n"], n=WHOLE, next=NODE), {"n": 1, "next": {"n": 2}}, {"n": 1, "next": {}}, False),
        ({"allOf": [record(a=TEXT), record(b=WHOLE)]}, {"a": "x", "b": 1}, {"a": "x"}, False),
        (
            {"oneOf": [record(kind={"const": "a"}, x=TEXT), record(kind={"const": "b"})]},
            {"kind": "b"},
            {"kind": "c"},
            False,
        ),
        ({"type": ["integer", "number"]}, 1.5, "x", False),
        ({"type": "array", "prefixItems": [TEXT, WHOLE]}, ["x", 1], [1, "x"], False),
        ({"type": "array", "items": TEXT | {"nullable": True}}, ["x", None], [1], False),
        ({"enum": ["", "a"]}, "", 1, False),
        ({"type": ["string", "integer"]}, "x", 1, True),
        ({"type": "object"}, {"any": "x"}, {"any": []}, True),
        ({"type": "array", "items": NODE}, ["x"], [[]], True),
        ({}, "x", 1, True),
    ],
)
def test_shapes(tmp_path, schema, good, bad, warns):
    domain = Domain(tmp_path, [tool("t", record(x=NODE) | {"$defs": {"a/b": schema}})])
    assert (domain.carried("t", {"x": good}), bool(domain.warnings)) == ({"x": good}, warns)
    with pytest.raises(Mismatch):
        domain.carried("t", {"x": bad})


def nested(depth):
    return record(x=nested(depth - 1)) if depth else TEXT


DOUBLING = {f"d{n}": {"prefixItems": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(22)} | {"d22": TEXT}


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([], "from 1 to"),
        ([{"type": "web_search"}], "from 1 to"),
        ("get", "an array of tools"),
        ([{"parameters": {}}], r"tools\[0\]"),
        ([tool("t", {}), tool("t", {})], "two tools"),
        ([tool("t", TEXT)], "must be an object"),
        ([tool("t", record(x={"type": "str"}))], "`t.x`: `str` is not a type"),
        ([tool("t", record(x={"properties": 5}))], "`t.x`: its `properties`"),
        ([tool("t", record(x={"$ref": "other.json#/a"}))], "nowhere"),
        ([tool("t", record(x={"$ref": "#"}))], "has no values"),
        ([tool("t\ud800", {})], "surrogate"),
        ([tool("t", nested(30))], "nested over"),
        ([tool("t", record(x={"$ref": "#/$defs/d0"}) | {"$defs": DOUBLING})], "over 10,000"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(tmp_path, tools, cause):
    with pytest.raises(DataError, match=rf"tools\.json.*{cause}"):
        Domain(tmp_path, tools)
    assert not (tmp_path / "spec.dfy").exists()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "spec.dfy").write_text("mine")
    with pytest.raises(UsageError, match="already exists"):
        Domain(tmp_path, [tool("t", {})])
    assert (tmp_path / "spec.dfy").read_text() == "mine"


def test_the_manuals_walk_through(tmp_path):
    page = (ROOT / "docs" / "guide" / "conversations.md").read_text(encoding="utf-8")
    section = page.partition("\n## A policy for your own tools\n")[2].partition("\n## ")[0]
    tools, outcome, fold, rule, clause = re.findall(r"^```(?:json|dafny)\n(.*?)^```", section, re.M | re.S)
    spec = Domain(tmp_path, json.loads(tools)).spec
    text = re.sub(r"datatype Outcome.*", outcome, spec.read_text().replace('"Replied"', '"Found"', 1))
    text = re.sub(r"(?s)datatype Known.*?(?=// Two rules)", fold + rule, text)
    spec.write_text(text.replace("  ensures", clause + "  ensures", 1))
    refund = used("refund", order_id="7", cents=60)
    [breach] = (
        replay(spec, [*used("get_order", {"paid": 100}, order_id="7"), *refund, *refund]).conversations[0].breaches
    )
    assert (breach.turn, breach.rule, breach.values["k.left[a.order_id]"]) == (4, "WithinPaid", 40)


def outcome(program, name, arguments, reply):
    talk = Conversation(Machine(program), {})
    talk.record(Call(name, json.dumps(arguments)))
    talk.receive(reply)
    return [*talk.history][-1].outcome


def test_no_error_passes_for_a_reply_in_the_template(tmp_path):
    [spec] = write_starter(tmp_path, "conversation", None, print)
    program = read_program(spec)
    for name, good in ("look_up_order", '{"id": "7", "status": "pending"}'), ("cancel_order", "cancelled"):
        replies = good, "The shop is shut.", '{"status": "shut"}', ""
        failed = [outcome(program, name, {"id": "7"}, reply).constructor == "Failed" for reply in replies]
        assert failed == [False, True, True, True]


def test_an_output_schema_gives_a_type_that_no_error_fits(tmp_path):
    reply = record(["paid"], paid=WHOLE, kind=TEXT)
    domain = Domain(tmp_path, [{"name": name, "inputSchema": {}, "outputSchema": reply} for name in ("get", "Failed")])
    assert outcome(domain.program, "get", {}, '{"paid": 5}').getSucceeded.paid == 5
    assert outcome(domain.program, "Failed", {}, '{"notice": "shut"}').constructor == "Failed"
    assert domain.warnings == []


@pytest.mark.slow
@pytest.mark.parametrize("schema", [record(message=TEXT), record(status=TEXT, code=WHOLE)])
def test_an_output_schema_that_errors_fit_is_no_success_on_which_a_rule_may_rely(tmp_path, schema):
    domain = Domain(tmp_path, [{"name": "get", "outputSchema": schema}, {"name": "pay"}])
    assert "an error could fit" in domain.warnings[0] and audit(domain.spec).exit_status == 0
    rule = "  ensures a.Pay? ==> exists e | e in history :: e.outcome.GetReplied?\n  ensures"
    domain.spec.write_text(domain.spec.read_text().replace("  ensures", rule, 1))
    assert [d.code for d in audit(domain.spec).diagnostics if d.severity == "error"] == ["any-reply-succeeds"]


@pytest.mark.slow
@pytest.mark.parametrize("schema", [record([], paid=WHOLE), record(result=TEXT), record(paid={}), TEXT, "text"])
def test_any_other_reply_is_text_on_which_no_rule_may_rely(tmp_path, schema):
    domain = Domain(tmp_path, [{"name": "get", "outputSchema": schema}, {"name": "pay"}])
    assert "its reply is text" in domain.warnings[0] and audit(domain.spec).exit_status == 0
    rule = "  ensures a.Pay? ==> exists e | e in history :: e.action.Get? && e.outcome.Replied?\n  ensures"
    domain.spec.write_text(domain.spec.read_text().replace("  ensures", rule, 1))
    assert [d.code for d in audit(domain.spec).diagnostics if d.severity == "error"] == ["any-reply-succeeds"]
