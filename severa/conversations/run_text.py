"""A run written out for a language model to read: a task and numbered steps, cut to fit the model's context.

A judge of first errors and the reflector of prompt learning both read runs in this form.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from severa.conversations.transcript import TranscriptEntry
from severa.models.chat import Call
from severa.text import truncate_middle

MIN_STEP_CHARS = 120
"""A run is split into parts rather than have its steps cut shorter than this."""
_TASK_SHARE = 4
"""A long task keeps at least one part in this many of the room."""


@dataclass(frozen=True)
class StepText:
    """One step of a run, as text."""

    position: int
    """The step's number in a `FirstError`."""
    text: str
    site: str = ""
    """The call site that made the step, where that is known."""


@dataclass(frozen=True)
class RunText:
    """A run as text: its task, and its steps in order."""

    task: str
    steps: Sequence[StepText]

    @property
    def size(self) -> int:
        """The number of characters in the task and all steps."""
        return len(self.task) + sum(len(step.text) for step in self.steps)

    def to_json(self) -> dict[str, Any]:
        """Return the inputs of a trained judge."""
        return {"task": _valid_unicode(self.task), "steps": [_valid_unicode(step.text) for step in self.steps]}

    def fitted(self, room: int) -> list[RunText]:
        """Split the run into as few parts as can each hold the task and stay within `room` characters.

        The longest steps lose their middles. Only where that is not enough are there several parts.
        """
        if self.size <= room:
            return [self]
        spare = room - (self.size - len(self.task))
        task = clip(self.task, max(room // _TASK_SHARE, spare))
        room_for_steps = room - len(task)
        lengths = [len(step.text) for step in self.steps]
        shortest_total = sum(min(length, MIN_STEP_CHARS) for length in lengths)
        if len(self.steps) > 1 and shortest_total > room_for_steps:
            half = len(self.steps) // 2
            return RunText(task, self.steps[:half]).fitted(room) + RunText(task, self.steps[half:]).fitted(room)
        limit = _length_limit(lengths, room_for_steps)
        return [RunText(task, [replace(step, text=clip(step.text, limit)) for step in self.steps])]


def conversation_text(entries: Sequence[TranscriptEntry]) -> RunText:
    """Write out a conversation. A step is a message of the agent with what came of it, so nobody else can be blamed."""
    opening = ""
    lines_by_position: dict[int, list[str]] = {}
    for entry in entries:
        if entry.move is not None:
            lines_by_position.setdefault(entry.position, []).append(_entry_text(entry))
        elif lines_by_position:
            lines_by_position[max(lines_by_position)].append(f"user: {entry.reply}")
        else:
            opening = f"user: {entry.reply}"
    return RunText(opening, [StepText(position, "\n".join(lines)) for position, lines in lines_by_position.items()])


def clip(text: str, limit: int) -> str:
    """Cut the middle out of a step's text. A step has its subject at its start, and often its conclusion at its end.

    >>> clip("abcdefghijklmnopqrstuvwxyz", 16)
    'abcdef [...] xyz'
    """
    return truncate_middle(text, limit, mark=" [...] ", tail=1 / 3)


def _entry_text(entry: TranscriptEntry) -> str:
    if not isinstance(entry.move, Call):
        said = f"agent: {entry.move}"
        return f"{said}\nuser: {entry.reply}" if entry.reply else said
    if entry.reply is None:
        outcome = "no reply"
    elif entry.error:
        outcome = f"tool failed: {entry.reply}"
    else:
        outcome = f"tool: {entry.reply}"
    return f"agent calls {entry.move.name}({entry.move.arguments})\n{outcome}"


def _length_limit(lengths: Sequence[int], room: int) -> int:
    """The greatest length to which the longer texts can be cut so that all fit.

    >>> _length_limit([10, 100, 500], room=150)
    70
    """
    # Max-min fair shares: a text that needs less than an equal share leaves the rest to the longer ones.
    for done, length in enumerate(sorted(lengths)):
        equal_share = room // (len(lengths) - done)
        if length > equal_share:
            return equal_share
        room -= length
    return max(lengths, default=0)


def _valid_unicode(text: str) -> str:
    # JSON can hold half of a surrogate pair, which is not a character.
    return text.encode(errors="replace").decode()
