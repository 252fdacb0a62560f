"""Does many slow things, such as runs that wait for a model, at once."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def concurrently(work: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[tuple[int, Result]]:
    """Yields each item's position and result as it is ready.

    After an error no further item is started, but those under way are finished and yielded before it is raised.
    The threads are daemons, unlike a pool's, so that Ctrl-C does not wait for a model that hangs.
    """
    if workers == 1:
        yield from enumerate(map(work, items))
        return
    waiting = deque(enumerate(items))
    finished: queue.SimpleQueue[tuple[int, Result] | None] = queue.SimpleQueue()
    errors: list[BaseException] = []

    def take() -> tuple[int, Item] | None:
        with suppress(IndexError):
            return waiting.popleft()
        return None

    def serve() -> None:
        try:
            for position, item in iter(take, None):
                finished.put((position, work(item)))
        except BaseException as error:
            errors.append(error)
            waiting.clear()
        finished.put(None)

    try:
        for _ in range(threads := min(workers, len(items))):
            threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True).start()
        for _ in range(threads):
            yield from iter(finished.get, None)
    finally:
        waiting.clear()
    if errors:
        raise errors[0]
