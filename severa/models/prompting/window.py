"""Fits the turns of a long conversation to a model's context. Only the model's view is cut, never the history.

No tokenizer or window size is needed: a prompt is cut only after the model has found it too long.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

from severa.errors import ModelError
from severa.models.chat import Message

LEAST_TEXT = 240
"""The characters that are left of a text that is shortened as far as it can be."""

_SHRINK = 0.7
_GREETING = 30
_LATEST_STEPS = 2
_CONVERSATIONS = 4_096
_GAP = Message("user", "(Some earlier turns have been left out.)")

Step = list[Message]
"""A message, or a call and its result."""


class NoRoomError(ModelError):
    """A model's context is full before the conversation begins, so every step would fall back."""


class Window:
    """Remembers, for conversations that have outgrown one model, how many characters of their turns fit.

    It goes by conversation, since characters and tokens differ by language. Safe to use from many threads.
    """

    def __init__(self) -> None:
        self._room: OrderedDict[int, int] = OrderedDict()
        self._lock = threading.Lock()

    def room(self, setting: object, turns: Sequence[Message]) -> int | None:
        """None unless a start of these turns is known to be too long. `setting` stands for the rest of the prompt."""
        marks = _marks(setting, turns)
        with self._lock:
            mark = next((mark for mark in reversed(marks) if mark in self._room), None)
            if mark is None:
                return None
            self._room.move_to_end(mark)
            return self._room[mark]

    def remember(self, setting: object, turns: Sequence[Message], room: int) -> None:
        mark = _marks(setting, turns)[-1]
        with self._lock:
            self._room[mark] = room
            if len(self._room) > _CONVERSATIONS:
                self._room.popitem(last=False)


def ever_shorter(turns: Sequence[Message], room: int | None) -> Iterator[tuple[int, list[Message]]]:
    """The turns within `room` (whole if it is None), then within less and less; each with the room that it had."""
    room = size(turns) if room is None else room
    shown = fitted(turns, room)
    while True:
        yield room, shown
        before, room = size(shown), int(size(shown) * _SHRINK)
        if size(shown := fitted(turns, room)) >= before:
            return


def fitted(turns: Sequence[Message], room: int) -> list[Message]:
    """The turns in `room` characters, if that can be done. What the next step needs least goes first."""
    steps, excess = _steps(turns), size(turns) - room
    for step in steps[:-_LATEST_STEPS]:
        if excess > 0 and step[-1].role == "tool":
            whole, step[-1] = step[-1], _clipped(step[-1], LEAST_TEXT)
            excess -= len(whole.text) - len(step[-1].text)
    needed, dropped = _needed(steps), set()
    for index, step in enumerate(steps):
        if excess > 0 and index not in needed:
            excess -= size(step) - (0 if index - 1 in dropped else size([_GAP]))
            dropped.add(index)
    kept: list[Message] = []
    for gone, indices in groupby(range(len(steps)), dropped.__contains__):
        kept += [_GAP] if gone else [message for index in indices for message in steps[index]]
    return _levelled(kept, room) if excess > 0 else kept


def size(turns: Sequence[Message]) -> int:
    return sum(len(turn.text) + len(str(turn.call or "")) for turn in turns)


def _marks(setting: object, turns: Sequence[Message]) -> list[int]:
    """A hash of each start of the conversation."""
    return [*accumulate(turns, lambda mark, turn: hash((mark, turn)), initial=hash(setting))]


def _steps(turns: Sequence[Message]) -> list[Step]:
    steps: list[Step] = []
    for turn in turns:
        if turn.role == "tool" and steps:
            steps[-1].append(turn)
        else:
            steps.append([turn])
    return steps


def _needed(steps: Sequence[Step]) -> set[int]:
    """The customer's opening request, which may follow a greeting; their latest words; and the last step."""
    spoken = [index for index, step in enumerate(steps) if step[0].role == "user"]
    greeted = bool(spoken) and len(steps[spoken[0]][0].text) < _GREETING
    return {*spoken[: 1 + greeted], *spoken[-1:], len(steps) - 1}


def _levelled(turns: list[Message], room: int) -> list[Message]:
    """Cuts the longest texts to one length."""
    left, limit = room - size(turns) + sum(len(turn.text) for turn in turns), 0
    for done, length in enumerate(sorted(len(turn.text) for turn in turns)):
        limit = left // (len(turns) - done)
        if length > limit:
            break
        left -= length
    return [_clipped(turn, max(limit, LEAST_TEXT)) for turn in turns]


def _clipped(turn: Message, limit: int) -> Message:
    """A record has its identity at its start, and a message often has its question at its end."""
    if len(turn.text) <= limit:
        return turn
    mark = " [... left out ...] "
    tail = (limit - len(mark)) // 3
    return replace(turn, text=turn.text[: limit - len(mark) - tail] + mark + turn.text[-tail:])
