"""Runs many programs at once, and answers their questions in rounds."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from severa.errors import ModelError

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Result = TypeVar("Result")

_ABANDONED = object()


def in_lockstep(
    runs: Sequence[Callable[[Callable[[Question], Answer]], Result]],
    answer: Callable[[list[Question]], Sequence[Answer]],
    workers: int,
) -> list[Result]:
    """Each run is given a function to ask with. At most `workers` of them compute at a time.

    A round is answered, in the caller's thread, once every run has asked or ended. It holds the questions in the order
    of the runs, so no batch depends on the timing of threads.
    """
    events: queue.SimpleQueue[tuple[int, str, Any]] = queue.SimpleQueue()
    replies: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in runs]
    turn, abandoned = threading.Semaphore(workers), threading.Event()

    def serve(position: int) -> None:
        def ask(question: Question) -> Any:
            events.put((position, "asked", question))
            turn.release()
            reply = _ABANDONED if abandoned.is_set() else replies[position].get()
            turn.acquire()
            if reply is _ABANDONED:
                raise ModelError("training has stopped")  # which no guard takes for a failed sample
            return reply

        with turn:
            try:
                events.put((position, "ended", None if abandoned.is_set() else runs[position](ask)))
            except BaseException as error:
                events.put((position, "raised", error))

    results: dict[int, Result] = {}
    try:
        for position in range(len(runs)):
            threading.Thread(target=contextvars.copy_context().run, args=(serve, position), daemon=True).start()
        while len(results) < len(runs):
            asked: dict[int, Question] = {}
            while len(asked) + len(results) < len(runs):
                position, kind, value = events.get()
                if kind == "raised":
                    raise value
                (asked if kind == "asked" else results)[position] = value
            order = sorted(asked)
            for position, reply in zip(order, answer([asked[p] for p in order]) if order else (), strict=True):
                replies[position].put(reply)
    finally:
        abandoned.set()
        for waiting in replies:
            waiting.put(_ABANDONED)
    return [results[position] for position in range(len(runs))]
