"""Gathers the calls that threads make at the same time into batches."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_GATHER_SECONDS = 0.02
"""How long a batch waits for other threads to join it."""


class Batcher(Generic[Job, Result]):
    """Turns a function on a batch of at most `size` jobs into one on a single job, which many threads may call.

    It has no thread of its own: a caller does the work for all that wait, so Ctrl-C and exit stay simple.
    """

    def __init__(self, work: Callable[[list[Job]], Sequence[Result]], size: int) -> None:
        self.work = work
        self.size = size
        self._waiting: deque[tuple[Job, Future[Result]]] = deque()
        self._changed = threading.Condition()
        self._busy = False

    def __call__(self, job: Job) -> Result:
        future: Future[Result] = Future()
        self._waiting.append((job, future))
        while self._take_turn(future):
            try:
                self._run_batch()
            finally:
                with self._changed:
                    self._busy = False
                    self._changed.notify_all()
        return future.result()

    def _take_turn(self, future: Future[Result]) -> bool:
        """Wait until this job is done, or else until this thread may run the next batch, and say whether it may."""
        with self._changed:
            self._changed.wait_for(lambda: future.done() or not self._busy)
            if future.done():
                return False
            self._busy = True
            return True

    def _run_batch(self) -> None:
        time.sleep(_GATHER_SECONDS)
        batch = [self._waiting.popleft() for _ in range(min(self.size, len(self._waiting)))]
        try:
            results = self.work([job for job, _ in batch])
        except BaseException as error:
            for _, future in batch:
                future.set_exception(error)
            raise
        for (_, future), result in zip(batch, results, strict=True):
            future.set_result(result)
