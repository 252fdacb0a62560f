"""Runs an agent again on the samples of an earlier run, to see what it does if its guards abstain, or do not."""

from __future__ import annotations

import copy
from collections.abc import Mapping

from severa.runtime.machine import Machine
from severa.runtime.model import Assessor, Model, Reply, Request
from severa.runtime.trace import FAILED, MALFORMED, Trace


def assessed_by(machine: Machine, assessor: Assessor | None) -> Machine:
    twin = copy.copy(machine)
    twin.assessor = assessor
    return twin


def repeating(models: Mapping[str, Model], trace: Trace) -> dict[str, Model]:
    """Models that say what they said in that run. Only what was not asked then goes to the real ones."""
    return {name: _Repeating(model, trace) for name, model in models.items()}


class _Repeating:
    def __init__(self, model: Model, trace: Trace) -> None:
        self.model, self.trace, self.deterministic = model, trace, model.deterministic

    def sample(self, request: Request) -> object:
        same = [call for call in self.trace.calls if (call.model, call.args) == (request.model.name, request.args)]
        call = same[request.repeat] if request.repeat < len(same) else None
        if call is None or call.site != request.site or len(request.rejected) >= len(call.samples):
            return self.model.sample(request)
        sample = call.samples[len(request.rejected)]
        return Reply(
            sample.value,
            sample.text,
            sample.usage,
            failure=sample.reason if sample.clause in (FAILED, MALFORMED) else "",
            final=sample is call.samples[-1],
            malformed=sample.clause == MALFORMED,
            reasoning=sample.reasoning,
            route=sample.route,
        )
