"""The first error of a finished rollout: the exact evidence in its record, weighed against a judge's verdict."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from severa.conversations.formats.messages import read_messages
from severa.conversations.run_text import RunText, StepText, conversation_text
from severa.first_error.judges import Judge, JudgeSource, open_judge
from severa.first_error.writes import checked_writes
from severa.models.meter import ModelOptions
from severa.rollouts.first_errors import FirstError, FirstErrorFinder
from severa.rollouts.records import EpisodeRollout, ExampleRollout, Rollout, move_position
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED, MALFORMED, GuardCall
from severa.tasks.environments.interface import Environment
from severa.tasks.environments.play import Episode
from severa.text import one_line

_MAX_VALUE_CHARS = 200
_LIMITS_REACHED = {"max_steps": "it reached the limit on steps", "tool_errors": "it reached the limit on tool errors"}


# Weighing the evidence


@dataclass(frozen=True)
class RunEvidence:
    """What is known of a run before any judge has seen it."""

    exact: FirstError | None
    """Its first error by exact evidence: the contract, the guards and the environment's state."""
    text: Callable[[], RunText]
    """Writes the run out for a judge. Most runs never need that."""
    unchecked: str = ""
    """Why its writes could not be checked, if they could not."""

    @property
    def needs_judge(self) -> bool:
        """Whether a judge could still find something."""
        return not (self.exact and self.exact.settled)

    def first_error(self, judge: Judge | None) -> FirstError | None:
        """Combine the exact evidence with the judge's verdict, which counts only if it names an earlier step."""
        exact = self.exact
        judged = judge(self.text()) if judge and self.needs_judge else None
        if exact is None or judged is None:
            return exact or judged
        if judged.step is None:
            return exact.with_note(judged.reason)
        if judged.step > _step(exact):
            return exact
        if judged.step == exact.step:
            return exact.with_note(f"the judge agrees: {judged.reason}")
        return replace(judged, expected=exact.expected).with_note(f"exact, at step {exact.step}: {exact.reason}")


def earliest(found: Iterable[FirstError | None]) -> FirstError | None:
    """Return the first error that lasted, or else the first. Of several at one step, the one that is listed first."""

    def precedence(error: FirstError) -> tuple[bool, bool, int | None]:
        # Lasting errors at a known step lead. Then come those that showed only at the end, and last those undone.
        return not error.settled, error.recovered, error.step

    errors = sorted(filter(None, found), key=precedence)
    if not errors:
        return None
    first, *others = errors
    later = {_step(error) for error in others if not error.seen_at_end and _step(error) > _step(first)}
    first = replace(first, later=tuple(sorted(later)))
    undone = [error for error in others if error.recovered and _step(error) < _step(first)]
    if undone:
        return first.with_note(f"an earlier wrong write, at step {undone[0].step}, was undone")
    return first


def rank(errors: Sequence[FirstError | None]) -> list[int]:
    """Order several runs of one task by their first errors, and return their positions, best first.

    Clean runs lead; then those that recovered; then those with the fewest wrong steps, and the latest first one. A run
    without a readable verdict comes last. Ties keep their order.

    >>> rank([FirstError(2, "judged", ""), None, FirstError(5, "judged", "")])
    [1, 2, 0]
    """

    def badness(error: FirstError | None) -> tuple[float, ...]:
        if error is None:
            return ()
        if error.step is None:
            return (math.inf,)
        return not error.recovered, len(error.later), -error.step

    return sorted(range(len(errors)), key=lambda position: badness(errors[position]))


def breach_reason(rules: Iterable[str]) -> str:
    """Word the `reason` of a step that broke these rules."""
    return "it broke " + " and ".join(f"`{rule}`" for rule in dict.fromkeys(rules))


def _step(error: FirstError) -> int:
    """Exact evidence always names a step. Only an unreadable verdict does not."""
    return error.step or 0


# One rollout


def first_error(
    run: Rollout,
    *,
    failed: bool | None = None,
    environment: Environment | None = None,
    judge: Judge | None = None,
) -> FirstError | None:
    """Find the first error of one of an evaluation's `trials` or `attempts`. None if nothing wrong was found.

    It needs only the record, which may come from another process. `failed` says whether the answer to an example is
    wrong; by default, whether it differs from the example's. An episode's wrong write is found only with its
    `environment`. The `judge` is asked only where exact evidence leaves the step open.
    """
    if isinstance(run, ExampleRollout):
        return example_evidence(run, failed).first_error(judge)
    assert isinstance(run, EpisodeRollout)
    return episode_evidence(run, environment).first_error(judge)


def open_finder(judge: JudgeSource | None, folder: Path, options: ModelOptions) -> FirstErrorFinder:
    """Return `first_error`, with this judge opened for it."""
    return partial(first_error, judge=open_judge(judge, folder, options) if judge else None)


# Examples. Their steps are the guard calls, and then the result.


def example_evidence(rollout: ExampleRollout, failed: bool | None = None) -> RunEvidence:
    """Collect the exact evidence about a run on an example. `failed` is as for `first_error`."""
    if failed is None:
        outputs = rollout.outputs or {}
        failed = any(outputs.get(name) != wanted for name, wanted in rollout.example.outputs.items())
    return RunEvidence(earliest(_example_errors(rollout, failed)), partial(_example_text, rollout))


def _example_errors(rollout: ExampleRollout, failed: bool) -> Iterator[FirstError]:
    """All that went wrong in a run on an example: at its guard calls, and then at its result."""
    answer = {**rollout.example.outputs, **rollout.example.extras}
    expected = _brief_json(answer) if answer else ""
    for step, call in enumerate(rollout.trace.calls):
        if _let_through(call):
            yield FirstError(step, "breach", _rejection(call), expected, call.site)
        elif failed and _gave_up(call):
            yield FirstError(step, "fallback", _fallback_reason(call), expected, call.site)
    result_step = len(rollout.trace.calls)
    if rollout.breaches:
        yield FirstError(result_step, "breach", rollout.error or breach_reason(rollout.breaches), expected)
    elif rollout.outputs is None:
        yield FirstError(result_step, "error", rollout.error, expected)
    elif failed:
        yield FirstError(result_step, "wrong answer", f"the result {_brief_json(rollout.outputs)} is wrong", expected)


def _example_text(rollout: ExampleRollout) -> RunText:
    """A run on an example, as a judge is shown it."""
    steps = []
    for position, call in enumerate(rollout.trace.calls):
        answerer = "its fallback" if call.fell_back else "it"
        text = f"{call.guard} is given {_json(call.args)}\n{answerer} answers {_json(call.output)}"
        steps.append(StepText(position, text, call.site))
    # The result is a step of its own, since the program's code makes it.
    lines = [_json(vars(tool)) for tool in rollout.trace.tools]
    lines.append(f"the agent returns {_json(rollout.outputs)}")
    steps.append(StepText(len(steps), "\n".join(lines)))
    return RunText(_json(rollout.example.inputs), steps)


# Episodes. Their steps are the positions of messages.


def episode_evidence(rollout: EpisodeRollout, environment: Environment | None) -> RunEvidence:
    """Collect the exact evidence about an episode. Its writes are checked only if the `environment` is given."""
    episode = rollout.episode
    entries = read_messages(episode.messages())
    ended_normally = episode.ended in ("customer", "done")
    errors = list(_breaches(episode))
    unchecked = ""
    if environment:
        # An episode that was cut short scores 0, whatever its writes were.
        score = episode.score if ended_normally else None
        wrong_writes, unchecked = checked_writes(environment, rollout.task, entries, score)
        errors += wrong_writes
    # What a guard stopped did no harm, so it explains only a failure in which nothing wrong was carried out.
    if episode.score < 1 and not any(error.settled for error in errors):
        shortfall = list(_shortfall(episode))
        # At one step the error that is listed first wins, and what cut an episode short says the most.
        errors = errors + shortfall if ended_normally else shortfall + errors

    sites = {move_position(turn): trace.calls[-1].site for turn, trace in enumerate(episode.traces) if trace.calls}
    first = earliest(errors)
    if first and first.step in sites and not first.site:
        first = replace(first, site=sites[first.step])

    def text() -> RunText:
        plain = conversation_text(entries)
        return RunText(plain.task, [replace(step, site=sites.get(step.position, "")) for step in plain.steps])

    return RunEvidence(first, text, unchecked)


def _breaches(episode: Episode) -> Iterator[FirstError]:
    """The moves of an episode that broke its contract."""
    for turn, exchange in enumerate(episode.turns):
        if not exchange.broken:
            continue
        reason = breach_reason(exchange.broken)
        let_through = [call for call in exchange.turn.trace.calls if _let_through(call)]
        if let_through:
            reason += f": {let_through[-1].samples[-1].reason}"
        yield FirstError(move_position(turn), "breach", reason)
    # A breach that no turn accounts for is the error that ended the episode.
    accounted_for = sum(len(exchange.broken) for exchange in episode.turns)
    if episode.error and len(episode.breaches) > accounted_for:
        yield FirstError(move_position(len(episode.turns)), "breach", str(episode.error))


def _shortfall(episode: Episode) -> Iterator[FirstError]:
    """Where an episode that carried out nothing wrong fell short: its fallbacks, and how it ended."""
    for turn, exchange in enumerate(episode.turns):
        for call in exchange.turn.trace.calls:
            if _gave_up(call):
                yield FirstError(move_position(turn), "fallback", _fallback_reason(call), site=call.site)
    last_step = move_position(max(len(episode.turns) - 1, 0))
    if episode.error:
        yield FirstError(move_position(len(episode.turns)), "error", str(episode.error))
    elif episode.ended in _LIMITS_REACHED:
        yield FirstError(last_step, "unfinished", _LIMITS_REACHED[episode.ended])
    else:
        yield FirstError(last_step, "unfinished", f"the conversation ended with a score of {episode.score:g}")


# Guard calls


def _let_through(call: GuardCall) -> bool:
    """Whether a sample that broke the contract was used, which happens only without guards."""
    return bool(call.samples) and not (call.samples[-1].accepted or call.fell_back)


def _gave_up(call: GuardCall) -> bool:
    """Whether the fallback answered in the model's place. A repair only puts the model's move off, or adjusts it."""
    return call.fell_back and not call.repaired


def _fallback_reason(call: GuardCall) -> str:
    return f"{_rejection(call)}, so the fallback answered"


def _rejection(call: GuardCall) -> str:
    """Why the call's last sample was not accepted."""
    if call.abstained:
        return "the guard abstained"
    last = call.samples[-1]
    if last.clause in (FAILED, MALFORMED):
        return f"the model gave no usable reply ({last.reason})"
    return f"the model's {_brief_json(last.value)} broke the contract ({last.reason})"


def _json(value: object) -> str:
    return dumps(to_json(value, rounded=True))


def _brief_json(value: object) -> str:
    return one_line(_json(value), _MAX_VALUE_CHARS)
