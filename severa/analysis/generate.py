"""Seeded test values of any type, and inputs that meet a method's `requires`."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from time import process_time
from typing import Any

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, INT, NAT, REAL, STRING, TUPLE, Type
from severa.lang.walk import relation, variable, walk
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.machine import Machine
from severa.runtime.values import Undecided, Undefined

_TRIES_AN_INPUT = 40
_SECONDS_AN_INPUT, _SECONDS_A_SEARCH = 0.25, 2.0
_SOLVER_SECONDS = 1.0
_SOLVED_INPUTS = 8
_ALPHABET = "abc XZ019.,-\n\u00e9\U0001f600"
_LENGTHS = (0, 1, 1, 2, 2, 3, 3, 4, 6, 9)


class Generator:
    """Favours small values, the program's own literals and their neighbours, and values that it has just made.

    Contracts relate values to each other (`choice in options`), which independent draws would seldom satisfy.
    """

    def __init__(self, program: Program, seed: int = 0) -> None:
        self.program, self.random, self._boundary = program, random.Random(seed), Boundary(program)
        literals = [n for r in program.routines.values() for n in walk(r) if isinstance(n, t.Literal)]
        self._numbers = sorted({Fraction(n.value) for n in literals if n.kind in ("int", "real")} | {Fraction(0)})
        self._texts = sorted({str(n.value)[:80] for n in literals if n.kind in ("string", "char")} - {""})
        self._recent: dict[Type, list[Any]] = {}

    def value(self, type: Type) -> Any:
        """A public value. Raises `Mismatch` for a function type or a type parameter."""
        return self._boundary.encode(self._boundary.decode(self._form(type, 0), type), type)

    def remember(self, value: Any, type: Type) -> None:
        """Let later values repeat this public value and its parts."""
        self._recent[type] = [*self._recent.get(type, [])[-11:], value]
        if type.name in ("seq", "set", "multiset", "map") and type != STRING:
            for member in sorted(value, key=repr)[:4]:
                self.remember(member, type.args[0])

    def forget(self) -> None:
        self._recent.clear()

    def _form(self, type: Type, depth: int) -> Any:
        if type in self._recent and self.random.random() < 0.3:
            return self.random.choice(self._recent[type])
        form = self._fresh(type, depth)
        if not type.args or type == STRING:
            self.remember(form, type)
        return form

    def _fresh(self, type: Type, depth: int) -> Any:
        rng, kind = self.random, type.name
        if type == BOOL:
            return rng.random() < 0.5
        if type in (INT, NAT, REAL):
            number = self._number()
            return number if type == REAL else abs(int(number)) if type == NAT else int(number)
        if kind == "char":
            return rng.choice(rng.choice(self._texts) if self._texts and rng.random() < 0.5 else _ALPHABET)
        size = self._size(depth)
        if type == STRING:
            pieces = [rng.choice(self._texts or "a") if rng.random() < 0.3 else rng.choice(_ALPHABET) for _ in range(9)]
            return "".join(pieces[: rng.choice(_LENGTHS)])
        if kind in ("seq", "set", "multiset"):
            items = [self._form(type.args[0], depth + 1) for _ in range(size)]
            return sorted(items) if type.args[0] in (INT, NAT, REAL) and rng.random() < 0.3 else items
        if kind == "map":
            return {self._public(type.args[0], depth + 1): self._form(type.args[1], depth + 1) for _ in range(size)}
        if kind == TUPLE:
            return [self._form(arg, depth) for arg in type.args]
        variants, default = list(self._boundary.variants(type).values()), self.program.default(type)
        if not variants or not isinstance(default, t.Construct):
            raise Mismatch(f"values of type `{type}` cannot be generated")
        variant = rng.choice(variants) if depth < 5 else self._boundary.variants(type)[default.name]
        parts = [self._boundary.decode(self._form(of, depth + variant.nests), of) for of in variant.fields.values()]
        return self._boundary.encode(variant.build(parts), type)

    def _public(self, type: Type, depth: int) -> Any:
        return self._boundary.encode(self._boundary.decode(self._form(type, depth), type), type)

    def _size(self, depth: int) -> int:
        return self.random.choice(_LENGTHS) // (1 + depth)

    def _number(self) -> Fraction:
        rng = self.random
        style, literal = rng.random(), rng.choice(self._numbers)
        if style < 0.4:
            return Fraction(rng.randint(-2, 9))
        if style < 0.6:
            return literal + rng.choice((-1, 0, 0, 1))
        if style < 0.75:
            return literal * Fraction(rng.randint(0, 100), 100)
        return Fraction(rng.randint(-300, 1000), rng.choice((1, 4, 10, 100, 1000)))


def inputs(machine: Machine, count: int, seed: int = 0, method: str | None = None) -> list[dict[str, Any]]:
    """Up to `count` distinct inputs that meet the `requires`: fewer if they are hard to find."""
    entry, generator = machine.method(method), Generator(machine.program, seed)
    found: dict[tuple[Any, ...], dict[str, Any]] = {}

    def admits(row: dict[str, Any]) -> bool:
        return machine.admits(row, method, seconds=_SECONDS_AN_INPUT)

    def search(known: list[dict[str, Any]]) -> None:
        """Draw whole inputs or, given some that are admitted, change one argument of those."""
        end = process_time() + _SECONDS_A_SEARCH
        for _ in range(count * _TRIES_AN_INPUT // 2):
            if len(found) >= count or process_time() > end:
                return
            generator.forget()
            if known and entry.params:
                changed = generator.random.choice(entry.params)
                row = generator.random.choice(known) | {changed.name: generator.value(changed.type)}
            else:
                row = {p.name: generator.value(p.type) for p in entry.params}
            if tuple(row.values()) not in found and admits(row):
                found[tuple(row.values())] = row
                known += [row] * bool(known)

    search([])
    if len(found) < min(count, _SOLVED_INPUTS) and entry.requires:
        found |= {tuple(row.values()): row for row in _solved(machine, entry) if admits(row)}
    if found:
        search(list(found.values()))
    return list(found.values())[:count]


def _solved(machine: Machine, entry: t.Method) -> Iterator[dict[str, Any]]:
    """Z3's guesses at inputs, each different from the last in one parameter."""
    from severa.analysis.witness import satisfy

    conditions, types = [clause.condition for clause in entry.requires], {p.name: p.type for p in entry.params}
    different: list[t.Expr] = []
    for turn in range(_SOLVED_INPUTS if entry.params else 0):
        model = satisfy(machine.program, [*conditions, *different], types, _SOLVER_SECONDS)
        if isinstance(model, str):
            return
        with suppress(Undefined, Undecided):
            yield {name: machine.evaluator(value, {})({}) for name, value in model.items()}
        param = entry.params[turn % len(entry.params)]
        different.append(relation("!=", variable(param), model[param.name]))
