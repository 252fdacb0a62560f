"""Regression tasks with bounds: their specs, their data, and a check of the bounds that shares no code with severa.

A task is a line of JSON with `name`, `formula`, `variables` (each with its range) and `constraints`, such as
`{"kind": "bound", "holds": "out >= x", "when": "x > 1"}`. Expressions are Python, and are evaluated.
"""

import ast
import itertools
import json
import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import gmpy2
import numpy as np

MATH = 'include "contracts/math.dfy"\n'
PI = "3.14159265358979323846"
PARAMETER = 'method {:model "parameter"} Param() returns (p: real)\n'
HELPERS = """
function Abs(a: real): real { if a < 0.0 then -a else a }
function Min(a: real, b: real): real { if a < b then a else b }
function Max(a: real, b: real): real { if a < b then b else a }
"""
OPERATORS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.And: "&&"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
FLOATS = {name: getattr(np, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "asin", "abs", "pi")}
FLOATS |= {"min": np.minimum, "max": np.maximum}


def read_tasks(path: Path, only: Sequence[str] | None = None) -> list[dict]:
    """Read a file of tasks, or `only` those of these names."""
    tasks = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
    return [task for task in tasks if not only or task["name"] in only]


def bounds(task: dict) -> list[dict]:
    """The task's signs and bounds. Its other constraints compare two calls, which one `ensures` cannot do."""
    return [constraint for constraint in task["constraints"] if constraint["kind"] in ("sign", "bound")]


def parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def dafny(node: ast.AST) -> str:
    """A constraint's Python notation as Dafny."""
    match node:
        case ast.Constant(value):
            return repr(float(value))
        case ast.Name(name):
            return PI if name == "pi" else name
        case ast.UnaryOp(ast.USub(), operand):
            return f"-{dafny(operand)}"
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))):
            return f"({' * '.join([dafny(base)] * power)})"
        case ast.BinOp(base, ast.Pow(), power):
            return f"Pow({dafny(base)}, {dafny(power)})"
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) | ast.BoolOp(op, [left, right]):
            return f"({dafny(left)} {OPERATORS[type(op)]} {dafny(right)})"
        case ast.Call(ast.Name(name), args):
            return f"{name.capitalize()}({', '.join(map(dafny, args))})"
    raise ValueError(f"cannot translate {ast.unparse(node)}")


def spec_for(task: dict, header: str = MATH) -> str:
    """Write the task's spec: its ranges as `requires`, and its bounds as `ensures`."""
    ranges = task["variables"]
    lines = [f"method {{:agent}} F({', '.join(f'{name}: real' for name in ranges)}) returns (out: real)"]
    lines += [f"  requires {float(low)} <= {name} <= {float(high)}" for name, (low, high) in ranges.items()]
    for bound in bounds(task):
        lines.append("  ensures " + " ==> ".join(dafny(parse(bound[key])) for key in ("when", "holds") if key in bound))
    return header + PARAMETER + HELPERS + "\n".join(lines) + "\n"


def in_floats(task: dict, text: str, points: np.ndarray) -> np.ndarray:
    """Evaluate an expression in the task's variables at each point."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(eval(text, FLOATS | dict(zip(task["variables"], points.T, strict=True))), len(points))


def truth(task: dict, points: np.ndarray) -> np.ndarray:
    return in_floats(task, task["formula"], points)


def ends(task: dict) -> np.ndarray:
    """The lowest and the highest float of each range: the float nearest to a decimal end may lie outside it."""

    def inside(end: float, other: float) -> float:
        outside = (Fraction(end) - Fraction(repr(end))) * Fraction(other - end) < 0
        return math.nextafter(end, other) if outside else end

    return np.array([(inside(low, high), inside(high, low)) for low, high in task["variables"].values()]).T


def uniform(task: dict, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(*ends(task), (count, len(task["variables"])))


def sample(
    task: dict, count: int, noise: float, rng: np.random.Generator, *, relative: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Uniform inputs, and values with Gaussian noise: a share of their standard deviation, or of each value."""
    inputs = uniform(task, count, rng)
    values = truth(task, inputs)
    return inputs, values + noise * (values if relative else values.std()) * rng.normal(size=count)


def far_points(task: dict, count: int, rng: np.random.Generator) -> np.ndarray:
    """Where data is scarce and bounds are tight: every corner, then points on and near faces, 0, 1 and diagonals."""
    (low, high), points = ends(task), uniform(task, count, rng)
    # Half of the coordinates move to a mark, or to a log-uniform distance from it. The last mark is another coordinate
    # of the same point.
    marks = [low, high, 0.0, 1.0, rng.permuted(points, axis=1)]
    choice = rng.integers(2 * len(marks), size=points.shape)
    away = rng.choice([-1, 0, 1], points.shape) * (high - low) * 10 ** rng.uniform(-12, -1, points.shape)
    for index, mark in enumerate(marks):
        moved = np.clip(mark + away, low, high)
        points = np.where(choice == index, moved, points)
    corners = list(itertools.islice(itertools.product(*zip(low, high, strict=True)), count // 2))
    return np.vstack([corners, points[len(corners) :]])


def breaks(task: dict, points: np.ndarray, outputs: Sequence[Fraction | float], tolerance: float = 0.0) -> np.ndarray:
    """Which outputs break a bound by more than `tolerance`, or are not numbers. Close calls are decided exactly."""
    floats = np.array(outputs, dtype=float)
    broken = ~np.isfinite(floats)
    for bound in bounds(task):
        claim = parse(bound["holds"])
        assert isinstance(claim, ast.Compare) and ast.unparse(claim.left) == "out", "a bound starts with `out`"
        limit = in_floats(task, ast.unparse(claim.comparators[0]), points)
        room = (floats - limit) * (1 if isinstance(claim.ops[0], ast.Gt | ast.GtE) else -1)
        when = parse(bound.get("when", "True"))
        parts = when.values if isinstance(when, ast.BoolOp) and isinstance(when.op, ast.And) else [when]
        applies = np.all([in_floats(task, ast.unparse(part), points) for part in parts], axis=0)
        if tolerance:
            broken |= applies & (room < -tolerance)
            continue
        # Floats may misjudge an output that is near its bound or beyond it, so those are tested again in rationals.
        code = compile(ast.fix_missing_locations(ast.Expression(Exact().visit(claim))), task["name"], "eval")
        for index in np.flatnonzero(applies & ~broken & (room < 1e-9 * (np.abs(limit) + np.abs(points).max()))):
            given = dict(
                zip([*task["variables"], "out"], map(gmpy2.mpq, [*points[index], outputs[index]]), strict=True)
            )
            broken[index] = not eval(code, EXACT, given)
    return broken


class Exact(ast.NodeTransformer):
    """Makes every number a rational."""

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return parse(f"mpq('{node.value!r}')")

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(parse("power"), [node.left, node.right], []) if isinstance(node.op, ast.Pow) else node


def power(base: gmpy2.mpq, exponent: gmpy2.mpq) -> gmpy2.mpq:
    """As a spec means it: a whole power is a product, and any other is rounded to 53 bits."""
    if exponent.denominator == 1:
        return base ** int(exponent)
    return gmpy2.mpq(gmpy2.context(precision=53).pow(gmpy2.mpfr(base, 300), gmpy2.mpfr(exponent, 300)))


EXACT = {"mpq": gmpy2.mpq, "pi": gmpy2.mpq(PI), "power": power, "sqrt": lambda x: power(x, gmpy2.mpq(1, 2))}
