"""Dafny's types as Z3's sorts. A sort may hold more than its type; `within` says which of its values belong."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from itertools import count
from typing import Any, TypeAlias

import z3

from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, INT, NAT, REAL, TUPLE, Generic, Type

# Z3's Python binding has no type annotations.
Term: TypeAlias = Any
Sort: TypeAlias = Any

# What a map holds at each key. No datatype of a program can have this name.
ENTRY = "?entry"
ARRAYS = ("set", "multiset", "map")
# A datatype may recur with ever larger type arguments, and so have no end of sorts.
_MAX_NESTED_TYPES = 64
# A sequence with more elements than this is not split into a case for each.
_MAX_CASES = 2_000
# The unknown function that stands for a long sequence of its arguments.
LONG = "long"


class Untranslatable(Exception):
    """No sort or term means exactly this."""


def erased(type: Type) -> Type:
    """The type with `int` for every `nat`, inside datatypes' arguments too."""
    if type == NAT:
        return INT
    return Type(type.name, tuple(map(erased, type.args))) if type.args else type


def entry_type(map_type: Type) -> Type:
    """The type of what the array for a map holds at each key: `absent`, or `present(value)`."""
    return Type(ENTRY, map_type.args[1:])


def known_elements(sequence: Term, most: int = _MAX_CASES) -> list[Term] | None:
    """The elements of a sequence that is written out, or else None. Z3 is far quicker on these."""
    found: list[Term] = []
    stack = [sequence]
    while stack and len(found) <= most:
        part = stack.pop()
        if z3.is_app_of(part, z3.Z3_OP_SEQ_CONCAT):
            stack += reversed(part.children())
        elif z3.is_app_of(part, z3.Z3_OP_SEQ_UNIT) or (z3.is_app(part) and part.decl().name() == LONG):
            found += part.children()
        elif not z3.is_app_of(part, z3.Z3_OP_SEQ_EMPTY):
            return None
    return found if len(found) <= most else None


class SortTable:
    """The sorts and symbols of one query, in a Z3 context that nothing else uses."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.context = z3.Context()
        # Python's collector may free this context's terms from any thread, even while it is solving.
        z3.Z3_enable_concurrent_dec_ref(self.context.ref())
        self._sorts: dict[Type, Sort] = {
            BOOL: z3.BoolSort(self.context),
            INT: z3.IntSort(self.context),
            CHAR: z3.IntSort(self.context),
            REAL: z3.RealSort(self.context),
        }
        self._open: list[Type] = []
        """The types whose sorts are being made."""
        self._symbols: dict[Hashable, Term] = {}
        self._serial = count()

    def name(self) -> str:
        """A new name for a symbol. Z3 never sees a name from the program."""
        return f"s{next(self._serial)}"

    def fresh(self, type: Type) -> Term:
        """A new constant of the type's sort."""
        return z3.Const(self.name(), self.sort(type))

    def unknown(self, meaning: Hashable, args: list[Term], result: Sort) -> Term:
        """Apply a function of which Z3 knows only that one `meaning` is one function."""
        signature = [*(arg.sort() for arg in args), result]
        key = (meaning, *(sort.get_id() for sort in signature))
        if key not in self._symbols:
            self._symbols[key] = z3.Function(self.name(), *signature)
        return self._symbols[key](*args)

    def all(self, conditions: Iterable[Term]) -> Term:
        """The conjunction of any number of conditions."""
        return z3.And([z3.BoolVal(True, self.context), *conditions])

    def any(self, conditions: Iterable[Term]) -> Term:
        """The disjunction of any number of conditions."""
        return z3.Or([z3.BoolVal(False, self.context), *conditions])

    def variants(self, type: Type) -> dict[str, dict[str, Type]]:
        """The fields of each constructor of a datatype, a tuple or a map's entry; nothing for any other type."""
        if type.name == TUPLE:
            return {TUPLE: {str(i): arg for i, arg in enumerate(type.args)}}
        if type.name == ENTRY:
            return {"absent": {}, "present": {"value": type.args[0]}}
        if isinstance(type, Generic):
            return {}
        variants = {}
        for name, constructor in self.program.constructors(type).items():
            variants[name] = {field.name: field.type for field in constructor.fields}
        return variants

    def sort(self, type: Type) -> Sort:
        """The sort that holds a type's values. Raises `Untranslatable`."""
        type = erased(type)
        if type not in self._sorts:
            # Z3 is not to be relied on for a datatype that recurs through a collection.
            if type in self._open or len(self._open) > _MAX_NESTED_TYPES:
                raise Untranslatable
            self._open.append(type)
            try:
                if self.variants(type):
                    self._sorts.update(self._datatypes(type))
                else:
                    self._sorts[type] = self._collection(type)
            finally:
                self._open.pop()
        return self._sorts[type]

    def _collection(self, type: Type) -> Sort:
        """The sort of a sequence, or the array for another collection: to a truth, a count or a map's entry."""
        if type.name == "seq":
            return z3.SeqSort(self.sort(type.args[0]))
        if type.name not in ARRAYS:
            raise Untranslatable
        held = {"set": BOOL, "multiset": INT, "map": entry_type(type)}[type.name]
        return z3.ArraySort(self.sort(type.args[0]), self.sort(held))

    def _datatypes(self, root: Type) -> dict[Type, Sort]:
        """Declare a datatype together with those in its fields, which may recur through it."""
        # First find the datatypes that must be declared at once, and make the sorts of all other fields.
        group = [root]
        for type in group:  # grows as new datatypes are found
            field_types = [erased(part) for fields in self.variants(type).values() for part in fields.values()]
            for part in field_types:
                if not self.variants(part):
                    self.sort(part)
                elif part not in group and part not in self._sorts:
                    group.append(part)
            if len(group) > _MAX_NESTED_TYPES or len(list(group[-1].parts())) > _MAX_NESTED_TYPES:
                raise Untranslatable

        # Then declare them. A field refers to a datatype of the group by its draft.
        drafts = {type: z3.Datatype(self.name(), self.context) for type in group if type not in self._sorts}
        for type, draft in drafts.items():
            for fields in self.variants(type).values():
                sorts = [drafts[part] if part in drafts else self._sorts[part] for part in map(erased, fields.values())]
                constructor = self.name()
                accessors = [(self.name(), sort) for sort in sorts]
                draft.declare(constructor, *accessors)
        return dict(zip(drafts, z3.CreateDatatypes(*drafts.values()), strict=True))

    def construct(self, type: Type, name: str, args: list[Term]) -> Term:
        """A value of a datatype, a tuple or an entry."""
        sort = self.sort(type)
        position = list(self.variants(type)).index(name)
        return sort.constructor(position)(*args)

    def field(self, type: Type, value: Term, name: str) -> Term:
        """A field, which several constructors may share, or a test such as `Some?`."""
        sort = self.sort(type)
        found = None
        for i, (constructor, fields) in enumerate(self.variants(type).items()):
            if name == f"{constructor}?":
                return sort.recognizer(i)(value)
            if name in fields:
                part = sort.accessor(i, list(fields).index(name))(value)
                # Z3 has an accessor for each constructor, so a shared field asks which one made the value.
                found = part if found is None else z3.If(sort.recognizer(i)(value), part, found)
        if found is None:
            raise Untranslatable
        return found

    def held(self, type: Type, entry: Term) -> Term:
        """Whether what a set, multiset or map has at some key makes that key a member."""
        if type.name == "map":
            return self.field(entry_type(type), entry, "present?")
        return entry if type.name == "set" else entry > 0

    def every(self, type: Type, condition: Callable[[Term], Term]) -> Term:
        """That a condition holds of the whole of a type's sort."""
        value = self.fresh(type)
        return z3.ForAll([value], condition(value))

    def within(self, type: Type, value: Term, *, stepwise: bool = False) -> Term:
        """That a value of the type's sort is a value of the type.

        `stepwise` says the same of sequences by recursion, as Z3 unfolds no definition that starts with a quantifier.
        """
        if not self.program.contains(type, "nat", "char", *ARRAYS):
            return self.all([])
        if type == NAT:
            return value >= 0
        if type == CHAR:  # a code point, and not a surrogate
            return z3.And(value >= 0, value <= 0x10FFFF, z3.Or(value < 0xD800, value > 0xDFFF))
        if type.name in ARRAYS:
            # Dafny's collections are finite and Z3's arrays need not be. No formula says so, so it is left unknown.
            finite = self.unknown(("finite", type.name), [value], z3.BoolSort(self.context))
            return z3.And(finite, self.every(type.args[0], lambda key: self._entry_within(type, key, value[key])))
        if type.name == "seq" and (known := known_elements(value)) is not None:
            return self.all(self.within(type.args[0], item) for item in known)
        if type.name == "seq" and not stepwise:
            return self.every(INT, lambda i: self._element_within(type, value, i))
        if type.name != "seq" and not self.program.is_recursive(type):
            return self._parts_within(type, value, stepwise=stepwise)
        # What recurs needs a recursive predicate, which is entered before it is defined.
        if type not in self._symbols:
            self._symbols[type] = z3.RecFunction(self.name(), value.sort(), z3.BoolSort(self.context))
            parameter = self.fresh(type)
            z3.RecAddDefinition(self._symbols[type], [parameter], self._parts_within(type, parameter, stepwise=True))
        return self._symbols[type](value)

    def _element_within(self, type: Type, sequence: Term, i: Term) -> Term:
        """That position `i`, if the sequence has it, holds a value of the element type."""
        return z3.Implies(z3.And(i >= 0, i < z3.Length(sequence)), self.within(type.args[0], sequence[i]))

    def _entry_within(self, type: Type, key: Term, entry: Term) -> Term:
        """That what an array has at one key is allowed: a member has its type, and no count is negative."""
        keyed = z3.Implies(self.held(type, entry), self.within(type.args[0], key))
        if type.name == "map":
            return z3.And(keyed, self.within(entry_type(type), entry))
        return keyed if type.name == "set" else z3.And(keyed, entry >= 0)

    def _parts_within(self, type: Type, value: Term, *, stepwise: bool) -> Term:
        """That each direct part of a value has its type: a datatype's fields, or a sequence's head and tail."""

        def within(part: Type, term: Term) -> Term:
            return self.within(part, term, stepwise=stepwise)

        sort = self.sort(type)
        result = self.all([])
        if type.name == "seq":
            rest = z3.Extract(value, 1, z3.Length(value) - 1)
            return z3.If(z3.Length(value) == 0, True, z3.And(within(type.args[0], value[0]), within(type, rest)))
        for i, fields in enumerate(self.variants(type).values()):
            parts = [within(part, sort.accessor(i, j)(value)) for j, part in enumerate(fields.values())]
            result = z3.If(sort.recognizer(i)(value), self.all(parts), result)
        return result
