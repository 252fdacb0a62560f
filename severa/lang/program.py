"""A checked program, and the questions that later phases ask of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import count

from severa.lang import tree as t
from severa.lang.types import ARROWS, COLLECTIONS, STRING, TUPLE, Type
from severa.lang.walk import walk

_MAX_DEFAULT_PARTS = 10_000
_ZEROS: dict[str, bool | int | Fraction | str] = {"bool": False, "int": 0, "real": Fraction(0), "char": " "}


@dataclass(eq=False)
class Program:
    """`written` is the source's declarations with its includes read in. The tables hold their core form."""

    written: tuple[t.Declaration, ...]
    datatypes: dict[str, t.Datatype] = field(default_factory=dict)
    synonyms: dict[str, t.Synonym] = field(default_factory=dict)
    routines: dict[str, t.Routine] = field(default_factory=dict)
    _reached: dict[str, frozenset[str]] = field(default_factory=dict)

    def methods(self, attribute: str) -> list[t.Method]:
        return [r for r in self.routines.values() if isinstance(r, t.Method) and r.has(attribute)]

    def function(self, name: str) -> t.Function:
        found = self.routines[name]
        assert isinstance(found, t.Function)
        return found

    @property
    def agent(self) -> t.Method | None:
        return next(iter(self.methods("agent")), None)

    @cached_property
    def owners(self) -> dict[str, list[str]]:
        """For each constructor's name, the datatypes that have one."""
        found: dict[str, list[str]] = {}
        for datatype in self.datatypes.values():
            for constructor in datatype.constructors:
                found.setdefault(constructor.name, []).append(datatype.name)
        return found

    @cached_property
    def global_names(self) -> frozenset[str]:
        return frozenset([*self.datatypes, *self.synonyms, *self.routines, *self.owners])

    def constructors(self, type: Type) -> dict[str, t.Constructor]:
        """A datatype's constructors, with its type arguments put into their fields; none for any other type."""
        datatype = self.datatypes.get(type.name)
        if datatype is None:
            return {}
        if not type.args:
            return {c.name: c for c in datatype.constructors}
        bindings = instantiation(datatype, type.args)
        return {
            c.name: replace(c, fields=tuple(replace(f, type=f.type.substitute(bindings)) for f in c.fields))
            for c in datatype.constructors
        }

    def construct(self, type: Type, name: str, args: tuple[t.Expr, ...]) -> t.Construct:
        ambiguous = len(self.owners[name]) > 1 or name in self.routines
        return t.Construct(name, args, type.name * ambiguous, type=type)

    def contents(self, type: Type) -> Iterator[Type]:
        """Every type written in this one, or in the fields of a datatype that it reaches."""
        seen: set[str] = set()
        stack = [type]
        while stack:
            for part in stack.pop().parts():
                yield part
                if part.name in self.datatypes and part.name not in seen:
                    seen.add(part.name)
                    stack += [f.type for c in self.datatypes[part.name].constructors for f in c.fields]

    def contains(self, type: Type, *names: str) -> bool:
        return any(part.name in names for part in self.contents(type))

    def is_recursive(self, type: Type) -> bool:
        """Whether values of this type can be nested to any depth."""
        datatypes = [self.datatypes[part.name] for part in self.contents(type) if part.name in self.datatypes]
        return any(self.contains(f.type, d.name) for d in datatypes for c in d.constructors for f in c.fields)

    def default(self, type: Type) -> t.Expr | None:
        """Zero, empty, or the first constructor that does not need itself. Functions and type parameters have none."""
        return self._default(type, (), count())

    def _default(self, type: Type, inside: tuple[Type, ...], steps: Iterator[int]) -> t.Expr | None:
        if next(steps) > _MAX_DEFAULT_PARTS:
            return None
        kind = type.widened().name
        if kind in _ZEROS:
            return t.Literal(kind, _ZEROS[kind], type=type)
        if kind in COLLECTIONS:
            return t.Literal("string", "", type=type) if type == STRING else t.Display(kind, (), type=type)
        if kind in ARROWS or type in inside or [outer.name for outer in inside].count(kind) > 3:
            return None
        options = {name: [f.type for f in c.fields] for name, c in self.constructors(type).items()}
        for name, types in ({TUPLE: list(type.args)} if kind == TUPLE else options).items():
            args = tuple(value for part in types if (value := self._default(part, (*inside, type), steps)))
            if len(args) == len(types):
                return t.Display(TUPLE, args, type=type) if kind == TUPLE else self.construct(type, name, args)
        return None

    @cached_property
    def calls(self) -> dict[str, frozenset[str]]:
        """The call graph, clauses included."""
        return {name: callees(routine) for name, routine in self.routines.items()}

    def reached(self, name: str) -> frozenset[str]:
        """All that a routine calls, directly or not. It holds the routine itself only if that is recursive."""
        if name not in self._reached:
            found: set[str] = set()
            stack = [name]
            while stack:
                fresh = self.calls[stack.pop()] - found
                found |= fresh
                stack += fresh
            self._reached[name] = frozenset(found)
        return self._reached[name]

    def reaches_model(self, name: str) -> bool:
        return any(self.routines[other].has("model") for other in {name, *self.reached(name)})


def instantiation(declaration: t.Declaration, args: tuple[Type, ...]) -> dict[str, Type]:
    return {param.name: arg for param, arg in zip(declaration.type_params, args, strict=True)}


def callees(node: t.Node) -> frozenset[str]:
    return frozenset(n.name for n in walk(node) if isinstance(n, t.Call | t.FunctionValue | t.Invoke))


class FreshNames:
    """Gives out names that nothing in a declaration or its program has yet."""

    def __init__(self, program: Program, *roots: t.Node) -> None:
        self.globals, self.roots = program.global_names, roots
        self.counts: dict[str, int] = {}

    @cached_property
    def taken(self) -> set[str]:
        nodes = [n for root in self.roots for n in walk(root)]
        names = {n.name for n in nodes if isinstance(n, t.Binder | t.Name | t.TypeParameter)}
        return names | {n.label for n in nodes if isinstance(n, t.Block | t.While | t.For)}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self.taken or name in self.globals:
            self.counts[stem] = self.counts.get(stem, 0) + 1
            name = f"{stem}_{self.counts[stem]}"
        self.taken.add(name)
        return name
