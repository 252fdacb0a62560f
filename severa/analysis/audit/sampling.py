"""Rows of test values: the plainest first, then a mix of random and awkward ones, which extreme ones join later."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import islice, product
from typing import Any

from severa.analysis.audit.values import Row, Values
from severa.analysis.generate import Generator
from severa.lang.types import ARROWS, BOOL, CHAR, COLLECTIONS, INT, NAT, REAL, STRING, TUPLE, Type
from severa.runtime.public import Data

HUGE = 2**53
_PLAIN_NUMBERS = (0, 1, -1, 2, Fraction(1, 2), 3)
_AWKWARD_NUMBERS = [*map(Fraction, ("0.1", "0.3", "1/3", "2.5", "0.005", "1e-6", "10", "100", "256", "1000", "1e6"))]
# All are within the range of a float. No integer is of a size at which a list that long would just fit in memory.
_EXTREME_NUMBERS = [
    *map(Fraction, (HUGE + 1, 2**64, 10**30, 10**300)),
    *(Fraction(1, 10**digits) for digits in (12, 30, 300)),
    *(1 + Fraction(side, 10**20) for side in (1, -1)),
]
_CHARACTERS = "aA0 \n\t\"'\\/<>&%_.,-\0\u00df\u00e9\u0130\u00b2\u0663\u00a0\u0301\ufb01\U0001f600"
_TEXTS = ("  ", " a ", "a b", "a  b", "aa", "aA", "a\r\nb", "-1", "007", "1.5", "a,b", "../a", "a@b.c", "<a>", "{}")
_DEEPEST = 3
_LONG = (12, 25, 70, 300)
_LONGEST_TEXT = 10_001
_LONGEST_LIST = 110


class Sampler:
    def __init__(self, values: Values, seed: int) -> None:
        self.values, self._generator = values, Generator(values.program, seed)
        self.random = self._generator.random
        self._numbers: list[Fraction] = [Fraction(0)]
        self._texts: list[str] = [""]
        self._plain: dict[tuple[Type, int], list[Any]] = {}
        self.learn(values.constants)

    def learn(self, constants: Iterable[int | Fraction | str]) -> None:
        """Favour these, and their neighbours."""
        for constant in dict.fromkeys(constants):
            if isinstance(constant, str):
                self._texts.append(constant[:200])
            else:
                self._numbers.append(Fraction(constant))

    def rows(self, types: Mapping[str, Type], count: int, *, beside: Iterable[tuple[Any, Type]] = ()) -> Iterator[Row]:
        """Up to `count` distinct rows, which may repeat the values `beside` them and the parts of those."""
        program, seen = self.values.program, set[tuple[Any, ...]]()
        if any(program.contains(type, *ARROWS) or program.default(type) is None for type in types.values()):
            return
        for row in islice(self._rows(types, count, list(beside)), count):
            if row not in seen:
                seen.add(row)
                yield dict(zip(types, row, strict=True))

    def varied(self, row: Row, types: Mapping[str, Type]) -> Row:
        """A row near this one: with one part drawn again, or one or all of its numbers moved a little."""
        step = self.random.choice((1, 2, 7, Fraction(1, 10), Fraction(1, 1000))) * self.random.choice((1, -1))
        if self.random.random() < 0.2:
            return row | {name: _as(of, row[name] + step) for name, of in types.items() if of in (INT, NAT, REAL)}

        def vary(value: Any, type: Type) -> Any:
            parts = self.values.parts(value, type)
            if parts and self.random.random() < 0.8:
                i, held = self.random.randrange(len(parts)), [part for part, _ in parts]
                held[i] = vary(*parts[i])
                return self.values.assembled(held, type, value.constructor if isinstance(value, Data) else "")
            if type in (INT, NAT, REAL) and self.random.random() < 0.6:
                return _as(type, value + step)
            return self._draw(type, [(value, type)], extreme=False)

        name = self.random.choice(list(types))
        return row | {name: vary(row[name], types[name])}

    def _rows(self, types: Mapping[str, Type], count: int, beside: list[tuple[Any, Type]]) -> Iterator[tuple[Any, ...]]:
        known = [inner for part in beside for inner in islice(self.values.inside(*part), 30)]
        alike = [[*dict.fromkeys(value for value, of in known if of == type)][:4] for type in types.values()]
        first = [[*dict.fromkeys(own + self.plain(type))] for own, type in zip(alike, types.values(), strict=True)]
        yield from islice(_diagonally(first), count // 3)
        yield from self._lengthy(types)
        for turn in range(count if types else 0):
            self._generator.forget()
            for value, type in self.random.sample(known, min(len(known), 12)):
                self._generator.remember(value, type)
            row: list[tuple[Any, Type]] = []
            for type in types.values():
                row.append((self._draw(type, row + beside, extreme=turn > count // 5 and turn % 2 == 0), type))
            yield tuple(value for value, _ in row)

    def _lengthy(self, types: Mapping[str, Type]) -> Iterator[tuple[Any, ...]]:
        """Rows whose texts and lists are as long as the program's numbers say, or just longer."""

        def stretched(value: Any, type: Type, length: int) -> Any:
            if type.name == "seq" and (type == STRING or length <= _LONGEST_LIST):
                return self.values.assembled(self.plain(type.args[0])[:1] * length, type)
            if isinstance(value, Data) and not self.values.program.is_recursive(type):
                parts = [stretched(*part, length) for part in self.values.parts(value, type)]
                return self.values.assembled(parts, type, value.constructor)
            return value

        for length in [n for n in self.values.thresholds if 3 < n <= _LONGEST_TEXT][:-9:-1]:
            yield tuple(stretched(self.random.choice(self.plain(type)), type, length) for type in types.values())

    def plain(self, type: Type, depth: int = 0) -> list[Any]:
        """A few of the smallest values of a type."""
        if (type, depth) not in self._plain:
            self._plain[type, depth] = list(dict.fromkeys(self._plainest(type, depth)))
        return self._plain[type, depth]

    def _plainest(self, type: Type, depth: int) -> Iterator[Any]:
        if type in (INT, NAT, REAL):
            yield from (_as(type, Fraction(number)) for number in _PLAIN_NUMBERS)
        elif type in (BOOL, CHAR, STRING):
            yield from {BOOL: (False, True), CHAR: "ab ", STRING: ("", "a", "b", " ", "ab", "aa")}[type]
        elif type.name in COLLECTIONS:
            stocks = [self.plain(arg, depth + 1) for arg in type.args] if depth < _DEEPEST else [[]]
            for picks in ((), (0,), (1,), (0, 1), (1, 0), (0, 0), (2,), (0, 1, 2)) if all(stocks) else ((),):
                yield self.values.assembled([stock[i % len(stock)] for i in picks for stock in stocks], type)
        else:
            shapes = [
                [self.values.assembled([*parts], type, name) for parts in islice(_diagonally(stocks), 6)]
                for name, types in self._shapes(type).items()
                if not types or depth < 2 * _DEEPEST or not self.values.program.is_recursive(type)
                if all(stocks := [self.plain(part, depth + 1) for part in types])
            ]
            yield from (shape[i] for i in range(6) for shape in shapes if i < len(shape))

    def _shapes(self, type: Type) -> dict[str, list[Type]]:
        if type.name == TUPLE:
            return {"": list(type.args)}
        return {name: list(variant.fields.values()) for name, variant in self.values.variants(type).items()}

    def _draw(self, type: Type, others: list[tuple[Any, Type]], *, extreme: bool) -> Any:
        style, alike = self.random.random(), [value for value, of in others if of.widened() == type.widened()]
        if alike and style < 0.2 and type in (INT, NAT, REAL):
            gap = self.random.choice((0, 0, 1, 1, Fraction(1, 10**20) if extreme else Fraction(1, 100)))
            return _as(type, self.random.choice(alike) + gap * self.random.choice((1, -1)))
        if style < 0.3:
            return self.random.choice([value for value, of in others if of == type] or self.plain(type))
        if style < (0.4 if extreme else 0.65):
            return self._generator.value(type)
        return self._awkward(type, 0, extreme=extreme)

    def _awkward(self, type: Type, depth: int, *, extreme: bool) -> Any:
        rng = self.random
        if type in (INT, NAT, REAL):
            number = rng.choice(self._numbers) + rng.choice((-1, 0, 0, 0, 1, Fraction(rng.choice((-1, 1)), 1000)))
            if rng.random() < 0.5:
                number = rng.choice(_EXTREME_NUMBERS if extreme else _AWKWARD_NUMBERS) * rng.choice((1, 1, -1))
            return _as(type, number)
        if type == CHAR:
            return rng.choice(_CHARACTERS)
        length = rng.randint(0, 5) if depth or rng.random() < 0.75 else self._length(type)
        if type == STRING:
            pieces = [rng.choice(rng.choice((self._texts, _TEXTS, _CHARACTERS))) for _ in range(rng.randint(1, 3))]
            return "".join(pieces) if length < 4 else ("".join(pieces) * length)[:length]
        if depth >= _DEEPEST or type == BOOL:
            return rng.choice(self.plain(type))
        if type.name in COLLECTIONS:
            name, types = "", list(type.args) * length
        else:
            name, types = rng.choice(list(self._shapes(type).items()))
        return self.values.assembled([self._awkward(part, depth + 1, extreme=extreme) for part in types], type, name)

    def _length(self, type: Type) -> int:
        most = _LONGEST_TEXT if type == STRING else _LONGEST_LIST
        return self.random.choice([n for n in (*_LONG, *(int(n) + 1 for n in self._numbers)) if 0 <= n <= most])


def _as(type: Type, number: Fraction) -> Any:
    return Fraction(number) if type == REAL else abs(int(number)) if type == NAT else int(number)


def _diagonally(stocks: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
    """Every combination: first those of the first value of each stock, then of the first two, and so on."""
    for width in range(1, max(map(len, stocks), default=1) + 1):
        for picks in product(*(range(min(width, len(stock))) for stock in stocks)):
            if max(picks, default=0) == width - 1:
                yield tuple(stock[i] for stock, i in zip(stocks, picks, strict=True))
