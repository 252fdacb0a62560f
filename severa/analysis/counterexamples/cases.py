"""A case is everything that a run takes from outside the program, so that it can be shrunk and run again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from severa.lang import tree as t
from severa.lang.types import INT, TUPLE, Type
from severa.lang.walk import rewrite

R = TypeVar("R", bound=t.Routine)


@dataclass(frozen=True)
class Slot:
    """One value that the program is free to be given."""

    kind: Literal["input", "reply", "function", "extern"]
    name: str
    """A parameter, a call site, a parameter that is a function, or an extern."""
    type: Type
    at: int | tuple[Any, ...] = 0
    """Which call of the site or the extern method, from 0; or a function's arguments."""

    @property
    def source(self) -> tuple[str, str]:
        return self.kind, self.name


Case = Mapping[Slot, Any]
"""Public values. A slot that is left out has its type's default."""


def result_type(routine: t.Routine) -> Type:
    """That of the one result, or a tuple of several."""
    types = tuple(result.type for result in routine.results)
    return types[0] if len(types) == 1 else Type(TUPLE, types)


def instantiate(routine: R, types: tuple[Type, ...] | None = None) -> R:
    """A routine with these types, or else `int`, for its type parameters."""
    if not routine.type_params:
        return routine
    names = [param.name for param in routine.type_params]
    bindings = dict(zip(names, types or [INT] * len(names), strict=True))

    def change(n: t.Node) -> t.Node:
        if isinstance(n, t.Call | t.Invoke):
            n = replace(n, instance=tuple(type.substitute(bindings) for type in n.instance))
        return replace(n, type=n.type.substitute(bindings)) if isinstance(n, t.Expr | t.Binder) else n

    return replace(rewrite(routine, change), type_params=())
