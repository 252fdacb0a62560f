"""Every rollout reads back as it was written, and the journals of the release still open."""

import json
import shutil
from dataclasses import fields
from fractions import Fraction
from pathlib import Path

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.errors import ContractError, UsageError
from severa.models.chat import Call
from severa.models.prompting.window import NoRoomError
from severa.rollouts.datasets import ExampleDataset, TaskDataset
from severa.rollouts.encoding import RECORDS, decode, encode
from severa.rollouts.journal import Journal
from severa.runtime.public import Data, Form, Map, Multiset, PairMap, Seq
from severa.runtime.trace import Assessment, GuardCall, Route, Sample, ToolCall, Trace, Usage
from severa.tasks.environments.interface import Task, ToolReply
from severa.tasks.examples import Example
from tests.tasks.environments.desk import Desk

FORM = Form("Box", ("inside",), 0, tagged=False, nullable=False)
VALUES = st.recursive(
    st.booleans() | st.integers() | st.integers(10**30, 10**31) | st.fractions() | st.text(st.characters(), max_size=4),
    lambda inner: st.one_of(
        *[st.lists(inner, max_size=3).map(kind) for kind in (Seq, tuple, frozenset, Multiset)],
        st.dictionaries(st.text(max_size=2), inner, max_size=3).map(Map),
        st.dictionaries(inner, inner, max_size=3).map(PairMap),
        inner.map(lambda value: Data("Box", {"inside": value}, FORM)),
    ),
    max_leaves=8,
)


def there_and_back(value):
    return decode(json.loads(json.dumps(encode(value))))


def kinds(value):
    parts = value.fields.values() if isinstance(value, Data) else value.items() if isinstance(value, dict) else value
    nests = isinstance(value, Data | dict | list | tuple | frozenset)
    return type(value).__name__, sorted(map(kinds, parts)) if nests else []


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES)
def test_every_value_reads_back_as_itself(value):
    trace = Trace([GuardCall("site", "Ask", "Llm", (value,), [Sample(value, True)], output=value)])
    assert there_and_back(trace) == trace
    assert kinds(there_and_back(trace).calls[0].output) == kinds(value)


def test_no_number_is_too_long_and_no_value_too_deep():
    assert there_and_back([-(10**5000), Fraction(1, 3**9999)]) == [-(10**5000), Fraction(1, 3**9999)]
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert encode(there_and_back(deep)) == encode(deep)


def test_an_error_keeps_its_kind_its_clause_and_its_trace():
    error = ContractError("broken", "x > 0")
    error.trace = Trace(notes=["so far"])
    back, other = there_and_back([error, NoRoomError("full")])
    assert (type(back), str(back), back.clause, back.trace) == (ContractError, "broken", "x > 0", error.trace)
    assert isinstance(other, NoRoomError.__base__) and str(other) == "full"


def test_an_environments_own_kind_of_reply_reads_back_as_a_plain_one():
    class Signed(ToolReply):
        pass

    assert there_and_back(Signed("no", error=numpy.True_, critique=numpy.int64(-1))) == ToolReply("no", True, False, -1)


def test_the_table_stores_every_field_of_every_record():
    """A new field must be added to it, or be left out here on purpose."""
    for record in RECORDS.values():
        assert [one.name for one in fields(record.type) if one.name != "tokens"] == list(record.attributes.values())


def test_only_what_the_table_lists_is_built():
    with pytest.raises(ValueError, match="Program"):
        decode([["Program", ["written", None]]])
    with pytest.raises(TypeError, match="a Python object cannot be part"):
        encode([object()])


def examples_journal(path):
    examples = [Example({"ticket": "Broken.", "paid": paid, "days": 0}, {}, 1) for paid in (4, 6)]
    return Journal(path, ExampleDataset(), [(example, 0) for example in examples])


def episodes_journal(path):
    task = Task("A", "You want order A cancelled.", reference=(Call("Cancel", '{"id": "A"}'),))
    return Journal(path, TaskDataset(Desk()), [(task, 0), (task, 1)])


def test_the_releases_journal_of_episodes_opens_whole():
    """Version 0.1.0 wrote this file, and it holds a node of every kind of record that an episode can have."""
    played, broken = episodes_journal(Path(__file__).with_name("format_1_episodes.jsonl")).read().values()
    moves = [getattr(exchange.turn.move, "name", exchange.turn.move) for exchange in played.episode.turns]
    assert (played.trial, played.episode.score, played.baseline, played.measures) == (0, 1, 0, {"cancelled": 1})
    assert moves == ["SignIn", "LookUp", "Cancel", "Done."]

    assert (broken.trial, broken.error, broken.breaches) == (1, "broken", ["x > 0"])
    [trace] = broken.traces
    [call] = trace.calls
    assert call.args == (10**30, Fraction(1, 3), Seq([1]), frozenset([2]), Multiset([3, 3]), PairMap({4: 5}))
    assert call.samples == [Sample(1, True, usage=Usage(3, 2, 1), route=Route("python:small:ask", "short", 0.5))]
    assert (call.assessment, trace.tools) == (
        Assessment(0.9, "sure", 0.5, None, 7),
        [ToolCall("Search", ("q",), "found")],
    )


@pytest.mark.parametrize(
    ("name", "journal_at"), [("format_1.jsonl", examples_journal), ("format_1_episodes.jsonl", episodes_journal)]
)
def test_a_journal_is_written_as_the_release_wrote_it(tmp_path, name, journal_at):
    def kinds_and_fields(path):
        nodes = [node for line in path.read_text().splitlines() for node in json.loads(line)["result"]]
        return {(kind, *parts[::2]) if kind in RECORDS else (kind,) for kind, parts in nodes}

    kept = Path(__file__).with_name(name)
    journal = journal_at(Path(shutil.copy(kept, tmp_path)))
    rollouts = journal.read()
    journal.remove()
    for position, rollout in rollouts.items():
        journal.write(position, rollout)
    assert kinds_and_fields(journal.path) == kinds_and_fields(kept)


def test_the_kept_sample_opens_and_a_later_format_is_refused(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("format_1.jsonl"), tmp_path))
    examples = [Example({"ticket": "Broken.", "paid": paid, "days": 0}, {}, 1) for paid in (4, 6)]
    journal = Journal(path, ExampleDataset(), [(example, 0) for example in examples])
    found = [(t.example, str(t.outputs["d"]), t.trace.fallback_rate) for _, t in sorted(journal.read().items())]
    assert found == [(examples[0], "Refund(cents=4)", 1), (examples[1], "Refund(cents=5)", 0)]
    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(UsageError, match="from a later severa"):
        journal.read()
