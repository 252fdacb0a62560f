"""What a planner is told of its candidates: why one was not proved, or where the best ones go wrong."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from severa.first_error.mistakes import first_error
from severa.lang.source import render
from severa.rollouts import episodes
from severa.rollouts.metrics import Scores
from severa.rollouts.records import ExampleRollout
from severa.runtime.trace import FAILED, MALFORMED
from severa.search.llm.prompt import brief, fenced
from severa.search.problem import SearchAttempt
from severa.tasks.environments.interface import Environment

_MOST_ERRORS = 8
_MOST_FAILURES = 5
_MESSAGES_BEFORE = 4
_AGAIN = "Reply with the whole candidate again, in one ```dafny block."
_LEADS = {
    "no program": "No program could be taken from that reply.",
    "refused": "severa refused that candidate before Dafny saw it.",
    "not proved": "Dafny could not prove that candidate. Either the code is wrong for some input or some reply of the "
    "model, or the proof needs help: an invariant, a lemma call, an `assert`, or a stronger `ensures` on a helper.",
    "gave up": "Dafny ran out of time on that candidate. Make the proof simpler, or test the condition in code.",
    "refuted": "That candidate was proved, but it failed when it was run.",
    "tool failure": "Dafny crashed on that candidate. Write it another way.",
}


def repair(attempt: SearchAttempt) -> str:
    return "\n\n".join([_LEADS[attempt.verdict], fenced(render(attempt.diagnostics[:_MOST_ERRORS])), _AGAIN])


def improve(
    own: SearchAttempt, leaders: Sequence[tuple[SearchAttempt, Scores | None]], environment: Environment | None = None
) -> str:
    """`leaders` are the pool's best, each with how it does on some training examples, or tasks of the `environment`."""
    parts = [f"That candidate was proved. On held-out examples: {own.scores}."]
    for place, (attempt, trained) in enumerate(leaders, 1):
        parts.append(f"# Number {place} in the pool\nOn held-out examples: {attempt.scores}.")
        parts.append("This is your last candidate." if attempt is own else fenced(attempt.candidate.text, "dafny"))
        if attempt.weights:
            parts.append(f"Its fitted weights: {brief(attempt.weights)}")
        if trained:
            runs: Sequence[ExampleRollout | episodes.Attempt] = trained.trials or trained.attempts
            worst = sorted(zip(trained.each, runs, strict=True), key=lambda f: -f[0])[:_MOST_FAILURES]
            parts += [
                _failure(run) if isinstance(run, ExampleRollout) else _lost(run, environment)
                for loss, run in worst
                if loss > 0
            ]
    return "\n\n".join([*parts, f"Write a candidate with a lower loss. Do not just memorise these examples. {_AGAIN}"])


def unresponsive() -> str:
    return (
        "That candidate was proved, but its result seldom depends on what its model says, and there are no scores to "
        f"show that it does its task without. Let the model's answer through wherever the spec allows it. {_AGAIN}"
    )


def _failure(trial: ExampleRollout) -> str:
    example = trial.example
    lines = [f"Failed example: {brief(example.inputs)}", f"  expected: {brief({**example.outputs, **example.extras})}"]
    lines.append(f"  returned: {brief(trial.outputs)}" if trial.outputs is not None else f"  error: {trial.error}")
    lines.append(f"  first error: {first_error(trial, failed=True)}")
    return "\n".join([*lines, f"  suggested fix: {suggested_fix(trial)}"])


def _lost(attempt: episodes.Attempt, environment: Environment | None) -> str:
    """With the messages that led up to its first error."""
    found, messages = first_error(attempt, environment=environment), attempt.episode.messages()
    assert found is not None and found.step is not None, "a failed episode always has exact evidence"
    shown = [*enumerate(messages)][max(found.step - _MESSAGES_BEFORE, 1) : found.step + 2]
    lines = [f"Failed task, which opens with {brief(attempt.episode.opening)}"]
    lines += [f"  step {turn}: {brief(message, 300)}" for turn, message in shown]
    return "\n".join([*lines, f"  first error: {found.text(expected=True)}"])


def suggested_fix(trial: ExampleRollout) -> str:
    """Blames the first thing in the run that could explain a wrong answer."""
    if trial.outputs is None:
        return "the run did not finish; do less work, or keep the extern from the input on which it fails"
    for call in trial.trace.calls:
        if call.fell_back:
            last = call.samples[-1]
            if last.clause in (FAILED, MALFORMED):
                return f"the model in `{call.guard}` gave no usable reply ({last.reason}); ask for less, more plainly"
            return (
                f"`{call.guard}` fell back after its model said {brief(last.value, 200)} ({last.reason}); "
                "state that rule in the prompt, repair such a sample better, or loosen the guard if the spec allows"
            )
    for name, expected in trial.example.outputs.items():
        if isinstance(expected, Fraction) and (gap := trial.outputs[name] - expected):
            side = "high" if gap > 0 else "low"
            return f"`{name}` is too {side} here; look for a term or a case that is missing at such inputs"
    if not trial.trace.calls:
        return "no model was asked on this input; change that branch, or let a model decide it"
    return "the model's answer was allowed but wrong; tell it how to decide such cases, or decide them in code"
