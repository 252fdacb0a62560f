"""What the agent released for one request, and how it came to that."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from severa.models.chat import Call
from severa.runtime.trace import FAILED, Sample, Trace


@dataclass(frozen=True)
class Decision:
    move: str | Call
    """Written from the value that met the contract."""
    trace: Trace
    notes: Sequence[str] = ()
    """Where the request could not be followed."""
    faults: Sequence[str] = ()
    """Why tools' replies did not decode. This may quote them."""

    @property
    def outcome(self) -> str:
        fallen = [call for call in self.trace.calls if call.fell_back]
        if not fallen:
            return "accepted"
        if self.trace.abstained:
            return "abstained"
        return "repair" if all(call.repaired for call in fallen) else "fallback"

    def to_json(self) -> dict[str, Any]:
        """Holds nothing that the customer, a tool or the model wrote."""
        samples = _samples(self.trace)
        return {
            "released": "call" if isinstance(self.move, Call) else "text",
            "tool": self.move.name if isinstance(self.move, Call) else None,
            "outcome": self.outcome,
            **({} if self.trace.confidence is None else {"confidence": self.trace.confidence}),
            "samples": sum(not sample.queued for sample in samples),
            "queued": any(sample.queued for sample in samples),
            "rejected": rejections(self.trace),
            "notes": [*self.notes, *self.trace.notes],
        }

    def texts(self) -> dict[str, Any]:
        """What `to_json` leaves out."""
        reasons = [*self.faults, *(sample.reason for sample in _samples(self.trace) if not sample.accepted)]
        return {"text": self.move.arguments if isinstance(self.move, Call) else self.move, "reasons": reasons}


def rejections(trace: Trace) -> list[str]:
    return [_cause(sample) for sample in _samples(trace) if not sample.accepted]


def _samples(trace: Trace) -> list[Sample]:
    return [sample for call in trace.calls for sample in call.samples]


def _cause(sample: Sample) -> str:
    """The rule; or how the call failed, without the words of the server or the exception, which may quote a prompt."""
    return f"({re.split(r': | [(]', sample.reason)[0]})" if sample.clause == FAILED else sample.clause
