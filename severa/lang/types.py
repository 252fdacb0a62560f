"""The types of the language. `nat` is `int` with a constraint that Dafny proves, and `string` is `seq<char>`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from severa.lang.source import NOWHERE, Span

TUPLE = "()"
ARROWS = ("->", "-->")
"""The names of function types: total, and partial (with a `requires`)."""
COLLECTIONS = ("seq", "set", "multiset", "map")
SCALARS = ("bool", "int", "nat", "real", "char")


@dataclass(frozen=True, repr=False)
class Type:
    """A scalar, a collection, a tuple (`TUPLE`), a function type (one of `ARROWS`, result last) or a datatype."""

    name: str
    args: tuple[Type, ...] = ()
    span: Span = field(default=NOWHERE, compare=False)

    def __repr__(self) -> str:
        args = [repr(arg) for arg in self.args]
        if self == STRING:
            return "string"
        if self.name == TUPLE:
            return f"({', '.join(args)})"
        if self.name in ARROWS:
            return f"(({', '.join(args[:-1])}) {self.name} {args[-1]})"
        return f"{self.name}<{', '.join(args)}>" if args else self.name

    def parts(self) -> Iterator[Type]:
        """This type and every type written inside it."""
        yield self
        for arg in self.args:
            yield from arg.parts()

    def mentions(self, *names: str) -> bool:
        """Whether a type of one of these names is written in it. `Program.contains` also looks inside datatypes."""
        return any(part.name in names for part in self.parts())

    def has_generic(self) -> bool:
        """Whether a type parameter is written in it."""
        return any(isinstance(part, Generic) for part in self.parts())

    def substitute(self, bindings: Mapping[str, Type]) -> Type:
        """The same type with these types for its type parameters."""
        if isinstance(self, Generic):
            return bindings.get(self.name, self)
        return Type(self.name, tuple([arg.substitute(bindings) for arg in self.args])) if self.args else self

    def widened(self) -> Type:
        """The same type with `int` for `nat` in itself and in the elements of collections and tuples."""
        if self.name in (*COLLECTIONS, TUPLE):
            return Type(self.name, tuple([arg.widened() for arg in self.args]))
        return INT if self == NAT else self


class Generic(Type):
    """A type parameter of the enclosing declaration."""


BOOL, INT, NAT, REAL, CHAR = (Type(name) for name in SCALARS)
STRING = Type("seq", (CHAR,))
UNTYPED = Type("?")
"""Stands where no type was written, or none has been inferred yet."""
