"""For each kind of result: how a language model is asked for it, and how its reply is read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from severa.lang import tree as t
from severa.lang.types import STRING
from severa.models.chat import Call, Completion, Schema, Tool
from severa.models.prompting.replies import json_values, lone_word, written_calls
from severa.models.prompting.schemas import object_schema, outer_fields, sketch
from severa.models.prompting.turns import Dialogue, Move
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.guards import decode_results, encode_all
from severa.runtime.public import to_json

WRAPPER = "value"


class Unreadable(ValueError):
    """A reply offers no value. The text says why, in words for the model."""


def answer_for(boundary: Boundary, method: t.Method, dialogue: Dialogue | None) -> Answer:
    types = [result.type for result in method.results]
    if dialogue and len(types) == 1 and dialogue.is_proposal(types[0]):
        return ActionAnswer(boundary, method, dialogue)
    return Answer() if types == [STRING] else JsonAnswer(boundary, method)


class Answer:
    """Free text."""

    instruction = ""
    schema: Schema | None = None
    tools: tuple[Tool, ...] = ()

    def read(self, completion: Completion) -> object:
        """The JSON form of the value, which the guard then checks against the type. Raises `Unreadable`."""
        return completion.text.strip()


class JsonAnswer(Answer):
    """A record and several results are asked for as they are; any other value is wrapped in an object."""

    def __init__(self, boundary: Boundary, method: t.Method) -> None:
        self.boundary, self.method = boundary, method
        fields = {result.name: result.type for result in method.results}
        self.wrappers = {WRAPPER, "result", *fields}
        wrapped = {}
        if len(fields) == 1:
            [type] = fields.values()
            variants = list(boundary.variants(type).values())
            fields, wrapped = outer_fields(variants[0]) if len(variants) == 1 else {}, {WRAPPER: type}
        self.wrappers -= fields.keys()
        self.schema = object_schema(boundary, fields or wrapped)
        self.instruction = f"Reply with one JSON object of this form, and nothing else:\n{sketch(self.schema)}"

    def read(self, completion: Completion) -> object:
        text = completion.call.arguments if completion.call else completion.text
        objections = []
        for value in self._readings(chain(json_values(text), lone_word(text))):
            if not (objection := self._objection(value)):
                return value
            objections.append(objection)
        raise Unreadable(objections[0] if objections else "the reply holds no valid JSON")

    def _readings(self, values: Iterable[object]) -> Iterator[object]:
        """Each value, bare and unwrapped. The order matters, since an option or a map can be read from either."""
        for value in values:
            parts = value if isinstance(value, dict) else {}
            if len(parts) == 1 or self._objection(value):
                yield from (part for key, part in parts.items() if key in self.wrappers)
            yield value
            if len(parts) == 1:
                yield from parts.values()

    def _objection(self, value: object) -> str:
        try:
            results = decode_results(self.boundary, value, self.method)
        except Mismatch as error:
            return str(error)
        # Unknown fields are ignored, so a record of options would take any object for an empty one.
        forms = to_json(encode_all(self.boundary, results, self.method.results))
        known = forms[0] if len(forms) == 1 else dict.fromkeys(result.name for result in self.method.results)
        if value and isinstance(value, dict) and isinstance(known, dict) and known.keys().isdisjoint(value):
            return f"expected the fields {', '.join(f'`{name}`' for name in known)}"
        return ""


class ActionAnswer(Answer):
    """Tool calls, or else speech, as a list of actions. Text beside a call is dropped."""

    def __init__(self, boundary: Boundary, method: t.Method, dialogue: Dialogue) -> None:
        one = replace(method, results=(replace(method.results[0], type=dialogue.action),))
        self.dialogue, self.tools, self.as_json = dialogue, dialogue.tools(), JsonAnswer(boundary, one)

    def read(self, completion: Completion) -> object:
        text = completion.text.strip()
        moves: list[Move] = [*(completion.calls or written_calls(text))]
        if not moves:
            # What looks like a call is never passed on as speech.
            if text.startswith(("{", "```json")) or "<tool_call>" in text:
                return [self.as_json.read(completion)]
            if not text:
                raise Unreadable("the reply is empty")
            moves = [Call(name) if (name := text.strip('"')) in self.dialogue.actions else text]
        actions: list[object] = []
        try:
            for move in moves:
                actions.append(self.dialogue.read(move))
        except Mismatch as error:
            # The calls before a faulty one stand. The model is asked again when they are done.
            if not actions:
                raise Unreadable(str(error)) from None
        return actions
