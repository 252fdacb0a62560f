"""The order in which an audit tries values: the smallest first, then random and edge cases, and later extreme ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import islice
from typing import Any

from severa.analysis.generate import LONGEST_LIST, LONGEST_TEXT, EdgeCases, ValueGenerator
from severa.analysis.terms import is_number, unique
from severa.analysis.values import Assignment, TypedValue, diagonal_product, number_of_type
from severa.lang.types import ARROWS, STRING, Type
from severa.runtime.public import Data

_LONG_ROWS = 8
_STEPS = (1, 2, 7, Fraction(1, 10), Fraction(1, 1000))
"""How far `neighbour` moves a number."""

# Of the values that are known: how many parts of each are used, how many of those come before a type's smallest
# values, and how many the generator may repeat in one row.
_PARTS_OF_A_KNOWN_VALUE = 30
_KNOWN_VALUES_FIRST = 4
_KNOWN_VALUES_A_ROW = 12


class AssignmentSampler:
    """Draws values for several variables at once."""

    def __init__(self, generator: ValueGenerator) -> None:
        self._generator = generator
        self._values = generator.values
        self._random = generator.random

    def rows(self, types: Mapping[str, Type], count: int, *, known: Iterable[TypedValue] = ()) -> Iterator[Assignment]:
        """Yield up to `count` distinct assignments, which may repeat the `known` values and the parts of those."""
        program = self._values.program
        for type in types.values():
            if program.contains(type, *ARROWS) or program.default(type) is None:
                return  # no value of it can be made
        seen: set[tuple[Any, ...]] = set()
        for row in islice(self._rows(list(types.values()), count, list(known)), count):
            if row not in seen:
                seen.add(row)
                yield dict(zip(types, row, strict=True))

    def neighbour(self, row: Assignment, types: Mapping[str, Type]) -> Assignment:
        """Return a nearby assignment: with one part drawn again, or one or all of its numbers moved a little."""
        rng = self._random
        step = rng.choice(_STEPS) * rng.choice((1, -1))
        if rng.random() < 0.2:
            # Moving all the numbers together keeps a premise such as `x == y + 1` true.
            moved = dict(row)
            for name, type in types.items():
                if is_number(type):
                    moved[name] = number_of_type(row[name] + step, type)
            return moved

        def mutated(value: Any, type: Type) -> Any:
            """Descend to a random part, and change only that."""
            parts = self._values.parts(value, type)
            if parts and rng.random() < 0.8:
                position = rng.randrange(len(parts))
                changed = [part for part, _ in parts]
                changed[position] = mutated(*parts[position])
                return self._values.with_parts(value, type, changed)
            if is_number(type) and rng.random() < 0.6:
                return number_of_type(value + step, type)
            return self._draw(type, [(value, type)], extreme=False)

        name = rng.choice(list(types))
        return row | {name: mutated(row[name], types[name])}

    def _rows(self, types: list[Type], count: int, known: list[TypedValue]) -> Iterator[tuple[Any, ...]]:
        """Yield rows in the order in which they are worth trying. They may repeat, and be more than `count`."""
        known_parts: list[TypedValue] = []
        for value, type in known:
            known_parts += islice(self._values.descendants(value, type), _PARTS_OF_A_KNOWN_VALUE)

        # Up to a third are combinations of known and smallest values, as in small-scope testing.
        domains = []
        for type in types:
            same_type = unique(part for part, part_type in known_parts if part_type == type)
            domains.append(unique(same_type[:_KNOWN_VALUES_FIRST] + self._values.smallest(type)))
        yield from islice(diagonal_product(domains), count // 3)
        yield from self._long_rows(types)
        if not types:
            return

        # The rest are random. Extreme numbers come later, so that a failure is first met on a readable value.
        for turn in range(count):
            self._generator.forget()
            for value, type in self._random.sample(known_parts, min(len(known_parts), _KNOWN_VALUES_A_ROW)):
                self._generator.remember(value, type)
            extreme = turn > count // 5 and turn % 2 == 0
            row: list[TypedValue] = []
            for type in types:
                row.append((self._draw(type, row + known, extreme=extreme), type))
            yield tuple(value for value, _ in row)

    def _long_rows(self, types: list[Type]) -> Iterator[tuple[Any, ...]]:
        """Yield rows whose strings and lists are as long as the program's largest numbers say, or just longer."""
        values = self._values

        def stretched(value: Any, type: Type, length: int) -> Any:
            if type.name == "seq" and (type == STRING or length <= LONGEST_LIST):
                smallest_element = values.smallest(type.args[0])[:1]
                return values.assemble(smallest_element * length, type)
            if isinstance(value, Data) and not values.program.is_recursive(type):
                fields = [stretched(*field, length) for field in values.parts(value, type)]
                return values.with_parts(value, type, fields)
            return value

        # Lengths of up to 3 are among the smallest values already.
        lengths = [length for length in values.thresholds if 3 < length <= LONGEST_TEXT]
        for length in reversed(lengths[-_LONG_ROWS:]):
            yield tuple(stretched(self._random.choice(values.smallest(type)), type, length) for type in types)

    def _draw(self, type: Type, others: list[TypedValue], *, extreme: bool) -> Any:
        """Draw a value that is next to one of the others, or one of them, or typical, or an edge case."""
        rng = self._random
        style = rng.random()
        comparable = [value for value, other_type in others if other_type.widened() == type.widened()]
        if style < 0.2 and comparable and is_number(type):
            # The extreme gap is one that a float cannot see.
            sliver = Fraction(1, 10**20) if extreme else Fraction(1, 100)
            gap = rng.choice((0, 0, 1, 1, sliver))
            return number_of_type(rng.choice(comparable) + gap * rng.choice((1, -1)), type)
        if style < 0.3:
            same_type = [value for value, other_type in others if other_type == type]
            return rng.choice(same_type or self._values.smallest(type))
        if style < (0.4 if extreme else 0.65):
            return self._generator.value(type)
        return self._generator.value(type, EdgeCases(self._generator, type, extreme=extreme))
