"""Builders of Python's syntax tree. No Python text is made, so no name or string of a program can be read as code."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, cast

# A Dafny name cannot hold a space, so these are distinct from each other and from every name of our own.
VARIABLE, ROUTINE = "var ", "def "


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def call(function: ast.expr, *args: ast.expr) -> ast.expr:
    return ast.Call(function, list(args), [])


def on_state(method: str, *args: ast.expr) -> ast.expr:
    return call(ast.Attribute(load("state"), method, ast.Load()), *args)


def pack(items: Iterable[ast.expr]) -> ast.expr:
    return ast.Tuple(list(items), ast.Load())


def item(value: ast.expr, position: int) -> ast.expr:
    return ast.Subscript(value, ast.Constant(position), ast.Load())


def plus(value: ast.expr, constant: int | str) -> ast.expr:
    return ast.BinOp(value, ast.Add(), ast.Constant(constant)) if constant else value


def equals(value: ast.expr, constant: str) -> ast.expr:
    return ast.Compare(value, [ast.Eq()], [ast.Constant(constant)])


def assign(names: Sequence[str], value: ast.expr) -> ast.stmt:
    """Unpack a tuple."""
    return ast.Assign([ast.Tuple([store(name) for name in names], ast.Store())], value)


def closure(params: Sequence[str], body: ast.expr, captured: Sequence[str] = ()) -> ast.expr:
    """A lambda. It keeps the values that the `captured` variables have now, where Python would see later ones."""
    return ast.Lambda(_arguments(params, captured), body)


def define(name: str, params: Sequence[str], body: list[ast.stmt], captured: Sequence[str] = ()) -> ast.stmt:
    # The fields of a FunctionDef vary with Python's version, so one is taken from the parser.
    function = cast(ast.FunctionDef, ast.parse("def f(): pass").body[0])
    function.name, function.args, function.body = name, _arguments(params, captured), body
    return function


def execute(definition: ast.stmt, namespace: dict[str, Any]) -> None:
    module = ast.fix_missing_locations(ast.Module([definition], []))
    exec(compile(module, "<severa>", "exec"), namespace)


def _arguments(params: Sequence[str], captured: Sequence[str]) -> ast.arguments:
    args = [ast.arg(name) for name in (*params, *captured)]
    return ast.arguments([], args, None, [], [], None, [load(name) for name in captured])
