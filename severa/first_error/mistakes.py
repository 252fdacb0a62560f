"""The first error of a finished run: of an example's trial, or of an attempt at a task."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from severa.conversations.run_text import RunText, StepText, conversation_text
from severa.conversations.transcripts import read_messages
from severa.first_error.cases import Case, broke, checked_writes
from severa.first_error.findings import earliest, rank
from severa.first_error.judges import Judge, JudgeSource, open_judge
from severa.models.registry import ModelOptions
from severa.rollouts.episodes import Attempt
from severa.rollouts.first_errors import FirstError, FirstErrorFinder, one_line
from severa.rollouts.trials import Trial
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED, MALFORMED, GuardCall
from severa.tasks.environments.interface import Environment

__all__ = ["FirstError", "Judge", "attempt_case", "first_error", "open_judge", "rank", "trial_case"]

_LONGEST_VALUE = 200
_ENDINGS = {"max_steps": "it reached the limit on steps", "tool_errors": "it reached the limit on tool errors"}


def first_error(
    run: Trial | Attempt,
    *,
    failed: bool | None = None,
    environment: Environment | None = None,
    judge: Judge | None = None,
) -> FirstError | None:
    """None if nothing wrong was found. It needs only the record, which may come from another process.

    `failed` says whether a trial's answer is wrong; by default, whether it differs from the example's. An attempt's
    wrong write is found only with its `environment`.
    """
    case = trial_case(run, failed) if isinstance(run, Trial) else attempt_case(run, environment)
    return case.decided(judge)


def open_finder(judge: JudgeSource | None, folder: Path, options: ModelOptions) -> FirstErrorFinder:
    """Return `first_error`, with this judge opened for it."""
    return partial(first_error, judge=open_judge(judge, folder, options) if judge else None)


def trial_case(trial: Trial, failed: bool | None = None) -> Case:
    if failed is None:
        failed = any((trial.outputs or {}).get(name) != wanted for name, wanted in trial.example.outputs.items())
    return Case(earliest(_in_trial(trial, failed)), lambda: _trial_run(trial))


def attempt_case(attempt: Attempt, environment: Environment | None) -> Case:
    episode = attempt.episode
    entries, ended = read_messages(episode.messages()), episode.ended in ("customer", "done")
    score = episode.score if ended else None
    writes, doubt = checked_writes(environment, attempt.task, entries, score) if environment else ([], "")
    found = [*_breaches(attempt), *writes]
    # What a guard stopped did no harm, so it explains only a failure in which nothing wrong was carried out.
    if episode.score < 1 and not any(error.settled for error in found):
        found = [*found, *_shortfall(attempt)] if ended else [*_shortfall(attempt), *found]
    sites = {_turn(place): trace.calls[-1].site for place, trace in enumerate(episode.traces) if trace.calls}
    if (first := earliest(found)) and first.step in sites and not first.site:
        first = replace(first, site=sites[first.step])

    def run() -> RunText:
        plain = conversation_text(entries)
        return RunText(plain.task, [replace(step, site=sites.get(step.position, "")) for step in plain.steps])

    return Case(first, run, doubt)


def _in_trial(trial: Trial, failed: bool) -> Iterator[FirstError]:
    calls, answer = trial.trace.calls, {**trial.example.outputs, **trial.example.extras}
    expected = _brief(answer) if answer else ""
    for step, call in enumerate(calls):
        if _let_through(call):
            yield FirstError(step, "breach", _rejection(call), expected, call.site)
        elif failed and _gave_up(call):
            yield FirstError(step, "fallback", f"{_rejection(call)}, so the fallback answered", expected, call.site)
    if trial.breaches:
        yield FirstError(len(calls), "breach", trial.error or broke(trial.breaches), expected)
    elif trial.outputs is None:
        yield FirstError(len(calls), "error", trial.error, expected)
    elif failed:
        yield FirstError(len(calls), "wrong answer", f"the result {_brief(trial.outputs)} is wrong", expected)


def _breaches(attempt: Attempt) -> Iterator[FirstError]:
    episode = attempt.episode
    for place, exchange in enumerate(episode.turns):
        if exchange.broken:
            stopped = [call for call in exchange.turn.trace.calls if _let_through(call)]
            why = f": {stopped[-1].samples[-1].reason}" if stopped else ""
            yield FirstError(_turn(place), "breach", broke(exchange.broken) + why)
    if episode.error and len(episode.breaches) > sum(len(exchange.broken) for exchange in episode.turns):
        yield FirstError(_turn(len(episode.turns)), "breach", str(episode.error))


def _shortfall(attempt: Attempt) -> Iterator[FirstError]:
    episode = attempt.episode
    for place, exchange in enumerate(episode.turns):
        for call in filter(_gave_up, exchange.turn.trace.calls):
            yield FirstError(_turn(place), "fallback", f"{_rejection(call)}, so the fallback answered", site=call.site)
    last = _turn(max(len(episode.turns) - 1, 0))
    if episode.error:
        yield FirstError(_turn(len(episode.turns)), "error", str(episode.error))
    elif episode.ended in _ENDINGS:
        yield FirstError(last, "unfinished", _ENDINGS[episode.ended])
    else:
        yield FirstError(last, "unfinished", f"the conversation ended with a score of {episode.score:g}")


def _trial_run(trial: Trial) -> RunText:
    """The result is a step of its own, since the program's code makes it."""
    texts = [
        f"{call.guard} is given {dumps(to_json(call.args, rounded=True))}\n"
        f"{'its fallback' if call.fell_back else 'it'} answers {dumps(to_json(call.output, rounded=True))}"
        for call in trial.trace.calls
    ]
    tools = [f"{dumps(to_json(vars(tool), rounded=True))}\n" for tool in trial.trace.tools]
    texts.append(f"{''.join(tools)}the agent returns {dumps(to_json(trial.outputs, rounded=True))}")
    sites = [*(call.site for call in trial.trace.calls), ""]
    return RunText(
        dumps(to_json(trial.example.inputs, rounded=True)), [*map(StepText, range(len(texts)), texts, sites)]
    )


def _turn(place: int) -> int:
    """The position of a move in `Episode.messages()`."""
    return 1 + 2 * place


def _let_through(call: GuardCall) -> bool:
    """Only without guards."""
    return bool(call.samples) and not (call.samples[-1].accepted or call.fell_back)


def _gave_up(call: GuardCall) -> bool:
    return call.fell_back and not call.repaired


def _rejection(call: GuardCall) -> str:
    if call.abstained:
        return "the guard abstained"
    last = call.samples[-1]
    if last.clause in (FAILED, MALFORMED):
        return f"the model gave no usable reply ({last.reason})"
    return f"the model's {_brief(last.value)} broke the contract ({last.reason})"


def _brief(value: object) -> str:
    return one_line(dumps(to_json(value, rounded=True)), _LONGEST_VALUE)
