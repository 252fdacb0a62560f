"""What one run carries with it, and the loops and calls of compiled code that must answer to its budget of work.

Work is counted in steps: a turn of a loop, a recursive call, or a value that a quantifier tries. So a run ends at the
same place whatever else the machine is doing. One step on a huge value can take long, and for that there is also a
generous limit on the thread's own CPU time. Limits are given in nominal seconds, from which both follow.
"""

from __future__ import annotations

import contextvars
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic, thread_time
from typing import Any

from severa.errors import UsageError
from severa.runtime import values
from severa.runtime.facts import Facts
from severa.runtime.model import Assessor, Model
from severa.runtime.trace import Trace
from severa.runtime.values import Undecided, Undefined

CHECK_SECONDS = 5.0
"""The budget of one clause, in nominal seconds."""
MAX_STEPS = 100_000_000
"""For a run, unless SEVERA_MAX_STEPS gives another number."""
MAX_DEPTH = 500_000
"""The most Python frames that a recursion may use, over all its threads."""
STEPS_A_SECOND = 2_000_000
"""What a nominal second is worth."""
_CPU_MARGIN = 4
"""The seconds of CPU time that are allowed for each nominal second."""
_CPU_READING_INTERVAL = 0.02
"""The seconds on the wall clock between two readings of the CPU clock."""
# So that an endless loop of these ends in about the time that an endless loop of plain steps takes, or sooner.
_STEPS_A_WAIT = 1_000
_STEPS_A_THREAD = 200
# A recursion moves to a new thread well below Python's limit, which leaves room for the host's frames and for checks.
_FRAMES_A_THREAD = 2_000
_RECURSION_LIMIT = 6_000

Compiled = Callable[..., Any]
"""Takes the `RunState`, the number of Python frames in use on this thread, then its own arguments."""


class OutOfBudget(Undecided):
    """A run or a check has used all of its steps, or all of its CPU time."""


class RunState:
    """One run: its models, its trace, what its externs have established, and what is left of its budget."""

    def __init__(
        self,
        models: Mapping[str, Model],
        *,
        check_seconds: float = CHECK_SECONDS,
        seconds: float = math.inf,
        assessor: Assessor | None = None,
    ) -> None:
        self.models = models
        self.assessor = assessor
        self.check_seconds = min(check_seconds, seconds)
        self.trace = Trace()
        self.facts = Facts()
        self.memo: dict[Any, Any] = {}
        """What is worked out once in a run: constants, extern functions' values, Z3's answers."""
        self._steps_left = min(seconds * STEPS_A_SECOND, max_steps())
        self._cpu_left = _CPU_MARGIN * self._steps_left / STEPS_A_SECOND
        # The CPU clock is slow to read, so it is read only when the wall clock says that a reading is due.
        # A reading is dropped, as None, wherever the time until the next one must not be charged.
        self._cpu_reading: float | None = None
        self._reading_due = monotonic() + _CPU_READING_INTERVAL
        self._checking = False
        """Whether the budget in force is that of a check, and not the run's."""
        self._interrupted = False
        self._threads = 0
        """How many threads the current recursion has gone on into."""
        if sys.getrecursionlimit() < _RECURSION_LIMIT:
            sys.setrecursionlimit(_RECURSION_LIMIT)

    @contextmanager
    def budget(self) -> Iterator[None]:
        """Give what is inside the budget of one check. Running out of that, or of stack or memory, is `Undecided`.

        The run is not charged for it, so that no model's samples can use up what the fallback and the check on exit
        need. A check inside another shares the outer one's budget.
        """
        outermost = not self._checking
        run_budget = self._steps_left, self._cpu_left
        if outermost:
            self._steps_left = self.check_seconds * STEPS_A_SECOND
            self._cpu_left = self.check_seconds * _CPU_MARGIN
            self._checking = True
            self._cpu_reading = None
        try:
            yield
        except (RecursionError, MemoryError, OverflowError):
            raise Undecided("a value grew too large or too deeply nested") from None
        finally:
            if outermost:
                self._steps_left, self._cpu_left = run_budget
                self._checking = False
                self._cpu_reading = None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Charge a fixed cost for a call of a model or a tool. The budget is for the program's own computing."""
        self._steps_left -= _STEPS_A_WAIT
        try:
            yield
        finally:
            self._cpu_reading = None

    def spend(self, seconds: float) -> None:
        """Charge for work that was done in another thread."""
        self._cpu_left -= seconds
        self._check_budget()

    def tick(self) -> bool:
        """Take one step. Raises `OutOfBudget`, and otherwise returns True, so that it can stand in a condition."""
        self._steps_left -= 1
        if self._steps_left < 0 or monotonic() > self._reading_due:
            self._check_budget()
        return True

    def _check_budget(self) -> None:
        """Charge the CPU time since the last reading, and raise `OutOfBudget` if either limit is passed."""
        if self._steps_left < 0 or self._interrupted:
            raise OutOfBudget("it took too many steps")
        before = self._cpu_reading
        self._cpu_reading = thread_time()
        if before is not None:
            self._cpu_left -= self._cpu_reading - before
        if self._cpu_left < 0:
            raise OutOfBudget("it ran out of time")
        self._reading_due = monotonic() + _CPU_READING_INTERVAL

    def is_deep(self, depth: int) -> bool:
        """Take the step of a recursive call, and tell whether the call must go on in a new thread."""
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
                errors.append(error.with_traceback(None))  # It would grow by thousands of frames with each thread.
            except BaseException as error:
                errors.append(error)

        # This thread only waits for the new one, so the state is never used by two at once.
        thread = threading.Thread(target=contextvars.copy_context().run, args=(proceed,), daemon=True)
        self._threads += 1
        self._steps_left -= _STEPS_A_THREAD
        self._cpu_reading = None
        try:
            thread.start()
            thread.join()
        except RuntimeError:
            raise Undecided("a recursion needed more threads than the system allows") from None
        except BaseException:
            self._interrupted = True  # after Ctrl-C, the threads below stop at their next reading of the clock
            raise
        finally:
            self._threads -= 1
            self._cpu_reading = None
        if errors:
            raise errors[0]
        return results[0]

    def constant(self, function: Compiled, depth: int) -> Any:
        """The value of a `const`, which is worked out once in a run."""
        if function not in self.memo:
            self.memo[function] = function(self, depth)
        return self.memo[function]

    # These loop in Python, not in `all` or `map`, so that a recursion through them uses no C stack.

    def every(self, domain: Iterable[Any], test: Callable[[Any], bool]) -> bool:
        """`forall`, over a finite domain."""
        for value in domain:  # noqa: SIM110
            if not (self.tick() and test(value)):
                return False
        return True

    def some(self, domain: Iterable[Any], test: Callable[[Any], bool]) -> bool:
        """`exists`, over a finite domain."""
        for value in domain:  # noqa: SIM110
            if self.tick() and test(value):
                return True
        return False

    def gather(self, domain: Iterable[Any], make: Callable[[Any], Iterable[Any]]) -> list[Any]:
        """All that `make` gives for the values of a finite domain, for a set or a map comprehension."""
        found: list[Any] = []
        for value in domain:
            self.tick()
            found += make(value)
        return found

    def tabulate(self, depth: int, size: int, function: Compiled) -> Any:
        """`seq(size, function)`."""
        if size > values.MAX_LENGTH:
            raise Undecided(f"a sequence grew past {values.MAX_LENGTH:,} elements")
        return values.sequence([function(self, depth, i) for i in range(values.to_nat(size)) if self.tick()])


def max_steps() -> float:
    """The most steps that one run may take. Raises `UsageError` if SEVERA_MAX_STEPS is not a number."""
    setting = os.environ.get("SEVERA_MAX_STEPS")
    if not setting:
        return MAX_STEPS
    if not setting.isdecimal() or float(setting) < 1:
        raise UsageError(f"SEVERA_MAX_STEPS is `{setting[:40]}`\n  help: set it to a whole number above 0, or unset it")
    return float(setting)
