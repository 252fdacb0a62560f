"""The process in which an audit runs externs. It answers one request at a time, until its connection closes."""

from __future__ import annotations

import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from types import CodeType
from typing import Any

from severa.errors import ExternError, SeveraError
from severa.lang.program import Program
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.externs import find_extern
from severa.runtime.guards import decode_results, encode_results
from severa.runtime.model import describe_error
from severa.runtime.values import Undecided

# These say that this machine lacks something, and not that the extern is wrong.
_CIRCUMSTANCES = (OSError, ImportError, MemoryError, RecursionError, SeveraError)
# A longer string is a docstring or a message, and not something that the code compares with.
_LONGEST_CONSTANT = 40


def serve(connection: Connection[Any, Any]) -> None:
    """Receive a program and its folder, and then answer each request with the fields of an `ExternOutcome`."""
    program: Program
    folder: Path
    program, folder = connection.recv()
    boundary = Boundary(program)

    @cache
    def find(name: str) -> Callable[..., Any]:
        return find_extern(program.routines[name], folder)

    def load(name: str) -> tuple[str, Any]:
        try:
            return "value", list(_constants(getattr(find(name), "__code__", None)))
        except ExternError as error:
            return "not imported", str(error.__cause__)

    def call(name: str, args: tuple[Any, ...]) -> tuple[str, Any]:
        routine = program.routines[name]
        try:
            answer = find(name)(*args)
        except _CIRCUMSTANCES as error:
            return "unavailable", describe_error(error)
        except BaseException as error:
            return "raised", describe_error(error)
        try:
            return "value", encode_results(boundary, decode_results(boundary, answer, routine), routine)
        except Mismatch as error:
            return "mistyped", str(error)
        except Undecided as why:
            return "unavailable", str(why)

    while True:
        name, args, seconds = connection.recv()
        # The alarm ends this process even if the audit is no longer there to do so.
        signal.alarm(math.ceil(seconds) + 1)
        start = time.monotonic()
        reply = load(name) if args is None else call(name, args)
        signal.alarm(0)
        connection.send((*reply, time.monotonic() - start))


def _constants(value: object) -> Iterator[int | Fraction | str]:
    """Yield the literals in a function's code, which are where its behaviour is likely to change."""
    if isinstance(value, CodeType | tuple | frozenset):
        parts = value.co_consts if isinstance(value, CodeType) else sorted(value, key=repr)
        for part in parts:
            yield from _constants(part)
    elif type(value) is float and math.isfinite(value):
        yield Fraction(repr(value))
    elif type(value) is int or (type(value) is str and len(value) < _LONGEST_CONSTANT and value.isprintable()):
        yield value


if __name__ == "__main__":
    with suppress(EOFError):
        serve(Connection(int(sys.argv[1])))
