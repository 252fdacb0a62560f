"""For each datatype, what the boundary needs to know of its constructors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from severa.lang.program import Program
from severa.lang.types import Type
from severa.runtime.public import Form
from severa.runtime.values import Node


@dataclass(frozen=True)
class Variant:
    """One constructor, with its type's arguments put in."""

    name: str
    fields: dict[str, Type]
    form: Form
    nests: bool

    def build(self, parts: list[Any]) -> tuple[Any, ...]:
        return Node((self.name, *parts)) if self.nests else (self.name, *parts)


class Forms:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._variants: dict[Type, dict[str, Variant]] = {}

    def variants(self, type: Type) -> dict[str, Variant]:
        """A datatype's constructors by name; none for any other type."""
        if type not in self._variants:
            constructors = self.program.constructors(type)
            # This must not depend on the type's arguments, which generic code does not know.
            nests = bool(constructors) and self.program.is_recursive(Type(type.name))
            nullable = self.is_nullable(type)
            found = {}
            for position, c in enumerate(constructors.values()):
                names = tuple(f.setting("json") or f.name for f in c.fields)
                form = Form(c.setting("json") or c.name, names, position, len(constructors) > 1, nullable)
                found[c.name] = Variant(c.name, {f.name: f.type for f in c.fields}, form, nests)
            self._variants[type] = found
        return self._variants[type]

    def is_nullable(self, type: Type) -> bool:
        """An option is null or its value, unless that value is an option too and so could itself be null."""
        return self._is_option(type) and not self._is_option(self.program.constructors(type)["Some"].fields[0].type)

    def _is_option(self, type: Type) -> bool:
        return {name: len(c.fields) for name, c in self.program.constructors(type).items()} == {"None": 0, "Some": 1}
