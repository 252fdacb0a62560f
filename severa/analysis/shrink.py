"""Shrinks a failing test case: greedily replaces its values by simpler ones for as long as it still fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from typing import Any, Generic, TypeVar

from severa.analysis.terms import is_number, unique
from severa.analysis.values import PublicValues
from severa.lang.types import BOOL, CHAR, COLLECTIONS, INT, REAL, Type
from severa.runtime.public import Data

Key = TypeVar("Key", bound=Hashable)

_PLAINEST_CHARACTERS = "ab0A "
_MOST_DECIMALS = 12
_MOST_HALVINGS = 64

# The weights of `complexity`, whose unit is one bit of a number.
_COST_OF_A_PART = 4
_COST_OF_A_DECIMAL = 4
_COST_OF_A_MINUS = 0.5
_COST_OF_A_LATER_CHOICE = 1 / 8
"""For each place down the list of constructors, or of the plainest characters. It only breaks ties."""


class Shrinker(Generic[Key]):
    """Shrinks cases, which map keys to public values. `type_of` gives the type of the value under a key."""

    def __init__(self, values: PublicValues, type_of: Callable[[Key], Type]) -> None:
        self._values = values
        self._type_of = type_of

    def shrink(
        self,
        case: Mapping[Key, Any],
        retry: Callable[[dict[Key, Any]], Mapping[Key, Any] | None],
        has_time: Callable[[], bool],
    ) -> dict[Key, Any]:
        """Return a failing case that no one step makes simpler, or the simplest so far once the time is up.

        `retry` runs a case. It returns None if that passes, and otherwise the case as the run used it, whose keys may
        be others.
        """
        best = dict(case)
        tried: set[frozenset[tuple[Key, Any]]] = set()

        def first_failure(candidates: Iterator[dict[Key, Any]]) -> Mapping[Key, Any] | None:
            for candidate in candidates:
                if not has_time():
                    return None
                identity = frozenset(candidate.items())
                if identity in tried:
                    continue
                tried.add(identity)
                failing = retry(candidate)
                if failing is not None:
                    return failing
            return None

        # Repeat each step for as long as it helps, and all of them until none does: one may open the way for another.
        has_shrunk = True
        while has_shrunk:
            has_shrunk = False
            steps: list[Callable[[dict[Key, Any]], Iterator[dict[Key, Any]]]] = [self._without_a_position]
            steps += [partial(self._with_simpler_value, key) for key in best]
            for step in steps:
                while (smaller := first_failure(step(best))) is not None:
                    best = dict(smaller)
                    has_shrunk = True
        return best

    def _without_a_position(self, case: dict[Key, Any]) -> Iterator[dict[Key, Any]]:
        """Drop one position from all the sequences of one length, which a `requires` may tie to each other."""
        lengths = {key: len(value) for key, value in case.items() if self._type_of(key).name == "seq"}
        for length in unique(lengths.values()):
            tied = [key for key in lengths if lengths[key] == length]
            if len(tied) == 1:
                continue
            for i in range(length):
                shorter = dict(case)
                for key in tied:
                    items = [*case[key][:i], *case[key][i + 1 :]]
                    shorter[key] = self._values.assemble(items, self._type_of(key))
                yield shorter

    def _with_simpler_value(self, key: Key, case: dict[Key, Any]) -> Iterator[dict[Key, Any]]:
        """Simplify one value: first together with those that are equal to it, as the failure may need that."""
        if key not in case:  # an earlier step made the run take another path
            return
        type = self._type_of(key)
        twins = [other for other in case if self._type_of(other) == type and case[other] == case[key]]
        for value in _simpler_values(self._values, case[key], type):
            yield case | dict.fromkeys(twins, value)
            yield case | {key: value}


def complexity(values: PublicValues, value: Any, type: Type) -> float:
    """Measure how hard a value is to read. Each step of shrinking lowers this, so shrinking ends."""
    if type == BOOL or is_number(type):
        return _number_complexity(Fraction(value))
    if type == CHAR:
        if value in _PLAINEST_CHARACTERS:
            return _PLAINEST_CHARACTERS.index(value) * _COST_OF_A_LATER_CHOICE
        return 1 + ord(value) / 1e7  # more than any of the plainest, and otherwise by code point
    of_parts = sum(_COST_OF_A_PART + complexity(values, *part) for part in values.parts(value, type))
    if isinstance(value, Data):
        constructor = values.variants(type)[value.constructor]
        return constructor.form.position * _COST_OF_A_LATER_CHOICE + of_parts
    return of_parts


def _number_complexity(number: Fraction) -> float:
    """Count a number's bits, and charge for its decimals, so that a short decimal beats a ratio such as 1000/81."""
    decimals = 0
    while decimals <= _MOST_DECIMALS and 10**decimals % number.denominator:
        decimals += 1
    bits = math.log2(1 + abs(number.numerator)) + math.log2(number.denominator)
    return bits + _COST_OF_A_DECIMAL * decimals + (_COST_OF_A_MINUS if number < 0 else 0)


def _simpler_values(values: PublicValues, value: Any, type: Type) -> Iterator[Any]:
    """Yield values of less complexity than this one, the boldest step first."""
    limit = complexity(values, value, type)
    for other in _replacements(values, value, type):
        if complexity(values, other, type) < limit:
            yield other

    # A simpler part makes a simpler whole. Equal parts change together first, as the failure may need them equal.
    parts = values.parts(value, type)
    for i, part in enumerate(parts):
        for simpler in _simpler_values(values, *part):
            twins = {j for j, other in enumerate(parts) if other == part}
            for positions in [twins, {i}] if len(twins) > 1 else [twins]:
                changed = [simpler if j in positions else old for j, (old, _) in enumerate(parts)]
                yield values.with_parts(value, type, changed)


def _replacements(values: PublicValues, value: Any, type: Type) -> Iterator[Any]:
    """Yield values that might stand for this one as a whole. Not all of them are simpler."""
    if type == BOOL:
        yield False
    elif type == CHAR:
        yield from _PLAINEST_CHARACTERS
    elif is_number(type):
        for number in _nearby_numbers(Fraction(value), values.thresholds):
            if type == REAL:
                yield number
            elif type == INT or number >= 0:
                yield int(number)
    elif type.name in COLLECTIONS:
        yield from _shorter_collections(values, value, type)
    else:
        # A datatype or a tuple: a constructor with no fields, the smallest value, or one of its own subtrees.
        for name, variant in values.variants(type).items():
            if not variant.fields:
                yield values.assemble([], type, name)
        yield from values.smallest(type)[:1]
        for part, part_type in values.parts(value, type):
            if part_type == type:
                yield part


def _shorter_collections(values: PublicValues, value: Any, type: Type) -> Iterator[Any]:
    """Cut a collection to each length that the program names, and then drop chunks from it."""
    parts = [part for part, _ in values.parts(value, type)]
    parts_an_entry = 2 if type.name == "map" else 1
    entries = len(parts) // parts_an_entry
    for length in [0, *values.thresholds]:
        if length < entries:
            yield values.assemble(parts[: length * parts_an_entry], type)
    # Delta debugging: drop each half, then each quarter, and so on down to single entries.
    chunk = entries // 2
    while chunk:
        width = chunk * parts_an_entry
        for start in range(0, len(parts), width):
            yield values.assemble(parts[:start] + parts[start + width :], type)
        chunk //= 2


def _nearby_numbers(number: Fraction, thresholds: list[int]) -> Iterator[Fraction]:
    """Yield numbers that might be simpler than this one, the boldest step first."""
    sign = 1 if number > 0 else -1
    whole = int(abs(number))
    for plain in (0, 1, -1, 2, -2, 3, math.floor(number), math.ceil(number), Fraction(1, 2), -number):
        yield Fraction(plain)
    for threshold in thresholds:
        if threshold < whole:
            yield Fraction(sign * threshold)

    # Powers of ten, from half the exponent to the whole of it, bring a huge or a tiny number in quickly.
    if number:
        exponent = round(math.log10(abs(number.numerator)) - math.log10(number.denominator))
        one_nearer = exponent - 1 if exponent > 0 else exponent + 1
        for power in (exponent // 2, exponent * 7 // 8, one_nearer, exponent):
            yield sign * Fraction(10) ** power

    # Round down and up: to halves, and then to ever more decimals.
    for scale in (2, *(10**decimals for decimals in range(1, _MOST_DECIMALS + 1))):
        if scale % number.denominator:
            yield Fraction(math.floor(number * scale), scale)
            yield Fraction(math.ceil(number * scale), scale)

    # Binary search: step towards zero by a half, a quarter and so on, which finds a threshold in few tries.
    for halvings in range(1, min(whole.bit_length(), _MOST_HALVINGS)):
        yield number - sign * (whole >> halvings)
