"""Finds the write that took a conversation off the way to its task's expected state, by making its calls again.

Every question is put to a fresh world, so nothing is needed of an environment but `start`, `call` and `score`. A world
that also has `state()` shows which calls are writes, and so also those wrong ones that could be, or were, put right.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, combinations, islice
from typing import Any, TypeVar

from severa.conversations.transcripts import Entry
from severa.errors import SeveraError
from severa.models.chat import Call
from severa.rollouts.first_errors import FirstError, one_line
from severa.tasks.environments.interface import Environment, Task, World

MOST_CALLS = 500
_MOST_ENDINGS = 64
_LONGEST_CALL = 300

T = TypeVar("T")


class NotReplayable(SeveraError):
    """The state is no evidence for this conversation. The text says why."""


def wrong_writes(
    environment: Environment, task: Task, entries: Sequence[Entry], score: float | None = None
) -> list[FirstError]:
    """`score` is what the world gave the conversation, if that is known. Raises `NotReplayable`."""
    if getattr(environment, "replayable", False) is not True:  # its calls may have effects outside the world
        if score == 1:
            return []
        raise NotReplayable("the environment does not allow it with `replayable = True`")
    made = [(entry, entry.move) for entry in entries if isinstance(entry.move, Call) and entry.reply is not None]
    if len(made) > MOST_CALLS:
        raise NotReplayable(f"it has more than {MOST_CALLS} calls")
    said = [entry.move for entry in entries if isinstance(entry.move, str)]
    turns, end = [entry.position for entry, _ in made], entries[-1].position if entries else 0
    again = _Again(environment, task, [call for _, call in made], turns, said, end)
    try:
        world = environment.start(task)
        has_state = callable(getattr(world, "state", None)) and bool(task.reference or not task.needs_write)
        if score == 1 and not has_state:
            return []
        for entry, call in made:
            if entry.carried_out if world.call(call).error else entry.error:
                raise NotReplayable("a call fared otherwise when it was made again")
        if score not in (None, earned := world.score(said)):
            raise NotReplayable("its calls earned another score when they were made again")
        # The score has the last word on whether the final state is right.
        found = [e for e in (_by_state(again) if has_state else _by_score(again)) if earned < 1 or e.recovered]
        if score is None and earned < 1:
            found.append(FirstError(end, "unfinished", f"the conversation ended with a score of {earned:g}"))
        return found
    except NotReplayable:
        raise
    except SeveraError as error:
        raise NotReplayable(str(error)) from error


@dataclass(frozen=True)
class _Again:
    environment: Environment
    task: Task
    calls: Sequence[Call]
    turns: Sequence[int]
    said: Sequence[str]
    end: int
    """The turn of the last move."""

    def world(self, calls: Sequence[Call]) -> World:
        world = self.environment.start(self.task)
        for call in calls:
            world.call(call)
        return world

    def score(self, calls: Sequence[Call]) -> float:
        return self.world(calls).score(self.said)

    def state(self, calls: Sequence[Call]) -> object:
        world: Any = self.world(calls)
        return world.state()

    def states(self, calls: Sequence[Call]) -> list[object]:
        """Before the first call, and after each."""
        world: Any = self.world(())
        return [*accumulate(calls, lambda _, call: (world.call(call), world.state())[1], initial=world.state())]

    def missing(self, calls: Sequence[Call]) -> FirstError:
        reason = "the conversation ended without a write that the task needs"
        return FirstError(self.end, "missing write", reason, ", then ".join(map(_shown, calls)))


class _Way:
    """The reference's writes, each by its place in the reference, and which of them a run has made so far."""

    def __init__(self, again: _Again) -> None:
        self.again, self.reference = again, again.task.reference
        states = again.states(self.reference)
        self.target, self.writes = states[-1], _changes(states)
        self.done: list[int] = []

    @property
    def left(self) -> list[int]:
        return [write for write in self.writes if write not in self.done]

    def state(self, writes: Sequence[int]) -> object:
        """A write may need a call that changes no state, such as a log-in, so those that precede it go with it."""
        places = [p for write in writes for p in range(write + 1) if p == write or p not in self.writes]
        return self.again.state([self.reference[place] for place in dict.fromkeys(places)])

    def advance(self, before: Sequence[Call], state: object) -> int | None:
        """The needed write that a call stands for. Effects are compared, since arguments can be put in many ways."""
        for write in self.left:
            if state in (self.again.state([*before, self.reference[write]]), self.state([*self.done, write])):
                self.done.append(write)
                return write
        return None

    def ending(self, state: object) -> Sequence[int] | None:
        """The writes that lead from this state to the expected one, if it is on the way there."""
        if state == self.target:
            return ()
        if state != self.state(self.done):
            return None
        return next((rest for rest in _parts(self.left) if self.state([*self.done, *rest]) == self.target), None)


def _by_state(again: _Again) -> Iterator[FirstError]:
    way, calls, states = _Way(again), again.calls, again.states(again.calls)
    rest = way.ending(states[0])
    strayed: tuple[int, bool, list[Call]] | None = None
    for place in _changes(states):
        wanted = [way.reference[write] for write in way.left]
        early = way.advance(calls[:place], states[place + 1]) is not None
        if (rest := way.ending(states[place + 1])) is None:
            strayed = strayed or (place, early, wanted)
        elif strayed:
            # A write that helped to get here was only another way of doing the task.
            first = strayed[0]
            between = [*calls[:first], *calls[first + 1 : place]]
            if states[place + 1] in (states[first], again.state(between), again.state([*between, calls[place]])):
                yield _wrong(again, *strayed, undone=again.turns[place])
            strayed = None
    if strayed:
        yield _wrong(again, *strayed)
    elif rest:
        yield again.missing([way.reference[write] for write in rest])


def _by_score(again: _Again) -> Iterator[FirstError]:
    calls, reference = again.calls, again.task.reference
    if (earned := again.score(calls)) == 1:
        return
    if (best := again.score(reference)) > earned:

        def ending(count: int) -> Sequence[Call] | None:
            made = calls[:count]
            tries = chain([[call for call in reference if call not in made]], _parts(reference))
            return next((rest for rest in tries if again.score([*made, *rest]) >= best), None)

        # From the end, so that a wrong write that was undone is passed over.
        for count in range(len(calls), -1, -1):
            if (rest := ending(count)) is not None:
                yield again.missing(rest) if count == len(calls) else _wrong(again, count, False, rest)
                return
    for place in range(len(calls)):
        if again.score([*calls[:place], *calls[place + 1 :]]) == 1:
            yield _wrong(again, place, False, ())
            return


def _wrong(again: _Again, place: int, early: bool, wanted: Sequence[Call], undone: int | None = None) -> FirstError:
    call = again.calls[place]
    nearest = min((one for one in wanted if one.name == call.name), key=lambda one: len(_gaps(call, one)), default=None)
    if early:
        fault, expected = "was made before a write that has to come first", ", then ".join(map(_shown, wanted))
    elif nearest and (gaps := _gaps(call, nearest)):
        fault, expected = (
            f"differs from the needed write in {' and '.join(f'`{name}`' for name in gaps)}",
            _shown(nearest),
        )
    else:
        fault, expected = "made a change that the task does not ask for", ", then ".join(map(_shown, wanted))
    reason = f"{_shown(call)} {fault}" + ("" if undone is None else f"; step {undone} put that right")
    return FirstError(again.turns[place], "wrong write", reason, expected, recovered=undone is not None)


def _changes(states: Sequence[object]) -> list[int]:
    return [place for place in range(len(states) - 1) if states[place] != states[place + 1]]


def _parts(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """The items in their order: all, then with ever more left out."""
    return islice(chain.from_iterable(combinations(items, n) for n in range(len(items), 0, -1)), _MOST_ENDINGS)


def _gaps(call: Call, other: Call) -> list[str]:
    """The names of the arguments that differ."""
    ours, theirs = _arguments(call), _arguments(other)
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


def _arguments(call: Call) -> dict[str, object]:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _shown(call: Call) -> str:
    return f"`{one_line(f'{call.name}({call.arguments})', _LONGEST_CALL)}`"
