"""A numeric spec and its data, in the terms that the rest of the planner works in."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, NAT, REAL, TUPLE
from severa.lang.walk import split, variable
from severa.library.names import library_name
from severa.search.formulas.arrays import Columns, values
from severa.search.formulas.curves import Array
from severa.search.formulas.expressions import as_real, real, unfolded
from severa.search.formulas.intervals import Interval, Ranges
from severa.search.formulas.limits import Limits, read_limits
from severa.tasks.examples import Example

_NUMBERS = ("real", "int", "nat")
_PROBES = 400
_LARGEST = 1e100
"""Beyond this, squares and products overflow a float."""


@dataclass(frozen=True)
class Task:
    spec: Program
    agent: t.Method
    features: tuple[t.Expr, ...]
    """The real-valued expressions of the inputs that a formula is made of."""
    functions: dict[str, str]
    """The spec's name for each function of severa.library.math that it declares."""
    ranges: Ranges
    """What the `requires` say of each input."""
    limits: Limits
    data: Columns
    """The examples' inputs and results."""
    between: Columns
    """Allowed inputs within the range of the data."""
    beyond: Columns
    """Allowed inputs on a far wider range."""

    def table(self, columns: Columns) -> Array:
        return np.array([values(self.spec, feature, columns) for feature in self.features])


def read_task(spec: Program, examples: Sequence[Example], seed: int) -> Task | None:
    """None unless the agent maps some numbers to nothing but numbers."""
    agent = spec.agent
    if agent is None or not examples or not agent.results or any(r.type.name not in _NUMBERS for r in agent.results):
        return None
    if any(result.name not in examples[0].outputs for result in agent.results):  # the loss reads other columns
        return None
    inputs = input_columns(spec, agent, examples)
    outputs = {variable(r): _floats([example.outputs[r.name] for example in examples]) for r in agent.results}
    usable = np.isfinite([*inputs.values(), *outputs.values()]).all(axis=0)
    if not inputs or not usable.any():
        return None
    inputs = {e: column[usable] for e, column in inputs.items()}
    data = inputs | {e: column[usable] for e, column in outputs.items()}
    requires = [part for clause in agent.requires for part in split("&&", unfolded(spec, clause.condition))]
    typed = {e: Interval(Fraction(0)) if e.type == NAT else Interval() for e in inputs if e.type != BOOL}
    ranges = Ranges(spec, typed).assuming(requires)
    ensures = [unfolded(spec, clause.condition) for clause in agent.ensures]
    limits = read_limits(agent.results, ensures, ranges, lambda e: float(np.mean(values(spec, e, data) == 1)))
    rng = np.random.default_rng(seed)
    return Task(
        spec,
        agent,
        tuple(t.Conditional(e, real(1), real(0), type=REAL) if e.type == BOOL else as_real(e) for e in inputs),
        {name: r.name for r in spec.routines.values() if (name := library_name(r)) and _is_real_function(r, name)},
        ranges,
        limits,
        data,
        _allowed(spec, requires, _between(inputs, rng)),
        _allowed(spec, requires, {e: _beyond(e, column, ranges.of(e), rng) for e, column in inputs.items()}),
    )


def input_columns(spec: Program, agent: t.Method, examples: Sequence[Example]) -> dict[t.Expr, Array]:
    given = {variable(param): [example.inputs[param.name] for example in examples] for param in agent.params}
    return {e: column for param, found in given.items() for e, column in _columns(spec, param, found)}


def _is_real_function(routine: t.Routine, name: str) -> bool:
    return [b.type for b in (*routine.params, *routine.results)] == [REAL] * (3 if name == "pow" else 2)


def _floats(numbers: Sequence[Any]) -> Array:
    return np.array([float(number) if abs(number) < _LARGEST else math.nan for number in numbers])


def _columns(spec: Program, e: t.Expr, found: Sequence[Any]) -> Iterator[tuple[t.Expr, Array]]:
    """The numbers and booleans in a value, with a test for each constructor where there is a choice."""
    constructors = list(spec.constructors(e.type).values())
    if e.type.name in (*_NUMBERS, "bool"):
        yield e, _floats(found)
    elif e.type.name == TUPLE:
        for index, type in enumerate(e.type.args):
            yield from _columns(spec, t.Field(e, str(index), type=type), [value[index] for value in found])
    elif len(constructors) == 1:
        for field in constructors[0].fields:
            part = t.Field(e, field.name, type=field.type)
            yield from _columns(spec, part, [value.fields[field.name] for value in found])
    else:
        for constructor in constructors:
            matches = [value.constructor == constructor.name for value in found]
            yield t.Field(e, f"{constructor.name}?", type=BOOL), _floats(matches)


def _between(inputs: Columns, rng: np.random.Generator) -> Columns:
    """Points on lines between examples, so that they keep to the data's own region."""
    first, second = rng.integers(len(next(iter(inputs.values()))), size=(2, _PROBES))
    share = rng.random(_PROBES)
    mixed = {e: column[first] + share * (column[second] - column[first]) for e, column in inputs.items()}
    return {e: inputs[e][first] if e.type == BOOL else c if e.type == REAL else c.round() for e, c in mixed.items()}


def _beyond(e: t.Expr, column: Array, allowed: Interval, rng: np.random.Generator) -> Array:
    """Each allowed end, points near it, and points out to a hundred times the data's size."""
    if e.type == BOOL:
        return rng.choice(column, _PROBES)
    reach = 100 * float(np.abs(column).max()) or 1.0
    low, high = float(max(allowed.low, -reach)), float(min(allowed.high, reach))
    anchors = rng.choice([low, high, min(max(0.0, low), high)], _PROBES)
    steps = (high - low) * rng.choice([-1, 1], _PROBES) * 10 ** rng.uniform(-5, 0, _PROBES)
    found: Array = np.clip(anchors + steps, low, high)
    return found if e.type == REAL else found.round()


def _allowed(spec: Program, requires: Sequence[t.Expr], columns: Columns) -> Columns:
    kept = np.ones(_PROBES, dtype=bool)
    for condition in requires:
        kept &= values(spec, condition, columns) != 0
    return {e: column[kept] for e, column in columns.items()}
