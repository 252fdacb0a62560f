"""For each type of result: how a language model is asked for it, and how its reply is read."""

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
"""The key under which a model is asked for a result that is not itself a JSON object."""


class UnreadableReply(ValueError):
    """A reply offers no value. The text says why, in words for the model."""


def format_for(boundary: Boundary, method: t.Method, dialogue: Dialogue | None) -> AnswerFormat:
    """Choose the format by the method's results: actions in a conversation, free text for a string, or else JSON."""
    types = [result.type for result in method.results]
    if dialogue and len(types) == 1 and dialogue.is_proposal(types[0]):
        return ActionFormat(boundary, method, dialogue)
    if types == [STRING]:
        return AnswerFormat()
    return JsonFormat(boundary, method)


class AnswerFormat:
    """What a prompt says about the form of its answer, and how to read one. This base class is free text."""

    instruction = ""
    schema: Schema | None = None
    tools: tuple[Tool, ...] = ()

    def read(self, completion: Completion) -> object:
        """Return the JSON form of the value, which the guard then checks against the type. Raises `UnreadableReply`."""
        return completion.text.strip()


class JsonFormat(AnswerFormat):
    """One JSON object. A record and several results are asked for as they are; any other value is wrapped."""

    def __init__(self, boundary: Boundary, method: t.Method) -> None:
        self.boundary = boundary
        self.method = method
        results = {result.name: result.type for result in method.results}
        if len(results) == 1:
            [type] = results.values()
            constructors = list(boundary.variants(type).values())
            own_fields = outer_fields(constructors[0]) if len(constructors) == 1 else {}
            asked = own_fields or {WRAPPER: type}
        else:
            own_fields = asked = results
        self._wrappers = {WRAPPER, "result", *results} - own_fields.keys()
        """The keys under which a model may have put the whole value, whether or not it was asked to."""
        self.schema = object_schema(boundary, asked)
        self.instruction = f"Reply with one JSON object of this form, and nothing else:\n{sketch(self.schema)}"

    def read(self, completion: Completion) -> object:
        text = completion.call.arguments if completion.call else completion.text
        mismatches = []
        for value in self._candidates(chain(json_values(text), lone_word(text))):
            mismatch = self._mismatch(value)
            if not mismatch:
                return value
            mismatches.append(mismatch)
        raise UnreadableReply(mismatches[0] if mismatches else "the reply holds no valid JSON")

    def _candidates(self, values: Iterable[object]) -> Iterator[object]:
        """Yield each value, bare and unwrapped. The order matters, since an option or a map can be read from either."""
        for value in values:
            fields = value if isinstance(value, dict) else {}
            # A known wrapper comes first, unless it is one field of several in an object that fits as it is.
            if len(fields) == 1 or self._mismatch(value):
                for key, field in fields.items():
                    if key in self._wrappers:
                        yield field
            yield value
            # Last, a wrapper whose name the model made up.
            if len(fields) == 1:
                yield from fields.values()

    def _mismatch(self, value: object) -> str:
        """Why a value is not of the method's result types, or nothing if it is."""
        try:
            results = decode_results(self.boundary, value, self.method)
        except Mismatch as error:
            return str(error)
        if not (value and isinstance(value, dict)):
            return ""

        # Unknown fields are ignored, so a record of options would take any object for an empty one. An object must
        # therefore share a key with the JSON form of what it was decoded to.
        forms = to_json(encode_all(self.boundary, results, self.method.results))
        expected = forms[0] if len(forms) == 1 else dict.fromkeys(result.name for result in self.method.results)
        if isinstance(expected, dict) and expected.keys().isdisjoint(value):
            names = ", ".join(f"`{name}`" for name in expected)
            return f"expected the fields {names}"
        return ""


class ActionFormat(AnswerFormat):
    """Tool calls, or else speech, as a list of actions. Text beside a call is dropped."""

    def __init__(self, boundary: Boundary, method: t.Method, dialogue: Dialogue) -> None:
        self.dialogue = dialogue
        self.tools = dialogue.tools()
        one_action = replace(method.results[0], type=dialogue.action)
        self._as_json = JsonFormat(boundary, replace(method, results=(one_action,)))

    def read(self, completion: Completion) -> object:
        text = completion.text.strip()
        moves: list[Move] = [*(completion.calls or written_calls(text))]
        if not moves:
            # What looks like a call is never passed on as speech.
            if text.startswith(("{", "```json")) or "<tool_call>" in text:
                return [self._as_json.read(completion)]
            if not text:
                raise UnreadableReply("the reply is empty")
            # A reply that is only a tool's name is a call without arguments.
            bare_name = text.strip('"')
            moves = [Call(bare_name) if bare_name in self.dialogue.actions else text]
        actions: list[object] = []
        try:
            for move in moves:
                actions.append(self.dialogue.read(move))
        except Mismatch as error:
            # The calls before a malformed one stand. The model is asked again when they are done.
            if not actions:
                raise UnreadableReply(str(error)) from None
        return actions
