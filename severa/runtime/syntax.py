"""Builders of Python's syntax tree. No Python text is made, so no name or string of a program can be read as code."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, cast

# A Dafny name cannot hold a space, so these are distinct from each other and from every name of our own.
VARIABLE = "var "
ROUTINE = "def "


def load(name: str) -> ast.expr:
    """A use of a variable."""
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    """A variable as the target of an assignment."""
    return ast.Name(name, ast.Store())


def call(function: ast.expr, *args: ast.expr) -> ast.expr:
    """`function(args)`."""
    return ast.Call(function, list(args), [])


def on_state(method: str, *args: ast.expr) -> ast.expr:
    """`state.method(args)`, where `state` is the `RunState` that all compiled code is given."""
    return call(ast.Attribute(load("state"), method, ast.Load()), *args)


def pack(items: Iterable[ast.expr]) -> ast.expr:
    """A tuple of these items."""
    return ast.Tuple(list(items), ast.Load())


def item(value: ast.expr, position: int) -> ast.expr:
    """`value[position]`."""
    return ast.Subscript(value, ast.Constant(position), ast.Load())


def plus(value: ast.expr, constant: int | str) -> ast.expr:
    """`value + constant`, or just `value` if the constant is zero or empty."""
    return ast.BinOp(value, ast.Add(), ast.Constant(constant)) if constant else value


def equals(value: ast.expr, constant: str) -> ast.expr:
    """`value == constant`."""
    return ast.Compare(value, [ast.Eq()], [ast.Constant(constant)])


def negate(value: ast.expr) -> ast.expr:
    """`not value`."""
    return ast.UnaryOp(ast.Not(), value)


def assign(names: Sequence[str], value: ast.expr) -> ast.stmt:
    """`a, b = value`, which unpacks a tuple."""
    return ast.Assign([ast.Tuple([store(name) for name in names], ast.Store())], value)


def closure(params: Sequence[str], body: ast.expr, captured: Sequence[str] = ()) -> ast.expr:
    """A lambda. It keeps the values that the `captured` variables have now, where Python would see later ones."""
    return ast.Lambda(_arguments(params, captured), body)


def define(name: str, params: Sequence[str], body: list[ast.stmt], captured: Sequence[str] = ()) -> ast.stmt:
    """A `def`. As in a `closure`, the `captured` variables keep the values that they have now."""
    # The fields of a FunctionDef vary with Python's version, so one is taken from the parser.
    function = cast(ast.FunctionDef, ast.parse("def f(): pass").body[0])
    function.name = name
    function.args = _arguments(params, captured)
    function.body = body
    return function


def execute(definition: ast.stmt, namespace: dict[str, Any]) -> None:
    """Run a definition, with `namespace` as its globals."""
    module = ast.fix_missing_locations(ast.Module([definition], []))
    exec(compile(module, "<severa>", "exec"), namespace)


def _arguments(params: Sequence[str], captured: Sequence[str]) -> ast.arguments:
    """A parameter list in which each captured variable is its own default, as in `lambda x, y=y: ...`."""
    args = [ast.arg(name) for name in (*params, *captured)]
    defaults = [load(name) for name in captured]
    return ast.arguments(posonlyargs=[], args=args, kwonlyargs=[], kw_defaults=[], defaults=defaults)
