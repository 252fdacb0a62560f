"""The separate things to turn in the JSON form of a parameter's value."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import TUPLE, Type
from severa.models.numeric.weights import Weights

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Knob:
    """A number, or one of a few `choices`, at a path that starts with the call site."""

    path: Path
    whole: bool = False
    choices: tuple[object, ...] = ()

    def value(self, weights: Weights) -> Any:
        found: Any = weights
        for step in self.path:
            found = found[step]
        return found if self.choices or self.whole else float(Fraction(found))

    def turned(self, weights: Weights, value: Any) -> Weights:
        """A copy of the weights with this knob at `value`."""
        setting = value if self.choices else round(value) if self.whole else float(value)
        changed: Weights = _replaced(weights, self.path, setting)
        return changed


def knobs(program: Program, site: str, model: t.Method, value: object) -> list[Knob]:
    """Reals, integers, booleans and enumerations, wherever they stand in tuples, sequences and datatypes."""
    types = tuple(result.type for result in model.results)
    return list(_within(program, Type(TUPLE, types) if len(types) > 1 else types[0], value, (site,)))


def _within(program: Program, type: Type, value: object, path: Path) -> Iterator[Knob]:
    constructors = {_outside(c): c for c in program.constructors(type).values()}
    if type.name in ("real", "int", "nat"):
        yield Knob(path, whole=type.name != "real")
    elif type.name == "bool":
        yield Knob(path, choices=(False, True))
    elif type.name in ("seq", TUPLE) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _within(program, type.args[index if type.name == TUPLE else 0], item, (*path, index))
    elif len(constructors) > 1 and value in [name for name, c in constructors.items() if not c.fields]:
        yield Knob(path, choices=tuple(name for name, c in constructors.items() if not c.fields))
    elif constructors and isinstance(value, dict):
        constructor = constructors.get(str(value.get("kind")), next(iter(constructors.values())))
        for field in constructor.fields:
            if (name := _outside(field)) in value:
                yield from _within(program, field.type, value[name], (*path, name))


def _outside(node: t.Constructor | t.Binder) -> str:
    return node.setting("json") or node.name


def _replaced(container: Any, path: Path, value: object) -> Any:
    if not path:
        return value
    copy = container.copy()
    copy[path[0]] = _replaced(container[path[0]], path[1:], value)
    return copy
