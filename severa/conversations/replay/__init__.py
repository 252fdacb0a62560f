"""Checks logged conversations against an agent's contract. It needs no model, no proof and no Dafny."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from time import monotonic

from severa.agents.bundle import read_bundle
from severa.conversations.replay.findings import Checked, Replay
from severa.conversations.replay.judge import Judge
from severa.conversations.replay.logs import Logged, Unreadable, conversations, read_log
from severa.conversations.transcripts import Entry, TranscriptError, read_messages
from severa.errors import DataError, InputError, UsageError
from severa.proof.files import MANIFEST, PROGRAM, SPEC
from severa.proof.sources import read_as_placed
from severa.runtime.machine import Machine

__all__ = ["Replay", "open_contract", "replay"]

_IDS = ("id", "conversation_id")
_LABELS = ("task_id", "trial")
_PROGRESS_SECONDS = 3.0

Watcher = Callable[[Checked, Sequence[Entry], bool], None]
"""Gets each conversation that is listed, its entries, and whether those are all of it."""


def replay(
    agent: str | os.PathLike[str],
    log: str | os.PathLike[str] | Iterable[object],
    *,
    progress: Callable[[str], None] | None = None,
    watcher: Watcher | None = None,
) -> Replay:
    """`agent` is a bundle, a program or a spec. `log` is a file, a list of messages, or an iterable of conversations.

    After Ctrl-C it returns what it has found, marked `interrupted`.
    """
    judge = Judge(open_contract(Path(agent)))
    done, reported = Replay(judge.counts), monotonic()
    try:
        for index, row in enumerate(_rows(log)):
            _check(judge, index, row, done, watcher)
            if progress and monotonic() - reported > _PROGRESS_SECONDS:
                progress(f"{index + 1:,} conversations checked")
                reported = monotonic()
    except KeyboardInterrupt:
        done.interrupted = True
    if not (done.conversations or done.unreadable or done.interrupted):
        raise DataError(f"{log if isinstance(log, str | os.PathLike) else 'the log'} holds no conversation")
    return done


def open_contract(place: Path) -> Machine:
    try:
        held = {path.name for path in place.iterdir()} if place.is_dir() else None
    except OSError as error:
        raise UsageError(f"cannot read {place}: {error.strerror}") from None
    if held is not None:
        if MANIFEST in held:
            return Machine(read_bundle(place).program, place)
        if held.isdisjoint((SPEC, PROGRAM)):
            raise UsageError(f"{place} is not a bundle, and has no {SPEC} or {PROGRAM}")
        place /= SPEC if SPEC in held else PROGRAM
    return Machine(read_as_placed(place), place.parent)


def _rows(log: str | os.PathLike[str] | Iterable[object]) -> Iterator[Logged | Unreadable]:
    if isinstance(log, str | os.PathLike):
        return read_log(Path(log))
    return conversations(enumerate([log] if isinstance(log, dict) else log, 1))


def _readable_start(messages: Sequence[object]) -> tuple[list[Entry], TranscriptError | None]:
    """The entries up to the first message that cannot be read, and what is wrong with that."""
    fault = None
    while True:
        try:
            return read_messages(messages), fault
        except TranscriptError as error:
            messages, fault = messages[: error.position], error


def _check(judge: Judge, index: int, row: Logged | Unreadable, done: Replay, watcher: Watcher | None) -> None:
    if isinstance(row, Unreadable):
        done.unreadable.append(row)
        return
    given = {key: value for key in (*_IDS, *_LABELS) if isinstance(value := row.labels.get(key), str | int)}
    id = next((given[key] for key in _IDS if key in given), index)
    checked = Checked(id, row.line, {key: given[key] for key in _LABELS if key in given})
    damage, entries = row.damage, list[Entry]()
    try:
        entries, fault = _readable_start(row.messages)
        judge.check(entries, checked)
        if fault:
            raise fault
        if not (checked.moves or damage):
            raise InputError("it holds no move of the agent's, so there is nothing to check")
    except InputError as error:
        damage = Unreadable(row.line, f"conversation {id!r}: {error}")
    if damage and damage not in done.unreadable[-1:]:
        done.unreadable.append(damage)
    # A breach before the damage stands, but a part of a conversation must not be listed as a clean one.
    if checked.breaches or not damage:
        if watcher:
            watcher(checked, entries, not damage)
        done.conversations.append(checked)
