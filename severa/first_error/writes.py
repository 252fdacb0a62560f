"""Finds the write that took a conversation off the way to its task's expected state, by making its calls again.

Every question is put to a fresh world, so nothing is needed of an environment but `start`, `call` and `score`. A world
that also has `state()` shows which calls are writes, and so also those wrong ones that could be, or were, put right.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice
from typing import Any, TypeVar

from severa.conversations.transcript import TranscriptEntry
from severa.errors import SeveraError
from severa.models.chat import Call
from severa.rollouts.first_errors import FirstError
from severa.tasks.environments.interface import Environment, Task, World
from severa.text import one_line

MAX_CALLS = 500
_MAX_SUBSEQUENCES = 64
"""Of the exponentially many ways to finish a task, only so many are tried."""
_MAX_CALL_CHARS = 300

T = TypeVar("T")


class _NotReplayableError(SeveraError):
    """The state is no evidence for this conversation. The message says why."""


def checked_writes(
    environment: Environment, task: Task, entries: Sequence[TranscriptEntry], score: float | None = None
) -> tuple[list[FirstError], str]:
    """Return a conversation's wrong and missing writes, or else none and why its writes could not be checked.

    `score` is what the world gave the conversation, if that is known.
    """
    try:
        return _wrong_writes(environment, task, entries, score), ""
    except SeveraError as why:  # the environment's own errors too
        return [], str(why)


def _wrong_writes(
    environment: Environment, task: Task, entries: Sequence[TranscriptEntry], score: float | None
) -> list[FirstError]:
    """The wrong and missing writes. Raises `_NotReplayableError` if the calls cannot be made again as they went."""
    if getattr(environment, "replayable", False) is not True:  # its calls may have effects outside the world
        if score == 1:
            return []
        raise _NotReplayableError("the environment does not allow it with `replayable = True`")
    made = [(entry, entry.move) for entry in entries if isinstance(entry.move, Call) and entry.reply is not None]
    if len(made) > MAX_CALLS:
        raise _NotReplayableError(f"it has more than {MAX_CALLS} calls")
    run = _Simulator(
        environment=environment,
        task=task,
        calls=[call for _, call in made],
        steps=[entry.position for entry, _ in made],
        speech=[entry.move for entry in entries if isinstance(entry.move, str)],
        last_step=entries[-1].position if entries else 0,
    )

    world = environment.start(task)
    # A state tells something only where the expected one is known.
    has_state = callable(getattr(world, "state", None)) and bool(task.reference or not task.needs_write)
    if score == 1 and not has_state:
        return []

    # A replay is evidence only if each call succeeds or fails as it did, and all of them earn the same score.
    for entry, call in made:
        fails_now = world.call(call).error
        fared_otherwise = entry.carried_out if fails_now else entry.error
        if fared_otherwise:
            raise _NotReplayableError("a call fared otherwise when it was made again")
    earned = world.score(run.speech)
    if score not in (None, earned):
        raise _NotReplayableError("its calls earned another score when they were made again")

    errors = _errors_by_state(run) if has_state else _errors_by_score(run)
    # The score has the last word on whether the final state is right.
    found = [error for error in errors if earned < 1 or error.recovered]
    if score is None and earned < 1:
        found.append(FirstError(run.last_step, "unfinished", f"the conversation ended with a score of {earned:g}"))
    return found


@dataclass(frozen=True)
class _Simulator:
    """One conversation's calls, and the means to try any calls on a fresh world of its task."""

    environment: Environment
    task: Task
    calls: Sequence[Call]
    steps: Sequence[int]
    """The step at which each of the calls was made."""
    speech: Sequence[str]
    last_step: int

    def world_after(self, calls: Sequence[Call]) -> World:
        world = self.environment.start(self.task)
        for call in calls:
            world.call(call)
        return world

    def score_after(self, calls: Sequence[Call]) -> float:
        return self.world_after(calls).score(self.speech)

    def state_after(self, calls: Sequence[Call]) -> object:
        world: Any = self.world_after(calls)  # `state` is optional, and so no part of `World`
        return world.state()

    def states_along(self, calls: Sequence[Call]) -> list[object]:
        """The state before the first call, and after each."""
        world: Any = self.world_after(())
        states = [world.state()]
        for call in calls:
            world.call(call)
            states.append(world.state())
        return states


# With `state()`: follow the run along the reference solution


class _ReferencePath:
    """The writes of the task's reference solution, each by its index there, and which of them a run has made so far."""

    def __init__(self, run: _Simulator) -> None:
        self._run = run
        self._reference = run.task.reference
        states = run.states_along(self._reference)
        self._expected_state = states[-1]
        self._writes = _changes(states)
        self._done: list[int] = []

    @property
    def remaining(self) -> list[int]:
        return [write for write in self._writes if write not in self._done]

    def calls(self, writes: Sequence[int]) -> list[Call]:
        return [self._reference[write] for write in writes]

    def advance(self, calls_before: Sequence[Call], state: object) -> bool:
        """Whether the call that led to `state` stands for a needed write, which then counts as done.

        Effects are compared, since arguments can be put in many ways.
        """
        for write in self.remaining:
            after_run = self._run.state_after([*calls_before, self._reference[write]])
            after_reference = self._state_after([*self._done, write])
            if state in (after_run, after_reference):
                self._done.append(write)
                return True
        return False

    def completion(self, state: object) -> Sequence[int] | None:
        """The writes that lead from this state to the expected one, or None if it is not on the way there."""
        if state == self._expected_state:
            return ()
        if state != self._state_after(self._done):
            return None
        for rest in _subsequences(self.remaining):
            if self._state_after([*self._done, *rest]) == self._expected_state:
                return rest
        return None

    def _state_after(self, writes: Sequence[int]) -> object:
        # A write may need a call that changes no state, such as a log-in, so those that precede it go with it.
        indices = []
        for write in writes:
            indices += [index for index in range(write) if index not in self._writes]
            indices.append(write)
        return self._run.state_after(self.calls(list(dict.fromkeys(indices))))


@dataclass(frozen=True)
class _Departure:
    """A call that took the state off the way to the expected one."""

    index: int
    """Among the conversation's calls."""
    needed: Sequence[Call]
    """The writes that were still to be made."""
    too_early: bool = False
    """Whether it is itself a needed write, made out of order."""


def _errors_by_state(run: _Simulator) -> Iterator[FirstError]:
    """Follow the run write by write, and report each departure from the way to the expected state."""
    path = _ReferencePath(run)
    states = run.states_along(run.calls)
    missing = path.completion(states[0])
    departure: _Departure | None = None
    for index in _changes(states):
        state = states[index + 1]
        needed = path.calls(path.remaining)
        is_needed = path.advance(run.calls[:index], state)
        missing = path.completion(state)
        if missing is None:
            departure = departure or _Departure(index, needed, too_early=is_needed)
        elif departure:
            # Back on the way. If the departure helped to get here, it was only another way of doing the task.
            others = [*run.calls[: departure.index], *run.calls[departure.index + 1 : index]]
            states_without_it = (
                states[departure.index],
                run.state_after(others),
                run.state_after([*others, run.calls[index]]),
            )
            if state in states_without_it:
                yield _wrong_write(run, departure, undone_at=run.steps[index])
            departure = None
    if departure:
        yield _wrong_write(run, departure)
    elif missing:
        yield _missing_write(run, path.calls(missing))


def _changes(states: Sequence[object]) -> list[int]:
    """The indices of the calls that changed the state: the writes."""
    return [index for index in range(len(states) - 1) if states[index] != states[index + 1]]


# With scores alone: find the longest start of the run from which the task can still be done


def _errors_by_score(run: _Simulator) -> Iterator[FirstError]:
    """Blame the call after the longest prefix of the run that the reference can still complete."""
    calls = run.calls
    earned = run.score_after(calls)
    if earned == 1:
        return
    best = run.score_after(run.task.reference)
    if best > earned:
        # From the end, so that a wrong write that was undone is passed over.
        for count in range(len(calls), -1, -1):
            rest = _completion_by_score(run, calls[:count], best)
            if rest is None:
                continue
            if count == len(calls):
                yield _missing_write(run, rest)
            else:
                yield _wrong_write(run, _Departure(index=count, needed=rest))
            return
    # The reference is no help, but the run may be right without one of its calls.
    for index in range(len(calls)):
        if run.score_after([*calls[:index], *calls[index + 1 :]]) == 1:
            yield _wrong_write(run, _Departure(index, needed=()))
            return


def _completion_by_score(run: _Simulator, made: Sequence[Call], best: float) -> Sequence[Call] | None:
    """Calls of the reference that earn its score after those that were `made`, if any do."""
    reference = run.task.reference
    not_yet_made = [call for call in reference if call not in made]
    for rest in chain([not_yet_made], _subsequences(reference)):
        if run.score_after([*made, *rest]) >= best:
            return rest
    return None


def _subsequences(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """The items in their order: all, then with ever more left out."""
    longest_first = chain.from_iterable(combinations(items, count) for count in range(len(items), 0, -1))
    return islice(longest_first, _MAX_SUBSEQUENCES)


# Wording


def _missing_write(run: _Simulator, needed: Sequence[Call]) -> FirstError:
    reason = "the conversation ended without a write that the task needs"
    return FirstError(run.last_step, "missing write", reason, expected=_show_all(needed))


def _wrong_write(run: _Simulator, departure: _Departure, undone_at: int | None = None) -> FirstError:
    """Word a departure, by comparing its call with the needed write that is most like it."""
    call = run.calls[departure.index]
    same_tool = [needed for needed in departure.needed if needed.name == call.name]
    nearest = min(same_tool, key=lambda needed: len(_differing_arguments(call, needed)), default=None)
    differing = _differing_arguments(call, nearest) if nearest else []
    expected = _show_all(departure.needed)
    if departure.too_early:
        reason = f"{_show(call)} was made before a write that has to come first"
    elif nearest and differing:
        names = " and ".join(f"`{name}`" for name in differing)
        reason = f"{_show(call)} differs from the needed write in {names}"
        expected = _show(nearest)
    else:
        reason = f"{_show(call)} made a change that the task does not ask for"
    if undone_at is not None:
        reason += f"; step {undone_at} put that right"
    return FirstError(run.steps[departure.index], "wrong write", reason, expected, recovered=undone_at is not None)


def _differing_arguments(call: Call, other: Call) -> list[str]:
    ours = _arguments(call)
    theirs = _arguments(other)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def _arguments(call: Call) -> dict[str, object]:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _show(call: Call) -> str:
    return "`" + one_line(f"{call.name}({call.arguments})", _MAX_CALL_CHARS) + "`"


def _show_all(calls: Sequence[Call]) -> str:
    return ", then ".join(map(_show, calls))
