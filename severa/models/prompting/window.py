"""Fits the turns of a long conversation to a model's context window. Only the model's view is cut, never the history.

No tokenizer or window size is needed: a prompt is cut only after the model has found it too long. Sizes are therefore
in characters.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

from severa.errors import ModelError
from severa.models.chat import Message
from severa.text import truncate_middle

MIN_TEXT = 240
"""The characters that are left of a text that is shortened as far as it can be."""

_SHRINK_FACTOR = 0.7
"""The share of its size that a conversation keeps, each time that the model finds it too long."""
_MAX_GREETING = 30
"""A first message that is shorter than this is taken for a greeting."""
_LATEST_STEPS = 2
"""The tool results of so many steps are the last to be shortened."""
_MAX_CONVERSATIONS = 4_096
_GAP = Message("user", "(Some earlier turns have been left out.)")
_CUT_MARK = " [... left out ...] "

_Step = list[Message]
"""A message, or a call and its result, which must be dropped together."""


class NoRoomError(ModelError):
    """A model's context is full before the conversation begins, so every step would fall back."""


class ContextWindow:
    """An LRU cache of how many characters of their turns fit, for the conversations that have outgrown one model.

    It goes by conversation, since characters and tokens differ by language. It is safe to use from many threads. In
    both methods, `fixed_part` stands for the rest of the prompt.
    """

    def __init__(self) -> None:
        self._room: OrderedDict[int, int] = OrderedDict()
        self._lock = threading.Lock()

    def room(self, fixed_part: object, turns: Sequence[Message]) -> int | None:
        """The room that these turns have, or None unless a prefix of them is known to be too long."""
        keys = _prefix_hashes(fixed_part, turns)
        with self._lock:
            for key in reversed(keys):
                if key in self._room:
                    self._room.move_to_end(key)
                    return self._room[key]
        return None

    def remember(self, fixed_part: object, turns: Sequence[Message], room: int) -> None:
        """Note that these turns were too long, and fitted once they were cut to `room`."""
        key = _prefix_hashes(fixed_part, turns)[-1]
        with self._lock:
            self._room[key] = room
            if len(self._room) > _MAX_CONVERSATIONS:
                self._room.popitem(last=False)


def ever_shorter(turns: Sequence[Message], room: int | None) -> Iterator[tuple[int, list[Message]]]:
    """Yield the turns within `room` (whole if it is None), then within less and less, each with the room it had."""
    if room is None:
        room = size(turns)
    shown = shortened(turns, room)
    while True:
        yield room, shown
        previous_size = size(shown)
        room = int(previous_size * _SHRINK_FACTOR)
        shown = shortened(turns, room)
        if size(shown) >= previous_size:
            return


def shortened(turns: Sequence[Message], room: int) -> list[Message]:
    """Fit the turns into `room` characters, if that can be done. What the next step needs least goes first."""
    steps = _steps(turns)
    excess = size(turns) - room

    # First, the middles of old tool results.
    for step in steps[:-_LATEST_STEPS]:
        if excess > 0 and step[-1].role == "tool":
            whole = step[-1]
            step[-1] = _truncated(whole, MIN_TEXT)
            excess -= len(whole.text) - len(step[-1].text)

    # Then whole steps, from the oldest. One note stands for each run of them.
    essential = _essential(steps)
    dropped: set[int] = set()
    for index, step in enumerate(steps):
        if excess > 0 and index not in essential:
            excess -= size(step)
            if index - 1 not in dropped:
                excess += size([_GAP])
            dropped.add(index)
    kept: list[Message] = []
    for is_dropped, indices in groupby(range(len(steps)), dropped.__contains__):
        if is_dropped:
            kept.append(_GAP)
        else:
            kept += [message for index in indices for message in steps[index]]

    # Last, the longest texts of what is left.
    return _levelled(kept, room) if excess > 0 else kept


def size(turns: Sequence[Message]) -> int:
    """The characters of the turns' texts and tool calls."""
    return sum(len(turn.text) + len(str(turn.call or "")) for turn in turns)


def _prefix_hashes(fixed_part: object, turns: Sequence[Message]) -> list[int]:
    """A rolling hash of each prefix of the turns, from the empty one, so that a conversation is known as it grows."""
    return list(accumulate(turns, lambda prefix, turn: hash((prefix, turn)), initial=hash(fixed_part)))


def _steps(turns: Sequence[Message]) -> list[_Step]:
    steps: list[_Step] = []
    for turn in turns:
        if turn.role == "tool" and steps:
            steps[-1].append(turn)
        else:
            steps.append([turn])
    return steps


def _essential(steps: Sequence[_Step]) -> set[int]:
    """The steps that are never dropped: the user's opening request, their latest words, and the last step."""
    spoken = [index for index, step in enumerate(steps) if step[0].role == "user"]
    opens_with_greeting = bool(spoken) and len(steps[spoken[0]][0].text) < _MAX_GREETING
    opening = spoken[:2] if opens_with_greeting else spoken[:1]
    return {*opening, *spoken[-1:], len(steps) - 1}


def _levelled(turns: list[Message], room: int) -> list[Message]:
    """Cut the longest texts to one length, the greatest at which all fit."""
    # Water-filling: from the shortest up, a text that is within its equal share of what is left stays whole.
    lengths = sorted(len(turn.text) for turn in turns)
    left = room - (size(turns) - sum(lengths))  # tool calls are never cut
    limit = 0
    for done, length in enumerate(lengths):
        limit = left // (len(turns) - done)
        if length > limit:
            break
        left -= length
    return [_truncated(turn, max(limit, MIN_TEXT)) for turn in turns]


def _truncated(turn: Message, limit: int) -> Message:
    """Cut out the middle. A record has its identity at its start, and a message often has its question at its end."""
    if len(turn.text) <= limit:
        return turn
    return replace(turn, text=truncate_middle(turn.text, limit, _CUT_MARK, tail=1 / 3))
