"""What the caller of an agent adds to the prompts of its language models. None of it reaches the contract.

A framing travels on the `Request`. A wrapper sets it with `with_framing`, and it passes through any other wrappers and
routers to the model that builds the prompt. Only the user's own code breaks that chain: see `with_inherited_framing`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from severa.lang.types import STRING
from severa.models.chat import Message, Schema, Tool
from severa.models.prompting.schemas import resolve_schema
from severa.runtime.model import Model, Request

SYSTEM_PARAMETERS = ("instructions", "system", "policy")
"""The parameters that go into the system message. Only these speak with its authority, since any other string
may be a stranger's text."""


@dataclass(frozen=True)
class Framing:
    """A served client's system message, tools and sampling parameters, and a call site's playbook."""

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
    """As in `Prompt`."""
    advice: str = ""
    """The call site's playbook. It comes after the program's own instructions."""

    def offer(self, tools: Sequence[Tool]) -> tuple[Tool, ...]:
        """Choose those of the spec's tools that the caller has too, and describe them in the caller's words.

        The parameters stay the spec's, since no others can leave.
        """
        if self.tools is None:
            return tuple(tools)
        offered = []
        for ours in tools:
            if theirs := self.tools.get(ours.name):
                parameters = _annotated(ours.parameters, theirs.parameters, root=theirs.parameters)
                offered.append(Tool(theirs.name, parameters, theirs.description or ours.description))
        return tuple(offered)


_INHERITED: ContextVar[Framing | None] = ContextVar("inherited_framing", default=None)
"""The framing of the request that the user's own model is answering in this thread, if there is one."""


def framing_of(request: Request) -> Framing:
    """The framing that a request carries; or else the one that it inherits; or else an empty one."""
    if isinstance(request.framing, Framing):
        return request.framing
    return _INHERITED.get() or Framing()


def with_framing(request: Request, framing: Framing) -> Request:
    """A copy of the request that carries this framing in place of its own."""
    return replace(request, framing=framing)


def with_inherited_framing(model: Model, request: Request) -> object:
    """A middleware for the user's own model, which lets an agent that it runs inherit the request's framing.

    Such an agent makes requests of its own, and a callable has no way to put a framing on them. Without this, a served
    client's settings would stop at the callable, and a loop of servers through it would go unnoticed. The advice is not
    inherited, since it belongs to one call site.
    """
    if not isinstance(request.framing, Framing):
        return model.sample(request)
    token = _INHERITED.set(replace(request.framing, advice=""))
    try:
        return model.sample(request)
    finally:
        _INHERITED.reset(token)


def advised_arguments(request: Request) -> tuple[Any, ...]:
    """Put a request's advice into its arguments, for a callable, which has no other prompt.

    The advice ends the last of its instructions, or else opens its first string.
    """
    advice = framing_of(request).advice
    if not advice:
        return request.args
    params = request.model.params
    strings = [place for place, param in enumerate(params) if param.type == STRING]
    instructions = [place for place in strings if params[place].name in SYSTEM_PARAMETERS]
    args = list(request.args)
    if instructions:
        last = instructions[-1]
        args[last] = f"{args[last]}\n\n{advice}"
    elif strings:
        first = strings[0]
        args[first] = f"{advice}\n\n{args[first]}"
    return tuple(args)


def _annotated(ours: Schema, theirs: object, root: Schema) -> Schema:
    """Copy our schema, with the descriptions, and the choices of strings, that theirs has in the same places.

    >>> _annotated({"type": "string"}, {"type": "string", "description": "Why.", "enum": ["late"]}, {})
    {'type': 'string', 'description': 'Why.', 'enum': ['late']}
    """
    match ours:
        case {"anyOf": [present, {"type": "null"} as null]}:
            # An optional value. Its description belongs to the whole field, and not to one branch.
            inner = dict(_annotated(present, theirs, root))
            optional: dict[str, Any] = {"anyOf": [inner, null]}
            if "description" in inner:
                optional["description"] = inner.pop("description")
            return optional

    known = resolve_schema(theirs, root)
    schema = dict(ours)
    if isinstance(known.get("description"), str):
        schema["description"] = known["description"]
    is_free_text = ours.get("type") == "string" and "enum" not in ours
    if is_free_text and isinstance(known.get("enum"), list):
        choices = [choice for choice in known["enum"] if isinstance(choice, str)]
        if choices:
            schema["enum"] = choices
    their_fields = known.get("properties")
    if "properties" in ours and isinstance(their_fields, dict):
        schema["properties"] = {
            name: _annotated(part, their_fields.get(name), root) for name, part in ours["properties"].items()
        }
    if ours.get("items"):
        schema["items"] = _annotated(ours["items"], known.get("items"), root)
    return schema
