"""Reads a file of runs, with or without labels, and turns labelled ones into a judge's training examples."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.conversations.formats.json_stream import END, DamagedRow, read_json_rows
from severa.conversations.formats.messages import read_messages
from severa.conversations.run_text import RunText, StepText, conversation_text
from severa.errors import DataError, InputError
from severa.first_error.metrics import StepLabels

MAX_STEPS = 5_000
_MAX_ERRORS = 10
_CONTAINERS = ("runs", "conversations", "simulations")
_FIRST_ERROR_KEYS = ("first_error", "decisive_error")
_KINDS_SURE_OF_STEP = ("breach", "wrong write", "fallback")


@dataclass(frozen=True)
class RecordedRun:
    """One run of a file, with its labels if it has any."""

    id: str | int
    text: RunText
    truth: StepLabels | None
    """Its wrong steps, by their indices in `text.steps`. None if the run has no label."""
    only_first_labelled: bool
    """Whether nothing is known of the steps after the first wrong one."""
    analysis: str
    """Why the first wrong step is wrong, or why none is."""
    source: str
    """The data set that it comes from. Each is scored apart."""
    task: str | None

    def examples(self, room: int) -> Iterator[dict[str, Any]]:
        """Yield rows for programs/judge, each of at most `room` characters of the run."""
        if self.truth is None:
            return
        wrong = sorted(self.truth.wrong)
        start = 0
        for part in self.text.fitted(room):
            end = start + len(part.steps)
            wrong_here = [step - start for step in wrong if start <= step < end]
            analysis_applies = not wrong or start <= wrong[0] < end
            yield part.to_json() | {"analysis": self.analysis if analysis_applies else "", "wrong": wrong_here}
            if wrong_here and self.only_first_labelled:
                return
            start = end


def read_runs(path: Path) -> list[RecordedRun]:
    """Read a JSON or JSON Lines file of runs. Raises `DataError`, which lists the first few rows that are wrong."""
    runs: list[RecordedRun] = []
    errors = []
    for line, value in read_json_rows(path, _CONTAINERS):
        if value is END:
            continue
        for row in value if isinstance(value, list) else [value]:
            try:
                runs.append(_read_run(row, default_id=len(runs)))
            except RecursionError:
                errors.append(f"{path}:{line}: it is nested too deep")
            except (ValueError, InputError) as error:
                errors.append(f"{path}:{line}: {error}")
            if len(errors) == _MAX_ERRORS:
                raise DataError("\n".join([*errors, "The rest was not read."]))
    if errors:
        raise DataError("\n".join(errors))
    if not runs:
        raise DataError(f"{path} holds no run")
    return runs


def _read_run(given: object, default_id: int) -> RecordedRun:
    if not isinstance(given, dict):
        raise ValueError(given.cause if isinstance(given, DamagedRow) else "a run must be an object")
    row = {key.strip().lower(): value for key, value in given.items()}
    if isinstance(row.get("messages"), list):
        length = len(row["messages"])
        text = conversation_text(read_messages(row["messages"]))
    elif isinstance(row.get("steps"), list):
        length = len(row["steps"])
        steps = [StepText(position, _step_text(step)) for position, step in enumerate(row["steps"])]
        text = RunText(_as_text(row.get("task")), steps)
    else:
        raise ValueError("a run must have an array `steps` or `messages`")
    if len(text.steps) > MAX_STEPS:
        raise ValueError(f"a run may have {MAX_STEPS:,} steps, and this has {len(text.steps):,}")
    return RecordedRun(
        id=row["id"] if isinstance(row.get("id"), str | int) else default_id,
        text=text,
        truth=_read_truth(row, text, length),
        only_first_labelled=row.get("wrong") is None,
        analysis=_as_text(row.get("analysis") or row.get("reason")),
        source=_as_text(row.get("source")),
        task=None if row.get("task_id") is None else _as_text(row["task_id"]),
    )


def _read_truth(row: Mapping[str, Any], text: RunText, length: int) -> StepLabels | None:
    """A row's labels. They count its `length` messages or steps, of which `text` may have joined several into one."""
    labels = _labels(row, length) if text.steps else None
    if labels is None:
        return None
    wrong = [_whole_number(label) for label in labels]
    positions = [step.position for step in text.steps]
    if not all(type(step) is int and positions[0] <= step < length for step in wrong):
        raise ValueError(f"a wrong step must be a whole number from {positions[0]} to {length - 1}")
    # A label on a reply counts against the move that it answers.
    return StepLabels(len(positions), {bisect_right(positions, step) - 1 for step in wrong})


def _labels(row: Mapping[str, Any], length: int) -> Sequence[Any] | None:
    """The wrong steps as the row gives them: none if it is labelled as right, and None if it has no label."""
    if row.get("wrong") is not None:
        if not isinstance(row["wrong"], list):
            raise ValueError("`wrong` must be an array of the wrong steps' numbers")
        return row["wrong"]
    first = next((row[key] for key in _FIRST_ERROR_KEYS if row.get(key) is not None), None)
    if isinstance(first, dict):  # from `severa eval --trace`, where only some first errors are sure of their step
        is_sure = first.get("kind") in _KINDS_SURE_OF_STEP and first.get("step", length) != length
        return [first["step"]] if is_sure else None
    if first is not None:
        return [first]
    is_null = any(key in row for key in _FIRST_ERROR_KEYS)
    return [] if is_null else None


def _whole_number(label: object) -> Any:
    """A table with empty cells is exported with `3.0` or `"3"` for 3. Any other label is left as it is."""
    written = re.fullmatch(r"\s*([0-9]{1,9})(\.0*)?\s*", str(label))
    return int(written[1]) if written else label


def _step_text(step: object) -> str:
    if not (isinstance(step, dict) and step.keys() & {"content", "tool_calls"}):
        return _as_text(step)
    speaker = _as_text(step.get("agent") or step.get("role"))
    said = "\n".join(_as_text(part) for part in (step.get("content"), step.get("tool_calls")) if part)
    return f"{speaker}: {said}" if speaker else said


def _as_text(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair, which is not a character
