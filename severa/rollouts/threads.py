"""Runs many slow calls at once, such as runs that wait for a model, and reports how far they are."""

from __future__ import annotations

import contextvars
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from severa.progress import log

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_WORKERS = 16
"""How many calls of a language model are under way at once, unless the user says."""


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
        # `popleft` is atomic, whereas another thread could empty the queue between a test and it.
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
            # With the caller's context, so that its progress goes to the caller's listener.
            threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True).start()
        # Each pass reads results up to one thread's end mark.
        for _ in range(threads):
            yield from iter(finished.get, None)
    finally:
        waiting.clear()  # the caller may have stopped reading
    if errors:
        raise errors[0]


def with_progress(results: Iterable[T], describe: Callable[[int], str], every_seconds: float = 5) -> Iterator[T]:
    """Pass results on, and now and then log what `describe` makes of the number so far. Quick work logs nothing."""
    last_report = time.monotonic()
    for count, result in enumerate(results, 1):
        yield result
        if time.monotonic() - last_report > every_seconds:
            last_report = time.monotonic()
            log.info(describe(count))
