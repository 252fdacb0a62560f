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


def integers_between(type: Type, lows: Sequence[int], highs: Sequence[int]) -> Iterable[int]:
    """The integers or characters that are within all of these inclusive bounds."""
    numbers = range(max(lows), min(highs) + 1)
    return values.characters(numbers) if type == CHAR else numbers


def members_of_type(datatypes: DatatypeTable, type: Type, collection: Any) -> Iterable[Any]:
    """The members of a collection that a variable of this type can take.

    `forall n: nat :: n in s ==> ...` says nothing of the negative members of `s`.
    """
    members = values.members(collection)
    return [member for member in members if _fits(datatypes, member, type)] if type.mentions("nat") else members


def unless_undefined(domain: Callable[[], Iterable[Any]]) -> Iterable[Any]:
    """The values of a domain, or none if its bounds are undefined.

    A bound may be worked out before the conditions that protect it. If it is undefined, they hold of no value.
    """
    try:
        return domain()
    except Undefined:
        return ()


def call_if_allowed(
    datatypes: DatatypeTable, types: Sequence[Type], requires: Callable[..., bool], function: Compiled, *given: Any
) -> Any:
    """Call a function, or raise `Undefined` if its arguments are known to break their types or its `requires`.

    `given` is the state, the depth and the arguments.
    """
    args = given[2:]
    with suppress(Undecided):
        well_typed = all(_fits(datatypes, arg, type) for arg, type in zip(args, types, strict=True))
        if not (well_typed and requires(*args)):
            raise Undefined("a function was called where its `requires` is false")
    return function(*given)


class UnboundedQuantifier:
    """A quantifier that Z3 is asked about.

    Its `known` parts, which use none of its variables, are evaluated first. Z3 gets their values as literals. In
    `forall x: real :: x * x + Margin(order) > 0.0`, it sees only the number that `Margin(order)` came to.
    """

    def __init__(self, datatypes: DatatypeTable, quantifier: t.Comprehension) -> None:
        self.datatypes = datatypes
        self.known: list[t.Expr] = []
        self._bound = {node.name for node in walk(quantifier) if isinstance(node, t.Binder)}
        self._template = map_children(quantifier, self._with_holes)

    def _with_holes(self, node: t.Node) -> t.Node:
        """The node with a variable for each largest known part, named by its position in `known`."""
        if not (isinstance(node, t.Expr) and self._is_known(node)):
            return map_children(node, self._with_holes)
        self.known.append(node)
        return t.Name(str(len(self.known) - 1), type=node.type)

    def _is_known(self, e: t.Expr) -> bool:
        """Whether an expression can be evaluated before Z3 is asked, and its value written in its place."""
        if isinstance(e, t.Literal) or not self._bound.isdisjoint(free_variables(e)):
            return False
        # A value with no default, such as a function, cannot be written out, but its own parts may be.
        return isinstance(e, t.Name) or self.datatypes.program.default(e.type) is not None

    def answer(self, state: RunState, *parts: Callable[[], Any]) -> bool:
        """Whether it is true, given a closure for each known part. Raises `Undecided`."""
        from severa.logic.solve import decide  # Z3 is loaded only for a program that needs it.

        known = tuple(map(_value_or_none, parts))
        if (self, known) not in state.memo:
            writer = _LiteralWriter(self.datatypes)
            holes = {str(i): writer.part(value, self.known[i].type) for i, value in enumerate(known)}
            question = substitute(self._template, holes)
            state.memo[self, known] = decide(self.datatypes.program, question, state.check_seconds, state.spend)
        answer: bool | None = state.memo[self, known]
        if answer is None:
            raise Undecided("Z3 could not decide its quantifier")
        return answer


def _value_or_none(part: Callable[[], Any]) -> Any:
    """The value of a known part, or None if it is undefined."""
    try:
        return part()
    except Undefined:
        return None


class _LiteralWriter:
    """Writes values as expressions, up to a limit on the parts of all of them together."""

    def __init__(self, datatypes: DatatypeTable) -> None:
        self.datatypes = datatypes
        self.room = MAX_PARTS_FOR_SOLVER

    def part(self, value: Any, type: Type) -> t.Expr:
        """The expression for the value of a known part, which is None if that was undefined."""
        default = self.datatypes.program.default(type)
        if default is None:
            raise Undecided(f"Z3 cannot be given a value of type `{type}`")
        # Dafny has proved that the quantifier never reaches a part that is undefined, so any value will do for it.
        return default if value is None else self._write(value, type)

    def _write(self, value: Any, type: Type) -> t.Expr:
        kind = type.name
        if type == STRING:
            self.room -= len(value)
        elif kind == "multiset":
            self.room -= values.bag_size(value)
        else:
            self.room -= 1
        if self.room < 0:
            raise Undecided(f"its quantifier is over values with more than {MAX_PARTS_FOR_SOLVER:,} parts")
        if type == STRING:
            return t.Literal("string", values.materialize(value) or "", type=type)
        if type == CHAR:
            return t.Literal("char", chr(value), type=type)
        if kind in SCALARS:
            return t.Literal(type.widened().name, Fraction(value) if kind == "real" else value, type=type)
        parts = tuple([self._write(part, part_type) for part, part_type in _parts(self.datatypes, value, type)])
        if self.datatypes.variants(type):
            return self.datatypes.program.construct(type, value[0], parts)
        return t.Display(kind, parts, type=type)


def _parts(datatypes: DatatypeTable, value: Any, type: Type) -> Iterable[tuple[Any, Type]]:
    """What a collection, a tuple or a datatype holds, in the order in which it is written."""
    if type.name in ("seq", "set"):
        return ((member, type.args[0]) for member in values.members(value))
    if type.name == "multiset":
        return ((member, type.args[0]) for member, count in value.items() for _ in range(count))
    if type.name == "map":
        return (part for pair in value.items() for part in zip(pair, type.args, strict=True))
    if type.name == TUPLE:
        return zip(value, type.args, strict=True)
    if variants := datatypes.variants(type):
        return zip(value[1:], variants[value[0]].fields.values(), strict=True)
    raise Undecided(f"it quantifies over values of type `{type}`")


def _fits(datatypes: DatatypeTable, value: Any, type: Type) -> bool:
    """Whether a value has no negative number where its type has `nat`."""
    if type == NAT:
        return bool(value >= 0)
    if not type.mentions("nat"):
        return True
    if type.name == "multiset":  # Each member is looked at once, whatever its count.
        return all(_fits(datatypes, member, type.args[0]) for member in value)
    return all(_fits(datatypes, part, part_type) for part, part_type in _parts(datatypes, value, type))
