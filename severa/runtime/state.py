"""What one run carries with it, and the loops and calls of compiled code that must answer to its limits."""

from __future__ import annotations

import contextvars
import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any

from severa.runtime import values
from severa.runtime.trace import Trace
from severa.runtime.values import Undecided, Undefined

if TYPE_CHECKING:
    from severa.runtime.guards import Assessor, Model

CHECK_SECONDS = 5.0
MAX_DEPTH = 500_000
_FRAMES_A_THREAD = 2_000
_RECURSION_LIMIT = 6_000

Compiled = Callable[..., Any]
"""Takes the `State`, the number of Python frames in use on this thread, then its own arguments."""


class State:
    def __init__(
        self,
        models: Mapping[str, Model],
        *,
        check_seconds: float = CHECK_SECONDS,
        seconds: float = math.inf,
        assessor: Assessor | None = None,
    ) -> None:
        self.models, self.check_seconds, self.assessor = models, check_seconds, assessor
        self.trace = Trace()
        self.memo: dict[Any, Any] = {}
        self.end = self.deadline = monotonic() + seconds
        self._waited = 0.0
        self._threads = 0
        if sys.getrecursionlimit() < _RECURSION_LIMIT:
            sys.setrecursionlimit(_RECURSION_LIMIT)

    @contextmanager
    def budget(self) -> Iterator[None]:
        """Give what is inside the time of one check. Running out of that, or of stack or memory, is `Undecided`."""
        outer = self.deadline
        self.deadline = min(outer, monotonic() - self._waited + self.check_seconds)
        try:
            yield
        except (RecursionError, MemoryError, OverflowError):
            raise Undecided("a value grew too large or too deeply nested") from None
        finally:
            self.deadline = min(outer, self.end)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Stop the clock while a model or a tool is at work. The limits are on the program's own computing."""
        started = monotonic()
        try:
            yield
        finally:
            self._waited += monotonic() - started

    def seconds_left(self) -> float:
        return self.deadline + self._waited - monotonic()

    def tick(self) -> bool:
        if monotonic() - self._waited > self.deadline:
            raise Undecided("it ran out of time")
        return True

    def is_deep(self, depth: int) -> bool:
        return self.tick() and depth > _FRAMES_A_THREAD

    def deeper(self, routine: Compiled, *args: Any) -> Any:
        """Go on with a recursion in a new thread, which has a stack of its own.

        Raising Python's recursion limit far enough instead would let the host program overflow its C stack.
        """
        if (self._threads + 1) * _FRAMES_A_THREAD >= MAX_DEPTH:
            raise Undecided(f"a recursion went over {MAX_DEPTH:,} calls deep")
        results: list[Any] = []
        errors: list[BaseException] = []

        def proceed() -> None:
            try:
                results.append(routine(self, 0, *args))
            except (Undecided, Undefined) as error:
                errors.append(error.with_traceback(None))
            except BaseException as error:
                errors.append(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(proceed,), daemon=True)
        self._threads += 1
        try:
            thread.start()
            thread.join()
        except RuntimeError:
            raise Undecided("a recursion needed more threads than the system allows") from None
        except BaseException:
            self.end = self.deadline = -math.inf  # after Ctrl-C, the threads below stop at their next step
            raise
        finally:
            self._threads -= 1
        if errors:
            raise errors[0]
        return results[0]

    def constant(self, function: Compiled, depth: int) -> Any:
        if function not in self.memo:
            self.memo[function] = function(self, depth)
        return self.memo[function]

    # These loop in Python, not in `all` or `map`, so that a recursion through them uses no C stack.

    def every(self, stock: Iterable[Any], test: Callable[[Any], bool]) -> bool:
        for value in stock:  # noqa: SIM110
            if not (self.tick() and test(value)):
                return False
        return True

    def some(self, stock: Iterable[Any], test: Callable[[Any], bool]) -> bool:
        for value in stock:  # noqa: SIM110
            if self.tick() and test(value):
                return True
        return False

    def gather(self, stock: Iterable[Any], make: Callable[[Any], Iterable[Any]]) -> list[Any]:
        found: list[Any] = []
        for value in stock:
            self.tick()
            found += make(value)
        return found

    def tabulate(self, depth: int, size: int, function: Compiled) -> Any:
        if size > values.MAX_LENGTH:
            raise Undecided(f"a sequence grew past {values.MAX_LENGTH:,} elements")
        return values.sequence([function(self, depth, i) for i in range(values.natural(size)) if self.tick()])
