"""The request context, and the middleware that brings it to an agent's models.

An agent is loaded once and shared by all requests. What one client asks for (its system message, tools and sampling
parameters) reaches the models as a `Framing` on each of their requests. None of it reaches the contract.
"""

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
class RequestContext:
    """What the server knows of one HTTP request, beside its body."""

    via: str
    """The servers that it came through, and this one, for loop detection."""
    finished: threading.Event = field(default_factory=threading.Event)
    """Set once nobody waits for its answer, as after a time-out."""


@dataclass(frozen=True)
class StepOptions:
    """What a client tells the model, and lets it do, at one step of a conversation."""

    dialogue: Dialogue
    history: History
    framing: Framing
    tools: frozenset[str]
    """The tools that the model may propose."""
    may_speak: bool

    def framing_for(self, request: Request) -> Framing:
        """The framing for one call of a model.

        It has the client's own messages only if the program passes on the whole history. A program that shows its
        model a history of its own making is not overruled.
        """
        arguments = zip(request.model.params, request.args, strict=True)
        histories = [value for param, value in arguments if param.type == self.history.type]
        if histories and all(history == list(self.history) for history in histories):
            return self.framing
        return replace(self.framing, turns=None)

    def restrict(self, reply: Reply) -> Reply:
        """Keep the proposed actions up to the first that the client cannot take. With none left, the sample fails."""
        if reply.failure:
            return reply
        actions = proposed_actions(reply)
        for position, action in enumerate(actions):
            if self._allows(action):
                continue
            if position > 0:
                return replace(reply, value=actions[:position], later=())
            return Reply(
                text=reply.text, usage=reply.usage, failure=self._allowed(), malformed=True, reasoning=reply.reasoning
            )
        return reply

    def _allows(self, action: object) -> bool:
        try:
            move = self.dialogue.move(self.dialogue.checked(action))
        except Mismatch:
            return True  # the guard rejects it, and says why
        return move.name in self.tools if isinstance(move, Call) else self.may_speak

    def _allowed(self) -> str:
        """What the model is told after it has proposed something else."""
        choices = []
        if self.tools:
            choices.append(f"a call of {', '.join(sorted(self.tools))}")
        if self.may_speak:
            choices.append("words")
        return f"this step can only be {', or '.join(choices)}"


class ClientMiddleware:
    """Stands between an agent's guards and its models, for one client. Run the agent with its `models`.

    It lives as long as its conversation, so its `context` and `step` change from one request to the next.
    """

    def __init__(self, models: Mapping[str, Model], context: RequestContext) -> None:
        self.models = wrap_models(models, self._sample)
        self.context = context
        self.step: StepOptions | None = None
        """None for an agent that holds no conversation, and between requests."""

    def _sample(self, model: Model, request: Request) -> object:
        if self.context.finished.is_set():  # so that a run that has timed out spends no more tokens
            raise ModelError("the request is over, so no model is asked")
        wanted = proposal_type(request) if self.step else None
        if self.step is None or wanted is None:
            # The client's settings are only for the model that proposes the next action.
            return model.sample(with_framing(request, Framing(via=self.context.via)))
        answer = model.sample(with_framing(request, self.step.framing_for(request)))
        return self.step.restrict(as_proposal(answer, wanted))
