"""Operations on sequences, and on sets, multisets and maps, which are arrays to a truth, a count and an entry."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import z3

from severa.lang.program import Program
from severa.lang.types import TUPLE, Type
from severa.logic.sorts import LONG, Sort, SortTable, Term, Untranslatable, entry_type, known_elements

_COUNTS: dict[str, Callable[[Term, Term], Term]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: z3.If(a > b, a - b, 0),
    "*": lambda a, b: z3.If(a < b, a, b),
}
"""An element's count in the union, difference and intersection of two multisets, from its counts in those."""
_SETS = {"+": z3.SetUnion, "-": z3.SetDifference, "*": z3.SetIntersect}
# On larger collections than these, Z3 can work for minutes without looking at its time limit.
_MAX_CONCATENATED = 128
_MAX_STORED = 4_000


class CollectionTerms(SortTable):
    """Terms for the operations on collections. In each method, `type` is that of the collection."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.facts: list[Term] = []
        """What is known of the unknown symbols. These are to be asserted beside any of the terms."""
        self.bound: list[Term] = []
        """The variables that are bound round the term being made."""

    def opaque(self, sort: Sort) -> Term:
        """Some value, which may differ with each variable that is bound round it."""
        return self.unknown(self.name(), self.bound, sort)

    @contextmanager
    def binding(self, bound: list[Term]) -> Iterator[None]:
        """Make terms over these bound variables. A fact that is found meanwhile holds for all their values."""
        outer_bound = self.bound
        outer_facts = self.facts
        self.bound = bound
        self.facts = []
        try:
            yield
        finally:
            new = [value for value in bound if not any(value is old for old in outer_bound)]
            self.bound = outer_bound
            self.facts = outer_facts + [z3.ForAll(new, fact) if new else fact for fact in self.facts]

    def display(self, type: Type, parts: list[Term]) -> Term:
        """The collection of these elements, or the map of these keys and values in turn."""
        sort = self.sort(type)
        if type.name == "seq":
            if len(parts) > _MAX_CONCATENATED:
                # To Z3 this is an unknown sequence, but `known_elements` can still read its elements.
                return z3.Function(LONG, *(part.sort() for part in parts), sort)(*parts)
            units = [z3.Unit(part) for part in parts] or [z3.Empty(sort)]
            return z3.Concat(units) if len(units) > 1 else units[0]

        # Any other collection is a constant array, `K`, which holds nothing, and a store for each member.
        if len(parts) > _MAX_STORED:
            raise Untranslatable
        if type.name == "map":
            result = z3.K(sort.domain(), self.construct(entry_type(type), "absent", []))
            for key, value in zip(parts[::2], parts[1::2], strict=True):
                result = self.update(type, result, key, value)
        elif type.name == "set":
            result = z3.K(sort.domain(), sort.range().cast(False))
            for part in parts:
                result = z3.Store(result, part, True)
        else:
            result = z3.K(sort.domain(), sort.range().cast(0))
            for part in parts:
                result = z3.Store(result, part, result[part] + 1)
        return result

    def has(self, type: Type, collection: Term, element: Term) -> Term:
        """`element in collection`."""
        if type.name != "seq":
            return self.held(type, collection[element])
        known = known_elements(collection)
        if known is None:
            return z3.Contains(collection, z3.Unit(element))
        return self.any(item == element for item in known)

    def index(self, type: Type, collection: Term, key: Term) -> Term:
        """`collection[key]`. Where Dafny leaves that undefined, it is some value."""
        if type.name == "map":
            return self.field(entry_type(type), collection[key], "value")
        if type.name == "seq" and (known := known_elements(collection)):
            result = known[-1]
            for i, item in enumerate(known[:-1]):
                result = z3.If(key == i, item, result)
            return result
        return collection[key]

    def slice(self, sequence: Term, low: Term | None, high: Term | None) -> Term:
        """`sequence[low..high]`."""
        low = z3.IntVal(0, self.context) if low is None else low
        return z3.Extract(sequence, low, (z3.Length(sequence) if high is None else high) - low)

    def update(self, type: Type, collection: Term, key: Term, value: Term) -> Term:
        """`collection[key := value]`."""
        if type.name == "seq":
            return z3.Concat(self.slice(collection, None, key), z3.Unit(value), self.slice(collection, key + 1, None))
        if type.name == "map":
            value = self.construct(entry_type(type), "present", [value])
        return z3.Store(collection, key, value)

    def size(self, type: Type, collection: Term) -> Term:
        """`|collection|`. That of an array is exact only as far as the array is written out."""
        if type.name == "seq":
            known = known_elements(collection)
            return z3.Length(collection) if known is None else z3.IntVal(len(known), self.context)
        if z3.is_app_of(collection, z3.Z3_OP_ITE):
            condition, then, otherwise = collection.children()
            return z3.If(condition, self.size(type, then), self.size(type, otherwise))
        # Take off one store at a time. Each adds what it puts at its key, less what was there.
        total = z3.IntVal(0, self.context)
        while z3.is_store(collection):
            collection, key, entry = collection.children()
            total += self._count(type, entry) - self._count(type, collection[key])
        # Z3 cannot count the rest: of its size it knows only whether it is zero.
        beyond_one = z3.Abs(self.unknown(("size", type.name), [collection], total.sort()))
        return total + z3.If(collection == self.display(type, []), 0, 1 + beyond_one)

    def _count(self, type: Type, entry: Term) -> Term:
        """How many members an array's entry stands for."""
        return entry if type.name == "multiset" else z3.If(self.held(type, entry), 1, 0)

    def mapped(self, combine: Callable[..., Term], *arrays: Term) -> Term:
        """The array whose entry at each key combines those of the others. Unlike `array`, it needs no quantifier.

        `combine` is applied to a placeholder for each entry. Each operation in its result is then lifted to arrays.
        """
        entries = [z3.Const(self.name(), array.sort().range()) for array in arrays]
        lifted = {entry.get_id(): array for entry, array in zip(entries, arrays, strict=True)}

        def lift(term: Term) -> Term:
            if term.num_args():
                return z3.Map(term.decl(), *map(lift, term.children()))
            # A leaf is a placeholder, which becomes its array, or a constant, which is the same at every key.
            return lifted.get(term.get_id(), z3.K(arrays[0].sort().domain(), term))

        return lift(combine(*entries))

    def pointwise(self, key: Type, entry: Callable[[Term], Term]) -> Term:
        """The array whose entry at each value of the type `key` is given by a function."""
        value = self.fresh(key)
        return self.array(value, entry(value))

    def array(self, key: Term, entry: Term) -> Term:
        """The array that has this entry at each value of `key`. It is not a lambda, because Z3 can hang on those."""
        result = self.opaque(z3.ArraySort(key.sort(), entry.sort()))
        self.facts.append(z3.ForAll([key], result[key] == entry))
        return result

    def multiset(self, type: Type, collection: Term) -> Term:
        """`multiset(collection)`. That of a sequence which is not written out is left unknown."""
        if type.name == "set":
            return self.mapped(lambda entry: self._count(type, entry), collection)
        result = Type("multiset", type.args)
        known = known_elements(collection)
        if known is not None:
            return self.display(result, known)
        return self.unknown("multiset", [collection], self.sort(result))

    def view(self, type: Type, map: Term, name: str) -> Term:
        """A map's `Keys`, `Values` or `Items`."""
        key_type, value_type = type.args
        pair = Type(TUPLE, type.args)

        def maps(key: Term, value: Term) -> Term:
            return z3.And(self.has(type, map, key), self.index(type, map, key) == value)

        def is_value(value: Term) -> Term:
            return ~self.every(key_type, lambda key: ~maps(key, value))  # Some key maps to it.

        def is_item(item: Term) -> Term:
            return maps(self.field(pair, item, "0"), self.field(pair, item, "1"))

        if name == "Keys":
            return self.mapped(lambda entry: self.held(type, entry), map)
        if name == "Values":
            return self.pointwise(value_type, is_value)
        return self.pointwise(pair, is_item)

    def operate(self, op: str, type: Type, a: Term, b: Term) -> Term:
        """`a op b`, for any binary operator on collections but `in`, `==` and their negations."""
        key = type.args[0]
        match type.name, op:
            case _, "<":
                return z3.And(self.operate("<=", type, a, b), a != b)
            case _, ">" | ">=":
                return self.operate(op.replace(">", "<"), type, b, a)
            case "seq", "+":
                return z3.Concat(a, b)
            case "seq", "<=":
                return z3.PrefixOf(a, b)
            case "set", "+" | "-" | "*":
                return _SETS[op](a, b)
            case "set", "<=":
                return z3.IsSubset(a, b)
            case "set" | "multiset", "!!":
                return self.every(key, lambda x: ~z3.And(self.has(type, a, x), self.has(type, b, x)))
            case "multiset", "+" | "-" | "*":
                return self.pointwise(key, lambda x: _COUNTS[op](a[x], b[x]))
            case "multiset", "<=":
                return self.every(key, lambda x: a[x] <= b[x])
            case "map", "+":
                return self.mapped(lambda old, new: z3.If(self.held(type, new), new, old), a, b)
            case "map", "-":
                # At each key: absent if the set `b` holds it, and otherwise the entry of `a`.
                return self.mapped(z3.If, b, self.display(type, []), a)
        raise Untranslatable
