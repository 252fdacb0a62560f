"""Refuses the datatypes from which anything could be proved."""

from __future__ import annotations

from collections.abc import Iterator

from severa.lang.program import Program
from severa.lang.source import Diagnostic
from severa.lang.types import ARROWS, INT, TUPLE, Generic, Type


def empty_datatypes(program: Program) -> list[Diagnostic]:
    """Anything is true of all the values of a type that has none. A datatype needs its type arguments to have some."""
    empty = set(program.datatypes)

    def inhabited(type: Type) -> bool:
        needed = type.args if type.name == TUPLE or type.name in program.datatypes else ()
        return type.name not in empty and all(map(inhabited, type.args[-1:] if type.name in ARROWS else needed))

    def optional(type: Type) -> bool:
        return type.name not in empty and program.default(type.substitute(dict.fromkeys(generics, INT))) is not None

    generics = {p.name for d in program.datatypes.values() for p in d.type_params}
    while found := {
        name
        for name in empty
        for c in program.datatypes[name].constructors
        if all(inhabited(f.type) or optional(f.type) for f in c.fields)
    }:
        empty -= found
    help = "add a constructor that does not contain the type itself"
    return [
        Diagnostic("no-values", f"`{d.name}` has no values", d.span, help)
        for d in program.datatypes.values()
        if d.name in empty
    ]


def paradoxical_datatypes(program: Program) -> Iterator[Diagnostic]:
    """With `datatype D = D(f: D -> bool)`, `d => !d.f(d)` is Russell's paradox. A type parameter could be `D`."""
    for datatype in program.datatypes.values():
        for field in (f for constructor in datatype.constructors for f in constructor.fields):
            taken = [arg for part in field.type.parts() if part.name in ARROWS for arg in part.args[:-1]]
            generic = any(isinstance(part, Generic) for arg in taken for part in arg.parts())
            if generic or any(program.contains(arg, datatype.name) for arg in taken):
                message = f"a function in `{datatype.name}` cannot take that type or one of its type parameters"
                yield Diagnostic("paradox", message, field.span, "pass the function beside the value, not in it")
