"""Reads a file of runs, with or without labels, and turns labelled ones into a judge's training examples."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.conversations.replay.logs import read_json
from severa.conversations.replay.stream import END, Damage
from severa.conversations.run_text import RunText, StepText, conversation_text
from severa.conversations.transcripts import read_messages
from severa.errors import DataError, InputError
from severa.first_error.measures import Truth

MOST_STEPS = 5_000
_MOST_FAULTS = 10
_FIRSTS = ("first_error", "decisive_error")
_PINPOINTED = ("breach", "wrong write", "fallback")


@dataclass(frozen=True)
class Recorded:
    id: str | int
    run: RunText
    truth: Truth | None
    """By places in `run.steps`. None if the run has no label."""
    only_first: bool
    """Whether nothing is known of the steps after the first wrong one."""
    analysis: str
    source: str
    task: str | None

    def examples(self, room: int) -> Iterator[dict[str, Any]]:
        """Rows for programs/judge, each of at most `room` characters of the run."""
        if self.truth is None:
            return
        wrong, start = sorted(self.truth.wrong), 0
        for part in self.run.fitted(room):
            own = [step - start for step in wrong if start <= step < start + len(part.steps)]
            explained = not wrong or (own and own[0] + start == wrong[0])
            yield part.to_json() | {"analysis": self.analysis if explained else "", "wrong": own}
            if own and self.only_first:
                return
            start += len(part.steps)


def read_runs(path: Path) -> list[Recorded]:
    """Raises `DataError`, which lists the first few faults."""
    runs: list[Recorded] = []
    faults = []
    for line, value in read_json(path, ("runs", "conversations", "simulations")):
        for row in value if isinstance(value, list) else [value] if value is not END else []:
            try:
                runs.append(_recorded(row, len(runs)))
            except (ValueError, InputError, RecursionError) as error:
                faults.append(
                    f"{path}:{line}: {'it is nested too deep' if isinstance(error, RecursionError) else error}"
                )
            if len(faults) == _MOST_FAULTS:
                raise DataError("\n".join([*faults, "The rest was not read."]))
    if faults or not runs:
        raise DataError("\n".join(faults) or f"{path} holds no run")
    return runs


def _recorded(given: object, index: int) -> Recorded:
    if not isinstance(given, dict):
        raise ValueError(given.cause if isinstance(given, Damage) else "a run must be an object")
    row = {key.strip().lower(): value for key, value in given.items()}
    if isinstance(row.get("messages"), list):
        run, length = conversation_text(read_messages(row["messages"])), len(row["messages"])
    elif isinstance(row.get("steps"), list):
        length = len(row["steps"])
        run = RunText(_text(row.get("task")), [StepText(place, _step(step)) for place, step in enumerate(row["steps"])])
    else:
        raise ValueError("a run must have an array `steps` or `messages`")
    if len(run.steps) > MOST_STEPS:
        raise ValueError(f"a run may have {MOST_STEPS:,} steps, and this has {len(run.steps):,}")
    wrong, positions = _labels(row, length) if run.steps else None, [step.position for step in run.steps]
    wrong = wrong and [*map(_whole, wrong)]
    if not all(type(step) is int and positions[0] <= step < length for step in wrong or ()):
        raise ValueError(f"a wrong step must be a whole number from {positions[0]} to {length - 1}")
    truth = None if wrong is None else Truth(len(positions), {bisect_right(positions, step) - 1 for step in wrong})
    id, task = row.get("id"), row.get("task_id")
    return Recorded(
        id if isinstance(id, str | int) else index,
        run,
        truth,
        row.get("wrong") is None,
        _text(row.get("analysis") or row.get("reason")),
        _text(row.get("source")),
        None if task is None else _text(task),
    )


def _labels(row: Mapping[str, Any], length: int) -> Sequence[Any] | None:
    if (wrong := row.get("wrong")) is not None:
        if not isinstance(wrong, list):
            raise ValueError("`wrong` must be an array of the wrong steps' numbers")
        return wrong
    first = next((row[key] for key in _FIRSTS if row.get(key) is not None), None)
    if isinstance(first, dict):  # from `severa eval --trace`, where only some findings are sure of their step
        return [first["step"]] if first.get("kind") in _PINPOINTED and first.get("step", length) != length else None
    return [first] if first is not None else [] if any(key in row for key in _FIRSTS) else None


def _whole(number: object) -> object:
    """A table with empty cells is exported with `3.0` or `"3"` for 3."""
    written = re.fullmatch(r"\s*([0-9]{1,9})(\.0*)?\s*", str(number))
    return int(written[1]) if written else number


def _step(step: object) -> str:
    if not (isinstance(step, dict) and step.keys() & {"content", "tool_calls"}):
        return _text(step)
    speaker, said = _text(step.get("agent") or step.get("role")), (step.get("content"), step.get("tool_calls"))
    return f"{speaker}: " * bool(speaker) + "\n".join(_text(part) for part in said if part)


def _text(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()
