"""What the caller of an agent adds to the prompts of its language models. None of it reaches the contract."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from severa.lang.types import STRING
from severa.models.chat import Message, Schema, Tool
from severa.runtime.model import Request

SYSTEM_PARAMETERS = ("instructions", "system", "policy")
"""Only these speak with the system's authority. Any other string may be a stranger's text."""


@dataclass(frozen=True)
class Framing:
    system: str = ""
    """Comes before the program's own instructions."""
    tools: Mapping[str, Tool] | None = None
    """The only tools to offer, as the caller describes them. None for all of the spec's."""
    turns: Sequence[Message] | None = None
    """The history as it was written, with the parts of tools' replies that the spec does not decode."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    max_tokens: int | None = None
    seed: int = 0
    via: str = ""
    advice: str = ""
    """The call site's playbook. It comes after the program's own instructions."""

    def offer(self, tools: Sequence[Tool]) -> tuple[Tool, ...]:
        """The spec's tools, with the caller's words. The parameters stay the spec's, since no others can leave."""
        if self.tools is None:
            return tuple(tools)
        pairs = [(tool, self.tools[tool.name]) for tool in tools if tool.name in self.tools]
        return tuple(
            Tool(
                theirs.name,
                _annotated(ours.parameters, theirs.parameters, theirs.parameters),
                theirs.description or ours.description,
            )
            for ours, theirs in pairs
        )


FRAMING: ContextVar[Framing | None] = ContextVar("framing", default=None)


def framing_of(request: Request) -> Framing:
    """The framing that a request carries, or an empty one."""
    return FRAMING.get() or (request.framing if isinstance(request.framing, Framing) else Framing())


def with_framing(request: Request, framing: Framing) -> Request:
    """A copy of the request that carries this framing in place of its own."""
    return replace(request, framing=framing)


def advised_arguments(request: Request) -> tuple[Any, ...]:
    """For a callable, whose prompt is its arguments: the advice ends its instructions, or opens its first string."""
    advice = framing_of(request).advice
    args, params = list(request.args), request.model.params
    if advice and (texts := [place for place, param in enumerate(params) if param.type == STRING]):
        if system := [place for place in texts if params[place].name in SYSTEM_PARAMETERS]:
            args[system[-1]] = f"{args[system[-1]]}\n\n{advice}"
        else:
            args[texts[0]] = f"{advice}\n\n{args[texts[0]]}"
    return tuple(args)


def _annotated(ours: Schema, theirs: object, root: Schema) -> Schema:
    """Our schema, with the descriptions, and the choices of strings, that theirs has in the same places.

    >>> _annotated({"type": "string"}, {"type": "string", "description": "Why.", "enum": ["late"]}, {})
    {'type': 'string', 'description': 'Why.', 'enum': ['late']}
    """
    match ours:
        case {"anyOf": [present, {"type": "null"} as null]}:
            inner = dict(_annotated(present, theirs, root))
            described = {"description": inner.pop("description")} if "description" in inner else {}
            return {"anyOf": [inner, null], **described}
    known, schema = resolved(theirs, root), dict(ours)
    if isinstance(known.get("description"), str):
        schema["description"] = known["description"]
    match ours.get("type"), known.get("enum"):
        case "string", list(choices) if "enum" not in ours and (words := [c for c in choices if isinstance(c, str)]):
            schema["enum"] = words
    if "properties" in ours and isinstance(fields := known.get("properties"), dict):
        schema["properties"] = {n: _annotated(part, fields.get(n), root) for n, part in ours["properties"].items()}
    if ours.get("items"):
        schema["items"] = _annotated(ours["items"], known.get("items"), root)
    return schema


def resolved(schema: object, root: Schema) -> Schema:
    """Follows a reference into `$defs`, and looks through an `anyOf` with one option, as pydantic writes them."""
    if not isinstance(schema, dict):
        return {}
    if isinstance(options := schema.get("anyOf"), list):
        present = [option for option in options if option != {"type": "null"}]
        schema = {**resolved(present[0], root), **schema} if len(present) == 1 else schema
    match schema, root.get("$defs"):
        case {"$ref": str(reference)}, dict(definitions):
            target = definitions.get(reference.removeprefix("#/$defs/"))
            return {**target, **schema} if isinstance(target, dict) else schema
    return schema
