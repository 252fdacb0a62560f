"""Runs many slow calls at once, such as runs that wait for a model."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def concurrently(function: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[tuple[int, R]]:
    """Call `function` on each item, on up to `workers` threads, and yield each position and result as it is ready.

    After an error no further item is started, but those under way are finished and yielded before it is raised.
    The threads are daemons, unlike a `ThreadPoolExecutor`'s, so that Ctrl-C does not wait for a model that hangs.
    """
    if workers == 1:
        yield from enumerate(map(function, items))
        return
    waiting = deque(enumerate(items))
    finished: queue.SimpleQueue[tuple[int, R] | None] = queue.SimpleQueue()
    errors: list[BaseException] = []

    def take() -> tuple[int, T] | None:
        with suppress(IndexError):
            return waiting.popleft()
        return None

    def serve() -> None:
        try:
            for position, item in iter(take, None):
                finished.put((position, function(item)))
        except BaseException as error:
            errors.append(error)
            waiting.clear()
        finished.put(None)  # this thread has ended

    threads = min(workers, len(items))
    try:
        for _ in range(threads):
            threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True).start()
        for _ in range(threads):
            yield from iter(finished.get, None)
    finally:
        waiting.clear()  # the caller may have stopped reading
    if errors:
        raise errors[0]
