"""Values as callers, models and externs see them, and their JSON form.

A `seq` is a list, a `set` a frozenset, a `multiset` a Counter, a `map` a dict, a `real` a Fraction and a datatype a
`Data`. Each is a fresh copy, so changing one changes nothing inside an agent. All can be hashed, because they nest.
"""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from severa.errors import UsageError


class Seq(list[Any]):
    """A `seq` of anything but characters, which is a str."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


class Multiset(Counter[Any]):
    """A `multiset`, as the count of each member."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class Map(dict[Any, Any]):
    """A `map` whose keys are strings."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class PairMap(Map):
    """A `map` whose keys are not strings. In JSON it is an array of pairs, even when it is empty."""


@dataclass(frozen=True)
class Form:
    """How one constructor is written in JSON."""

    kind: str
    """Its name in JSON."""
    fields: tuple[str, ...]
    """Its fields' names in JSON."""
    position: int
    """Among its type's constructors, which is the order in which they sort."""
    tagged: bool
    """Whether its type has other constructors."""
    nullable: bool
    """Whether its type is one of `None` and `Some(value)`."""


class Data:
    """A value of a datatype. Its fields are attributes, and `kind` is its constructor unless a field has that name."""

    __slots__ = ("_form", "constructor", "fields")

    def __init__(self, constructor: str, fields: Mapping[str, Any], form: Form) -> None:
        self.constructor = constructor
        self.fields = Map(fields)
        self._form = form

    def __getattr__(self, name: str) -> Any:
        # A slot that is not set yet, as while a copy is made, must not be looked for in `fields`.
        if name not in self.__slots__ and (name in self.fields or name == "kind"):
            return self.fields.get(name, self.constructor)
        raise AttributeError(f"this value has no field `{name}`")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Data) and (self.constructor, self.fields) == (other.constructor, other.fields)

    def __hash__(self) -> int:
        return hash((self.constructor, self.fields))

    def __repr__(self) -> str:
        fields = ", ".join([f"{name}={value!r}" for name, value in self.fields.items()])
        return f"{self.constructor}({fields})" if fields else self.constructor


def to_json(value: Any, *, rounded: bool = False, sparse: bool = False) -> Any:
    """The JSON form of a value that an agent returned. With `rounded`, a real is the nearest float, if it has one.

    With `sparse`, a datatype's fields that are `None` are left out.

    >>> to_json([Fraction(1, 4), Fraction(1, 3), frozenset({2, 1})])
    [0.25, '1/3', [1, 2]]
    """
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Fraction():
            return _real(value, rounded)
        case Data():
            parts = [to_json(part, rounded=rounded, sparse=sparse) for part in value.fields.values()]
            return _datatype(value._form, parts, sparse)
        case Counter():
            items = sorted(value.elements(), key=_order)
        case Mapping() if not isinstance(value, PairMap) and all(isinstance(key, str) for key in value):
            # A `map` has no order, so its keys are sorted. A plain dict keeps its own.
            keys = sorted(value) if isinstance(value, Map) else value
            return {key: to_json(value[key], rounded=rounded, sparse=sparse) for key in keys}
        case Mapping():
            items = sorted(value.items(), key=_order)
        case set() | frozenset():
            items = sorted(value, key=_order)
        case list() | tuple():
            items = list(value)
        case _:
            raise UsageError(f"a Python {type(value).__name__} is not a value that an agent can take or return")
    return [to_json(item, rounded=rounded, sparse=sparse) for item in items]


def dumps(form: Any, *, plain: bool = False) -> str:
    """`json.dumps` on one line, for integers of any length too. With `plain`, the text is all ASCII."""
    match form:
        case int() if not isinstance(form, bool):
            return digits(form)
        case dict():
            entries = [f"{dumps(key, plain=plain)}: {dumps(item, plain=plain)}" for key, item in form.items()]
            return "{" + ", ".join(entries) + "}"
        case list() | tuple():
            return "[" + ", ".join([dumps(item, plain=plain) for item in form]) + "]"
    return json.dumps(form, ensure_ascii=plain)


def digits(number: int) -> str:
    """An integer in decimal, however long."""
    return str(Decimal(number))  # `str` refuses an integer of over 4,300 digits


def nearest_float(number: Fraction) -> float:
    """The float nearest to a number, or an infinity if it is too large for one."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _real(number: Fraction, rounded: bool) -> float | int | str:
    """A real in JSON: a float if that reads back as the same number, and otherwise an integer or `"n/d"`."""
    near = nearest_float(number)
    if math.isfinite(near) and (rounded or Fraction(repr(near)) == number):
        return near
    if number.denominator == 1:
        return number.numerator
    return f"{digits(number.numerator)}/{digits(number.denominator)}"


def _datatype(form: Form, fields: list[Any], sparse: bool) -> Any:
    """A datatype's value in JSON: null or the bare value for an option, a name if it has no fields, or an object."""
    if form.nullable:
        return fields[0] if fields else None
    if not fields:
        return form.kind
    named = {name: part for name, part in zip(form.fields, fields, strict=True) if part is not None or not sparse}
    return {"kind": form.kind, **named} if form.tagged else named


def _order(value: Any) -> Any:
    """A key that sorts the values of any one type."""
    match value:
        case Data():
            return value._form.position, [_order(part) for part in value.fields.values()]
        case Counter():
            return sorted([_order(member) for member in value.elements()])
        case Mapping():
            return sorted([_order(pair) for pair in value.items()])
        case set() | frozenset():
            return sorted([_order(member) for member in value])
        case list() | tuple():
            return [_order(item) for item in value]
    return value
