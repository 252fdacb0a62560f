"""Makes a failing case small enough to read."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import partial
from itertools import count, takewhile
from time import process_time
from typing import Any

from severa.analysis.counterexamples.cases import Case, Slot
from severa.analysis.counterexamples.runs import Failure, Runner
from severa.lang.types import CHAR, STRING, TUPLE, Type
from severa.runtime.boundary import Boundary
from severa.runtime.public import Data, dumps, to_json

_RUNS = 1_500
_SCALES = (2, *(10**places for places in range(1, 13)))


def shrink(runner: Runner, failure: Failure, deadline: float) -> Failure:
    """A case that breaks the same clause, and that no one step makes simpler."""
    runs = count()

    def smaller(cases: Iterator[Case]) -> Failure | None:
        for case in takewhile(lambda _: next(runs) < _RUNS and process_time() < deadline, cases):
            found = runner.run(failure.entry, case)
            if found and found.case != failure.case and _same_fault(found, failure):
                return found
        return None

    before = None
    while failure is not before:
        before = failure
        for step in [partial(_together, runner.boundary), *(partial(_alone, runner, slot) for slot in before.case)]:
            while found := smaller(step(failure.case)):
                failure = found
    return failure


def _same_fault(found: Failure, failure: Failure) -> bool:
    same = (found.breach.span, found.visible) == (failure.breach.span, failure.visible)
    return same and found.stand_ins <= failure.stand_ins


def _alone(runner: Runner, slot: Slot, case: Case) -> Iterator[Case]:
    if slot in case:
        for value in _simpler(runner, case[slot], slot.type):
            yield {**case, slot: value}


def _together(boundary: Boundary, case: Case) -> Iterator[Case]:
    """Drop one position from all the lists of one length, which a `requires` may tie to each other."""
    lengths = Counter(len(value) for slot, value in case.items() if slot.type.name == "seq")
    for length in (length for length, times in lengths.items() if times > 1):
        tied = [slot for slot, value in case.items() if slot.type.name == "seq" and len(value) == length]
        for i in range(length):
            yield {
                **case,
                **{slot: _public(boundary, case[slot][:i] + case[slot][i + 1 :], slot.type) for slot in tied},
            }


def _simpler(runner: Runner, value: Any, type: Type) -> Iterator[Any]:
    """Values that are simpler than this public one, the boldest step first."""
    if value != (default := runner.default(type)):
        yield default
        yield from (_public(runner.boundary, form, type) for form in _forms(runner, value, type))


def _public(boundary: Boundary, form: Any, type: Type) -> Any:
    return boundary.encode(boundary.decode(form, type), type)


def _forms(runner: Runner, value: Any, type: Type) -> Iterator[Any]:
    if type.name in ("int", "nat", "real"):
        yield from _numbers(value)
    elif type == CHAR:
        yield from "a" * (value != "a")
    elif type == STRING:
        yield from _shorter(value)
        yield from (value[:i] + "a" + value[i + 1 :] for i, c in enumerate(value) if c != "a")
    elif type.name == TUPLE:
        yield from _one_changed(runner, list(value), list(type.args))
    elif isinstance(value, Data):
        variant = runner.boundary.variants(type)[value.constructor]
        types, parts = list(variant.fields.values()), list(value.fields.values())
        yield from (part for part, of in zip(parts, types, strict=True) if of == type)
        for changed in _one_changed(runner, parts, types):
            yield Data(value.constructor, dict(zip(value.fields, changed, strict=True)), variant.form)
    elif type.name != "bool":
        items = _items(value)
        yield from _shorter(items)
        member = Type(TUPLE, type.args) if type.name == "map" else type.args[0]
        for changed in _one_changed(runner, items, [member] * len(items)):
            yield dict(changed) if type.name == "map" else changed


def _items(collection: Any) -> list[Any]:
    """In an order that does not depend on hashing."""
    if isinstance(collection, list):
        return collection
    is_bag = isinstance(collection, Counter)
    items = collection.elements() if is_bag else collection.items() if isinstance(collection, Mapping) else collection
    return sorted(items, key=lambda item: dumps(to_json(item)))


def _one_changed(runner: Runner, parts: list[Any], types: list[Type]) -> Iterator[list[Any]]:
    for i, (part, type) in enumerate(zip(parts, types, strict=True)):
        yield from ([*parts[:i], new, *parts[i + 1 :]] for new in _simpler(runner, part, type))


def _shorter(items: Any) -> Iterator[Any]:
    width = len(items) // 2
    while width:
        yield from (items[:i] + items[i + width :] for i in range(0, len(items), width))
        width //= 2


def _numbers(number: int | Fraction) -> Iterator[int | Fraction]:
    whole = int(number)
    if number < 0:
        yield -number
    if number != whole:
        yield from (whole, whole + (1 if number > 0 else -1))
        for scale in takewhile(lambda scale: scale % number.denominator, _SCALES):
            yield from (Fraction(math.floor(number * scale), scale), Fraction(math.ceil(number * scale), scale))
    step = whole
    while step:
        yield number - step
        step = int(Fraction(step, 2))
