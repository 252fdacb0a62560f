"""Does many slow things, such as runs that wait for a model, at once."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def concurrently(work: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[tuple[int, Result]]:
    """Yields each item's position and result as it is ready. After an error, no further item is started.

    The threads are daemons, unlike a pool's, so that Ctrl-C does not wait for a model that hangs.
    """
    if workers == 1:
        yield from enumerate(map(work, items))
        return
    waiting = list(enumerate(items))[::-1]
    finished: queue.SimpleQueue[tuple[int, Any, BaseException | None]] = queue.SimpleQueue()
    lock = threading.Lock()

    def serve() -> None:
        while True:
            with lock:
                if not waiting:
                    return
                position, item = waiting.pop()
            try:
                finished.put((position, work(item), None))
            except BaseException as error:
                finished.put((position, None, error))
                return

    try:
        for _ in range(min(workers, len(items))):
            threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True).start()
        for _ in items:
            position, result, error = finished.get()
            if error:
                raise error
            yield position, result
    finally:
        with lock:
            waiting.clear()
