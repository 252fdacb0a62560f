"""Runs many programs at once, each in a thread, and answers their questions in rounds."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from severa.errors import ModelError

QuestionT = TypeVar("QuestionT")
AnswerT = TypeVar("AnswerT")
ResultT = TypeVar("ResultT")

_ABANDONED = object()


def in_lockstep(
    programs: Sequence[Callable[[Callable[[QuestionT], AnswerT]], ResultT]],
    answer: Callable[[list[QuestionT]], Sequence[AnswerT]],
    workers: int,
) -> list[ResultT]:
    """Run the programs and return their results. Each is given a function to ask with.

    A round is answered, in the caller's thread, once every program has asked or ended. It holds the questions in the
    order of the programs, so no batch depends on the timing of threads. At most `workers` programs compute at a time.
    """
    threads = _Threads(len(programs), workers)
    results: dict[int, ResultT] = {}
    try:
        for position, program in enumerate(programs):
            threads.start(position, program)
        while len(results) < len(programs):
            questions: dict[int, QuestionT] = {}
            # A barrier: wait until every program has either asked a question or ended.
            while len(questions) + len(results) < len(programs):
                position, event, value = threads.events.get()
                if event == "raised":
                    raise value
                if event == "asked":
                    questions[position] = value
                else:
                    results[position] = value
            if questions:
                order = sorted(questions)
                replies = answer([questions[position] for position in order])
                for position, reply in zip(order, replies, strict=True):
                    threads.replies[position].put(reply)
    finally:
        threads.abandon()
    return [results[position] for position in range(len(programs))]


class _Threads:
    """The programs' side of the exchange: each reports on `events`, and waits on its own queue of `replies`."""

    def __init__(self, count: int, workers: int) -> None:
        self.events: queue.SimpleQueue[tuple[int, Literal["asked", "ended", "raised"], Any]] = queue.SimpleQueue()
        self.replies: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in range(count)]
        self._computing = threading.Semaphore(workers)
        self._abandoned = threading.Event()

    def start(self, position: int, program: Callable[[Callable[[Any], Any]], Any]) -> None:
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._run, position, program), daemon=True).start()

    def abandon(self) -> None:
        """Release every program that is still waiting, so that its thread ends."""
        self._abandoned.set()
        for replies in self.replies:
            replies.put(_ABANDONED)

    def _run(self, position: int, program: Callable[[Callable[[Any], Any]], Any]) -> None:
        with self._computing:
            try:
                result = None
                if not self._abandoned.is_set():
                    result = program(lambda question: self._ask(position, question))
                self.events.put((position, "ended", result))
            except BaseException as error:  # the caller's thread raises it again
                self.events.put((position, "raised", error))

    def _ask(self, position: int, question: object) -> Any:
        """Post a program's question, and block its thread until the round has been answered."""
        self.events.put((position, "asked", question))
        self._computing.release()  # another program may compute while this one waits
        reply = _ABANDONED if self._abandoned.is_set() else self.replies[position].get()
        self._computing.acquire()
        if reply is _ABANDONED:
            raise ModelError("training has stopped")  # which no guard takes for a failed sample
        return reply
