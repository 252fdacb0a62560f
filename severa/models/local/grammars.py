"""The llguidance grammar that a local model decodes under."""

from __future__ import annotations

import json

from severa.models.chat import Prompt, Schema, Tool

# Given free white space, a small model writes it for ever.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def grammar_for(prompt: Prompt, thought: str = "") -> str | None:
    """`thought` defines the rule of that name, for what may come before the answer."""
    if (answer := _answer(prompt, "{<" if thought else "{")) is None:
        return None
    return f"start: thought answer\n{thought}\nanswer: {answer}" if thought else f"start: {answer}"


def _answer(prompt: Prompt, not_speech: str) -> str | None:
    """A schema's JSON; or a call of a tool, or speech that cannot be taken for one; or no grammar at all."""
    if prompt.schema:
        return _json(prompt.schema)
    if not prompt.tools:
        return None
    calls = {"anyOf": [_call(tool) for tool in prompt.tools]}
    definitions = {name: part for tool in prompt.tools for name, part in tool.parameters.get("$defs", {}).items()}
    return f"SPEECH | call\nSPEECH: /[^{not_speech}\\s](.|\\n)*/\ncall: {_json(calls | {'$defs': definitions})}"


def _call(tool: Tool) -> Schema:
    fields = {"name": {"const": tool.name}, "arguments": tool.parameters}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _json(schema: Schema) -> str:
    return f"%json {json.dumps({**schema, 'x-guidance': _LAYOUT})}"
