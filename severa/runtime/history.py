"""A sequence that grows between runs, and the memory of what functions gave for its prefixes.

A fold such as `Observed(h) = Learn(Observed(h[..|h| - 1]), h[|h| - 1])` would walk the whole history for every clause
of every step. Functions are pure and a `AppendLog`'s prefixes never change, so a value once worked out stays right.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from severa.lang import tree as t
from severa.lang.types import STRING, Type
from severa.lang.walk import walk
from severa.runtime.public import Seq
from severa.runtime.values import AppendLog, View

if TYPE_CHECKING:
    from severa.runtime.boundary import Boundary

_MOST_REMEMBERED = 200_000


class History:
    """Stands for a `seq` as an argument. Each element is checked and converted once, when it is added."""

    def __init__(self, boundary: Boundary, type: Type) -> None:
        self.boundary, self.type, self._log = boundary, type, AppendLog()

    def append(self, element: object) -> None:
        """Raises `Mismatch`."""
        [of] = self.type.args
        value = self.boundary.decode(element, of)
        self._log.shown.append(self.boundary.encode(value, of))
        self._log.append(value)

    def __len__(self) -> int:
        return len(self._log)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._log.shown)

    def value(self) -> Any:
        """As compiled code holds it."""
        return self._log.view()


def shown(value: Any) -> Seq | None:
    """The public form of a part of a `History`. Its elements are shared, so it is only for models to look at."""
    if type(value) is View and type(value.base) is AppendLog and value.base.shown:
        return Seq(value.base.shown[value.start : value.stop])
    return None


def folded_parameter(routine: t.Routine) -> t.Binder | None:
    """The sequence on whose prefixes a function recurs. A generic one has none: it would take `1` for `1.0`."""
    if not isinstance(routine, t.Function) or not routine.body or routine.type_params:
        return None
    for call in walk(routine.body):
        if isinstance(call, t.Call) and call.name == routine.name:
            for param, arg in zip(routine.params, call.args, strict=True):
                match arg:
                    case t.Slice(t.Name(param.name), None | t.Literal(value=0)) if param.type != STRING:
                        return param
    return None


def recall(key: tuple[Any, ...], sequence: Any) -> Any:
    """`key` is a function's name and its other arguments. No value of a program is None."""
    if type(sequence) is View and type(sequence.base) is AppendLog:
        return sequence.base.memory.get((key, sequence.start, sequence.stop))
    return None


def remember(key: tuple[Any, ...], sequence: Any, value: Any) -> Any:
    if type(sequence) is View and type(sequence.base) is AppendLog:
        if len(memory := sequence.base.memory) >= _MOST_REMEMBERED:
            memory.clear()
        memory[key, sequence.start, sequence.stop] = value
    return value
