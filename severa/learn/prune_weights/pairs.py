"""Calibration data: a right and a wrong rollout of each problem on which the agent has both outcomes."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from severa.errors import DataError
from severa.learn.policy.rollouts import Runner
from severa.learn.prune_weights.memo import Memo
from severa.learn.prune_weights.settings import Settings
from severa.learn.rl.credit import Rollout

_RUNS_AT_ONCE = 128


@dataclass(frozen=True)
class Reply:
    prompt: list[int]
    written: list[int]
    adapter: str | None
    right: bool = False


@dataclass(frozen=True)
class Pairs:
    replies: list[Reply]
    count: int
    problems: int
    """How many were rolled out to find them."""
    violations: int


def choose_pair(runs: Sequence[Rollout], min_score: float) -> list[Reply]:
    """The replies of the median right run and of the longest wrong one, by length; none if either is lacking.

    A sample that its guard did not keep is wrong, even in a run that came out right.
    """
    asked = sorted((run for run in runs if run.attempts), key=lambda run: sum(len(a.row.written) for a in run.attempts))
    right, wrong = ([run for run in asked if run.is_right(min_score) == wanted] for wanted in (True, False))
    if not (right and wrong):
        return []
    return [
        Reply(attempt.row.prompt, attempt.row.written, attempt.row.adapter, good and attempt.verdict == "kept")
        for run, good in ((right[(len(right) - 1) // 2], True), (wrong[-1], False))
        for attempt in run.attempts
    ]


def find_pairs(runner: Runner, settings: Settings, memo: Memo, progress: Callable[[str], None]) -> Pairs:
    """Rolls out the training problems, in an order that the seed gives, until there are enough pairs."""
    items, at_once = runner.work.parts["train"], max(1, _RUNS_AT_ONCE // settings.rollouts)
    order = random.Random(runner.seed).sample(range(len(items)), len(items))[: settings.max_problems]
    memo = memo.within("pair", settings.rollouts, settings.temperature, settings.min_score)
    problems: list[dict[str, Any]] = []
    count, fresh = 0, dict[int, Any]()
    for place, number in enumerate(order):
        if (problem := fresh.get(number) or memo.read(number)) is None:
            batch = {n: items[n] for n in order[place : place + min(at_once, max(2, 2 * (settings.pairs - count)))]}
            progress(f"rolling out: {count} of {settings.pairs} pairs, from {place} problems")
            fresh = {n: _summary(runs, settings) for n, runs in runner.explore(batch, settings.rollouts, 0).items()}
            for n, summary in fresh.items():
                memo.write(n, summary)
            problem = fresh[number]
        problems.append(problem)
        if (count := count + bool(problem["replies"])) == settings.pairs:
            break
    if not count:
        raise DataError(_why_none(problems, settings))
    replies = [Reply(**reply) for problem in problems for reply in problem["replies"]]
    return Pairs(replies, count, len(problems), sum(problem["violations"] for problem in problems))


def _summary(runs: Sequence[Rollout], settings: Settings) -> dict[str, Any]:
    return {
        "replies": [vars(reply) for reply in choose_pair(runs, settings.min_score)],
        "asked": sum(bool(run.attempts) for run in runs),
        "right": sum(run.is_right(settings.min_score) for run in runs),
        "cut_off": sum(any(not attempt.row.ended for attempt in run.attempts) for run in runs),
        "best": max(run.credit for run in runs),
        "violations": sum(run.counts["violations"] for run in runs),
        "trouble": next((run.trouble for run in runs if run.trouble), ""),
    }


def _why_none(problems: Sequence[dict[str, Any]], settings: Settings) -> str:
    asked, right, cut_off = (sum(problem[key] for problem in problems) for key in ("asked", "right", "cut_off"))
    if not asked:
        trouble = next((f": {problem['trouble']}" for problem in problems if problem["trouble"]), "")
        return f"the model wrote nothing in any rollout of {len(problems):,} problems{trouble}"
    best = max(problem["best"] for problem in problems)
    if right:
        help = "raise `--temperature` or `--rollouts`, or give harder problems with `--data`"
    elif 2 * cut_off > asked:
        help = f"{cut_off:,} were cut off at {settings.reply_tokens:,} tokens; raise `--reply-tokens`"
    elif 0 < best < settings.min_score:
        help = f"the best earned {best:.3g} of 1; lower `--min-score`"
    else:
        help = "tune the agent first with `severa train`, or raise `--rollouts`"
    return (
        f"none of {len(problems):,} problems has both a right and a wrong rollout, so there is nothing to calibrate on "
        f"({right:,} of {asked:,} rollouts were right)\n  help: {help}"
    )
