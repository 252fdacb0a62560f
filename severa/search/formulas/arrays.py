"""A spec's numeric expressions, evaluated in floats on many inputs at once. It guides the search and proves nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from severa.lang import tree as t
from severa.lang.program import Program
from severa.library.floats import FLOAT_FUNCTIONS
from severa.library.names import library_name
from severa.search.formulas.curves import Array

Columns = Mapping[t.Expr, Array]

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


def values(program: Program, e: t.Expr, columns: Columns) -> Array:
    """One number for each row. Truth is 1 or 0, and whatever is undefined or not numeric is NaN."""
    rows = len(next(iter(columns.values())))
    with np.errstate(all="ignore"):
        return np.array(np.broadcast_to(_value(program, e, columns), rows), dtype=float)


def _value(program: Program, e: t.Expr, columns: Columns) -> Any:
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
            return np.where(a == _DECISIVE[op][0], _DECISIVE[op][1], result) if op in _DECISIVE else result
        case t.Call(name, args) if twin := library_name(program.routines[name]):
            return FLOAT_FUNCTIONS[twin](*map(of, args))
    return np.nan
