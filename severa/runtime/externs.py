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
from severa.runtime.guards import decode_results
from severa.runtime.model import describe_error
from severa.runtime.guards import encode_all
from severa.runtime.guards import encode_results
from severa.runtime.imports import import_callable
from severa.runtime.public import dumps, to_json
from severa.runtime.state import RunState
from severa.runtime.trace import ToolCall
from severa.runtime.values import Undefined


def find_extern(routine: t.Routine, folder: Path | None) -> Callable[..., Any]:
    module, name = routine.setting("extern") or "", routine.setting("extern", 1) or ""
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
    def __init__(
        self,
        boundary: Boundary,
        routine: t.Routine,
        find: Callable[[], Callable[..., Any]],
        requires: Sequence[ClauseCheck],
        ensures: Sequence[ClauseCheck],
    ) -> None:
        self.boundary, self.routine, self.find, self.requires, self.ensures = boundary, routine, find, requires, ensures

    def as_function(self, state: RunState, depth: int, *args: Any) -> Any:
        """The proof takes a function to give one value for the same arguments, so it is asked only once."""
        if (self, args) not in state.memo:
            [state.memo[self, args]] = self._call(state, depth, args)
        return state.memo[self, args]

    def as_method(self, state: RunState, depth: int, site: str, *args: Any) -> tuple[Any, ...]:
        results = self._call(state, depth, args)
        given = encode_all(self.boundary, args, self.routine.params)
        state.trace.tools.append(
            ToolCall(self.routine.name, given, encode_results(self.boundary, results, self.routine))
        )
        return results

    def _call(self, state: RunState, depth: int, args: tuple[Any, ...]) -> tuple[Any, ...]:
        name, boundary = self.routine.name, self.boundary
        # An approximate run checks no `ensures`, so it has no facts to check a `requires` against.
        requires = [check for check in self.requires if not check.abstract] if boundary.approximate else self.requires
        if broken := first_broken(requires, name, state, depth, args):
            raise Undefined(f"`{name}` was called where {broken} is false")
        function, given = self.find(), encode_all(boundary, args, self.routine.params)
        try:
            with state.waiting() if isinstance(self.routine, t.Method) else nullcontext():
                answer = function(*[Fraction(arg) if type(arg) is float else arg for arg in given])
        except (ModelError, DataError):
            raise
        except (Exception, SystemExit) as error:
            raise ExternError(f"the extern `{name}` raised {describe_error(error)}") from error
        try:
            results = decode_results(boundary, answer, self.routine)
        except Mismatch as error:
            raise ExternError(f"the extern `{name}` returned a value of the wrong type: {error}") from None
        if not boundary.approximate and (broken := first_broken(self.ensures, name, state, depth, (*args, *results))):
            shown = _short(encode_all(boundary, args, self.routine.params))
            returned = _short(encode_results(boundary, results, self.routine))
            message = f"the extern `{name}` broke its `ensures` {broken}: given {shown}, it returned {returned}"
            raise ContractError(message, broken.id)
        return results


def _short(value: Any) -> str:
    text = dumps(to_json(value))
    return text[:200] + "..." * (len(text) > 200)
