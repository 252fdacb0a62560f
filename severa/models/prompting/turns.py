"""The one mapping between a program's actions and outcomes, and speech, tool calls and their replies.

A conversational program sees its history as a `seq<Event>` of its own datatypes. Models, clients and logs see chat
messages. A `Dialogue` translates in both directions.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from severa.errors import UsageError
from severa.lang.types import STRING, Type
from severa.models.chat import Call, Message, Tool
from severa.models.prompting.schemas import object_schema, outer_fields
from severa.models.prompting.tool_errors import reads_as_error
from severa.runtime.boundary import Boundary, ConstructorInfo, Mismatch
from severa.runtime.jsontext import read_value
from severa.runtime.model import Reply, Request
from severa.runtime.public import Data, dumps, to_json

T = TypeVar("T")
Move = str | Call
"""Speech, or a tool call."""

APOLOGY = "Sorry, I cannot do that."
"""What an agent says when it has no better move."""

_KIND = "@kind"
"""The JSON name for a tool's argument `kind`, since in an action's own JSON form that key holds the constructor."""
_MAX_TOOL_NAME = 60
"""Providers take 64 characters, and `_tool_name` may add a number."""


@dataclass(frozen=True)
class Dialogue:
    """The types of a conversation: an event is an action, which may be `Say`, and an outcome, which may be `Heard`."""

    forms: Boundary
    action: Type
    outcome: Type
    pair: ConstructorInfo
    """The one constructor of an event."""

    @staticmethod
    def of(forms: Boundary, history: Type) -> Dialogue | None:
        """The dialogue whose history has this type, or None if the type is not that of a conversation."""
        if history.name != "seq":
            return None
        # An event has one constructor, with an action and an outcome.
        events = list(forms.variants(history.args[0]).values())
        if len(events) != 1 or len(events[0].fields) != 2:
            return None
        action, outcome = events[0].fields.values()
        say = forms.variants(action).get("Say")
        heard = forms.variants(outcome).get("Heard")
        if not (say and heard and _field_types(say) == _field_types(heard) == [STRING]):
            return None
        return Dialogue(forms, action, outcome, events[0])

    def check_outcomes(self) -> None:
        """Refuse types in which some reply could not be recorded."""
        outcomes = self.forms.variants(self.outcome)
        for variant in self.actions.values():
            if self._results[variant.name] not in outcomes:
                raise UsageError(
                    f"the tool `{variant.name}` does not say which `{self.outcome}` holds its reply\n"
                    f'  help: write `{{:result "NAME"}}` before it, with one of {", ".join(outcomes)}'
                )
        can_fail = "Failed" in outcomes and _field_types(outcomes["Failed"]) in ([], [STRING])
        if self.actions and not can_fail:
            raise UsageError(
                f"`{self.outcome}` has no place for a tool's error\n  help: add `Failed` or `Failed(reason: string)`"
            )

    def is_proposal(self, type: Type) -> bool:
        """Whether a model with this result type proposes actions: one, or a sequence of them."""
        return type == self.action or (type.name == "seq" and type.args == (self.action,))

    # Actions

    @cached_property
    def actions(self) -> dict[str, ConstructorInfo]:
        """Every action but speech, by the name under which models know it."""
        variants = self.forms.variants(self.action).values()
        return {_tool_name(variant): variant for variant in variants if variant.name != "Say"}

    def tools(self) -> tuple[Tool, ...]:
        """The actions as tools for a model. Each is described by the comment above its constructor."""
        declared = self.forms.program.constructors(self.action)
        tools = []
        for name, variant in self.actions.items():
            parameters = object_schema(self.forms, _as_tool_arguments(outer_fields(variant)), sparse=True)
            tools.append(Tool(name, parameters, declared[variant.name].doc))
        return tuple(tools)

    def read(self, move: Move) -> Data:
        """The action that a move asks for. Raises `Mismatch`."""
        if isinstance(move, str):
            return self.checked(_data(self.forms.variants(self.action)["Say"], [move]))
        # A log has the tool's own name, and a model the one that providers allow.
        named = [variant for variant in self.actions.values() if variant.form.kind == move.name]
        variant = named[0] if named else self.actions.get(move.name)
        if variant is None:
            raise Mismatch(f"there is no tool `{move.name[:80]}`; the tools are {', '.join(self.actions)}")
        try:
            arguments = read_value(move.arguments)
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            raise Mismatch(f"the arguments of `{move.name}` are not a valid JSON object")
        return self.checked(arguments | {_KIND: arguments.get("kind"), "kind": variant.form.kind})

    def checked(self, action: object) -> Data:
        """Read an action from a value or its JSON form. Raises `Mismatch`."""
        checked: Data = self._normal(action, self.action)
        return checked

    def move(self, action: Data) -> Move:
        """What an action says, or the call that it makes."""
        return _content(action) if action.constructor == "Say" else self._call(action)

    def arguments(self, action: Data, *, sparse: bool = True) -> dict[str, Any]:
        """An action's fields in JSON form. With `sparse`, fields that are `None` are left out, at any depth."""
        names = self._variant_of(action).form.fields
        values = to_json(list(action.fields.values()), sparse=sparse)
        arguments = dict(zip(names, values, strict=True))
        if sparse:
            arguments = {name: value for name, value in arguments.items() if value is not None}
        return _as_tool_arguments(arguments)

    def _call(self, action: Data) -> Call:
        return Call(self._variant_of(action).form.kind, dumps(self.arguments(action)))

    def _variant_of(self, action: Data) -> ConstructorInfo:
        return self.forms.variants(self.action)[action.constructor]

    # Outcomes

    def heard(self, text: str) -> Data:
        """The outcome for the user's words."""
        return _data(self.forms.variants(self.outcome)["Heard"], [text])

    def failed(self, reply: str) -> Data:
        """The outcome for a tool's error. It keeps the reply if `Failed` has a field for that."""
        variant = self.forms.variants(self.outcome)["Failed"]
        return _data(variant, [reply for _ in variant.fields])

    def result_of(self, action: str) -> ConstructorInfo:
        """The outcome that holds the answer to the action with this constructor."""
        constructor = "Heard" if action == "Say" else self._results[action]
        return self.forms.variants(self.outcome)[constructor]

    def outcome_of(self, action: Data, reply: str) -> Data:
        """What a tool's reply stands for, by its type. Raises `Mismatch` unless it decodes or reads as an error."""
        return self.failed(reply) if self._reports_error(action, reply) else self.decode_reply(action, reply)

    def _reports_error(self, action: Data, reply: str) -> bool:
        variant = self.result_of(action.constructor)
        types = _field_types(variant)
        # A field that the result type declares is data, even if it is called `error`.
        holders = self.forms.variants(types[0]).values() if len(types) == 1 else [variant]
        declared = {name for holder in holders for name in holder.form.fields}
        return reads_as_error(reply, declared)

    def decode_reply(self, action: Data, reply: str) -> Data:
        """A tool's reply as a value of its result type. Raises `Mismatch`."""
        variant = self.result_of(action.constructor)
        parsed = _parsed(reply)
        types = _field_types(variant)
        if len(types) != 1:  # the reply is an object with the outcome's own fields
            fields = parsed[0] if parsed and isinstance(parsed[0], dict) else {}
            whole: Data = self._normal(fields | {"kind": variant.form.kind}, self.outcome)
            return whole

        # Text is taken as it stands, unless it was written as a JSON string. A null is never text.
        [type] = types
        value: object = reply
        if parsed and (type != STRING or isinstance(parsed[0], str | None)):
            value = parsed[0]
        return _data(variant, [self._normal(value, type)])

    def event(self, action: Data, outcome: Data) -> Data:
        """One entry of the history."""
        return _data(self.pair, [action, outcome])

    def turns(self, history: Sequence[Data]) -> Iterator[Message]:
        """Yield a history as the messages that a model is shown."""
        for event in history:
            action, outcome = event.fields.values()
            if action.constructor == "Say":
                if said := _content(action):
                    yield Message("assistant", said)
                yield Message("user", _outcome_text(outcome, expected="Heard"))
            else:
                name = _tool_name(self._variant_of(action))
                yield Message("assistant", "", replace(self._call(action), name=name))
                yield Message("tool", _outcome_text(outcome, expected=self._results[action.constructor]))

    @cached_property
    def _results(self) -> dict[str, str]:
        """For each action's constructor, the outcome that its `{:result}` names."""
        constructors = self.forms.program.constructors(self.action)
        return {name: constructor.setting("result") or "" for name, constructor in constructors.items()}

    def _normal(self, value: object, type: Type) -> Any:
        """Check a value against a type, and return it as a public value."""
        return self.forms.encode(self.forms.decode(value, type), type)


# Proposals. A model may propose one action or several, whichever its method is declared to return.


def proposal_type(request: Request) -> Type | None:
    """The result type of a model that takes a history and returns `Action` or `seq<Action>`; None for any other."""
    method = request.model
    if request.program is None or len(method.results) != 1:
        return None
    boundary = Boundary(request.program)
    result_type = method.results[0].type
    for param in method.params:
        dialogue = Dialogue.of(boundary, param.type)
        if dialogue and dialogue.is_proposal(result_type):
            return result_type
    return None


def as_proposal(answer: object, type: Type) -> Reply:
    """Fit an answer to a `proposal_type`. Where that holds one action, the others become the reply's `later`."""
    reply = answer if isinstance(answer, Reply) else Reply(answer)
    if reply.failure:
        return reply
    actions = proposed_actions(reply)
    if type.name == "seq":
        return replace(reply, value=actions, later=())
    if not actions:
        return reply
    return replace(reply, value=actions[0], later=tuple(actions[1:]))


def proposed_actions(reply: Reply) -> list[object]:
    """All the actions of a reply, in order. They have not been checked yet."""
    first = reply.value if isinstance(reply.value, list | tuple) else [reply.value]
    return [*first, *reply.later]


def _field_types(variant: ConstructorInfo) -> list[Type]:
    return list(variant.fields.values())


def _data(variant: ConstructorInfo, parts: Sequence[object]) -> Data:
    return Data(variant.name, dict(zip(variant.fields, parts, strict=True)), variant.form)


def reply_text(reply: str) -> str:
    """A reply without the space round it, or its quotes if it was written as a JSON string."""
    parsed = _parsed(reply)
    if parsed and isinstance(parsed[0], str):
        return parsed[0].strip()
    return reply.strip()


def _parsed(reply: str) -> list[Any]:
    """A list of the reply's value if it is JSON, and otherwise an empty one. The value itself may be null."""
    try:
        return [read_value(reply)]
    except ValueError:
        return []


def _as_tool_arguments(arguments: dict[str, T]) -> dict[str, T]:
    """Give a field called `kind` its own name back."""
    return {"kind" if name == _KIND else name: value for name, value in arguments.items()}


def _tool_name(variant: ConstructorInfo) -> str:
    """An action's name, in the characters that providers take."""
    name = re.sub(r"[^\w-]", "_", variant.form.kind, flags=re.ASCII)[:_MAX_TOOL_NAME]
    # Where others were replaced, the position keeps names apart.
    return name if name == variant.form.kind else f"{name}_{variant.form.position}"


def _outcome_text(outcome: Data, expected: str) -> str:
    """The content of the expected outcome. Any other, such as `Failed`, is shown whole, with its constructor."""
    return _content(outcome) if outcome.constructor == expected else _written(outcome)


def _content(value: Data) -> str:
    """A constructor's one field, which is what was said or what a tool replied."""
    if len(value.fields) != 1:
        return _written(value)
    [field] = value.fields.values()
    return _written(field)


def _written(value: object) -> str:
    form = to_json(value)
    return form if isinstance(form, str) else dumps(form)
