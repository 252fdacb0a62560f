"""Run-time support for quantifiers: the values that a bounded one ranges over, and Z3 for an unbounded one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

from severa.lang import tree as t
from severa.lang.types import CHAR, NAT, SCALARS, STRING, TUPLE, Type
from severa.lang.walk import free_variables, map_children, substitute, walk
from severa.runtime import values
from severa.runtime.boundary import DatatypeTable
from severa.runtime.state import Compiled, RunState
from severa.runtime.values import Undecided, Undefined

MAX_PARTS_FOR_SOLVER = 20_000


def between(type: Type, lows: Sequence[int], highs: Sequence[int]) -> Iterable[int]:
    numbers = range(max(lows), min(highs) + 1)
    return values.characters(numbers) if type == CHAR else numbers


def members_of_type(forms: DatatypeTable, type: Type, collection: Any) -> Iterable[Any]:
    """`forall n: nat :: n in s ==> ...` says nothing of the negative members of `s`."""
    members = values.members(collection)
    return [member for member in members if _fits(forms, member, type)] if type.mentions("nat") else members


def unless_undefined(stock: Callable[[], Iterable[Any]]) -> Iterable[Any]:
    """A bound may be worked out before conditions that protect it. If it is undefined, they hold of no value."""
    try:
        return stock()
    except Undefined:
        return ()


def call_if_allowed(
    forms: DatatypeTable, types: Sequence[Type], requires: Callable[..., bool], function: Compiled, *given: Any
) -> Any:
    """`given` is the state, the depth and the arguments. Raises `Undefined` if they are known to be illegal."""
    args = given[2:]
    with suppress(Undecided):
        if not (all(_fits(forms, arg, type) for arg, type in zip(args, types, strict=True)) and requires(*args)):
            raise Undefined("a function was called where its `requires` is false")
    return function(*given)


class UnboundedQuantifier:
    """An unbounded quantifier. Its `known` parts, which use none of its variables, are evaluated before Z3 is asked."""

    def __init__(self, forms: DatatypeTable, quantifier: t.Comprehension) -> None:
        self.forms = forms
        self.known: list[t.Expr] = []
        self._bound = {n.name for n in walk(quantifier) if isinstance(n, t.Binder)}
        self._open = map_children(quantifier, self._with_holes)

    def _with_holes(self, node: t.Node) -> t.Node:
        closed = isinstance(node, t.Expr) and self._bound.isdisjoint(free_variables(node))
        if not isinstance(node, t.Expr) or not closed or isinstance(node, t.Literal):
            return map_children(node, self._with_holes)
        if self.forms.program.default(node.type) is None and not isinstance(node, t.Name):
            return map_children(node, self._with_holes)
        self.known.append(node)
        return t.Name(str(len(self.known) - 1), type=node.type)

    def answer(self, state: RunState, *parts: Callable[[], Any]) -> bool:
        from severa.logic.solve import decide

        known = tuple(map(_value_or_none, parts))
        if (self, known) not in state.memo:
            writer = _Writer(self.forms)
            holes = {str(i): writer.part(value, self.known[i].type) for i, value in enumerate(known)}
            question = substitute(self._open, holes)
            state.memo[self, known] = decide(self.forms.program, question, state.check_seconds, state.spend)
        answer: bool | None = state.memo[self, known]
        if answer is None:
            raise Undecided("Z3 could not decide its quantifier")
        return answer


def _value_or_none(part: Callable[[], Any]) -> Any:
    try:
        return part()
    except Undefined:
        return None


class _Writer:
    """Writes values as expressions."""

    def __init__(self, forms: DatatypeTable) -> None:
        self.forms, self.room = forms, MAX_PARTS_FOR_SOLVER

    def part(self, value: Any, type: Type) -> t.Expr:
        default = self.forms.program.default(type)
        if default is None:
            raise Undecided(f"Z3 cannot be given a value of type `{type}`")
        # Dafny has proved that the quantifier never reaches a part that is undefined, so any value will do for it.
        return default if value is None else self._write(value, type)

    def _write(self, value: Any, type: Type) -> t.Expr:
        kind = type.name
        self.room -= len(value) if type == STRING else values.bag_size(value) if kind == "multiset" else 1
        if self.room < 0:
            raise Undecided(f"its quantifier is over values with more than {MAX_PARTS_FOR_SOLVER:,} parts")
        if type == STRING:
            return t.Literal("string", values.materialize(value) or "", type=type)
        if kind in SCALARS:
            literal = chr(value) if type == CHAR else Fraction(value) if kind == "real" else value
            return t.Literal(type.widened().name, literal, type=type)
        parts = tuple([self._write(part, of) for part, of in _parts(self.forms, value, type)])
        if self.forms.variants(type):
            return self.forms.program.construct(type, value[0], parts)
        return t.Display(kind, parts, type=type)


def _parts(forms: DatatypeTable, value: Any, type: Type) -> Iterable[tuple[Any, Type]]:
    """What a collection, a tuple or a datatype holds, in the order in which it is written."""
    if type.name in ("seq", "set"):
        return ((member, type.args[0]) for member in values.members(value))
    if type.name == "multiset":
        return ((member, type.args[0]) for member, count in value.items() for _ in range(count))
    if type.name == "map":
        return (part for pair in value.items() for part in zip(pair, type.args, strict=True))
    if type.name == TUPLE:
        return zip(value, type.args, strict=True)
    if variants := forms.variants(type):
        return zip(value[1:], variants[value[0]].fields.values(), strict=True)
    raise Undecided(f"it quantifies over values of type `{type}`")


def _fits(forms: DatatypeTable, value: Any, type: Type) -> bool:
    if type == NAT or not type.mentions("nat"):
        return type != NAT or value >= 0
    if type.name == "multiset":
        value, type = frozenset(value), Type("set", type.args)
    return all(_fits(forms, part, of) for part, of in _parts(forms, value, type))
