"""A history of events as chat turns, and an agent's actions as tools."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from severa.lang.types import STRING, Type
from severa.models.chat import Call, Message, Tool
from severa.models.schemas import object_schema, outer_fields
from severa.runtime.forms import Forms, Variant
from severa.runtime.public import Data, dumps, to_json


@dataclass(frozen=True)
class Dialogue:
    """The types of a conversation: an event is an action, which may be `Say`, and an outcome, which may be `Heard`."""

    forms: Forms
    action: Type
    outcome: Type

    @staticmethod
    def of(forms: Forms, history: Type) -> Dialogue | None:
        events = list(forms.variants(history.args[0]).values()) if history.name == "seq" else []
        if len(events) != 1 or len(events[0].fields) != 2:
            return None
        action, outcome = events[0].fields.values()
        speech = [forms.variants(action).get("Say"), forms.variants(outcome).get("Heard")]
        spoken = all(variant and list(variant.fields.values()) == [STRING] for variant in speech)
        return Dialogue(forms, action, outcome) if spoken else None

    @property
    def actions(self) -> dict[str, Variant]:
        """Every action but speech, by its name as a tool."""
        return {_tool_name(v): v for v in self.forms.variants(self.action).values() if v.name != "Say"}

    def tools(self) -> tuple[Tool, ...]:
        return tuple(Tool(name, object_schema(self.forms, outer_fields(v))) for name, v in self.actions.items())

    def saying(self, text: str) -> object:
        """The JSON form of `Say(text)`."""
        form = self.forms.variants(self.action)["Say"].form
        return {"kind": form.kind, form.fields[0]: text}

    def turns(self, history: Sequence[Data]) -> Iterator[Message]:
        for event in history:
            action, outcome = event.fields.values()
            if action.constructor == "Say":
                if said := _content(action):
                    yield Message("assistant", said)
                yield Message("user", _content(outcome) if outcome.constructor == "Heard" else _written(outcome))
            else:
                variant = self.forms.variants(self.action)[action.constructor]
                arguments = dict(zip(variant.form.fields, action.fields.values(), strict=True))
                yield Message("assistant", "", Call(_tool_name(variant), dumps(to_json(arguments))))
                expected = self.forms.program.constructors(self.action)[action.constructor].setting("result")
                yield Message("tool", _content(outcome) if outcome.constructor == expected else _written(outcome))


def _tool_name(variant: Variant) -> str:
    """Providers take only these characters. Where others are replaced, the position keeps names apart."""
    name = re.sub(r"[^\w-]", "_", variant.form.kind, flags=re.ASCII)[:60]
    return name if name == variant.form.kind else f"{name}_{variant.form.position}"


def _content(value: Data) -> str:
    """A constructor's one field, which is what was said or what a tool replied."""
    return _written(next(iter(value.fields.values())) if len(value.fields) == 1 else value)


def _written(value: object) -> str:
    form = to_json(value)
    return form if isinstance(form, str) else dumps(form)
