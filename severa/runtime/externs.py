"""Calls of Python from a program. What comes back is checked against its type and its `ensures`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from fractions import Fraction
from functools import partial
from inspect import getfullargspec, isfunction
from pathlib import Path
from typing import Any

from severa.errors import ContractError, DataError, ExternError, ModelError
from severa.lang import tree as t
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.clauses import ClauseCheck, first_broken
from severa.runtime.guards import decode_results, encode_all, encode_results
from severa.runtime.imports import import_callable
from severa.runtime.model import describe_error
from severa.runtime.public import dumps, to_json
from severa.runtime.state import RunState
from severa.runtime.trace import ToolCall
from severa.runtime.values import Undefined
from severa.text import truncate


def find_extern(routine: t.Routine, folder: Path | None) -> Callable[..., Any]:
    """The Python callable that an `{:extern}` names. It is also looked for in `folder`, and in the current one.

    A function with the keyword-only parameter `program_folder` is given `folder`. Raises `ExternError`.
    """
    module = routine.setting("extern") or ""
    name = routine.setting("extern", 1) or ""
    try:
        found = import_callable(module, name, [folder, Path()] if folder else [Path()])
    except ImportError as error:
        raise ExternError(
            f"the extern `{routine.name}` cannot be imported from `{module}`: {error}\n"
            "  help: install that module, or put it beside the program, in the current folder or on PYTHONPATH"
        ) from error
    return partial(found, program_folder=folder or Path()) if _asks_for_folder(found) else found


def _asks_for_folder(function: Callable[..., Any]) -> bool:
    return isfunction(function) and "program_folder" in getfullargspec(function).kwonlyargs


class Extern:
    """What stands for an extern in compiled code. `find` imports its callable, when that is first needed."""

    def __init__(
        self,
        boundary: Boundary,
        routine: t.Routine,
        find: Callable[[], Callable[..., Any]],
        requires: Sequence[ClauseCheck],
        ensures: Sequence[ClauseCheck],
    ) -> None:
        self.boundary = boundary
        self.routine = routine
        self.find = find
        # An approximate run checks no `ensures`, so it has no facts to check a `requires` against.
        self.requires = [check for check in requires if not check.abstract] if boundary.approximate else requires
        self.ensures = () if boundary.approximate else ensures

    def as_function(self, state: RunState, depth: int, *args: Any) -> Any:
        """Call an extern function. The proof takes it to give one value for the same arguments, so it is asked once."""
        if (self, args) not in state.memo:
            [state.memo[self, args]] = self._call(state, depth, args)
        return state.memo[self, args]

    def as_method(self, state: RunState, depth: int, site: str, *args: Any) -> tuple[Any, ...]:
        """Call an extern method, which is a tool, and record that in the trace."""
        results = self._call(state, depth, args)
        given = encode_all(self.boundary, args, self.routine.params)
        returned = encode_results(self.boundary, results, self.routine)
        state.trace.tools.append(ToolCall(self.routine.name, given, returned))
        return results

    def _call(self, state: RunState, depth: int, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Check the `requires`, call Python, and check the type of its answer and then the `ensures`."""
        name = self.routine.name
        if broken := first_broken(self.requires, name, state, depth, args):
            raise Undefined(f"`{name}` was called where {broken} is false")
        answer = self._ask_python(state, args)
        try:
            results = decode_results(self.boundary, answer, self.routine)
        except Mismatch as error:
            raise ExternError(f"the extern `{name}` returned a value of the wrong type: {error}") from None
        # The proof believes the extern's `ensures`. This is where that is put to the test.
        if broken := first_broken(self.ensures, name, state, depth, (*args, *results)):
            given = _short(encode_all(self.boundary, args, self.routine.params))
            returned = _short(encode_results(self.boundary, results, self.routine))
            message = f"the extern `{name}` broke its `ensures` {broken}: given {given}, it returned {returned}"
            raise ContractError(message, broken.id)
        return results

    def _ask_python(self, state: RunState, args: tuple[Any, ...]) -> Any:
        function = self.find()
        given = encode_all(self.boundary, args, self.routine.params)
        # A tool's time is not the program's own computing. A function's is.
        charging = state.waiting() if isinstance(self.routine, t.Method) else nullcontext()
        try:
            with charging:
                # An extern gets exact reals in an approximate run too.
                return function(*[Fraction(arg) if type(arg) is float else arg for arg in given])
        except (ModelError, DataError):  # These are the user's to put right, and keep their own exit statuses.
            raise
        except (Exception, SystemExit) as error:
            raise ExternError(f"the extern `{self.routine.name}` raised {describe_error(error)}") from error


def _short(value: Any) -> str:
    """A value as brief JSON, for a message."""
    return truncate(dumps(to_json(value)), 200)
