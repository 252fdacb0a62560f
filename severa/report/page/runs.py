"""Runs and conversations, step by step, with each rejection, each breach and the first error marked."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence

from severa.agents.records import turns_json
from severa.conversations.formats.messages import read_messages
from severa.errors import InputError
from severa.report.page.blocks import Badge, Block, Code, Fold, Mark, Note, Turn, within_room
from severa.report.page.graphs import reasoning
from severa.report.page.words import Json, clip, count, line, number, sentence

MOST_RUNS, MOST_TURNS, LONGEST = 500, 400, 2_000
_WHO = {"agent": "Agent", "user": "Customer", "tool": "Tool"}


def listing(rows: Iterable[Json]) -> Iterator[Block]:
    """The worst first. Only as many rows as can be shown are kept in memory."""
    total = 0

    def counted() -> Iterator[Json]:
        nonlocal total
        for row in rows:
            total += 1
            yield row

    worst = heapq.nsmallest(MOST_RUNS, counted(), key=_rank)
    folds = within_room(_fold(row, open=position == 0) for position, row in enumerate(worst))
    if folds:
        shown = f"These are {len(folds):,} of {total:,}. " * (len(folds) < total)
        yield Note(
            f"{shown}Those that broke a contract come first, then those with an error, then those with a rejection."
        )
    yield from folds


def _rank(row: Json) -> tuple[bool, bool, bool]:
    return not (row.get("violated") or row.get("breaches")), not row.get("first_error"), not _rejections(row)


def _rejections(row: Json) -> int:
    calls = row["trace"]["calls"] if "trace" in row else [call for step in row.get("steps", ()) for call in step]
    return sum(not sample["accepted"] for call in calls for sample in call["samples"])


def _fold(row: Json, *, open: bool) -> Fold:
    turns, first = _example(row) if "trace" in row else _conversation(row), row.get("first_error")
    broken = [*dict.fromkeys([*row.get("violated", ()), *(breach["rule"] for breach in row.get("breaches", ()))])]
    badges = [Badge(f"broke {line(rule, 40)}", "bad") for rule in broken[:3]]
    badges += [Badge(f"{key} {number(row[key])}") for key in ("score", "loss") if row.get(key) is not None]
    badges += [Badge(count(_rejections(row), "rejection"), "warn")] * bool(_rejections(row))
    last: list[Block] = [Mark("Violation", "bad", line(rule)) for rule in row.get("violated", ())]
    last += [Mark("Error", "bad", text=clip(row.get("error", ""), LONGEST))] * bool(row.get("error"))
    if first:
        badges.append(
            Badge(f"first error at step {line(first['step'])}" if first["step"] is not None else "not judged", "bad")
        )
        expected = [Code(clip(first["expected"], LONGEST).strip("`"), "Expected")] * bool(first["expected"])
        label = (
            "First error"
            + ", in a judge's opinion" * (first["evidence"] != "exact")
            + ", later undone" * first["recovered"]
        )
        mark = Mark(label, "bad", line(first["kind"]), sentence(clip(first["reason"], LONGEST)), expected)
        if turn := _at(turns[:MOST_TURNS], first["step"]):
            turn.first_error = True
            turn.after.append(mark)
        else:
            last.append(mark)
    if len(turns) > MOST_TURNS:
        last.insert(0, Note(f"{count(len(turns) - MOST_TURNS, 'later step')} not shown."))
    title = line(row["id"], 60) if "id" in row else f"Line {line(row['line'])}"
    return Fold(title, [*turns[:MOST_TURNS], *last], badges, line(turns[0].text) if turns else "", open)


def _at(turns: Sequence[Turn], step: object) -> Turn | None:
    """Text and calls may share a step. A finding is then taken to be of its last call."""
    return next((turn for turn in reversed(turns) if turn.number == str(step)), None)


def _example(row: Json) -> list[Turn]:
    turns, calls = [Turn("", "Input", clip(row["inputs"], LONGEST))], row["trace"]["calls"]
    for step, call in enumerate(calls):
        turns.append(
            Turn(str(step), "Guard", clip(call["output"], LONGEST), line(call["site"]), before=_sampling(call))
        )
    result = "Nothing was returned." if row["outputs"] is None else clip(row["outputs"], LONGEST)
    return [*turns, Turn(str(len(calls)), "Result", result, failed=row["outputs"] is None)]


def _conversation(row: Json) -> list[Turn]:
    try:
        found = row["turns"] if "turns" in row else turns_json(read_messages(row["messages"]))
    except InputError as error:
        raise ValueError(error) from None
    if "steps" in row:  # a blank message is no event, but it was a move
        blank = [n for n, one in enumerate(row["messages"]) if one["role"] == "assistant"]
        blank = sorted({*blank} - {one["turn"] for one in found})
        found = sorted(
            [*found, *({"turn": n, "role": "agent", "text": ""} for n in blank)], key=lambda one: one["turn"]
        )
    turns = [
        Turn(
            str(one["turn"]),
            _WHO[one["role"]],
            clip(one["text"], LONGEST),
            line(one.get("tool", "")),
            one.get("failed", False),
        )
        for one in found
    ]
    moves = [turn for turn in turns if turn.who == "Agent"]
    for position, calls in enumerate(row.get("steps", ())):
        if position == len(moves):  # the step that ended in an error
            turns.append(Turn("", "Agent", "No move was made.", failed=True))
            moves.append(turns[-1])
        moves[position].before += [mark for call in calls for mark in _sampling(call)]
    for kind, label in (("breaches", "Breach"), ("notes", "Note")):
        for finding in row.get(kind, ()):
            if turn := _at(turns, finding["turn"]):
                turn.after.append(_finding(label, finding))
    return turns


def _finding(label: str, finding: Json) -> Mark:
    details = [Code(clip(finding["condition"], 400), "False")] * bool(finding["condition"])
    details += [Code(clip(value, 400), line(name, 80)) for name, value in finding["values"].items()]
    text = sentence(clip(finding["error"], LONGEST)) + " The tool refused it." * (finding["carried_out"] is False)
    return Mark(label, "bad" if label == "Breach" else "plain", line(finding["rule"]), text, details)


def _sampling(call: Json) -> list[Mark | Fold]:
    """What came before a guard's result."""
    found: list[Mark | Fold] = []
    for sample in call["samples"]:
        if thought := sample.get("reasoning"):
            found.append(reasoning(thought, sample["text"]))
        if not sample["accepted"]:
            said = sample["text"] if sample["value"] is None else sample["value"]
            proposed = [Code(clip(said, LONGEST), "The model proposed")] * (said != "")
            found.append(
                Mark("Rejected", "warn", line(sample["clause"]), sentence(clip(sample["reason"], LONGEST)), proposed)
            )
    if call.get("abstained"):
        withheld = [Code(clip(call["withheld"], LONGEST), "Withheld")]
        found.append(
            Mark("Abstained", "plain", text=f"Its confidence was {number(call['confidence'])}.", details=withheld)
        )
    elif call["fell_back"]:
        found.append(
            Mark("Repair" if call["repaired"] else "Fallback", "plain", text="The proved fallback gave what follows.")
        )
    return found
