"""Why a clause is false: the path through its predicates to the conditions that decided it, and their values."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from severa.analysis.terms import predicate_body, size
from severa.conversations.replay.premises import is_constructor_test
from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import BOOL, SCALARS, STRING, TUPLE, Type
from severa.lang.walk import children, free_variables, substitute, variable
from severa.runtime import values
from severa.runtime.machine import Machine
from severa.runtime.public import to_json
from severa.runtime.state import Compiled, RunState
from severa.runtime.values import Undecided, Undefined
from severa.text import truncate

_MAX_PARTS = 60
"""A value with more members and fields than this, at all depths, is shown only by its size."""
_MAX_CHARACTERS = 300
_MAX_CONDITIONS = 16
"""Of a longer path, only the last so many conditions are shown."""
_MAX_ALIAS_NODES = 12
"""A variable keeps its own name if the expression that it stands for is larger."""


@dataclass
class Explanation:
    """Why a clause is false of one move."""

    condition: str = ""
    """The last condition on the path, which is the demand that was not met."""
    values: dict[str, Any] = field(default_factory=dict)
    """The values of the sub-expressions along the path, as JSON, by their text."""


@dataclass(frozen=True)
class _Scope:
    """The variables in scope at some point of a clause, or of a predicate that it calls."""

    values: Mapping[str, Any]
    aliases: Mapping[str, t.Expr]
    """What to write for a variable, so that `o.status` in an inner predicate reads `k.orders[a.id].status`."""


class ClauseExplainer:
    """Explains why an agent's `ensures` are false, by evaluating their parts one at a time."""

    def __init__(self, machine: Machine) -> None:
        agent = machine.method()
        self._machine = machine
        self._program = machine.program
        self._history_name = agent.params[0].name
        self._action_name = agent.results[0].name
        self._compiled: dict[tuple[t.Expr, Type, int], tuple[Compiled, list[str]]] = {}
        self._bodies: dict[str, t.Expr | None] = {}
        self._state = RunState({})

    def explain(self, clause: t.Expr, history: Any, action: Any) -> Explanation:
        """Explain a clause that is false of this history and action, which are compiled code's values.

        It has the time of one check, and may then say nothing.
        """
        explanation = Explanation()
        self._state = RunState({}, check_seconds=self._machine.check_seconds)
        start = _Scope(values={self._history_name: history, self._action_name: action}, aliases={})
        with suppress(Undecided, Undefined), self._state.budget():
            last_conditions = deque(self._deciding_conditions(clause, False, start), maxlen=_MAX_CONDITIONS)
            for condition, truth, scope in last_conditions:
                false_condition = condition if truth is False else t.Unary("!", condition)
                explanation.condition = _text(false_condition, scope)
                for part in _parts_to_show(condition, truth):
                    self._add_value(explanation.values, part, scope)
        return explanation

    def _deciding_conditions(self, e: t.Expr, truth: bool, scope: _Scope) -> Iterator[tuple[t.Expr, bool, _Scope]]:
        """The plain conditions that gave `e` this truth value, each with its own, in the order of evaluation."""
        match e:
            case t.Literal():
                pass
            case t.Unary("!", operand):
                yield from self._deciding_conditions(operand, not truth, scope)
            case t.Binary("&&" | "||" | "==>" as op, left, right):
                left_truth = self._value(left, scope)
                short_circuits = left_truth == (op == "||")
                both_were_needed = truth == (op == "&&")  # a true `&&`, or a false `||` or `==>`
                if short_circuits or both_were_needed:
                    yield from self._deciding_conditions(left, left_truth, scope)
                if not short_circuits:
                    yield from self._deciding_conditions(right, truth, scope)
            case t.Conditional(condition, then, otherwise):
                taken = self._value(condition, scope)
                yield from self._deciding_conditions(condition, taken, scope)
                yield from self._deciding_conditions(then if taken else otherwise, truth, scope)
            case t.Let([t.Binder() as binder], args, body):
                yield from self._deciding_conditions(body, truth, self._bind([binder], args, scope, into=scope))
            case t.FunctionCall(name, args) if definition := self._body_to_follow(e):
                params = self._program.function(name).params
                callee_scope = self._bind(params, args, scope, into=_Scope(values={}, aliases={}))
                yield from self._deciding_conditions(definition, truth, callee_scope)
            # A false `forall` has a counterexample, and a true `exists` a witness.
            case t.Comprehension(kind) if truth == (kind == "exists") and (inner := self._witness(e, truth, scope)):
                for binder in e.binders:  # so that their values are shown
                    yield variable(binder), truth, inner
                yield from self._deciding_conditions(e.body, truth, inner)
            case _:
                yield e, truth, scope

    def _body_to_follow(self, call: t.FunctionCall) -> t.Expr | None:
        """The body of a called predicate, if the explanation should go into it."""
        # A predicate on plain texts and numbers is better told by its arguments than by its workings.
        has_plain_arguments = all(arg.type == STRING or arg.type.name in SCALARS for arg in call.args)
        if has_plain_arguments or is_constructor_test(self._program, call):
            return None
        if call.name not in self._bodies:
            self._bodies[call.name] = predicate_body(self._program, call)
        return self._bodies[call.name]

    def _bind(self, binders: Sequence[t.Binder], args: Sequence[t.Expr], outer: _Scope, *, into: _Scope) -> _Scope:
        """The scope `into`, with variables added for `args`, which are evaluated in `outer`."""
        known = dict(into.values)
        aliases = dict(into.aliases)
        for binder, arg in zip(binders, args, strict=True):
            known[binder.name] = self._value(arg, outer)
            alias = substitute(arg, outer.aliases)
            # What a function makes of the history reads better under the variable's own name.
            summarises_history = isinstance(alias, t.FunctionCall) and self._history_name in free_variables(alias)
            if not summarises_history and size(alias) <= _MAX_ALIAS_NODES:
                aliases[binder.name] = alias
        return _Scope(known, aliases)

    def _witness(self, e: t.Comprehension, truth: bool, scope: _Scope) -> _Scope | None:
        """The scope with the least values of the quantifier's variables at which its body has that truth value."""
        # The runtime gives only a quantifier's truth, so it is rewritten as `set x, y | body :: (x, y)`.
        tuple_type = Type(TUPLE, tuple(binder.type for binder in e.binders))
        all_witnesses = replace(
            e,
            kind="set",
            range=e.body if truth else t.Unary("!", e.body, type=BOOL),
            body=t.Display(TUPLE, tuple(map(variable, e.binders)), type=tuple_type),
            type=Type("set", (tuple_type,)),
        )
        try:
            witnesses = self._value(all_witnesses, scope)
        except (Undecided, Undefined):
            return None
        least = min(witnesses, key=_shortlex)
        bound = {binder.name: value for binder, value in zip(e.binders, least, strict=True)}
        return replace(scope, values={**scope.values, **bound})

    def _add_value(self, found: dict[str, Any], e: t.Expr, scope: _Scope) -> None:
        """Add the value of `e` under its text, unless it is the action, a constant or a large record."""
        shown = substitute(e, scope.aliases)
        if shown == t.Name(self._action_name) or not free_variables(shown):
            return
        with suppress(Undefined, Undecided):
            value = self._value(e, scope)
            if e.type == STRING:
                # One character more than is shown tells whether any were cut.
                start = values.subsequence(value, 0, min(len(value), _MAX_CHARACTERS + 1))
                form = truncate(values.materialize(start) or "", _MAX_CHARACTERS)
            elif _is_small(value):
                form = to_json(self._machine.boundary.encode(value, e.type))
            elif self._program.constructors(e.type):
                return
            else:
                form = f"({len(value):,} items)"
            # The same text may have another value in another scope.
            name = _text(e, scope)
            while found.setdefault(name, form) != form:
                name += "'"

    def _value(self, e: t.Expr, scope: _Scope) -> Any:
        """Run one part of a clause, which is compiled when it is first met."""
        # Equal trees in two places may differ in their types, so the place is part of the key.
        key = e, e.type, id(e.span)
        if key not in self._compiled:
            names = list(free_variables(e))
            self._compiled[key] = self._machine.compiler.expression(e, names), names
        compiled, names = self._compiled[key]
        return compiled(self._state, 0, *[scope.values[name] for name in names])


def _parts_to_show(condition: t.Expr, truth: bool) -> list[t.Expr]:
    """The parts whose values a reader needs. Of a map that lacks a key, those are its keys."""
    match condition:
        case t.Binary("in" | "!in" as op, member, _) if truth == (op == "in"):
            return [member]
        case t.Binary("in" | "!in", key, table) if table.type.name == "map":
            return [key, t.Field(table, "Keys", type=Type("set", table.type.args[:1]), span=table.span)]
        case t.Binary(_, left, right):
            return [left, right]
        case t.FunctionCall(_, args):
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


def _shortlex(witness: Sequence[Any]) -> list[tuple[int, str]]:
    """A sort key that puts short values first, and does not depend on a set's order."""
    texts = [repr(values.materialize(part)) for part in witness]
    return [(len(text), text) for text in texts]


def _text(e: t.Expr, scope: _Scope) -> str:
    """An expression on one line, with its variables replaced by what they stand for."""
    return " ".join(line.strip() for line in show(substitute(e, scope.aliases)).split("\n"))


def _is_small(value: Any) -> bool:
    """Whether a value is small enough to show. This takes bounded time, as the value may grow with the conversation."""
    waiting = [value]
    room = _MAX_PARTS
    while waiting:
        part = waiting.pop()
        is_text = isinstance(part.base if isinstance(part, values.View) else part, str)
        if is_text:
            if len(part) > _MAX_CHARACTERS:
                return False
        elif isinstance(part, tuple | frozenset | dict | values.View):
            room -= len(part)
            if room < 0:
                return False
            if isinstance(part, dict):
                waiting += [*part.keys(), *part.values()]
            else:
                waiting += values.members(part)
    return True
