"""Stands between an agent's guards and its models, and tells the models what one client has asked for."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from severa.errors import ModelError
from severa.models.chat import Call
from severa.models.prompting.framing import Framing, with_framing
from severa.models.prompting.turns import Dialogue, as_proposal, proposal_type, proposed_actions
from severa.models.wrapper import wrap_models
from severa.runtime.boundary import Mismatch
from severa.runtime.history import History
from severa.runtime.model import Model, Reply, Request


@dataclass(frozen=True)
class Visit:
    """One request's time in the server."""

    via: str
    over: threading.Event = field(default_factory=threading.Event)
    """Set once nobody waits for its answer."""


@dataclass(frozen=True)
class Offer:
    """What a client lets the agent do at one step of a conversation."""

    dialogue: Dialogue
    history: History
    framing: Framing
    tools: frozenset[str]
    may_speak: bool

    def framing_for(self, request: Request) -> Framing:
        """A program that shows its model a history of its own making is not overruled."""
        pairs = zip(request.model.params, request.args, strict=True)
        whole = {arg == [*self.history] for param, arg in pairs if param.type == self.history.type} == {True}
        return self.framing if whole else replace(self.framing, turns=None)

    def within(self, reply: Reply) -> Reply:
        """The proposed actions up to the first that the client cannot take. With none left, it is a failed sample."""
        actions = [] if reply.failure else proposed_actions(reply)
        for position, action in enumerate(actions):
            if objection := self._objection(action):
                if position:
                    return replace(reply, value=actions[:position], later=())
                return Reply(None, reply.text, reply.usage, objection, malformed=True, reasoning=reply.reasoning)
        return reply

    def _objection(self, action: object) -> str:
        try:
            move = self.dialogue.move(self.dialogue.checked(action))
        except Mismatch:
            return ""  # the guard rejects it, and says why
        if move.name in self.tools if isinstance(move, Call) else self.may_speak:
            return ""
        wanted = [f"a call of {', '.join(sorted(self.tools))}"] * bool(self.tools) + ["words"] * self.may_speak
        return f"this step can only be {', or '.join(wanted)}"


class Relay:
    """Its `visit` and `offer` change from one request of a conversation to the next."""

    def __init__(self, models: Mapping[str, Model], visit: Visit) -> None:
        self.models: dict[str, Model] = wrap_models(models, self.sample)
        self.visit = visit
        self.offer: Offer | None = None

    def sample(self, model: Model, request: Request) -> object:
        if self.visit.over.is_set():
            raise ModelError("the request is over, so no model is asked")
        if self.offer is None or (wanted := proposal_type(request)) is None:
            return _framed(model, request, Framing(via=self.visit.via))
        return self.offer.within(as_proposal(_framed(model, request, self.offer.framing_for(request)), wanted))


def _framed(model: Model, request: Request, framing: Framing) -> object:
    return model.sample(with_framing(request, framing))
