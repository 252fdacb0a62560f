"""`severa.grade`, which adds a run and its outcome to the agent's bank; and running an agent again on the same samples.

Such a rerun shows what the agent would have done had its guards abstained, or had they not.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from severa.agents.agent import Agent
from severa.confidence.estimator import ConfidenceEstimator
from severa.confidence.records import inputs_key
from severa.conversations.conversation import Turn
from severa.errors import UsageError
from severa.models.wrapper import wrap_models
from severa.runtime.machine import Machine, Run
from severa.runtime.model import Assessor, Model, Reply, Request
from severa.runtime.trace import FAILED, MALFORMED, Trace


def grade(agent: Agent, run: Run | Turn, correct: bool | Callable[[Any], bool], *, withheld: bool = False) -> bool:
    """Add a run, or a turn of a conversation, to the agent's bank. Returns the outcome.

    `correct` is the outcome, or a function that is given the output that the agent would have returned had no guard
    abstained. A bare verdict on a run that abstained must be of its calls' `withheld` answers, and say so with
    `withheld=True`.
    """
    estimator = agent.machine.assessor
    if not isinstance(estimator, ConfidenceEstimator):
        raise UsageError(f"`{agent.name}` has no experience bank\n  help: load it with `severa.load(..., bank=FILE)`")
    if not isinstance(run, Run | Turn):
        raise UsageError("`grade` takes what `agent.run(...)` or `conversation.step()` returned, not a bare output")
    can_grade_withheld = isinstance(run, Run) if callable(correct) else withheld
    if run.trace.abstained and not can_grade_withheld:
        # Grading the fallback would record every doubted answer as wrong, and the doubt would then never lift.
        raise UsageError(
            "this run abstained, so its output is not the answer to grade\n"
            "  help: pass a function of the output; or grade `withheld` in its trace's calls, and pass `withheld=True`"
        )
    verdict = correct(_output_without_abstention(agent, run)) if callable(correct) else correct
    if verdict not in (True, False):
        raise UsageError(f"an outcome is true or false, not {verdict!r}")

    example = inputs_key(agent.machine, run.inputs) if isinstance(run, Run) else ""
    records = []
    for call in estimator.answered(run.trace):
        records.append(estimator.record(estimator.case(call), bool(verdict), example))
        if call.abstained:
            break  # what was asked after an abstention had no part in the output that was graded
    estimator.learn(records)
    return bool(verdict)


def _output_without_abstention(agent: Agent, run: Run | Turn) -> Any:
    """What the agent would have returned, had none of its guards abstained."""
    if isinstance(run, Turn):
        return run.action
    if not run.trace.abstained:
        return run.output
    return with_assessor(agent.machine, None).run(run.inputs, repeating_models(agent.models, run.trace)).output


def with_assessor(machine: Machine, assessor: Assessor | None) -> Machine:
    """Return a machine that shares this one's compiled code, and has another assessor. With none, no guard abstains."""
    twin = copy.copy(machine)
    twin.assessor = assessor
    return twin


def repeating_models(models: Mapping[str, Model], trace: Trace) -> dict[str, Model]:
    """Return models that say what they said in that run. Only what was not asked then goes to the real ones."""
    return wrap_models(models, partial(_repeat_sample, trace))


def _repeat_sample(trace: Trace, model: Model, request: Request) -> object:
    """Middleware that answers with the sample that the same request got in the trace, if it was made there."""
    same_calls = [call for call in trace.calls if (call.model, call.args) == (request.model.name, request.args)]
    call = same_calls[request.repeat] if request.repeat < len(same_calls) else None
    attempt = len(request.rejected)
    if call is None or call.site != request.site or attempt >= len(call.samples):
        return model.sample(request)
    sample = call.samples[attempt]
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
