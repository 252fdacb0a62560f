"""Builders of typed core expressions, and substitution that respects their scopes."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import count
from typing import TypeVar

from severa.lang import tree as t
from severa.lang.source import NOWHERE
from severa.lang.types import BOOL, INT, NAT, REAL, STRING, Type
from severa.lang.walk import children, join, map_children, split, variable, walk

N = TypeVar("N", bound=t.Node)
H = TypeVar("H", bound=Hashable)

TRUE, FALSE = t.Literal("bool", True, type=BOOL), t.Literal("bool", False, type=BOOL)
NO_ANSWER = t.Literal("string", "(no answer)", type=STRING)
ORDERS = ("<", "<=", ">", ">=")
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "==", "in": "!in", "!in": "in"}


def unique(items: Iterable[H]) -> list[H]:
    return list(dict.fromkeys(items))


def is_number(type: Type) -> bool:
    return type in (INT, NAT, REAL)


def alike(a: Type, b: Type) -> bool:
    """Whether two types are the same but for `nat` and `int`."""
    names = {a.name, b.name}
    return (
        (len(names) == 1 or names == {"int", "nat"}) and len(a.args) == len(b.args) and all(map(alike, a.args, b.args))
    )


def number(value: int | Fraction, type: Type = INT) -> t.Expr:
    if value < 0:
        return t.Unary("-", number(-value, type), type=type.widened())
    return t.Literal("real", Fraction(value), type=REAL) if type == REAL else t.Literal("int", int(value), type=INT)


def constant(e: t.Expr) -> Fraction | None:
    """The value of a number that is written out."""
    match e:
        case t.Literal("int" | "real", value):
            return Fraction(value)
        case t.Unary("-", t.Literal("int" | "real", value)):
            return -Fraction(value)
    return None


def text(value: str) -> t.Expr:
    return t.Literal("string", value, type=STRING)


def seq_of(element: Type) -> Type:
    return Type("seq", (element,))


def listed(type: Type, *items: t.Expr) -> t.Expr:
    """A display of the collection `type`."""
    if type == STRING and all(isinstance(item, t.Literal) for item in items):
        return text("".join(str(item.value) for item in items if isinstance(item, t.Literal)))
    return t.Display(type.name, items, type=type)


def compare(left: t.Expr, op: str, right: t.Expr) -> t.Expr:
    return t.Binary(op, left, right, type=BOOL)


def combine(left: t.Expr, op: str, right: t.Expr | int) -> t.Expr:
    """Arithmetic, or an operation on collections."""
    type = left.type.widened() if left.type == NAT else left.type
    return t.Binary(op, left, number(right, type) if isinstance(right, int) else right, type=type)


def length(e: t.Expr) -> t.Expr:
    return t.Unary("|", e, type=INT)


def element(collection: t.Expr, index: t.Expr) -> t.Expr:
    return t.Index(collection, index, type=collection.type.args[-1])


def keys(e: t.Expr) -> t.Expr:
    return t.Field(e, "Keys", type=Type("set", e.type.args[:1]))


def as_real(e: t.Expr) -> t.Expr:
    return e if e.type == REAL else t.Convert(e, REAL, type=REAL)


def choice(condition: t.Expr, then: t.Expr, otherwise: t.Expr) -> t.Expr:
    if condition == TRUE or then == otherwise:
        return then
    if condition == FALSE:
        return otherwise
    type = then.type if then.type == otherwise.type else then.type.widened()
    return t.Conditional(condition, then, otherwise, type=type)


def conjuncts(e: t.Expr) -> list[t.Expr]:
    return [part for part in split("&&", e) if part != TRUE]


def all_of(parts: Iterable[t.Expr]) -> t.Expr:
    flat = unique(conjunct for part in parts for conjunct in conjuncts(part))
    return FALSE if FALSE in flat else join("&&", flat, NOWHERE)


def any_of(parts: Iterable[t.Expr]) -> t.Expr:
    flat = unique(disjunct for part in parts for disjunct in split("||", part) if disjunct != FALSE)
    return TRUE if TRUE in flat else join("||", flat, NOWHERE)


def implies(premise: t.Expr, claim: t.Expr) -> t.Expr:
    if premise == FALSE or set(conjuncts(claim)) <= set(conjuncts(premise)):
        return TRUE
    if claim == FALSE:
        return negated(premise)
    return claim if premise == TRUE else compare(premise, "==>", claim)


def negated(e: t.Expr) -> t.Expr:
    match e:
        case t.Literal():
            return FALSE if e.value else TRUE
        case t.Unary("!", operand):
            return operand
        case t.Binary("&&", left, right):
            return any_of([negated(left), negated(right)])
        case t.Binary("||", left, right):
            return all_of([negated(left), negated(right)])
        case t.Binary("==>", left, right):
            return all_of([left, negated(right)])
        case t.Binary(op, left) if op in _OPPOSITE and (op not in ORDERS or not left.type.args):
            return replace(e, op=_OPPOSITE[op])
        case t.Comprehension("forall", _, _, body):
            return replace(e, kind="exists", body=negated(body))
        case t.Comprehension("exists", _, _, body):
            *premises, last = split("&&", body)
            return replace(e, kind="forall", body=implies(all_of(premises), negated(last)))
    return t.Unary("!", e, type=BOOL)


def for_all(binders: Iterable[t.Binder], body: t.Expr) -> t.Expr:
    used = tuple(binder for binder in binders if binder.name in free(body))
    return t.Comprehension("forall", used, None, body, type=BOOL) if used else body


def within(low: t.Expr, index: t.Expr, high: t.Expr) -> t.Expr:
    """`low <= index < high`."""
    return all_of([compare(low, "<=", index), compare(index, "<", high)])


def lambda_(parameter: t.Name, body: t.Expr, requires: t.Expr | None = None) -> t.Expr:
    type = Type("-->" if requires else "->", (parameter.type, body.type))
    return t.Lambda((binder_of(parameter),), requires, body, type=type)


def tabulate(size: t.Expr, index: t.Name, body: t.Expr) -> t.Expr:
    """`seq(size, index => body)`."""
    if isinstance(body, t.Index) and body.index == index and size == length(body.target):
        return body.target
    return t.Tabulate(size, lambda_(index, body, within(number(0), index, size)), type=seq_of(body.type))


def binder_of(name: t.Name) -> t.Binder:
    return t.Binder(name.name, name.type)


def size(e: t.Node) -> int:
    return sum(1 for _ in walk(e))


def bound_by(node: t.Node) -> tuple[t.Binder, ...]:
    if isinstance(node, t.Comprehension | t.Lambda | t.LetSuchThat | t.Forall):
        return node.binders
    return tuple(p for p in node.patterns if isinstance(p, t.Binder)) if isinstance(node, t.Let) else ()


def free(node: t.Node) -> dict[str, t.Name]:
    """The variables that an expression uses and does not bind, in the order of their first use."""
    if isinstance(node, t.Name):
        return {node.name: node}
    found: dict[str, t.Name] = {}
    for child in children(node):
        found |= free(child)
    for binder in bound_by(node):
        found.pop(binder.name, None)
    return found


def uses(e: t.Node, names: Iterable[str]) -> bool:
    return not free(e).keys().isdisjoint(names)


def mentions(e: t.Node, part: t.Expr) -> bool:
    return any(node == part for node in walk(e))


def unused_name(stem: str, taken: Collection[str]) -> str:
    return stem if stem not in taken else next(f"{stem}{n}" for n in count(2) if f"{stem}{n}" not in taken)


def put(node: N, values: Mapping[t.Expr, t.Expr]) -> N:
    """Replace subexpressions all at once. A bound variable is renamed where it would capture one of theirs."""
    involved = {name for pair in values.items() for e in pair for name in free(e)}
    kinds = {type(key) for key in values}

    def visit(n: t.Node) -> t.Node:
        if type(n) in kinds and isinstance(n, t.Expr) and n in values:
            return values[n]
        for binder in bound_by(n):
            if binder.name in involved:
                taken = involved | {m.name for m in walk(n) if isinstance(m, t.Name | t.Binder)}
                n = rename(n, binder.name, unused_name(binder.name, taken))
        return map_children(n, visit)

    result: N = visit(node) if values else node  # type: ignore[assignment]
    return result


def rename(node: N, old: str, new: str) -> N:
    """Give every variable called `old`, bound or free, a name that does not occur."""
    if isinstance(node, t.Name | t.Binder):
        return replace(node, name=new) if node.name == old else node
    return map_children(node, lambda child: rename(child, old, new))


def bind(node: N, params: Iterable[t.Binder], args: Iterable[t.Expr]) -> N:
    return put(node, {variable(param): arg for param, arg in zip(params, args, strict=True)})


def parts_of(e: t.Expr) -> list[t.Expr]:
    """The components of a tuple."""
    if isinstance(e, t.Display):
        return list(e.items)
    return [t.Field(e, str(i), type=part) for i, part in enumerate(e.type.args)]


def is_empty(e: t.Expr) -> bool:
    return e == text("") or (isinstance(e, t.Display) and not e.items)


def let(name: t.Name, value: t.Expr, body: t.Expr) -> t.Expr:
    """`var name := value; body`, or the body with the value put in where that reads no worse."""
    places = sum(n == name for n in walk(body))
    under_binder = any(isinstance(n, t.Lambda | t.Comprehension) and mentions(n, name) for n in walk(body))
    if size(value) <= 2 or places == 0 or (places == 1 and not under_binder and not isinstance(value, t.Let)):
        return put(body, {name: value})
    if isinstance(value, t.Let) and not any(b.name in free(body) for b in bound_by(value)):
        return replace(value, body=let(name, value.body, body), type=body.type)
    return t.Let((binder_of(name),), (value,), body, type=body.type)


def members(name: t.Name, range: t.Expr, value: t.Expr | None = None) -> t.Expr:
    """`set name | range :: value`."""
    value = value or name
    return t.Comprehension("set", (binder_of(name),), range, value, type=Type("set", (value.type,)))


def tidy(node: N, taken: Collection[str]) -> N:
    """Give each bound variable a plain name that hides no other."""

    def visit(n: t.Node, names: dict[str, str]) -> t.Node:
        if isinstance(n, t.Name):
            return replace(n, name=names.get(n.name, n.name))
        inner = dict(names)
        for binder in bound_by(n):
            inner[binder.name] = unused_name(binder.name.partition("#")[0], {*taken, *inner.values()})
            # A hidden variable's new name stays in use.
            inner[f"#{inner[binder.name]}"] = inner[binder.name]

        def child(c: t.Node) -> t.Node:
            if isinstance(c, t.Binder) and c in bound_by(n):
                return replace(c, name=inner[c.name])
            return visit(c, names if isinstance(n, t.Let) and c is not n.body else inner)

        return map_children(n, child)

    result: N = visit(node, {})  # type: ignore[assignment]
    return result


def bare(binders: Iterable[t.Binder]) -> tuple[t.Binder, ...]:
    """Parameters without their attributes and default values."""
    return tuple(t.Binder(binder.name, binder.type) for binder in binders)
