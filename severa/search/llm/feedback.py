"""What a planner model is told of its candidates: why one was not proved, or where the best ones go wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction

from severa.lang.source import render
from severa.rollouts.first_errors import FirstErrorFinder
from severa.rollouts.metrics import Scores
from severa.rollouts.records import EpisodeRollout, ExampleRollout
from severa.runtime.trace import FAILED, MALFORMED
from severa.search.llm.prompt import brief_json, fenced
from severa.search.problem import SearchAttempt
from severa.tasks.environments.interface import Environment

_MOST_ERRORS = 8
_MOST_FAILURES = 5
_MESSAGES_BEFORE_ERROR = 4
_AGAIN = "Reply with the whole candidate again, in one ```dafny block."
_OPENING_BY_VERDICT = {
    "no program": "No program could be taken from that reply.",
    "refused": "severa refused that candidate before Dafny saw it.",
    "not proved": "Dafny could not prove that candidate. Either the code is wrong for some input or some reply of the "
    "model, or the proof needs help: an invariant, a lemma call, an `assert`, or a stronger `ensures` on a helper.",
    "gave up": "Dafny ran out of time on that candidate. Make the proof simpler, or test the condition in code.",
    "refuted": "That candidate was proved, but it failed when it was run.",
    "tool failure": "Dafny crashed on that candidate. Write it another way.",
}


def ask_for_repair(attempt: SearchAttempt) -> str:
    """The message after a candidate that failed: its errors, with any counterexample first."""
    errors = fenced(render(attempt.diagnostics[:_MOST_ERRORS]))
    return "\n\n".join([_OPENING_BY_VERDICT[attempt.verdict], errors, _AGAIN])


def ask_for_responsiveness() -> str:
    """The message after a proved candidate that could not be scored, and did not listen enough to be chosen."""
    return (
        "That candidate was proved, but its result seldom depends on what its model says, and there are no scores to "
        f"show that it does its task without. Let the model's answer through wherever the spec allows it. {_AGAIN}"
    )


def ask_for_improvement(
    attempt: SearchAttempt,
    leaders: Sequence[tuple[SearchAttempt, Scores | None]],
    find_first_error: FirstErrorFinder,
    environment: Environment | None = None,
) -> str:
    """The message after a proved candidate: the pool's best, and their worst failures.

    Each of the `leaders` comes with its scores on some training examples, or tasks of the `environment`.
    """
    parts = [f"That candidate was proved. On held-out examples: {attempt.scores}."]
    for place, (leader, training_scores) in enumerate(leaders, 1):
        parts.append(f"# Number {place} in the pool\nOn held-out examples: {leader.scores}.")
        parts.append("This is your last candidate." if leader is attempt else fenced(leader.candidate.text, "dafny"))
        if leader.weights:
            parts.append(f"Its fitted weights: {brief_json(leader.weights)}")
        if training_scores:
            parts += _worst_failures(training_scores, find_first_error, environment)
    parts.append(f"Write a candidate with a lower loss. Do not just memorise these examples. {_AGAIN}")
    return "\n\n".join(parts)


def _worst_failures(
    scores: Scores, find_first_error: FirstErrorFinder, environment: Environment | None
) -> Iterator[str]:
    worst_first = sorted(zip(scores.each, scores.rollouts, strict=True), key=lambda pair: -pair[0])
    for loss, rollout in worst_first[:_MOST_FAILURES]:
        if loss > 0 and isinstance(rollout, ExampleRollout):
            yield _describe_failed_example(rollout, find_first_error)
        elif loss > 0 and isinstance(rollout, EpisodeRollout):
            yield _describe_failed_task(rollout, find_first_error, environment)


def _describe_failed_example(rollout: ExampleRollout, find_first_error: FirstErrorFinder) -> str:
    example = rollout.example
    ending = f"error: {rollout.error}" if rollout.outputs is None else f"returned: {brief_json(rollout.outputs)}"
    lines = [
        f"Failed example: {brief_json(example.inputs)}",
        f"  expected: {brief_json({**example.outputs, **example.extras})}",
        f"  {ending}",
        f"  first error: {find_first_error(rollout, failed=True)}",
        f"  suggested fix: {_suggest_fix(rollout)}",
    ]
    return "\n".join(lines)


def _describe_failed_task(
    rollout: EpisodeRollout, find_first_error: FirstErrorFinder, environment: Environment | None
) -> str:
    """The task's first error, with the messages that led up to it and the reply that it got."""
    error = find_first_error(rollout, environment=environment)
    assert error is not None and error.step is not None, "a failed episode always has exact evidence"
    numbered = list(enumerate(rollout.episode.messages()))
    first_shown = max(error.step - _MESSAGES_BEFORE_ERROR, 1)  # message 0 is the opening
    lines = [f"Failed task, which opens with {brief_json(rollout.episode.opening)}"]
    last_shown = error.step + 1
    for step, message in numbered[first_shown : last_shown + 1]:
        lines.append(f"  step {step}: {brief_json(message, 300)}")
    lines.append(f"  first error: {error.text(expected=True)}")
    return "\n".join(lines)


def _suggest_fix(rollout: ExampleRollout) -> str:
    """Blame the first thing in the run that could explain a wrong answer."""
    if rollout.outputs is None:
        return "the run did not finish; do less work, or keep the extern from the input on which it fails"
    for call in rollout.trace.calls:
        if call.fell_back:
            last = call.samples[-1]
            if last.clause in (FAILED, MALFORMED):
                return f"the model in `{call.guard}` gave no usable reply ({last.reason}); ask for less, more plainly"
            return (
                f"`{call.guard}` fell back after its model said {brief_json(last.value, 200)} ({last.reason}); "
                "state that rule in the prompt, repair such a sample better, or loosen the guard if the spec allows"
            )
    for name, expected in rollout.example.outputs.items():
        if isinstance(expected, Fraction) and rollout.outputs[name] != expected:
            side = "high" if rollout.outputs[name] > expected else "low"
            return f"`{name}` is too {side} here; look for a term or a case that is missing at such inputs"
    if not rollout.trace.calls:
        return "no model was asked on this input; change that branch, or let a model decide it"
    return "the model's answer was allowed but wrong; tell it how to decide such cases, or decide them in code"
