"""`severa.grade`: a run and its outcome go into the agent's bank."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from severa.agents.agent import Agent
from severa.confidence.estimator import Estimator
from severa.confidence.records import example_for
from severa.confidence.reruns import assessed_by, repeating
from severa.conversations.conversation import Turn
from severa.errors import UsageError
from severa.runtime.machine import Run


def grade(agent: Agent, run: Run | Turn, correct: bool | Callable[[Any], bool], *, withheld: bool = False) -> bool:
    """Add a run, or a turn of a conversation, to the agent's bank. Returns the outcome.

    A function is given the output that the agent would have returned had no guard abstained. A bare verdict on a run
    that abstained must be of its calls' `withheld` answers, and say so with `withheld=True`.
    """
    estimator = agent.machine.assessor
    if not isinstance(estimator, Estimator):
        raise UsageError(f"`{agent.name}` has no experience bank\n  help: load it with `severa.load(..., bank=FILE)`")
    if not isinstance(run, Run | Turn):
        raise UsageError("`grade` takes what `agent.run(...)` or `conversation.step()` returned, not a bare output")
    if callable(correct) and isinstance(run, Run) and run.trace.abstained:
        verdict = correct(assessed_by(agent.machine, None).run(run.inputs, repeating(agent.models, run.trace)).output)
    elif run.trace.abstained and (callable(correct) or not withheld):
        # Grading the fallback would record every doubted answer as wrong, and the doubt would then never lift.
        raise UsageError(
            "this run abstained, so its output is not the answer to grade\n"
            "  help: pass a function of the output; or grade `withheld` in its trace's calls, and pass `withheld=True`"
        )
    else:
        verdict = correct(run.output if isinstance(run, Run) else run.action) if callable(correct) else correct
    if verdict not in (True, False):
        raise UsageError(f"an outcome is true or false, not {verdict!r}")
    example = example_for(agent.machine, run.inputs) if isinstance(run, Run) else ""
    calls = estimator.answered(run.trace)
    # What was asked after an abstention had no part in the output that was graded.
    last = next((at for at, call in enumerate(calls) if call.abstained), len(calls))
    estimator.learn([estimator.record(estimator.case(call), bool(verdict), example) for call in calls[: last + 1]])
    return bool(verdict)
