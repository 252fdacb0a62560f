"""Proposals that wait: calls that a model made together, and a call that a repair put off.

A waiting call is only ever a sample. The guard checks it against the history of the moment, like any other.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from severa.models.prompting.turns import Dialogue, as_proposal, proposal_type, proposed_actions
from severa.models.wrapper import wrap_models
from severa.runtime.boundary import Mismatch
from severa.runtime.model import Model, Reply, Request
from severa.runtime.public import Data
from severa.runtime.trace import Trace


@dataclass(frozen=True)
class Waiting:
    site: str
    actions: tuple[object, ...]
    repairs: frozenset[Data] = frozenset()
    """What the agent has done in place of the first action. Empty if that has not been put off."""


@dataclass
class Hearing:
    """One run's dealings with its models: it answers the first request from `waiting`, and notes what is proposed."""

    dialogue: Dialogue
    waiting: Waiting | None
    proposed: dict[str, list[object]] = field(default_factory=dict)

    def models(self, models: Mapping[str, Model]) -> dict[str, Model]:
        return wrap_models(models, self.sample)

    def sample(self, model: Model, request: Request) -> object:
        if (type := proposal_type(request)) is None:
            return model.sample(request)
        if self.waiting and self.waiting.site == request.site and request.site not in self.proposed:
            reply = Reply(self.waiting.actions, self._written(self.waiting.actions[0]), queued=True)
        else:
            reply = as_proposal(model.sample(request), type)
        self.proposed[request.site] = proposed_actions(reply)
        return as_proposal(reply, type)

    def left_over(self, trace: Trace, released: Data) -> Waiting | None:
        """What should be offered at the next step."""
        call = next((call for call in reversed(trace.calls) if call.site in self.proposed), None)
        if call is None or not (sample := call.samples[-1]).value:
            return None
        first, actions = sample.value if isinstance(sample.value, Data) else sample.value[0], self.proposed[call.site]
        if first.constructor == "Say":
            return None
        if first == released:
            return Waiting(call.site, tuple(actions[1:])) if actions[1:] else None
        # A repair that calls the same tool has replaced the proposal, and not put it off.
        if not call.repaired or first.constructor == released.constructor:
            return None
        before = self.waiting.repairs if self.waiting and sample.queued else frozenset()
        return Waiting(call.site, (first, *actions[1:]), before | {released})

    def goes_in_circles(self, trace: Trace, released: Data) -> bool:
        """Whether the waiting call only led to a repair that was already made for it."""
        alone = any(call.repaired and call.samples[-1].queued for call in trace.calls)
        return alone and self.waiting is not None and released in self.waiting.repairs

    def _written(self, action: object) -> str:
        """What the model is shown if the guard rejects it."""
        try:
            return str(self.dialogue.move(self.dialogue.checked(action)))
        except Mismatch:
            return ""
