"""A sequence that grows between runs, and the memoised values of functions on its prefixes.

A fold such as `Observed(h) = Learn(Observed(h[..|h| - 1]), h[|h| - 1])` would walk the whole history for every clause
of every step. Functions are pure and the prefixes of an `AppendLog` never change, so a memoised value stays right.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

from severa.lang import tree as t
from severa.lang.types import STRING, Type
from severa.lang.walk import walk
from severa.runtime.public import Seq
from severa.runtime.values import AppendLog, View

_MAX_MEMOISED = 200_000
"""The most values that one log keeps. At that it forgets them all, and they are worked out again as they are needed."""


class ValueCodec(Protocol):
    """What a `History` needs of a `Boundary`, which in turn knows a `History` when it is given one."""

    def decode(self, value: object, type: Type) -> Any: ...

    def encode(self, value: Any, type: Type) -> Any: ...


class History:
    """A growing `seq` to pass as an argument. Each element is checked and converted once, when it is added."""

    def __init__(self, boundary: ValueCodec, type: Type) -> None:
        self.boundary = boundary
        self.type = type
        self._log = AppendLog()

    def append(self, element: object) -> None:
        """Add an element, in its public or its JSON form. Raises `Mismatch`."""
        [element_type] = self.type.args
        value = self.boundary.decode(element, element_type)
        self._log.public.append(self.boundary.encode(value, element_type))
        self._log.append(value)

    def __len__(self) -> int:
        return len(self._log)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._log.public)

    def value(self) -> Any:
        """The sequence so far, as compiled code holds it."""
        return self._log.view()


def shown(value: Any) -> Seq | None:
    """The public form of a slice of a `History`, or None for any other value.

    Its elements are shared, so it is only for models to look at.
    """
    if type(value) is View and type(value.base) is AppendLog and value.base.public:
        return Seq(value.base.public[value.start : value.stop])
    return None


def folded_parameter(routine: t.Routine) -> t.Binder | None:
    """The sequence on whose prefixes a function recurs. A generic one has none: it would take `1` for `1.0`."""
    if not isinstance(routine, t.Function) or not routine.body or routine.type_params:
        return None
    for call in walk(routine.body):
        if isinstance(call, t.FunctionCall) and call.name == routine.name:
            for param, arg in zip(routine.params, call.args, strict=True):
                match arg:
                    # The argument is `param[..k]` or `param[0..k]`.
                    case t.Slice(t.Name(param.name), None | t.Literal(value=0)) if param.type != STRING:
                        return param
    return None


def recall(key: tuple[Any, ...], sequence: Any) -> Any:
    """The memoised value of a function on a sequence, or None, which no value of a program is.

    `key` is the function's name and its other arguments.
    """
    if type(sequence) is View and type(sequence.base) is AppendLog:
        return sequence.base.memo.get((key, sequence.start, sequence.stop))
    return None


def remember(key: tuple[Any, ...], sequence: Any, value: Any) -> Any:
    """Memoise a value for `recall`, if the sequence is a slice of a log, and return that value."""
    if type(sequence) is View and type(sequence.base) is AppendLog:
        memo = sequence.base.memo
        if len(memo) >= _MAX_MEMOISED:
            memo.clear()
        memo[key, sequence.start, sequence.stop] = value
    return value
