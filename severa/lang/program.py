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
_MAX_SELF_NESTING = 3
_ZEROS: dict[str, bool | int | Fraction | str] = {"bool": False, "int": 0, "real": Fraction(0), "char": " "}


@dataclass(eq=False)
class Program:
    """A program whose names and types have been checked. `checker.check` makes one.

    `written` is the source's declarations with its includes read in. The tables hold their core form, by name.
    """

    written: tuple[t.Declaration, ...]
    datatypes: dict[str, t.Datatype] = field(default_factory=dict)
    synonyms: dict[str, t.Synonym] = field(default_factory=dict)
    routines: dict[str, t.Routine] = field(default_factory=dict)
    _reached: dict[str, frozenset[str]] = field(default_factory=dict)

    def methods(self, attribute: str) -> list[t.Method]:
        """The methods that carry this attribute, such as `guard` or `model`."""
        marked = [routine for routine in self.routines.values() if routine.has(attribute)]
        return [routine for routine in marked if isinstance(routine, t.Method)]

    def function(self, name: str) -> t.Function:
        """The routine of this name, which the caller knows to be a function."""
        found = self.routines[name]
        assert isinstance(found, t.Function)
        return found

    @property
    def agent(self) -> t.Method | None:
        """The method marked `{:agent}`. In a spec it has no body, and a library has none at all."""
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
        """The names of all types, routines and constructors."""
        return frozenset([*self.datatypes, *self.synonyms, *self.routines, *self.owners])

    def constructors(self, type: Type) -> dict[str, t.Constructor]:
        """A datatype's constructors, with its type arguments put into their fields; none for any other type."""
        datatype = self.datatypes.get(type.name)
        if datatype is None:
            return {}
        if not type.args:
            return {constructor.name: constructor for constructor in datatype.constructors}
        bindings = instantiation(datatype, type.args)
        found = {}
        for constructor in datatype.constructors:
            fields = tuple(replace(f, type=f.type.substitute(bindings)) for f in constructor.fields)
            found[constructor.name] = replace(constructor, fields=fields)
        return found

    def construct(self, type: Type, name: str, args: tuple[t.Expr, ...]) -> t.Construct:
        """A value of a datatype, qualified by the type's name if the constructor's alone would be ambiguous."""
        ambiguous = len(self.owners[name]) > 1 or name in self.routines
        return t.Construct(name, args, qualifier=type.name if ambiguous else "", type=type)

    def contents(self, type: Type) -> Iterator[Type]:
        """Every type written in this one, or in the fields of a datatype that it reaches."""
        seen: set[str] = set()
        stack = [type]
        while stack:
            for part in stack.pop().parts():
                yield part
                if part.name in self.datatypes and part.name not in seen:
                    seen.add(part.name)
                    stack += [f.type for f in fields_of(self.datatypes[part.name])]

    def contains(self, type: Type, *names: str) -> bool:
        """Whether a type of one of these names is among the `contents` of `type`."""
        return any(part.name in names for part in self.contents(type))

    def is_recursive(self, type: Type) -> bool:
        """Whether values of this type can be nested to any depth."""
        datatypes = [self.datatypes[part.name] for part in self.contents(type) if part.name in self.datatypes]
        for datatype in datatypes:
            if any(self.contains(member.type, datatype.name) for member in fields_of(datatype)):
                return True
        return False

    def default(self, type: Type) -> t.Expr | None:
        """A type's default value: zero, empty, or the first constructor that does not need itself.

        Functions and type parameters have none.
        """
        return self._default(type, (), count())

    def _default(self, type: Type, inside: tuple[Type, ...], steps: Iterator[int]) -> t.Expr | None:
        """`inside` is the types whose defaults are waiting for this one. `steps` counts the whole search."""
        if next(steps) > _MAX_DEFAULT_PARTS:
            return None
        kind = type.widened().name
        if kind in _ZEROS:
            return t.Literal(kind, _ZEROS[kind], type=type)
        if type == STRING:
            return t.Literal("string", "", type=type)
        if kind in COLLECTIONS:
            return t.Display(kind, (), type=type)
        # A datatype may recur with ever larger type arguments, and so never meet the same type again.
        nested_in_itself = [outer.name for outer in inside].count(kind)
        if kind in ARROWS or type in inside or nested_in_itself > _MAX_SELF_NESTING:
            return None

        if kind == TUPLE:
            options = {TUPLE: list(type.args)}
        else:
            options = {}
            for name, constructor in self.constructors(type).items():
                options[name] = [member.type for member in constructor.fields]
        # The first constructor is taken whose fields all have defaults.
        for name, field_types in options.items():
            defaults = [self._default(field_type, (*inside, type), steps) for field_type in field_types]
            args = tuple(value for value in defaults if value)
            if len(args) == len(field_types):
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
        """Whether a routine is a model or calls one, directly or not."""
        return any(self.routines[other].has("model") for other in {name, *self.reached(name)})


def instantiation(declaration: t.Declaration, args: tuple[Type, ...]) -> dict[str, Type]:
    """What each of a declaration's type parameters stands for, given its type arguments."""
    return {param.name: arg for param, arg in zip(declaration.type_params, args, strict=True)}


def fields_of(datatype: t.Datatype) -> list[t.Binder]:
    """The fields of all of a datatype's constructors."""
    return [f for constructor in datatype.constructors for f in constructor.fields]


def callees(node: t.Node) -> frozenset[str]:
    """The names of the routines that a node calls, or passes as values."""
    return frozenset(n.name for n in walk(node) if isinstance(n, t.FunctionCall | t.FunctionValue | t.Invoke))


class FreshNames:
    """Gives out names that neither the program's declarations nor anything under `roots` has yet."""

    def __init__(self, program: Program, *roots: t.Node) -> None:
        self._globals = program.global_names
        self._roots = roots
        self._counts: dict[str, int] = {}

    @cached_property
    def _taken(self) -> set[str]:
        # Found on first use, as most declarations never need a fresh name.
        nodes = [n for root in self._roots for n in walk(root)]
        names = {n.name for n in nodes if isinstance(n, t.Binder | t.Name | t.TypeParameter)}
        labels = {n.label for n in nodes if isinstance(n, t.Block | t.While | t.For)}
        return names | labels

    def fresh(self, stem: str) -> str:
        """`stem` itself if it is free, and otherwise `stem_1`, `stem_2` and so on."""
        name = stem
        while name in self._taken or name in self._globals:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
