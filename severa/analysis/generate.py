"""The seeded generator of test values, and the search for inputs that meet a method's `requires`.

`ValueGenerator` walks a type and builds a value of it. A `Distribution` decides the leaves and the sizes. The programs
that the fallback planner writes depend on the default distribution's draws, down to their order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from random import Random
from time import process_time
from typing import Any

from severa.analysis.terms import compare, conditions, is_number, types_of, unique
from severa.analysis.values import Assignment, PublicValues, TypedValue, number_of_type
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, COLLECTIONS, SCALARS, STRING, TUPLE, Type
from severa.lang.walk import variable
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import Data, Map, Seq
from severa.runtime.values import Undecided, Undefined

HUGE = 2**53
"""Past this a float cannot hold every integer."""
LONGEST_TEXT = 10_001
LONGEST_LIST = 110

_ALPHABET = "abc XZ019.,-\n\u00e9\U0001f600"
_LENGTHS = (0, 1, 1, 2, 2, 3, 3, 4, 6, 9)
_REMEMBERED_A_TYPE = 12
_REMEMBERED_MEMBERS = 4
_CHANCE_OF_A_REPEAT = 0.3
_CHANCE_OF_SORTING = 0.3
"""For a list of numbers. A `requires` often wants one sorted, which chance alone would seldom give."""
_LONGEST_LITERAL = 80
_LONGEST_EDGE_LITERAL = 200
_DEEPEST_TREE = 5
_LONGEST_PERTURBED_TEXT = 2100

# For `SmallScope`. A zero leaves the choice to the default distribution.
_MAGNITUDES = (1, 2, 4, 8, 0, 0)
_COMMON_SIZES = (1, 1, 2, 2, 3, 5, 0, 0, 0, 0)

_EDGE_NUMBERS = [*map(Fraction, ("0.1", "0.3", "1/3", "2.5", "0.005", "1e-6", "10", "100", "256", "1000", "1e6"))]
# All are within the range of a float. No integer is of a size at which a list that long would just fit in memory.
_EXTREME_NUMBERS = [
    *map(Fraction, (HUGE + 1, 2**64, 10**30, 10**300)),
    *(Fraction(1, 10**digits) for digits in (12, 30, 300)),
    *(1 + Fraction(side, 10**20) for side in (1, -1)),
]
_EDGE_CHARACTERS = "aA0 \n\t\"'\\/<>&%_.,-\0\u00df\u00e9\u0130\u00b2\u0663\u00a0\u0301\ufb01\U0001f600"
_EDGE_TEXTS = (
    *("  ", " a ", "a b", "a  b", "aa", "aA", "a\r\nb"),
    *("-1", "007", "1.5", "a,b", "../a", "a@b.c", "<a>", "{}"),
)
_LONG_LENGTHS = (12, 25, 70, 300)

_TRIES_AN_INPUT = 20
_SECONDS_AN_INPUT = 0.25
_SECONDS_A_SEARCH = 2.0
_SOLVER_SECONDS = 1.0
_SOLVED_INPUTS = 8


class ValueGenerator:
    """Draws public values of any type.

    It often repeats a value that it has just drawn or been told to `remember`. Contracts relate values to each other
    (`choice in options`), which independent draws would seldom satisfy.
    """

    def __init__(self, program: Program, seed: int = 0) -> None:
        self.values = PublicValues(program)
        self.random = Random(seed)
        self.numbers = [Fraction(0)]
        """The favoured numbers, from the lowest."""
        self.texts: list[str] = []
        """The favoured strings, cut short, since the default distribution joins several."""
        self.long_texts: list[str] = []
        """The same strings for `EdgeCases`, which must be able to hit a long one exactly."""
        self.favour(literal.value for literal in self.values.literals)
        self.distribution = Distribution(self)
        """The one that is used when `value` is given none."""
        self._recent: dict[Type, list[Any]] = {}

    def favour(self, constants: Iterable[int | Fraction | str]) -> None:
        """Draw these constants and their neighbours more often, like the program's own literals."""
        numbers = set(self.numbers)
        texts = set(self.long_texts)
        for constant in constants:
            if not isinstance(constant, str):
                numbers.add(Fraction(constant))
            elif constant:
                texts.add(constant[:_LONGEST_EDGE_LITERAL])
        # Sorted, so that the draws do not depend on hashing.
        self.numbers = sorted(numbers)
        self.long_texts = sorted(texts)
        self.texts = sorted({text[:_LONGEST_LITERAL] for text in texts})

    def remember(self, value: Any, type: Type) -> None:
        """Let later values repeat this public value and its members."""
        recent = self._recent.setdefault(type, [])
        recent.append(value)
        del recent[:-_REMEMBERED_A_TYPE]
        if type.name in COLLECTIONS and type != STRING:
            for member in sorted(value, key=repr)[:_REMEMBERED_MEMBERS]:
                self.remember(member, type.args[0])

    def forget(self) -> None:
        """Stop repeating the values so far."""
        self._recent.clear()

    def value(self, type: Type, distribution: Distribution | None = None) -> Any:
        """Draw a public value. Raises `Mismatch` for a function type or a type parameter."""
        return self.values.public(self._draw(type, distribution or self.distribution, 0), type)

    def _draw(self, type: Type, distribution: Distribution, depth: int) -> Any:
        """Draw a value in any form that the boundary accepts, such as a list for a set."""
        if not distribution.repeats:
            return self._draw_new(type, distribution, depth)
        if type in self._recent and self.random.random() < _CHANCE_OF_A_REPEAT:
            return self.random.choice(self._recent[type])
        form = self._draw_new(type, distribution, depth)
        if not type.args or type == STRING:
            self.remember(form, type)
        return form

    def _draw_new(self, type: Type, distribution: Distribution, depth: int) -> Any:
        if type == BOOL:
            return self.random.random() < 0.5
        if is_number(type):
            return number_of_type(distribution.number(), type)
        if type == CHAR:
            return distribution.character()
        # A size is drawn even for the types that have none: every later draw depends on it.
        size = distribution.size(type, depth)
        if type == STRING:
            return distribution.text(size)
        if type.name == "map":
            key_type, value_type = type.args
            entries = {}
            for _ in range(size):
                key = self.values.public(self._draw(key_type, distribution, depth + 1), key_type)
                entries[key] = self._draw(value_type, distribution, depth + 1)
            return entries
        if type.name in COLLECTIONS:
            items = [self._draw(type.args[0], distribution, depth + 1) for _ in range(size)]
            if is_number(type.args[0]) and self.random.random() < _CHANCE_OF_SORTING:
                items.sort()
            return items
        if type.name == TUPLE:
            return [self._draw(arg, distribution, depth) for arg in type.args]
        return self._draw_datatype(type, distribution, depth)

    def _draw_datatype(self, type: Type, distribution: Distribution, depth: int) -> Any:
        variants = self.values.variants(type)
        default = self.values.program.default(type)
        if not variants or not isinstance(default, t.Construct):
            raise Mismatch(f"values of type `{type}` cannot be generated")
        # The default's constructor is one that ends the recursion.
        variant = self.random.choice(list(variants.values())) if depth < _DEEPEST_TREE else variants[default.name]
        # Only a recursive datatype counts towards the depth, so a plain record's lists are as long as any.
        field_depth = depth + 1 if variant.nests else depth
        fields = []
        for field_type in variant.fields.values():
            form = self._draw(field_type, distribution, field_depth)
            fields.append(self.values.decode(form, field_type))
        return self.values.encode(variant.build(fields), type)

    # Values that are near others

    def value_near(self, type: Type, known: Sequence[TypedValue]) -> Any:
        """Draw what a model might answer: a value made of the known ones, or a little off them, or arbitrary."""
        self.forget()
        for value, value_type in known:
            self._remember_deeply(value, value_type)
        return self.perturbed(self.value(type), type)

    def _remember_deeply(self, value: Any, type: Type) -> None:
        self.remember(value, type.widened())
        self.remember(value, type)
        if isinstance(value, Data):
            for field in self.values.parts(value, type):
                self._remember_deeply(*field)
        elif isinstance(value, list):
            for item in value[:3]:
                self._remember_deeply(item, type.args[0])

    def perturbed(self, value: Any, type: Type) -> Any:
        """Return the value with, now and then, a model's kind of mistake: wrong case, too long, too large, shuffled."""
        rng = self.random
        # One draw decides both whether there is a mistake and, the higher it is, how bad.
        chance = rng.random()
        if isinstance(value, Data) or type.name == TUPLE:
            parts = [self.perturbed(*part) for part in self.values.parts(value, type)]
            return self.values.with_parts(value, type, parts)
        if chance < 0.55:
            return value
        if type == STRING:
            length = rng.choice(self._excessive_lengths)
            if chance < 0.7:
                return value.swapcase()
            return _repeated_to(value + " and so on ", length)
        if is_number(type):
            if chance < 0.75:
                return value + 1
            return 3 * value + rng.choice((0, 10))
        if type.name == "seq":
            extra = rng.choice((0, 1, 6))
            items = list(value) + [self.value(type.args[0]) for _ in range(extra)]
            if chance > 0.85:
                items = [self.perturbed(item, type.args[0]) for item in items]
            return Seq(rng.sample(items, len(items)))
        if type.name == "map":
            return Map({key: self.perturbed(item, type.args[1]) for key, item in value.items()})
        if type.name == "set":
            return value | {self.value(type.args[0]) for _ in range(8)}
        return value

    @cached_property
    def _excessive_lengths(self) -> list[int]:
        """Lengths a little over each integer that the program names, since any of those may be a limit."""
        limits = (int(literal.value) for literal in self.values.literals if literal.kind == "int")
        return sorted({12, *(limit + 3 for limit in limits if limit < _LONGEST_PERTURBED_TEXT)})


class Distribution:
    """How leaves and sizes are drawn. This default favours small values, and the program's own literals."""

    repeats = True
    """Whether recent values are sometimes drawn again."""

    def __init__(self, generator: ValueGenerator) -> None:
        self.generator = generator
        self.random = generator.random

    def number(self) -> Fraction:
        """Draw a number, which the generator then fits to its type."""
        rng = self.random
        style = rng.random()
        literal = rng.choice(self.generator.numbers)
        if style < 0.4:  # a small integer
            return Fraction(rng.randint(-2, 9))
        if style < 0.6:  # a literal, or off by one
            return literal + rng.choice((-1, 0, 0, 1))
        if style < 0.75:  # between zero and a literal
            return literal * Fraction(rng.randint(0, 100), 100)
        return Fraction(rng.randint(-300, 1000), rng.choice((1, 4, 10, 100, 1000)))

    def character(self) -> str:
        """Draw a character, half of the time from one of the favoured strings."""
        rng = self.random
        if self.generator.texts and rng.random() < 0.5:
            return rng.choice(rng.choice(self.generator.texts))
        return rng.choice(_ALPHABET)

    def size(self, type: Type, depth: int) -> int:
        """Draw the size of a collection that is inside `depth` others."""
        return self.random.choice(_LENGTHS) // (1 + depth)

    def text(self, size: int) -> str:
        """Draw a string. Here its length is drawn anew, since nested strings need not be shorter."""
        rng = self.random
        literals = self.generator.texts or ["a"]
        pieces = []
        for _ in range(max(_LENGTHS)):
            source = literals if rng.random() < 0.3 else _ALPHABET
            pieces.append(rng.choice(source))
        return "".join(pieces[: rng.choice(_LENGTHS)])


class SmallScope(Distribution):
    """The distribution of one test case, whose numbers share a small range and whose collections may share a size.

    A condition such as `0 <= lo <= hi <= |s|` or `|a| == |b|` then holds in a good share of the cases.
    """

    def __init__(self, generator: ValueGenerator) -> None:
        super().__init__(generator)
        self._magnitude = self.random.choice(_MAGNITUDES)
        self._common_size = self.random.choice(_COMMON_SIZES)
        self._is_whole = self.random.random() < 0.5
        self._is_signed = self.random.random() < 0.6

    def number(self) -> Fraction:
        rng = self.random
        if not self._magnitude or rng.random() < 0.05:
            number = super().number()
            return -number if rng.random() < 0.1 else number
        denominator = 1 if self._is_whole else rng.choice((1, 2, 10))
        highest = self._magnitude * denominator
        lowest = -highest if self._is_signed else 0
        return Fraction(rng.randint(lowest, highest), denominator)

    def size(self, type: Type, depth: int) -> int:
        if self._common_size and depth == 0:
            return self._common_size
        return super().size(type, depth)


class EdgeCases(Distribution):
    """Values that code tends to get wrong: boundaries, inexact decimals, special characters and long collections.

    Only a whole value of `long_type` may be long. With `extreme`, numbers go to the ends of a float's range.
    """

    repeats = False

    def __init__(self, generator: ValueGenerator, long_type: Type, *, extreme: bool) -> None:
        super().__init__(generator)
        self._long_type = long_type
        self._special_numbers = _EXTREME_NUMBERS if extreme else _EDGE_NUMBERS

    def number(self) -> Fraction:
        rng = self.random
        if rng.random() < 0.5:
            return rng.choice(self._special_numbers) * rng.choice((1, 1, -1))
        # Boundary values: a literal, or just to one side of it.
        sliver = Fraction(rng.choice((-1, 1)), 1000)
        offset = rng.choice((-1, 0, 0, 0, 1, sliver))
        return rng.choice(self.generator.numbers) + offset

    def character(self) -> str:
        return self.random.choice(_EDGE_CHARACTERS)

    def size(self, type: Type, depth: int) -> int:
        rng = self.random
        if depth == 0 and type == self._long_type and rng.random() < 0.25:
            longest = LONGEST_TEXT if type == STRING else LONGEST_LIST
            # Any number that the program names may be a limit on a length.
            just_too_long = [int(number) + 1 for number in self.generator.numbers]
            lengths = unique([*_LONG_LENGTHS, *just_too_long])
            return rng.choice([length for length in lengths if 0 <= length <= longest])
        # Sizes multiply, so a deep collection is kept smaller unless it holds only scalars.
        is_flat = all(arg.name in SCALARS for arg in type.args)
        return rng.randint(0, 5 if depth < 2 or is_flat else 2)

    def text(self, size: int) -> str:
        rng = self.random
        sources = (["", *self.generator.long_texts], _EDGE_TEXTS, _EDGE_CHARACTERS)
        text = "".join(rng.choice(rng.choice(sources)) for _ in range(rng.randint(1, 3)))
        # A small size leaves the pieces whole, so that a literal can be hit exactly.
        return text if size < 4 else _repeated_to(text, size)


def _repeated_to(text: str, length: int) -> str:
    """Repeat a text, and cut it to this length.

    >>> _repeated_to("ab", 5)
    'ababa'
    """
    return (text * length)[:length]


def inputs(machine: Machine, count: int, seed: int = 0, method: str | None = None) -> list[Assignment]:
    """Return up to `count` distinct inputs that meet the `requires` of `method`, or else of the agent.

    They are drawn at random; if few pass, Z3 adds some; and those that passed are then mutated.
    """
    entry = machine.method(method)
    generator = ValueGenerator(machine.program, seed)
    found: dict[tuple[Any, ...], Assignment] = {}

    def admits(row: Assignment) -> bool:
        return machine.admits(row, method, seconds=_SECONDS_AN_INPUT)

    def search(*, mutate: bool) -> None:
        """Draw whole inputs or, to `mutate`, draw one argument of an input that is already found."""
        deadline = process_time() + _SECONDS_A_SEARCH
        for _ in range(count * _TRIES_AN_INPUT):
            if len(found) >= count or process_time() > deadline:
                return
            generator.forget()
            if mutate and entry.params:
                changed = generator.random.choice(entry.params)
                parent = generator.random.choice(list(found.values()))
                row = parent | {changed.name: generator.value(changed.type)}
            else:
                row = {param.name: generator.value(param.type) for param in entry.params}
            if tuple(row.values()) not in found and admits(row):
                found[tuple(row.values())] = row

    search(mutate=False)
    if len(found) < min(count, _SOLVED_INPUTS) and entry.requires:
        for row in _solved_inputs(machine, entry):
            if admits(row):
                found[tuple(row.values())] = row
    if found:
        search(mutate=True)
    return list(found.values())[:count]


def _solved_inputs(machine: Machine, entry: t.Method) -> Iterator[Assignment]:
    """Yield Z3's guesses at inputs, each different from the last in one parameter."""
    from severa.analysis.witness import satisfy  # Z3 is slow to load

    if not entry.params:
        return
    goals = conditions(entry.requires)
    for turn in range(_SOLVED_INPUTS):
        model = satisfy(machine.program, list(goals), types_of(entry.params), _SOLVER_SECONDS)
        if isinstance(model, str):
            return
        with suppress(Undefined, Undecided):
            yield {name: machine.evaluator(value, {})({}) for name, value in model.items()}
        # A blocking clause, on each parameter in turn.
        param = entry.params[turn % len(entry.params)]
        goals.append(compare(variable(param), "!=", model[param.name]))
