"""A run as a judge reads it: a task and numbered steps, cut to fit a model's context."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from severa.conversations.transcripts import Entry
from severa.models.chat import Call

LEAST_TEXT = 120
"""The characters that are left of a step that is shortened as far as it can be."""
_GAP = " [...] "
_TASK_SHARE = 4


@dataclass(frozen=True)
class Step:
    position: int
    """What a `FirstError` calls it."""
    text: str
    site: str = ""


@dataclass(frozen=True)
class Run:
    task: str
    steps: Sequence[Step]

    @property
    def size(self) -> int:
        return len(self.task) + sum(len(step.text) for step in self.steps)

    def to_json(self) -> dict[str, Any]:
        """The inputs of a trained judge. JSON can hold half of a surrogate pair, which is not a character."""
        task, *steps = (text.encode(errors="replace").decode() for text in (self.task, *(s.text for s in self.steps)))
        return {"task": task, "steps": steps}

    def fitted(self, room: int) -> list[Run]:
        """Every step, in as few parts as can each hold the task and stay within `room` characters.

        The longest steps lose their middles. Only where that is not enough are there several parts.
        """
        if self.size <= room:
            return [self]
        task = clipped(self.task, max(room // _TASK_SHARE, room - self.size + len(self.task)))
        left = room - len(task)
        if len(self.steps) > 1 and sum(min(len(step.text), LEAST_TEXT) for step in self.steps) > left:
            half = len(self.steps) // 2
            return [*Run(task, self.steps[:half]).fitted(room), *Run(task, self.steps[half:]).fitted(room)]
        limit = _level([len(step.text) for step in self.steps], left)
        return [Run(task, [replace(step, text=clipped(step.text, limit)) for step in self.steps])]


def conversation_run(entries: Sequence[Entry]) -> Run:
    """A step is a message of the agent with what came of it, so a judge can blame nobody else."""
    opening, texts = "", dict[int, list[str]]()
    for entry in entries:
        if entry.move is not None:
            texts.setdefault(entry.position, []).append(_worded(entry))
        elif texts:
            texts[max(texts)].append(f"user: {entry.reply}")
        else:
            opening = f"user: {entry.reply}"
    return Run(opening, [Step(position, "\n".join(parts)) for position, parts in texts.items()])


def clipped(text: str, limit: int) -> str:
    """A step has its subject at its start, and often its conclusion at its end.

    >>> clipped("abcdefghijklmnopqrstuvwxyz", 16)
    'abcdef [...] xyz'
    """
    if len(text) <= limit:
        return text
    kept = max(limit - len(_GAP), 0)
    return text[: kept - kept // 3] + _GAP + text[len(text) - kept // 3 :]


def _worded(entry: Entry) -> str:
    if isinstance(entry.move, Call):
        outcome = "no reply" if entry.reply is None else f"{'tool failed' if entry.error else 'tool'}: {entry.reply}"
        return f"agent calls {entry.move.name}({entry.move.arguments})\n{outcome}"
    return f"agent: {entry.move}" + f"\nuser: {entry.reply}" * bool(entry.reply)


def _level(lengths: Sequence[int], room: int) -> int:
    """The greatest length to which the longer texts can be cut so that all fit."""
    for done, length in enumerate(sorted(lengths)):
        if length > (limit := room // (len(lengths) - done)):
            return limit
        room -= length
    return max(lengths, default=0)
