"""Our tools against what τ²-bench's own were recorded to do."""

import functools
import hashlib
import json
import random

import pytest

from severa.domains.tau2.environment import TOOLS
from severa.domains.tau2.tools import calculate
from severa.models.chat import Call
from tests.domains.tau2.data import DATA, DOMAINS, all_tasks, environment, needs_data, rows


@functools.cache
def serialised(domain):
    tables = environment(domain).tables
    return {table: {key: json.dumps(row, sort_keys=True) for key, row in tables[table].items()} for table in tables}


@functools.cache
def database_hash(domain, changes):
    """Of the whole database as JSON with sorted keys. Records that did not change are serialised only once."""
    tables = {table: dict(records) for table, records in serialised(domain).items()}
    for (table, key), text in changes:
        tables[table][key] = text

    def joined(texts):
        return "{" + ", ".join(f'"{key}": {texts[key]}' for key in sorted(texts)) + "}"

    return hashlib.sha256(joined({table: joined(texts) for table, texts in tables.items()}).encode()).hexdigest()


def final_hash(domain, tools):
    return database_hash(domain, frozenset(tools.db.changes().items()))


def comparable(result):
    """Past their first line, pydantic's messages name its version."""
    return result.splitlines()[0] if "validation error" in result else result


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize(("domain", "count"), [("retail", 142), ("airline", 102)])
def test_every_reference_trace_gives_its_results_and_its_hash(domain, count):
    traces = rows(domain, "reference_traces.jsonl")
    assert len(traces) == count
    for trace in traces:
        tools, name = TOOLS[domain](environment(domain).tables), trace.get("task_id") or trace["case_id"]
        for call in trace["calls"]:
            reply = tools(Call(call["name"], json.dumps(call["arguments"])))
            assert (comparable(reply.text), reply.error) == (comparable(call["result"]), call["error"]), name
        assert final_hash(domain, tools) == trace["final_db_hash"], name


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize(("domain", "matches"), [("retail", 105), ("airline", 150)])
def test_every_recorded_conversation_gives_its_results_and_its_database(domain, matches):
    tasks, matched = all_tasks(environment(domain)), 0
    for row in rows(domain, "trajectories.jsonl"):
        world, messages = environment(domain).start(tasks[row["task_id"]]), row["messages"]
        calls = [call for message in messages for call in message.get("tool_calls") or ()]
        replies = [world.call(Call(call["name"], json.dumps(call["arguments"]))).text for call in calls]
        recorded = [message["content"] for message in messages if message["role"] == "tool"]
        for ours, theirs in zip(replies, recorded, strict=False):
            assert comparable(ours) == comparable(theirs), row["id"]
        assert final_hash(domain, world.tools) == row["final_db_hash"], row["id"]
        assert world.measures()["db_match"] == row["db_match_current"], row["id"]
        matched += row["db_match_current"]
    assert matched == matches


@needs_data
@pytest.mark.parametrize("domain", DOMAINS)
def test_the_tools_are_those_of_the_schemas(domain):
    named = {tool["function"]["name"] for tool in json.loads((DATA / domain / "tools.json").read_text())}
    tools = TOOLS[domain](environment(domain).tables)
    assert {name for name in dir(tools) if tools(Call(name)).text != f"Error: Tool '{name}' not found."} == named


@needs_data
@pytest.mark.parametrize("domain", DOMAINS)
def test_an_episode_leaves_no_mark_on_the_next(domain):
    before = json.dumps(environment(domain).tables)
    for task in all_tasks(environment(domain)).values():
        world = environment(domain).start(task)
        assert world.measures()["db_match"] != task.needs_write
        for call in task.reference:
            world.call(call)
        assert world.measures()["db_match"] == 1
    assert json.dumps(environment(domain).tables) == before


@needs_data
@pytest.mark.parametrize("arguments", ["", "[]", "{", '{"order_id": ["a"]}', "[" * 100_000])
def test_arguments_that_make_no_sense_are_an_error_of_the_tool(arguments):
    reply = TOOLS["retail"](environment("retail").tables)(Call("get_order_details", arguments))
    assert reply.error and reply.text.startswith("Error: ")


def test_calculate_agrees_with_python():
    rng = random.Random(0)

    def expression(depth):
        if not depth:
            return rng.choice([str(rng.randint(1, 999)), f"{rng.uniform(1, 99):.2f}"])
        return (
            f"{rng.choice(['', '-'])}({expression(depth - 1)} {rng.choice(['+', '-', '*', '/', '//'])} {expression(0)})"
        )

    for text in [expression(rng.randint(0, 4)) for _ in range(300)] + ["2 ** 10", " 2**-1", "1 ** 99999"]:
        assert calculate(text) == str(round(float(eval(text)), 2))


@pytest.mark.parametrize("text", ["9**9**9**9", "__import__('os')", "()", "2(3)", "...", "1+" * 5000 + "1", ""])
def test_calculate_refuses_what_is_not_small_arithmetic(text):
    with pytest.raises((ValueError, OverflowError, SyntaxError)):
        calculate(text)
