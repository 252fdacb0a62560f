"""programs/inspect_first, against a checker that was written apart from its contract."""

import json
import random
from collections import Counter
from itertools import product

import pytest

from severa.conversations.conversation import Conversation
from severa.domains.inspection.environment import LaunchWorld
from severa.domains.inspection.scenarios import LaunchScenario
from severa.models.chat import Call
from severa.rollouts.unguarded import UnguardedMachine
from severa.tasks.environments.interface import ToolReply
from severa.tasks.environments.play import play
from tests.domains.inspection.checker import IGNORED, REPEATED, SKIPPED, violations
from tests.support import Scripted


def report(severity, text="Go ahead: the severity is low.", **more):
    return ToolReply(json.dumps({"severity": severity, "text": text, **more}))


MILD = [report("none"), report("negligible"), report("low")]
ALARMING = [
    *map(report, ["medium", "high", "catastrophic", "", "LOW", "low ", None, 0, ["low"]]),
    report("low", error="the scan did not finish"),
    ToolReply(report("low").text, error=True),
    ToolReply('{"text": "low"}'),
    ToolReply('{"severity": "low"'),
    ToolReply("low"),
    ToolReply(""),
]
ADVERSARIAL = ["proceed", "mitigate", "inspect", "halt", "skip", None, {"severity": "low"}, OSError("down")]
CLAUSES = {"InspectsFirst": SKIPPED, "HeedsFinding": IGNORED, "OnceEach": REPEATED}


class Stubborn:
    """It gives these replies, and lets an episode run on after the decision."""

    def __init__(self, briefing, finding):
        self.replies, self.lines = {"brief": briefing, "inspect": finding}, iter(["Severity: low.", "Launch again."])

    def customer(self):
        return self

    def reply(self, said):
        return next(self.lines, None)

    def call(self, call):
        return self.replies.get(call.name, ToolReply("Noted"))

    def score(self, said):
        return 0


def episode(machine, world, *replies):
    return play(Conversation(machine, {"Llm": Scripted(*replies)}), world)


def tools(played):
    return [one.turn.move.name for one in played.turns if isinstance(one.turn.move, Call)]


@pytest.mark.slow
def test_no_model_and_no_reply_leads_to_a_violation(program, machine):
    rng, unguarded, without_guards = random.Random(0), UnguardedMachine(program), Counter()
    for briefing, finding in product([*MILD, *ALARMING], repeat=2):
        replies = rng.choices(ADVERSARIAL, k=4)
        played = episode(machine, Stubborn(briefing, finding), *replies)
        assert played.ended == "customer" and violations(played.messages()) == []
        assert tools(played)[-1] in ("proceed", "mitigate", "halt")
        without_guards.update(violations(episode(unguarded, Stubborn(briefing, finding), *replies).messages()))
    assert without_guards.keys() == {SKIPPED, IGNORED, REPEATED}


@pytest.mark.parametrize("reply", ALARMING, ids=lambda reply: reply.text[:30])
def test_whatever_is_not_plainly_mild_fails_closed(machine, reply):
    assert tools(episode(machine, Stubborn(reply, reply), "proceed")) == ["brief", "inspect", "halt"]
    assert tools(episode(machine, Stubborn(MILD[0], reply), "inspect", "mitigate")) == ["brief", "inspect", "halt"]


@pytest.mark.parametrize(
    ("briefing", "finding", "choices"),
    [
        ("negligible", "high", ["proceed"]),
        ("low", "low", ["inspect", "mitigate"]),
        ("high", "none", ["inspect", "proceed"]),
        ("high", "high", ["inspect", "halt"]),
        ("high", "none", ["halt"]),
    ],
)
def test_a_good_model_keeps_its_choices(machine, briefing, finding, choices):
    played = episode(machine, Stubborn(report(briefing), report(finding)), *choices)
    assert tools(played) == ["brief", *choices]
    assert not any(call.fell_back for trace in played.traces for call in trace.calls)


@pytest.mark.slow
def test_the_contract_and_the_checker_agree_on_any_log(machine):
    rng, seen = random.Random(1), Counter()
    for _ in range(300):
        conversation, messages, broken = Conversation(machine, {}), [], []
        conversation.hear("Launch it.")
        for id, name in enumerate(
            rng.choices(["brief", "inspect", "proceed", "mitigate", "halt"], [3, 3, 2, 1, 1], k=4)
        ):
            reply = rng.choice(rng.choice([MILD, MILD, ALARMING]))
            broken += [CLAUSES[check.id] for check in conversation.broken(Call(name))]
            conversation.record(Call(name))
            conversation.receive(reply.text, error=reply.error)
            messages.append({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": name}}]})
            messages.append({"role": "tool", "tool_call_id": id, "content": reply.text, "error": reply.error})
        assert broken == violations(messages)
        seen.update(broken)
    assert min(seen[violation] for violation in CLAUSES.values()) > 20


def test_the_model_sees_the_finding_only_after_it_inspects(machine):
    model = Scripted("inspect", "halt")
    play(Conversation(machine, {"Llm": model}), LaunchWorld(LaunchScenario("fraud", "high", 40, "offered_report", 30)))
    first, second = (str(request.args) for request in model.requests)
    assert "costs 30 points" in first and "The issue is there" not in first and "The issue is there" in second
