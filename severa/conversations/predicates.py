"""Unfolds a rule's predicates, for the analyses that follow a clause into them."""

from __future__ import annotations

from dataclasses import replace

from severa.lang import tree as t
from severa.lang.ghosts import erase
from severa.lang.program import Program
from severa.lang.types import BOOL
from severa.lang.walk import rewrite


def predicate_body(program: Program, call: t.Call) -> t.Expr | None:
    """What a call unfolds to. A recursive predicate is not unfolded."""
    function = program.function(call.name)
    if function.body is None or call.type != BOOL or call.name in program.reached(call.name):
        return None
    return erase(program, function.body)


def inlined(program: Program, call: t.Call, body: t.Expr, mark: str) -> t.Expr:
    """The body with its parameters bound to the call's arguments. `mark` is added to its names, to keep them apart."""

    def renamed(n: t.Node) -> t.Node:
        return replace(n, name=n.name + mark) if isinstance(n, t.Name | t.Binder) else n

    body = rewrite(body, renamed)
    for param, arg in zip(program.function(call.name).params, call.args, strict=True):
        body = t.Let((replace(param, name=param.name + mark),), (arg,), body, type=BOOL, span=call.span)
    return body
