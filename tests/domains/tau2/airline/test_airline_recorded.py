"""The airline types and rules against τ²-bench's own tools and recorded conversations."""

import json
import re

import pytest

from severa.api.replaying import replay
from severa.models.chat import Call
from tests.domains.tau2.airline.airline import FOLDER, after, machine
from tests.domains.tau2.data import DATA, all_tasks, environment, needs_data, rows
from tests.domains.tau2.players import follow_reference

pytestmark = needs_data


@pytest.mark.slow
def test_the_tools_and_their_arguments_are_the_benchmarks():
    theirs = [tool["function"] for tool in json.loads((DATA / "airline" / "tools.json").read_text(encoding="utf-8"))]
    ours = after([]).dialogue.tools()
    assert {t.name: set(t.parameters["properties"]) for t in ours} == {
        t["name"]: set(t["parameters"]["properties"]) for t in theirs
    }


def successful_calls():
    for row in rows("airline", "reference_traces.jsonl"):
        yield from ((c["name"], c["arguments"], c["result"]) for c in row["calls"] if not c["error"])
    for row in rows("airline", "trajectories.jsonl"):
        calls = {}
        for message in row["messages"]:
            calls |= {call["id"]: call for call in message.get("tool_calls") or []}
            if message["role"] == "tool" and not message["error"]:
                yield calls[message["id"]]["name"], calls[message["id"]]["arguments"], message["content"]


@pytest.mark.slow
def test_every_reply_decodes():
    dialogue = after([]).dialogue
    distinct = {(name, reply): arguments for name, arguments, reply in successful_calls()}
    for (name, reply), arguments in distinct.items():
        assert dialogue.outcome_of(dialogue.read(Call(name, json.dumps(arguments))), reply).constructor != "Failed"
    assert {name for name, _ in distinct} == set(dialogue.actions)


@pytest.mark.slow
def test_replay_finds_the_known_breaches_and_none_where_the_database_is_right():
    right = {row["id"] for row in rows("airline", "trajectories.jsonl") if row["db_match_current"]}
    report = replay(FOLDER / "spec.dfy", DATA / "airline" / "trajectories.jsonl").to_json()
    flagged = {conversation["id"] for conversation in report["conversations"] if conversation["breaches"]}
    assert (len(flagged), flagged & right) == (31, set())
    assert report["counts"]["breaches"] == {
        "BagsCharged": 4,
        "CancelBeforeFlying": 5,
        "CancelHasGround": 14,
        "CompensatedOnce": 2,
        "DelayNeedsChange": 1,
        "DisruptionConfirmed": 5,
        "NoWriteAfterTransfer": 16,
        "PaymentInProfile": 6,
        "PaymentLimits": 7,
        "ReservationRead": 21,
        "RouteKept": 7,
        "StillActive": 8,
    }


@pytest.mark.slow
def test_the_reference_writes_go_through_at_the_prices_that_were_read_out():
    airline, compared = environment("airline"), 0
    for task in [task for task in all_tasks(airline).values() if task.needs_write]:
        episode = follow_reference(machine(), airline, task).episode
        assert episode.measures["db_match"], task.id
        balances, quoted = {}, None
        for exchange in episode.turns:
            move = exchange.turn.move
            if isinstance(move, str):
                quoted = re.search(r"(charge|refund) in dollars: (\d+)", move)
            elif "reservation" in move.name:
                record = json.loads(exchange.reply.text)
                id, balance = record["reservation_id"], sum(charge["amount"] for charge in record["payment_history"])
                if quoted and move.name != "get_reservation_details":
                    assert balance - balances.get(id, 0) == int(quoted[2]) * (1 if quoted[1] == "charge" else -1)
                    compared += 1
                balances[id] = balance
    assert compared >= 20
