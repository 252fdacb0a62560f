"""The call queue: proposals that wait for a later step.

A model may propose several calls together, and a repair may put a call off, as to look something up first. A queued
call is only ever a sample. The guard checks it against the history of the moment, like any other.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from severa.models.prompting.turns import Dialogue, as_proposal, proposal_type, proposed_actions
from severa.runtime.boundary import Mismatch
from severa.runtime.model import Model, Reply, Request
from severa.runtime.public import Data
from severa.runtime.trace import Trace


@dataclass(frozen=True)
class QueuedCalls:
    """The actions that wait to be offered at one call site, in order."""

    site: str
    actions: tuple[object, ...]
    repairs: frozenset[Data] = frozenset()
    """What the agent has done in place of the first action. Empty if that has not been put off."""


@dataclass
class CallQueue:
    """The middleware of one step: it answers the first request from the `queued` calls, and notes what is proposed."""

    dialogue: Dialogue
    queued: QueuedCalls | None
    """What the step before left over."""
    proposed: dict[str, list[object]] = field(default_factory=dict)
    """For each call site, the actions of its latest sample."""

    def sample(self, model: Model, request: Request) -> object:
        """Answer from the queue, or else ask the model. A retry always goes to the model."""
        type = proposal_type(request)
        if type is None:
            return model.sample(request)
        if self.queued and self.queued.site == request.site and request.site not in self.proposed:
            reply = Reply(self.queued.actions, text=self._as_text(self.queued.actions[0]), queued=True)
        else:
            reply = as_proposal(model.sample(request), type)
        self.proposed[request.site] = proposed_actions(reply)
        return as_proposal(reply, type)

    def left_over(self, trace: Trace, released: Data) -> QueuedCalls | None:
        """What should be offered at the next step, now that this one has `released` an action."""
        proposing_calls = [call for call in trace.calls if call.site in self.proposed]
        if not proposing_calls:
            return None
        call = proposing_calls[-1]
        sample = call.samples[-1]
        if not sample.value:
            return None
        # A model proposes one action or a sequence of them. The guard judged only the first.
        first = sample.value if isinstance(sample.value, Data) else sample.value[0]
        rest = tuple(self.proposed[call.site][1:])
        if first.constructor == "Say":
            return None
        if first == released:
            return QueuedCalls(call.site, rest) if rest else None
        # A repair that calls the same tool has replaced the proposal, and not put it off.
        if not call.repaired or first.constructor == released.constructor:
            return None
        earlier_repairs = self.queued.repairs if self.queued and sample.queued else frozenset()
        return QueuedCalls(call.site, (first, *rest), earlier_repairs | {released})

    def goes_in_circles(self, trace: Trace, released: Data) -> bool:
        """Whether the queued call only led to a repair that was already made for it."""
        if self.queued is None or released not in self.queued.repairs:
            return False
        return any(call.repaired and call.samples[-1].queued for call in trace.calls)

    def _as_text(self, action: object) -> str:
        """What the model is shown if the guard rejects the action."""
        try:
            return str(self.dialogue.move(self.dialogue.checked(action)))
        except Mismatch:
            return ""
