"""Runs and conversations, step by step, with each rejection, each breach and the first error marked.

A row is a run on an example (with a `trace`), an episode (`messages`, `steps`) or a replayed conversation (`turns`).
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from severa.agents.records import turns_json
from severa.conversations.formats.messages import read_messages
from severa.errors import InputError
from severa.report.page.blocks import Badge, Block, Code, FoldBlock, Mark, Note, Tone, TurnBlock, within_room
from severa.report.page.formatting import Json, clip, count, line, number, sentence
from severa.report.page.graphs import reasoning_fold

MAX_RUNS = 500
MAX_TURNS = 400
_MAX_CHARS = 2_000
_MAX_RULE_BADGES = 3
_SPEAKERS = {"agent": "Agent", "user": "Customer", "tool": "Tool"}
_ORDER = "Those that broke a contract come first, then those with an error, then those with a rejection."


def list_runs(rows: Iterable[Json]) -> Iterator[Block]:
    """Show the runs, the worst first. Only as many rows as can be shown are kept in memory."""
    total = 0

    def counted() -> Iterator[Json]:
        nonlocal total
        for row in rows:
            total += 1
            yield row

    worst = heapq.nsmallest(MAX_RUNS, counted(), key=_worst_first)
    folds = within_room(_run_fold(row, open=position == 0) for position, row in enumerate(worst))
    if folds:
        yield Note(f"These are {len(folds):,} of {total:,}. {_ORDER}" if len(folds) < total else _ORDER)
    yield from folds


def _worst_first(row: Json) -> tuple[bool, bool, bool]:
    """The sort key that gives `_ORDER`. False comes before True."""
    broke_contract = row.get("violated") or row.get("breaches")
    return not broke_contract, not row.get("first_error"), not _count_rejections(row)


def _count_rejections(row: Json) -> int:
    # An example has one trace of guard calls, and an episode has a list of them for each step.
    calls = row["trace"]["calls"] if "trace" in row else chain.from_iterable(row.get("steps", ()))
    return sum(1 for call in calls for sample in call["samples"] if not sample["accepted"])


def _run_fold(row: Json, *, open: bool) -> FoldBlock:
    turns = _example_turns(row) if "trace" in row else _conversation_turns(row)
    shown = turns[:MAX_TURNS]
    badges = _badges(row)
    ending: list[Block] = []
    if len(turns) > MAX_TURNS:
        ending.append(Note(f"{count(len(turns) - MAX_TURNS, 'later step')} not shown."))
    ending += [Mark("Violation", "bad", line(rule)) for rule in row.get("violated", ())]
    if row.get("error"):
        ending.append(Mark("Error", "bad", text=clip(row["error"], _MAX_CHARS)))
    if first_error := row.get("first_error"):
        # It is marked at its turn or, if that is not shown, at the end.
        mark = _first_error_mark(first_error)
        if turn := _turn_at(shown, first_error["step"]):
            turn.first_error = True
            turn.after.append(mark)
        else:
            ending.append(mark)
    title = line(row["id"], 60) if "id" in row else f"Line {line(row['line'])}"
    gist = line(turns[0].text) if turns else ""
    return FoldBlock(title, [*shown, *ending], badges, gist=gist, open=open)


def _badges(row: Json) -> list[Badge]:
    broken = list(row.get("violated", ()))
    broken += [breach["rule"] for breach in row.get("breaches", ())]
    distinct = list(dict.fromkeys(broken))
    badges = [Badge(f"broke {line(rule, 40)}", "bad") for rule in distinct[:_MAX_RULE_BADGES]]
    for key in ("score", "loss"):
        if row.get(key) is not None:
            badges.append(Badge(f"{key} {number(row[key])}"))
    if rejections := _count_rejections(row):
        badges.append(Badge(count(rejections, "rejection"), "warn"))
    if first_error := row.get("first_error"):
        step = first_error["step"]
        badges.append(Badge("not judged" if step is None else f"first error at step {line(step)}", "bad"))
    return badges


def _first_error_mark(error: Json) -> Mark:
    details = []
    if error["expected"]:
        details.append(Code(clip(error["expected"], _MAX_CHARS).strip("`"), "Expected"))
    label = "First error"
    if error["evidence"] != "exact":
        label += ", in a judge's opinion"
    if error["recovered"]:
        label += ", later undone"
    return Mark(label, "bad", line(error["kind"]), sentence(clip(error["reason"], _MAX_CHARS)), details)


def _turn_at(turns: Sequence[TurnBlock], step: object) -> TurnBlock | None:
    """The turn of a step. Text and calls may share one, and a finding is then taken to be of its last call."""
    return next((turn for turn in reversed(turns) if turn.number == str(step)), None)


def _example_turns(row: Json) -> list[TurnBlock]:
    """A run on an example as turns: its input, each guard call, and its result."""
    turns = [TurnBlock("", "Input", clip(row["inputs"], _MAX_CHARS))]
    calls = row["trace"]["calls"]
    for step, call in enumerate(calls):
        output = clip(call["output"], _MAX_CHARS)
        turns.append(TurnBlock(str(step), "Guard", output, tool=line(call["site"]), before=_sampling_marks(call)))
    failed = row["outputs"] is None
    result = "Nothing was returned." if failed else clip(row["outputs"], _MAX_CHARS)
    return [*turns, TurnBlock(str(len(calls)), "Result", result, failed=failed)]


def _conversation_turns(row: Json) -> list[TurnBlock]:
    """An episode or a replayed conversation as turns, with its rejections, breaches and notes marked."""
    turns = [
        TurnBlock(
            number=str(event["turn"]),
            who=_SPEAKERS[event["role"]],
            text=clip(event["text"], _MAX_CHARS),
            tool=line(event.get("tool", "")),
            failed=event.get("failed", False),
        )
        for event in _events(row)
    ]
    # `steps` has the guard calls behind each of the agent's moves, in order.
    moves = [turn for turn in turns if turn.who == "Agent"]
    for position, calls in enumerate(row.get("steps", ())):
        if position == len(moves):  # the step that ended in an error
            turns.append(TurnBlock("", "Agent", "No move was made.", failed=True))
            moves.append(turns[-1])
        for call in calls:
            moves[position].before += _sampling_marks(call)
    for breach in row.get("breaches", ()):
        if turn := _turn_at(turns, breach["turn"]):
            turn.after.append(_finding_mark(breach, "Breach", "bad"))
    for note in row.get("notes", ()):
        if turn := _turn_at(turns, note["turn"]):
            turn.after.append(_finding_mark(note, "Note", "plain"))
    return turns


def _events(row: Json) -> Sequence[Json]:
    """A conversation's moves and replies, in the form of `turns_json`."""
    try:
        events: Sequence[Json] = row["turns"] if "turns" in row else turns_json(read_messages(row["messages"]))
    except InputError as error:
        raise ValueError(error) from None  # which counts as a damaged record
    if "steps" not in row:
        return events
    # A blank message is no event, but it was a move, and `steps` has an entry for it.
    moves = {position for position, message in enumerate(row["messages"]) if message["role"] == "assistant"}
    blank = sorted(moves - {event["turn"] for event in events})
    added = [{"turn": position, "role": "agent", "text": ""} for position in blank]
    return sorted([*events, *added], key=lambda event: event["turn"])


def _finding_mark(finding: Json, label: str, tone: Tone) -> Mark:
    """Mark a replay's breach or note, with the condition that was false and the values that made it so."""
    details = []
    if finding["condition"]:
        details.append(Code(clip(finding["condition"], 400), "False"))
    for name, value in finding["values"].items():
        details.append(Code(clip(value, 400), line(name, 80)))
    text = sentence(clip(finding["error"], _MAX_CHARS))
    if finding["carried_out"] is False:
        text += " The tool refused it."
    return Mark(label, tone, line(finding["rule"]), text, details)


def _sampling_marks(call: Json) -> list[Mark | FoldBlock]:
    """What came before a guard's result: reasoning, rejected samples, and an abstention or a fallback."""
    marks: list[Mark | FoldBlock] = []
    for sample in call["samples"]:
        if reasoning := sample.get("reasoning"):
            marks.append(reasoning_fold(reasoning, sample["text"]))
        if not sample["accepted"]:
            proposal = sample["text"] if sample["value"] is None else sample["value"]
            details = [] if proposal == "" else [Code(clip(proposal, _MAX_CHARS), "The model proposed")]
            reason = sentence(clip(sample["reason"], _MAX_CHARS))
            marks.append(Mark("Rejected", "warn", line(sample["clause"]), reason, details))
    if call.get("abstained"):
        withheld = Code(clip(call["withheld"], _MAX_CHARS), "Withheld")
        text = f"Its confidence was {number(call['confidence'])}."
        marks.append(Mark("Abstained", "plain", text=text, details=[withheld]))
    elif call["fell_back"]:
        label = "Repair" if call["repaired"] else "Fallback"
        marks.append(Mark(label, "plain", text="The proved fallback gave what follows."))
    return marks
