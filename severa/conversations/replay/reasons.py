"""Why a clause is false: the path through its predicates to the conditions that decided it, and their values."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from severa.conversations.predicates import predicate_body
from severa.conversations.replay.premises import is_sorting
from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import BOOL, SCALARS, STRING, TUPLE, Type
from severa.lang.walk import children, free_variables, substitute, variable, walk
from severa.runtime import values
from severa.runtime.machine import Machine
from severa.runtime.public import to_json
from severa.runtime.state import Compiled, State
from severa.runtime.values import Undecided, Undefined

_MOST_PARTS = 60
_MOST_CHARACTERS = 300
_MOST_CONDITIONS = 16
_LONGEST_ALIAS = 12


@dataclass
class Reasons:
    condition: str = ""
    """The last condition on the path, which is the demand that was not met."""
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Scope:
    values: Mapping[str, Any]
    aliases: Mapping[str, t.Expr]
    """What to write for a variable, so that `o.status` in an inner predicate reads `k.orders[a.id].status`."""


class Explainer:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._program = machine, machine.program
        self._history, self._action = machine.method().params[0].name, machine.method().results[0].name
        self._compiled: dict[tuple[t.Expr, Type, int], tuple[Compiled, list[str]]] = {}
        self._bodies: dict[str, t.Expr | None] = {}
        self._state = State({})

    def explain(self, clause: t.Expr, history: Any, action: Any) -> Reasons:
        """It has the time of one check, and may then say nothing. The arguments are compiled code's values."""
        reasons, self._state = Reasons(), State({}, check_seconds=self._machine.check_seconds)
        start = _Scope({self._history: history, self._action: action}, {})
        with suppress(Undecided, Undefined), self._state.budget():
            for condition, truth, scope in deque(self._deciding(clause, False, start), _MOST_CONDITIONS):
                reasons.condition = _text(condition if truth is False else t.Unary("!", condition), scope)
                for part in _telling(condition, truth):
                    self._add(reasons.values, part, scope)
        return reasons

    def _deciding(self, e: t.Expr, truth: bool, scope: _Scope) -> Iterator[tuple[t.Expr, bool, _Scope]]:
        """The plain conditions that gave `e` this truth value, each with its own, in the order of evaluation."""
        match e:
            case t.Literal():
                pass
            case t.Unary("!", operand):
                yield from self._deciding(operand, not truth, scope)
            case t.Binary("&&" | "||" | "==>" as op, left, right):
                first = self._value(left, scope)
                settles = first == (op == "||")
                if settles or truth == (op == "&&"):
                    yield from self._deciding(left, first, scope)
                if not settles:
                    yield from self._deciding(right, truth, scope)
            case t.Conditional(condition, then, otherwise):
                taken = self._value(condition, scope)
                yield from self._deciding(condition, taken, scope)
                yield from self._deciding(then if taken else otherwise, truth, scope)
            case t.Let([t.Binder() as binder], args, body):
                yield from self._deciding(body, truth, self._bound([binder], args, scope, scope))
            case t.Call(name, args) if own := self._unfolded(e):
                params = self._program.function(name).params
                yield from self._deciding(own, truth, self._bound(params, args, scope, _Scope({}, {})))
            case t.Comprehension(kind) if truth == (kind == "exists") and (inner := self._witness(e, truth, scope)):
                yield from ((variable(binder), truth, inner) for binder in e.binders)
                yield from self._deciding(e.body, truth, inner)
            case _:
                yield e, truth, scope

    def _unfolded(self, call: t.Call) -> t.Expr | None:
        """A predicate on plain texts and numbers is better told by its arguments than by its workings."""
        if call.name not in self._bodies:
            self._bodies[call.name] = predicate_body(self._program, call)
        plain = all(arg.type == STRING or arg.type.name in SCALARS for arg in call.args)
        return None if plain or is_sorting(self._program, call) else self._bodies[call.name]

    def _bound(self, binders: Sequence[t.Binder], args: Sequence[t.Expr], outer: _Scope, into: _Scope) -> _Scope:
        known, aliases = dict(into.values), dict(into.aliases)
        for binder, arg in zip(binders, args, strict=True):
            known[binder.name], alias = self._value(arg, outer), substitute(arg, outer.aliases)
            is_state = isinstance(alias, t.Call) and self._history in free_variables(alias)
            if not is_state and len(list(walk(alias))) <= _LONGEST_ALIAS:
                aliases[binder.name] = alias
        return _Scope(known, aliases)

    def _witness(self, e: t.Comprehension, truth: bool, scope: _Scope) -> _Scope | None:
        """The scope with the least values of the quantifier's variables at which its body has that truth value."""
        row = t.Display(TUPLE, tuple(map(variable, e.binders)), type=Type(TUPLE, tuple(b.type for b in e.binders)))
        wanted = e.body if truth else t.Unary("!", e.body, type=BOOL)
        try:
            found = self._value(replace(e, kind="set", range=wanted, body=row, type=Type("set", (row.type,))), scope)
        except (Undecided, Undefined):
            return None
        least = min(found, key=lambda row: [(len(text := repr(values.solid(part))), text) for part in row])
        return replace(scope, values={**scope.values, **{b.name: v for b, v in zip(e.binders, least, strict=True)}})

    def _add(self, found: dict[str, Any], e: t.Expr, scope: _Scope) -> None:
        shown = substitute(e, scope.aliases)
        if shown == t.Name(self._action) or not free_variables(shown):
            return
        with suppress(Undefined, Undecided):
            value = self._value(e, scope)
            if e.type == STRING:
                form = values.solid(values.cut(value, 0, min(len(value), _MOST_CHARACTERS))) or ""
                form += "..." * (len(value) > _MOST_CHARACTERS)
            elif _is_small(value):
                form = to_json(self._machine.boundary.encode(value, e.type))
            elif self._program.constructors(e.type):
                return
            else:
                form = f"({len(value):,} items)"
            name = _text(e, scope)
            while found.setdefault(name, form) != form:
                name += "'"

    def _value(self, e: t.Expr, scope: _Scope) -> Any:
        # Equal trees in two places may differ in their types, so the place is part of the key.
        if (key := (e, e.type, id(e.span))) not in self._compiled:
            names = list(free_variables(e))
            self._compiled[key] = self._machine.compiler.expression(e, names), names
        compiled, names = self._compiled[key]
        return compiled(self._state, 0, *[scope.values[name] for name in names])


def _telling(condition: t.Expr, truth: bool) -> list[t.Expr]:
    """The parts whose values a reader needs. Of a map that lacks a key, those are its keys."""
    match condition:
        case t.Binary("in" | "!in" as op, member, _) if truth == (op == "in"):
            return [member]
        case t.Binary("in" | "!in", key, table) if table.type.name == "map":
            return [key, t.Field(table, "Keys", type=Type("set", table.type.args[:1]), span=table.span)]
        case t.Binary(_, left, right):
            return [left, right]
        case t.Call(_, args):
            return list(args)
        case t.Field(target, name) if name.endswith("?"):
            return [target]
        case t.Comprehension():
            return list(_outer_parts(condition, set(free_variables(condition))))
    return [condition]


def _outer_parts(node: t.Node, known: set[str]) -> Iterator[t.Expr]:
    """The largest parts of a quantifier's body that use none of its variables."""
    for part in children(node):
        if isinstance(part, t.Expr) and free_variables(part).keys() <= known:
            yield part
        else:
            yield from _outer_parts(part, known)


def _text(e: t.Expr, scope: _Scope) -> str:
    return " ".join(line.strip() for line in show(substitute(e, scope.aliases)).split("\n"))


def _is_small(value: Any) -> bool:
    """Found in bounded time, because the value may grow with the conversation."""
    waiting, room = [value], _MOST_PARTS
    while waiting:
        part = waiting.pop()
        is_text = isinstance(part.base if isinstance(part, values.View) else part, str)
        if is_text and len(part) > _MOST_CHARACTERS:
            return False
        if not is_text and isinstance(part, tuple | frozenset | dict | values.View):
            if (room := room - len(part)) < 0:
                return False
            waiting += [*part, *part.values()] if isinstance(part, dict) else values.members(part)
    return True
