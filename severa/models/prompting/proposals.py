"""A model in a conversation may propose one action or several, whichever its method is declared to return."""

from __future__ import annotations

from dataclasses import replace

from severa.lang.types import Type
from severa.models.prompting.turns import Dialogue
from severa.runtime.boundary import Boundary
from severa.runtime.model import Reply, Request


def proposing(request: Request) -> Type | None:
    """The result type of a model that takes a history and returns `Action` or `seq<Action>`; None for any other."""
    method = request.model
    if request.program is None or len(method.results) != 1:
        return None
    forms, type = Boundary(request.program), method.results[0].type
    dialogues = filter(None, (Dialogue.of(forms, param.type) for param in method.params))
    return type if any(dialogue.is_proposal(type) for dialogue in dialogues) else None


def fitted(answer: object, type: Type) -> Reply:
    """The answer as a value of `type`. Where that holds one action, the others are the reply's `later`."""
    reply = answer if isinstance(answer, Reply) else Reply(answer)
    if reply.failure:
        return reply
    actions = actions_of(reply)
    if type.name == "seq":
        return replace(reply, value=actions, later=())
    return replace(reply, value=actions[0], later=tuple(actions[1:])) if actions else reply


def actions_of(reply: Reply) -> list[object]:
    return [*(reply.value if isinstance(reply.value, list | tuple) else [reply.value]), *reply.later]
