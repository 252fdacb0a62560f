"""Draws small values from a contract's own literals, so that ids agree and comparisons are met often."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from random import Random
from typing import Any

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import STRING, TUPLE, Type
from severa.lang.walk import walk
from severa.runtime.boundary import Boundary
from severa.runtime.forms import Variant
from severa.runtime.public import Data

_DEEPEST = 6
_LONGEST_LITERAL = 200
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "!in")
_USUAL_SHARE = 0.7
"""How often a text or a number is the one usual value of its type."""


class LiteralSampler:
    """`nodes` are the parts of the contract."""

    def __init__(self, boundary: Boundary, nodes: Sequence[t.Node], random: Random) -> None:
        self._boundary, self._random = boundary, random
        literals = list(dict.fromkeys(_values(nodes)))
        self.texts = [value for value in literals if isinstance(value, str)]
        self._numbers = [0, 2, *(value for value in literals if isinstance(value, int))]
        self._compared_with = defaultdict[str, list[str | int]](list)
        for node in nodes:
            if isinstance(node, t.Binary) and node.op in _COMPARISONS:
                parts = list(_with_constants(boundary.program, node))
                for field in (part for part in parts if isinstance(part, t.Field)):
                    self._compared_with[field.name] += _values(parts)

    def build(self, variant: Variant, extra: Sequence[str] = (), depth: int = 0) -> Data:
        """A value with this constructor. Its texts may also be among `extra`."""
        fields = {name: self._draw(name, type, extra, depth + 1) for name, type in variant.fields.items()}
        return Data(variant.name, fields, variant.form)

    def vary(self, value: Data, type: Type, extra: Sequence[str] = ()) -> Data:
        """The value with one part drawn again, and the same constructor."""
        variant = self._boundary.variants(type)[value.constructor]
        if not variant.fields:
            return value
        name = self._random.choice(list(variant.fields))
        changed = self._vary_part(name, value.fields[name], variant.fields[name], extra)
        return Data(variant.name, {**value.fields, name: changed}, variant.form)

    def _vary_part(self, field: str, value: Any, type: Type, extra: Sequence[str]) -> Any:
        if isinstance(value, Data) and value.fields and self._random.random() > 0.1:
            return self.vary(value, type, extra)
        if type.name == "seq" and isinstance(value, list) and value and self._random.random() > 0.3:
            return [self._vary_part(field, value[0], type.args[0], extra), *value[1:]]
        return self._draw(field, type, extra, 0)

    def _draw(self, field: str, type: Type, extra: Sequence[str], depth: int) -> Any:
        pick = self._random.choice
        if variants := list(self._boundary.variants(type).values()):
            simplest = min(variants, key=lambda variant: len(variant.fields))
            return self.build(pick(variants) if depth < _DEEPEST else simplest, extra, depth)
        if type == STRING:
            is_extra = bool(extra) and self._random.random() < 0.5
            return self._scalar(field, "a", extra if is_extra else ["b", *self.texts])
        if type.name in ("int", "nat", "real"):
            return self._scalar(field, 1, self._numbers)
        if type.name in ("bool", "char"):
            return pick((True, False)) if type.name == "bool" else "a"
        size = 1 if type.name == TUPLE else 0 if depth >= _DEEPEST else pick((0, 1, 1, 1, 2))
        rows = [[self._draw(field, part, extra, depth + 1) for part in type.args] for _ in range(size)]
        if type.name == TUPLE:
            return tuple(rows[0])
        return rows[:1] if type.name == "map" else [row[0] for row in rows]

    def _scalar(self, field: str, usual: str | int, others: Sequence[str | int]) -> str | int:
        compared = [value for value in self._compared_with[field] if type(value) is type(usual)]
        if compared and self._random.random() < 0.6:
            return self._random.choice(compared)
        return usual if self._random.random() < _USUAL_SHARE else self._random.choice(others)


def _with_constants(program: Program, e: t.Expr) -> Iterator[t.Node]:
    """The parts of an expression, and of the constants that it names."""
    for node in walk(e):
        yield node
        if isinstance(node, t.Call) and node.constant and (body := program.function(node.name).body):
            yield from walk(body)


def _values(nodes: Iterable[t.Node]) -> Iterator[str | int]:
    """The texts among the nodes, and the natural numbers at and beside each number."""
    for node in nodes:
        match node:
            case t.Literal("string", str(text)) if len(text) <= _LONGEST_LITERAL:
                yield text
            case t.Literal("int" | "real", number):
                whole = int(Fraction(number))
                yield from range(max(whole - 1, 0), whole + 2)
