"""Generic walks over the tree, and small builders of core expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import is_not
from typing import Any, TypeVar

from severa.lang import tree as t
from severa.lang.source import Span, refusal
from severa.lang.types import BOOL, INT

MAX_DEPTH = 200
MAX_NODES = 100_000
# Desugaring nests and repeats some parts, so a core tree may be larger than a written one.
MAX_CORE_DEPTH = 2 * MAX_DEPTH
MAX_CORE_NODES = 2 * MAX_NODES
# Later passes turn each of these lists into nesting.
_BECOME_NESTED = ("operands", "binders", "patterns", "parts", "cases", "invariants")
N = TypeVar("N", bound=t.Node)


def children(node: t.Node) -> list[t.Node]:
    """The nodes directly below this one, in the order of its fields.

    An attribute has none: its arguments are never checked, so no pass may take them for part of the program.
    """
    if type(node) is t.Attribute:
        return []
    found: list[t.Node] = []
    for value in vars(node).values():
        if isinstance(value, t.Node):
            found.append(value)
        elif type(value) is tuple and value and isinstance(value[0], t.Node):
            found += value
    return found


def walk(node: t.Node) -> Iterator[t.Node]:
    """The node and everything below it, parents first."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(children(node))


def walk_all(nodes: Iterable[t.Node]) -> Iterator[t.Node]:
    """A `walk` of each node in turn."""
    for node in nodes:
        yield from walk(node)


def map_children(node: N, change: Callable[[Any], t.Node]) -> N:
    """The node with `change` applied to each of its `children`. It is the same object if none of them changed."""
    if type(node) is t.Attribute:
        return node
    changed: dict[str, Any] = {}
    for name, value in vars(node).items():
        if isinstance(value, t.Node):
            new = change(value)
            if new is not value:
                changed[name] = new
        elif type(value) is tuple and value and isinstance(value[0], t.Node):
            items = tuple([change(item) for item in value])
            if any(map(is_not, items, value)):
                changed[name] = items
    return replace(node, **changed) if changed else node


def rewrite(node: N, change: Callable[[Any], Any]) -> N:
    """Apply `change` to every node, children first."""
    result: N = change(map_children(node, lambda child: rewrite(child, change)))
    return result


def substitute(node: N, values: Mapping[str, t.Expr]) -> N:
    """Replace variables. The caller sees to it that `node` binds no variable that occurs in `values`."""

    def substituted(part: t.Node) -> t.Node:
        if isinstance(part, t.Name):
            return values.get(part.name, part)
        return part

    return rewrite(node, substituted)


def rename(node: N, names: Mapping[str, str]) -> N:
    """Give variables other names, where they are bound and where they are used."""

    def renamed(part: t.Node) -> t.Node:
        if isinstance(part, t.Name | t.Binder) and part.name in names:
            return replace(part, name=names[part.name])
        return part

    return rewrite(node, renamed)


def free_variables(node: t.Node) -> dict[str, t.Name]:
    """The variables that a core node uses and does not bind. Without shadowing, no name is both."""
    nodes = list(walk(node))
    bound = {part.name for part in nodes if isinstance(part, t.Binder)}
    return {part.name: part for part in nodes if isinstance(part, t.Name) and part.name not in bound}


def enforce_limits(root: t.Node, *, depth: int = MAX_DEPTH, size: int = MAX_NODES) -> None:
    """Refuse a tree that later passes, which recurse, could not handle in reasonable time and stack."""
    stack = [(root, 0)]
    while stack:
        node, level = stack.pop()
        size -= 1
        if level > depth:
            raise refusal("too-deep", f"this is nested over {depth} deep", node.span, "move parts into functions")
        if size < 0:
            raise refusal("too-large", "this declaration is too large", root.span, "move parts into functions")
        for name in vars(node).keys() & _BECOME_NESTED:
            parts = getattr(node, name)
            if len(parts) > MAX_DEPTH:
                message = f"this is too many: the limit is {MAX_DEPTH}"
                raise refusal("too-large", message, parts[MAX_DEPTH].span, "split it")
        stack += [(child, level + 1) for child in children(node)]


@contextmanager
def within_limits(declaration: t.Declaration) -> Iterator[None]:
    """Refuse a declaration that outgrows the stack or the size of a type while it is worked on."""
    try:
        yield
    except (RecursionError, OverflowError):
        message = f"`{declaration.name}` or one of its types is too deeply nested"
        raise refusal("too-deep", message, declaration.span, "split it, or use a datatype") from None


# Builders of typed core expressions. They simplify nothing, so that the trusted passes get exactly what they ask for.


def variable(binder: t.Binder) -> t.Name:
    """A use of the variable that `binder` declares."""
    return t.Name(binder.name, type=binder.type, span=binder.span)


def number(value: int, span: Span) -> t.Expr:
    """An `int` literal."""
    return t.Literal("int", value, type=INT, span=span)


def truth(value: bool, span: Span) -> t.Expr:
    """The literal `true` or `false`."""
    return t.Literal("bool", value, type=BOOL, span=span)


def relation(op: str, left: t.Expr, right: t.Expr, span: Span | None = None) -> t.Expr:
    """`left op right`, for an operator that gives a `bool`. By default its span is that of `left`."""
    return t.Binary(op, left, right, type=BOOL, span=span or left.span)


def join(op: str, parts: Sequence[t.Expr], span: Span) -> t.Expr:
    """The parts as `a && (b && c)`, or the same with `||`. No parts give `true` for `&&`, and `false` for `||`."""
    if not parts:
        return truth(op == "&&", span)
    result = parts[-1]
    for part in reversed(parts[:-1]):
        result = relation(op, part, result, span)
    return result


def split(op: str, expr: t.Expr) -> list[t.Expr]:
    """The operands of a run of `op`, however it is nested."""
    if isinstance(expr, t.Binary) and expr.op == op:
        return split(op, expr.left) + split(op, expr.right)
    return [expr]
