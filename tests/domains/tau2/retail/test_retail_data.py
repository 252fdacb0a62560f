"""The retail types and rules against τ²-bench's own schemas, replies and recorded conversations."""

import json
from collections import Counter

import pytest

from severa.api.replaying import replay
from severa.models.chat import Call
from tests.domains.tau2.retail.store import FOLDER, after
from tests.support import ROOT

DATA = ROOT.parent / "shared" / "data" / "tau2" / "retail"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="τ²-bench's retail data is not here")


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def test_the_actions_are_the_benchmarks_tools():
    schemas = [tool["function"] for tool in json.loads((DATA / "tools.json").read_text(encoding="utf-8"))]
    ours = {name: set(variant.form.fields) for name, variant in after([]).dialogue.actions.items()}
    assert ours == {schema["name"]: set(schema["parameters"]["properties"]) for schema in schemas}


def test_every_real_reply_decodes():
    replies = {}
    for trace in rows("reference_traces.jsonl"):
        replies |= {call["result"]: call for call in trace["calls"] if not call["error"]}
    for recorded in rows("trajectories.jsonl"):
        calls = [call for message in recorded["messages"] for call in message.get("tool_calls") or []]
        results = [message for message in recorded["messages"] if message["role"] == "tool"]
        replies |= {result["content"]: call for call, result in zip(calls, results, strict=True) if not result["error"]}
    dialogue = after([]).dialogue
    for reply, call in replies.items():
        action = dialogue.read(Call(call["name"], json.dumps(call["arguments"])))
        assert dialogue.outcome_of(action, reply).constructor != "Failed", reply
    assert {call["name"] for call in replies.values()} == set(dialogue.actions)


@pytest.mark.slow
def test_the_breaches_in_the_recorded_conversations():
    report = replay(FOLDER / "spec.dfy", DATA / "trajectories.jsonl").to_json()
    flagged = [conversation for conversation in report["conversations"] if conversation["breaches"]]
    assert len(flagged) == 19
    assert Counter(breach["rule"] for conversation in flagged for breach in conversation["breaches"]) == {
        "Authenticated": 8,
        "ExchangeOnlyDelivered": 6,
        "NewItemsDiffer": 5,
        "NothingAfterItemChange": 4,
        "NewItemsAvailable": 3,
        "GiftCardCoversDifference": 1,
        "ItemsInOrder": 1,
        "RefundToOriginalOrGiftCard": 1,
    }
