"""Public values: as expressions, all of a finite type, and shrinking."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from itertools import islice, product
from typing import Any

from severa.lang import tree as t
from severa.lang.types import BOOL, CHAR, COLLECTIONS, INT, NAT, REAL, SCALARS, STRING, TUPLE, Type
from severa.lang.walk import walk
from severa.runtime.boundary import Boundary
from severa.runtime.public import Data

Row = dict[str, Any]
"""Public values by name."""

_MOST_CHOICES = 256
_PLAINEST = "ab0A "


class Values(Boundary):
    @cached_property
    def constants(self) -> list[int | Fraction | str]:
        """The numbers and texts that the program names."""
        literals = (n for r in self.program.routines.values() for n in walk(r) if isinstance(n, t.Literal))
        return list(dict.fromkeys(n.value for n in literals if n.kind != "bool"))

    @cached_property
    def thresholds(self) -> list[int]:
        """The counts at which something is likely to change, from the lowest."""
        return sorted({abs(int(n)) + more for n in self.constants if not isinstance(n, str) for more in (0, 1)})

    def public(self, form: Any, type: Type) -> Any:
        return self.encode(self.decode(form, type), type)

    def parts(self, value: Any, type: Type) -> list[tuple[Any, Type]]:
        """What a collection, a tuple or a datatype holds, in the order in which it is written."""
        if type.name == "map":
            return [part for pair in sorted(value.items(), key=repr) for part in zip(pair, type.args, strict=True)]
        if type.name in COLLECTIONS:
            members = value.elements() if isinstance(value, Counter) else value
            return [(member, type.args[0]) for member in (members if type.name == "seq" else sorted(members, key=repr))]
        if type.name == TUPLE:
            return list(zip(value, type.args, strict=True))
        if isinstance(value, Data):
            return list(zip(value.fields.values(), self.variants(type)[value.constructor].fields.values(), strict=True))
        return []

    def inside(self, value: Any, type: Type) -> Iterator[tuple[Any, Type]]:
        """The value and all that it holds, at any depth."""
        yield value, type
        for part in self.parts(value, type):
            yield from self.inside(*part)

    def fits(self, value: Any, type: Type) -> bool:
        """For a value of the same type but for `int` in place of `nat`."""
        return all(part >= 0 for part, of in self.inside(value, type) if of == NAT)

    def assembled(self, parts: list[Any], type: Type, constructor: str = "") -> Any:
        """The inverse of `parts`."""
        if type == STRING:
            return "".join(parts)
        if type.name == "map":
            return self.public(dict(zip(parts[::2], parts[1::2], strict=True)), type)
        if not constructor:
            return self.public(parts, type)
        variant = self.variants(type)[constructor]
        return Data(constructor, dict(zip(variant.fields, parts, strict=True)), variant.form)

    def literal(self, value: Any, type: Type) -> t.Expr:
        if type == STRING or type.name in SCALARS:
            return t.Literal("string" if type == STRING else type.widened().name, value, type=type.widened())
        parts = tuple(self.literal(*part) for part in self.parts(value, type))
        if isinstance(value, Data):
            return self.program.construct(type, value.constructor, parts)
        return t.Display(type.name, parts, type=type)

    def choices(self, type: Type) -> list[Any] | None:
        """Every value of a type that has only a few."""
        if type == BOOL:
            return [False, True]
        shapes = {name: list(variant.fields.values()) for name, variant in self.variants(type).items()}
        shapes = {"": list(type.args)} if type.name == TUPLE else shapes
        if not shapes or self.program.is_recursive(type):
            return None
        found: list[Any] = []
        for name, types in shapes.items():
            stocks = [self.choices(part) or [] for part in types]
            found += [self.assembled([*parts], type, name) for parts in islice(product(*stocks), _MOST_CHOICES + 1)]
            if not all(stocks) or len(found) > _MOST_CHOICES:
                return None
        return found

    def size(self, value: Any, type: Type) -> float:
        """How hard a value is to read."""
        if type in (BOOL, INT, NAT, REAL):
            top, bottom = Fraction(value).as_integer_ratio()
            return math.log2(1 + abs(top)) + 3 * math.log2(bottom) + (top < 0) / 2
        if type == CHAR:
            return _PLAINEST.index(value) / 8 if value in _PLAINEST else 1 + ord(value) / 1e7
        position = self.variants(type)[value.constructor].form.position if isinstance(value, Data) else 0
        return position / 8 + sum(4 + self.size(*part) for part in self.parts(value, type))

    def row_size(self, row: Row, types: Mapping[str, Type]) -> float:
        return sum(self.size(row[name], type) for name, type in types.items())

    def shrunk(
        self, row: Row, types: Mapping[str, Type], fails: Callable[[Row], bool], more: Callable[[], bool]
    ) -> Row:
        """A smaller row that still fails, for as long as `more` allows."""
        tried: set[tuple[Any, ...]] = set()
        while True:
            size = self.row_size(row, types)
            for smaller in self._simpler_rows(row, types):
                if not more():
                    return row
                key = tuple(smaller[name] for name in types)
                if key not in tried and self.row_size(smaller, types) < size and fails(smaller):
                    row = smaller
                    break
                tried.add(key)
            else:
                return row

    def _simpler_rows(self, row: Row, types: Mapping[str, Type]) -> Iterator[Row]:
        for name, type in types.items():
            twins = [other for other in types if types[other] == type and row[other] == row[name]]
            for value in self._simpler(row[name], type):
                yield row | dict.fromkeys(twins, value)
                yield row | {name: value}

    def _simpler(self, value: Any, type: Type) -> Iterator[Any]:
        if type in (INT, NAT, REAL):
            numbers = _simpler_numbers(Fraction(value), self.thresholds)
            yield from numbers if type == REAL else (int(n) for n in numbers if type == INT or n >= 0)
        elif type in (BOOL, CHAR):
            yield from [False] if type == BOOL else _PLAINEST
        else:
            parts = self.parts(value, type)
            held, constructor = [part for part, _ in parts], value.constructor if isinstance(value, Data) else ""
            yield from (self.assembled([], type, name) for name, v in self.variants(type).items() if not v.fields)
            yield from (part for part, of in parts if of == type)
            entry = 1 + (type.name == "map")
            run = len(held) // entry if type.name in COLLECTIONS else 0
            yield from (self.assembled(held[: n * entry], type) for n in self.thresholds if n < run)
            while run:
                for i in range(0, len(held), run * entry):
                    yield self.assembled(held[:i] + held[i + run * entry :], type)
                run //= 2
            for i, (part, of) in enumerate(parts):
                twins = [j for j, other in enumerate(parts) if other == (part, of)]
                for simpler in self._simpler(part, of):
                    for changed in [twins, [i]] if len(twins) > 1 else [twins]:
                        new = [simpler if j in changed else old for j, old in enumerate(held)]
                        yield self.assembled(new, type, constructor)


def _simpler_numbers(number: Fraction, thresholds: list[int]) -> Iterator[Fraction]:
    yield from map(Fraction, (0, 1, -1, 2, -2, 3, math.floor(number), math.ceil(number)))
    yield from (Fraction(1, 2), -number)
    sign, whole = (1 if number > 0 else -1), int(abs(number))
    yield from (Fraction(sign * n) for n in thresholds if n < whole)
    if number:
        exponent = round(math.log10(abs(number.numerator)) - math.log10(number.denominator))
        nearer = exponent - (1 if exponent > 0 else -1)
        yield from (sign * Fraction(10) ** e for e in (exponent // 2, exponent * 7 // 8, nearer, exponent))
    yield from (round(number, digits) for digits in (1, 2, 4, 8))
    # Halving the step each time finds a threshold in few tries.
    yield from (number - sign * (whole >> shift) for shift in range(1, min(whole.bit_length(), 64)))
