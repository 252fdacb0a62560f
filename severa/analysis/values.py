"""Public values of any type: taking them apart, putting them together, and listing the smallest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import islice, product
from typing import Any

from severa.analysis.terms import is_number, unique
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, COLLECTIONS, NAT, REAL, SCALARS, STRING, TUPLE, Type
from severa.lang.walk import walk
from severa.runtime.boundary import Boundary
from severa.runtime.public import Data

Assignment = dict[str, Any]
"""A public value for each of some variables, by name."""

TypedValue = tuple[Any, Type]

_MOST_ENUMERATED = 256
_DEEPEST_COLLECTION = 3
_DEEPEST_TREE = 6
_SMALLEST_A_CONSTRUCTOR = 6
_SMALLEST_NUMBERS = (0, 1, -1, 2, Fraction(1, 2), 3)
_SMALLEST_SCALARS: dict[Type, Sequence[Any]] = {
    BOOL: (False, True),
    CHAR: "ab ",
    STRING: ("", "a", "b", " ", "ab", "aa"),
}
# The smallest collections, each as positions in the list of its smallest elements.
_SMALLEST_PICKS = ((), (0,), (1,), (0, 1), (1, 0), (0, 0), (2,), (0, 1, 2))


class PublicValues(Boundary):
    """The public values of one program's types, treated alike whatever the type."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._smallest: dict[tuple[Type, int], list[Any]] = {}

    @cached_property
    def literals(self) -> list[t.Literal]:
        """The numbers, characters and strings that the program names."""
        found = []
        for routine in self.program.routines.values():
            found += [node for node in walk(routine) if isinstance(node, t.Literal) and node.kind != "bool"]
        return unique(found)

    @cached_property
    def thresholds(self) -> list[int]:
        """The counts at which the program's behaviour is likely to change: each that it names, and one more."""
        named = {abs(int(literal.value)) for literal in self.literals if literal.kind in ("int", "real")}
        return sorted(named | {count + 1 for count in named})

    def public(self, form: Any, type: Type) -> Any:
        """Return the public value for any form that the boundary accepts, such as a list for a set."""
        return self.encode(self.decode(form, type), type)

    def parts(self, value: Any, type: Type) -> list[TypedValue]:
        """Return what a collection, a tuple or a datatype holds, in an order that does not depend on hashing.

        A map's parts are key, value, key, value...
        """
        if type.name == "map":
            key_type, item_type = type.args
            parts = []
            for key, item in sorted(value.items(), key=repr):
                parts += [(key, key_type), (item, item_type)]
            return parts
        if type.name in COLLECTIONS:
            members = value.elements() if isinstance(value, Counter) else value
            ordered = members if type.name == "seq" else sorted(members, key=repr)
            return [(member, type.args[0]) for member in ordered]
        if type.name == TUPLE:
            return list(zip(value, type.args, strict=True))
        if isinstance(value, Data):
            field_types = self.variants(type)[value.constructor].fields.values()
            return list(zip(value.fields.values(), field_types, strict=True))
        return []

    def descendants(self, value: Any, type: Type) -> Iterator[TypedValue]:
        """Yield the value and all that it holds, at any depth."""
        yield value, type
        for part in self.parts(value, type):
            yield from self.descendants(*part)

    def assemble(self, parts: Sequence[Any], type: Type, constructor: str = "") -> Any:
        """Put a value together: the inverse of `parts`. A datatype's needs its `constructor`."""
        if type == STRING:
            return "".join(parts)
        if type.name == "map":
            return self.public(dict(zip(parts[::2], parts[1::2], strict=True)), type)
        if not constructor:
            return self.public(parts, type)
        variant = self.variants(type)[constructor]
        return Data(constructor, dict(zip(variant.fields, parts, strict=True)), variant.form)

    def with_parts(self, value: Any, type: Type, parts: Sequence[Any]) -> Any:
        """Return a value of the same type and constructor that holds other parts."""
        return self.assemble(parts, type, value.constructor if isinstance(value, Data) else "")

    def fits(self, value: Any, type: Type) -> bool:
        """Whether a value of the type with `int` in place of each `nat` is of the type itself."""
        return all(part >= 0 for part, part_type in self.descendants(value, type) if part_type == NAT)

    def literal(self, value: Any, type: Type) -> t.Expr:
        """Return a closed term that has this value."""
        if type == STRING:
            return t.Literal("string", value, type=STRING)
        if type.name in SCALARS:
            return t.Literal(type.widened().name, value, type=type.widened())
        parts = tuple(self.literal(*part) for part in self.parts(value, type))
        if isinstance(value, Data):
            return self.program.construct(type, value.constructor, parts)
        return t.Display(type.name, parts, type=type)

    def all_values(self, type: Type) -> list[Any] | None:
        """Return every value of a type that has only a few, or else None."""
        if type == BOOL:
            return [False, True]
        shapes = self._field_types(type)
        if not shapes or self.program.is_recursive(type):
            return None
        found: list[Any] = []
        for constructor, field_types in shapes.items():
            # A field with too many values gets an empty domain, which gives the whole type up below.
            domains = [self.all_values(field_type) or [] for field_type in field_types]
            combinations = islice(product(*domains), _MOST_ENUMERATED + 1)
            found += [self.assemble(parts, type, constructor) for parts in combinations]
            if not all(domains) or len(found) > _MOST_ENUMERATED:
                return None
        return found

    def smallest(self, type: Type, depth: int = 0) -> list[Any]:
        """Return a few of the smallest values of a type, the very smallest first."""
        if (type, depth) not in self._smallest:
            self._smallest[type, depth] = unique(self._list_smallest(type, depth))
        return self._smallest[type, depth]

    def _list_smallest(self, type: Type, depth: int) -> Sequence[Any]:
        if is_number(type):
            return [number_of_type(number, type) for number in _SMALLEST_NUMBERS]
        if type in _SMALLEST_SCALARS:
            return _SMALLEST_SCALARS[type]
        if type.name in COLLECTIONS:
            return self._smallest_collections(type, depth)
        return self._smallest_records(type, depth)

    def _smallest_collections(self, type: Type, depth: int) -> list[Any]:
        only_empty = [self.assemble([], type)]
        if depth >= _DEEPEST_COLLECTION:
            return only_empty
        domains = [self.smallest(arg, depth + 1) for arg in type.args]  # a map has two: its keys' and its values'
        if not all(domains):
            return only_empty
        collections = []
        for picks in _SMALLEST_PICKS:
            parts = [domain[i % len(domain)] for i in picks for domain in domains]
            collections.append(self.assemble(parts, type))
        return collections

    def _smallest_records(self, type: Type, depth: int) -> list[Any]:
        """List small tuples or datatype values. The constructors take turns."""
        only_leaves = depth >= _DEEPEST_TREE and self.program.is_recursive(type)
        by_constructor = []
        for constructor, field_types in self._field_types(type).items():
            if field_types and only_leaves:
                continue
            domains = [self.smallest(field_type, depth + 1) for field_type in field_types]
            combinations = islice(diagonal_product(domains), _SMALLEST_A_CONSTRUCTOR)
            by_constructor.append([self.assemble(parts, type, constructor) for parts in combinations])
        interleaved = []
        for turn in range(_SMALLEST_A_CONSTRUCTOR):
            interleaved += [values[turn] for values in by_constructor if turn < len(values)]
        return interleaved

    def _field_types(self, type: Type) -> dict[str, list[Type]]:
        """Return the types of each constructor's fields. A tuple has one constructor, with no name."""
        if type.name == TUPLE:
            return {"": list(type.args)}
        return {name: list(variant.fields.values()) for name, variant in self.variants(type).items()}


def number_of_type(number: Fraction | int, type: Type) -> Any:
    """Make a number a value of a numeric type, by dropping its fraction or its sign as need be."""
    if type == REAL:
        return Fraction(number)
    return abs(int(number)) if type == NAT else int(number)


def diagonal_product(domains: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """Yield the Cartesian product: first that of each domain's first value, then of its first two, and so on.

    So any start of it varies every position, which a start of `itertools.product` does not.

    >>> ["".join(pair) for pair in diagonal_product(["abc", "xyz"])]
    ['ax', 'ay', 'bx', 'by', 'az', 'bz', 'cx', 'cy', 'cz']
    """
    widest = max(map(len, domains), default=1)
    for width in range(1, widest + 1):
        positions = [range(min(width, len(domain))) for domain in domains]
        for picks in product(*positions):
            if max(picks, default=0) == width - 1:  # any other was yielded at a smaller width
                yield tuple(domain[i] for domain, i in zip(domains, picks, strict=True))
