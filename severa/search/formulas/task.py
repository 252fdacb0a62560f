"""A numeric spec and its data, in the terms that the rest of the planner works in."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from severa.analysis.terms import components, fields_of, is_constructor, promoted, real
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, NAT, REAL, TUPLE
from severa.lang.walk import split, variable
from severa.library.floats import FLOAT_FUNCTIONS
from severa.library.names import library_name
from severa.search.formulas.bounds import ResultBounds, read_bounds
from severa.search.formulas.fitting import Array
from severa.search.formulas.intervals import IntervalAnalysis, RealInterval, unfold_arithmetic
from severa.tasks.examples import Example

_NUMBERS = ("real", "int", "nat")
# How many points are drawn for `between`, and for `beyond`, before those that break the `requires` are dropped.
_PROBES = 400
_LARGEST = 1e100
"""Beyond this, squares and products overflow a float."""

Columns = Mapping[t.Expr, Array]
"""The values of some expressions, with one entry for each row."""

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "<==>": np.equal,
    "&&": np.minimum,
    "||": np.maximum,
    "==>": np.less_equal,
}
_DECISIVE = {"&&": (0.0, 0.0), "||": (1.0, 1.0), "==>": (0.0, 1.0)}
"""The value of the left operand that settles a connective, and what it settles it as."""


@dataclass(frozen=True)
class RegressionTask:
    """What the planner knows of a spec whose agent maps numbers to numbers, and of its examples."""

    spec: Program
    agent: t.Method
    features: tuple[t.Expr, ...]
    """The real-valued expressions of the inputs that a formula is made of."""
    functions: dict[str, str]
    """The spec's name for each function of severa.library.math that it declares."""
    ranges: IntervalAnalysis
    """What the `requires` say of each input."""
    limits: ResultBounds
    """What the `ensures` say of each result."""
    data: Columns
    """The examples' inputs and results."""
    between: Columns
    """Allowed inputs within the range of the data."""
    beyond: Columns
    """Allowed inputs on a far wider range."""

    def table(self, columns: Columns) -> Array:
        """Return a table with a row for each feature."""
        return np.array([float_values(self.spec, feature, columns) for feature in self.features])


def read_task(spec: Program, examples: Sequence[Example], seed: int) -> RegressionTask | None:
    """Read a spec and its examples. Returns None unless the agent maps some numbers to nothing but numbers."""
    agent = spec.agent
    if agent is None or not examples or not agent.results or any(r.type.name not in _NUMBERS for r in agent.results):
        return None
    if any(result.name not in examples[0].outputs for result in agent.results):  # the loss reads other columns
        return None
    # The examples as columns, without the rows that have a number too large for floats.
    inputs = input_columns(spec, agent, examples)
    outputs = {variable(r): _floats([example.outputs[r.name] for example in examples]) for r in agent.results}
    usable = np.isfinite([*inputs.values(), *outputs.values()]).all(axis=0)
    if not inputs or not usable.any():
        return None
    inputs = {e: column[usable] for e, column in inputs.items()}
    data = inputs | {e: column[usable] for e, column in outputs.items()}

    # What the contract says of the inputs and the results.
    requires = [part for clause in agent.requires for part in split("&&", unfold_arithmetic(spec, clause.condition))]
    typed = {e: RealInterval(Fraction(0)) if e.type == NAT else RealInterval() for e in inputs if e.type != BOOL}
    ranges = IntervalAnalysis(spec, typed).assuming(requires)
    ensures = [unfold_arithmetic(spec, clause.condition) for clause in agent.ensures]

    def support(condition: t.Expr) -> float:
        return float(np.mean(float_values(spec, condition, data) == 1))

    limits = read_bounds(agent.results, ensures, ranges, support)

    # What a formula can be made of. A truth value counts as 1 or 0.
    features = tuple(t.Conditional(e, real(1), real(0), type=REAL) if e.type == BOOL else promoted(e) for e in inputs)
    functions = {}
    for routine in spec.routines.values():
        name = library_name(routine)
        if name and _is_real_function(routine, name):
            functions[name] = routine.name

    # Inputs with no known result, on which a formula is checked for poles and spikes.
    rng = np.random.default_rng(seed)
    between = _allowed(spec, requires, _between(inputs, rng))
    beyond = _allowed(spec, requires, {e: _beyond(e, column, ranges.of(e), rng) for e, column in inputs.items()})
    return RegressionTask(spec, agent, features, functions, ranges, limits, data, between, beyond)


def input_columns(spec: Program, agent: t.Method, examples: Sequence[Example]) -> dict[t.Expr, Array]:
    """Return a column for each number and each truth value in the examples' inputs."""
    given = {variable(param): [example.inputs[param.name] for example in examples] for param in agent.params}
    return {e: column for param, found in given.items() for e, column in _columns(spec, param, found)}


def _is_real_function(routine: t.Routine, name: str) -> bool:
    """Whether the spec declares this function of the library from reals to a real."""
    arity = 2 if name == "pow" else 1
    return [binder.type for binder in (*routine.params, *routine.results)] == [REAL] * (arity + 1)


def _floats(numbers: Sequence[Any]) -> Array:
    return np.array([float(number) if abs(number) < _LARGEST else math.nan for number in numbers])


def _columns(spec: Program, e: t.Expr, found: Sequence[Any]) -> Iterator[tuple[t.Expr, Array]]:
    """Yield the numbers and booleans in a value, with a test for each constructor where there is a choice."""
    constructors = list(spec.constructors(e.type).values())
    if e.type.name in (*_NUMBERS, "bool"):
        yield e, _floats(found)
    elif e.type.name == TUPLE:
        for index, part in enumerate(components(e)):
            yield from _columns(spec, part, [value[index] for value in found])
    elif len(constructors) == 1:
        for field in fields_of(e, constructors[0]):
            yield from _columns(spec, field, [value.fields[field.name] for value in found])
    else:
        for constructor in constructors:
            matches = [value.constructor == constructor.name for value in found]
            yield is_constructor(e, constructor.name), _floats(matches)


def _between(inputs: Columns, rng: np.random.Generator) -> Columns:
    """Draw points on lines between examples, so that they keep to the data's own region."""
    first, second = rng.integers(row_count(inputs), size=(2, _PROBES))
    share = rng.random(_PROBES)

    def mixed(e: t.Expr, column: Array) -> Array:
        points: Array = column[first]
        if e.type == BOOL:
            return points
        points += share * (column[second] - points)
        return points if e.type == REAL else points.round()

    return {e: mixed(e, column) for e, column in inputs.items()}


def _beyond(e: t.Expr, column: Array, allowed: RealInterval, rng: np.random.Generator) -> Array:
    """Draw each allowed end, points near it, and points out to a hundred times the data's size."""
    if e.type == BOOL:
        return rng.choice(column, _PROBES)
    reach = 100 * float(np.abs(column).max()) or 1.0
    low, high = float(max(allowed.low, -reach)), float(min(allowed.high, reach))
    # Each point is a step away from an end or from zero. The steps are log-uniform over five orders of magnitude.
    anchors = rng.choice([low, high, min(max(0.0, low), high)], _PROBES)
    steps = (high - low) * rng.choice([-1, 1], _PROBES) * 10 ** rng.uniform(-5, 0, _PROBES)
    found: Array = np.clip(anchors + steps, low, high)
    return found if e.type == REAL else found.round()


def _allowed(spec: Program, requires: Sequence[t.Expr], columns: Columns) -> Columns:
    """Drop the points that are known to break the `requires`."""
    kept = np.ones(_PROBES, dtype=bool)
    for condition in requires:
        kept &= float_values(spec, condition, columns) != 0
    return {e: column[kept] for e, column in columns.items()}


# Evaluation in floats, on many inputs at once. It guides the search and proves nothing.


def float_values(program: Program, e: t.Expr, columns: Columns) -> Array:
    """Evaluate an expression on each row. Truth is 1 or 0, and whatever is undefined or not numeric is NaN."""
    with np.errstate(all="ignore"):
        return np.array(np.broadcast_to(_value(program, e, columns), row_count(columns)), dtype=float)


def row_count(columns: Columns) -> int:
    """Return how many rows some columns have."""
    return len(next(iter(columns.values())))


def _value(program: Program, e: t.Expr, columns: Columns) -> Any:
    """Evaluate an expression, to an array or to one number that stands for all rows."""

    def of(part: t.Expr) -> Any:
        return _value(program, part, columns)

    if e in columns:
        return columns[e]
    match e:
        case t.Literal(_, int() | Fraction() as value):
            return float(value) if -1e300 < value < 1e300 else np.nan
        case t.Unary("-" | "!" as op, operand):
            return -of(operand) if op == "-" else 1 - of(operand)
        case t.Convert(operand):
            return of(operand)
        case t.Field(target, "Floor"):
            return np.floor(of(target))
        case t.Conditional(condition, then, otherwise):
            holds = of(condition)
            return np.where(np.isnan(holds), np.nan, np.where(holds == 1, of(then), of(otherwise)))
        case t.Binary(op, left, right) if op in _OPERATORS and (op != "/" or left.type.name == "real"):
            a, b = of(left), of(right)
            result = np.where(np.isnan(a) | np.isnan(b), np.nan, _OPERATORS[op](a, b))
            if op not in _DECISIVE:
                return result
            # Connectives short-circuit: `false && undefined` is false.
            decisive, outcome = _DECISIVE[op]
            return np.where(a == decisive, outcome, result)
        case t.FunctionCall(name, args) if twin := library_name(program.routines[name]):
            return FLOAT_FUNCTIONS[twin](*map(of, args))
    return np.nan
