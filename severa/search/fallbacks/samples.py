"""Makes the kinds of mistakes that a model makes, and measures how much of a sample a repair keeps."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from severa.analysis.generate import Generator
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import INT, NAT, REAL, STRING, TUPLE, Type
from severa.lang.walk import walk
from severa.runtime.public import Data, Map, Seq
from severa.search.fallbacks.terms import number

_LONGEST_TEXT = 2100


class Sampler:
    def __init__(self, program: Program, seed: int) -> None:
        self.program, self.generator = program, Generator(program, seed)
        self.random = self.generator.random
        literals = (
            n for r in program.routines.values() for n in walk(r) if isinstance(n, t.Literal) and n.kind == "int"
        )
        self.lengths = sorted({12, *(int(n.value) + 3 for n in literals if int(n.value) < _LONGEST_TEXT)})

    def sample(self, type: Type, known: Sequence[tuple[Any, Type]]) -> Any:
        """A value that is made of the known ones, or is a little off one of them, or is arbitrary."""
        self.generator.forget()
        for value, of in known:
            self._remember(value, of)
        return self.varied(self.generator.value(type), type)

    def _remember(self, value: Any, type: Type) -> None:
        self.generator.remember(value, type.widened())
        self.generator.remember(value, type)
        if isinstance(value, Data):
            for field in self.program.constructors(type)[value.constructor].fields:
                self._remember(value.fields[field.name], field.type)
        elif isinstance(value, list):
            for item in value[:3]:
                self._remember(item, type.args[0])

    def varied(self, value: Any, type: Type) -> Any:
        chance = self.random.random()
        if isinstance(value, Data):
            fields, other = self.program.constructors(type)[value.constructor].fields, copy.copy(value)
            other.fields = Map({field.name: self.varied(value.fields[field.name], field.type) for field in fields})
            return other
        if type.name == TUPLE:
            return tuple(map(self.varied, value, type.args))
        if chance < 0.55:
            return value
        if type == STRING:
            size = self.random.choice(self.lengths)
            return value.swapcase() if chance < 0.7 else ((value + " and so on ") * size)[:size]
        if type in (INT, NAT, REAL):
            return value + 1 if chance < 0.75 else 3 * value + self.random.choice((0, 10))
        if type.name == "seq":
            more = [self.generator.value(type.args[0]) for _ in range(self.random.choice((0, 1, 6)))]
            items = [self.varied(item, type.args[0]) if chance > 0.85 else item for item in [*value, *more]]
            return Seq(self.random.sample(items, len(items)))
        if type.name == "map":
            return Map({key: self.varied(item, type.args[1]) for key, item in value.items()})
        if type.name == "set":
            return value | {self.generator.value(type.args[0]) for _ in range(8)}
        return value


def closeness(sample: Any, result: Any) -> float:
    """1 for the same value, and 0 for one that has nothing of the sample."""
    if sample == result:
        return 1.0
    match sample:
        case bool():
            return 0.0
        case int() | Fraction():
            scale = 1 + abs(Fraction(sample))
            return float(scale / (scale + abs(Fraction(sample - result))))
        case str():
            kept = (
                _overlap(sample.casefold(), result.casefold())
                + min(len(sample), len(result)) / max(len(sample), len(result)) / 10
            )
            return 0.9 * math.sqrt(kept)
        case Data():
            same = sample.constructor == result.constructor
            return 0.2 + 0.8 * closeness(sample.fields, result.fields) if same else 0.0
        case Counter() | frozenset():
            return _overlap(sample, result)
        case dict():
            shared = sum(closeness(sample[key], result[key]) for key in sample if key in result)
            return 2 * shared / (len(sample) + len(result))
    in_place = 2 * sum(map(closeness, sample, result)) / (len(sample) + len(result))
    return max(in_place, 0.8 * _overlap(sample, result) + 0.2 * in_place)


def _overlap(a: Any, b: Any) -> float:
    left, right = Counter(a), Counter(b)
    return 2 * (left & right).total() / (left.total() + right.total())


def written(program: Program, value: Any, type: Type) -> t.Expr:
    """A public value as an expression."""
    if isinstance(value, Data):
        fields = program.constructors(type)[value.constructor].fields
        return program.construct(
            type, value.constructor, tuple(written(program, value.fields[f.name], f.type) for f in fields)
        )
    if isinstance(value, bool | str):
        return t.Literal("string" if type == STRING else type.name, value, type=type)
    if isinstance(value, int | Fraction):
        return number(value, type)
    if type.name == "map":
        pairs = [pair for entry in value.items() for pair in zip(entry, type.args, strict=True)]
    else:
        items = value.elements() if isinstance(value, Counter) else value
        pairs = [(item, type.args[at if type.name == TUPLE else 0]) for at, item in enumerate(items)]
    return t.Display(type.name, tuple(written(program, *pair) for pair in pairs), type=type)
