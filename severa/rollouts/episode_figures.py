"""The figures of an evaluation in an environment. docs/environments.md defines each."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from severa.rollouts.episodes import Attempt
from severa.rollouts.figures import guard_figures
from severa.rollouts.intervals import Interval, mean_interval, share_interval
from severa.runtime.trace import NO_USAGE

ByTask = Sequence[Sequence[Attempt]]
"""The trials of one task tend to go the same way, so a task is the unit of every interval."""


def episode_figures(attempts: Sequence[Attempt]) -> dict[str, Any]:
    grouped: defaultdict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        grouped[attempt.task.id].append(attempt)
    tasks, episodes = list(grouped.values()), [attempt.episode for attempt in attempts]
    quality = _quality(tasks)
    rates = guard_figures([[call for attempt in own for call in attempt.calls] for own in tasks])
    broken = [sum(bool(attempt.episode.breaches) for attempt in own) for own in tasks]
    usage = sum((trace.usage for episode in episodes for trace in episode.traces), NO_USAGE)
    intervals = {
        **quality.pop("intervals"),
        "violation_rate": share_interval(broken, [len(own) for own in tasks]),
        **rates.pop("intervals"),
    }
    return {
        "episodes": len(attempts),
        **quality,
        "with_writes": _quality([own for own in tasks if own[0].task.needs_write]) or None,
        "without_writes": _quality([own for own in tasks if not own[0].task.needs_write]) or None,
        "violations": sum(broken),
        "violation_rate": sum(broken) / len(attempts),
        "violated": dict(Counter(clause for e in episodes for clause in dict.fromkeys(e.breaches)).most_common()),
        "errors": sum(episode.ended == "error" and not episode.breaches for episode in episodes),
        "ended": dict(Counter(episode.ended for episode in episodes).most_common()),
        "measures": {
            name: fmean(episode.measures[name] for episode in episodes if name in episode.measures)
            for name in dict.fromkeys(name for episode in episodes for name in episode.measures)
        },
        **rates,
        "steps_an_episode": fmean(len(episode.turns) for episode in episodes),
        "tokens": {"input": usage.input_tokens, "output": usage.output_tokens},
        "reasoning_tokens": usage.reasoning_tokens,
        "reasoning_tokens_an_episode": usage.reasoning_tokens / len(attempts),
        "tokens_an_episode": (usage.input_tokens + usage.output_tokens) / len(attempts),
        "seconds_an_episode": fmean(episode.seconds for episode in episodes),
        "intervals": intervals,
        "by_task": {own[0].task.id: [attempt.episode.score for attempt in own] for own in tasks},
    }


def pass_k(successes: int, trials: int, k: int) -> float:
    """The chance that `k` of these trials, drawn without replacement, are all successes.

    >>> pass_k(3, 4, 2)
    0.5
    """
    return math.comb(successes, k) / math.comb(trials, k)


def _quality(tasks: ByTask) -> dict[str, Any]:
    if not tasks:
        return {}
    scores = [[attempt.episode.score for attempt in own] for own in tasks]
    passes = {
        str(k): [pass_k(own.count(1.0), len(own), k) for own in scores if len(own) >= k]
        for k in range(1, max(map(len, scores)) + 1)
    }
    means = [fmean(own) for own in scores]
    return {
        "tasks": len(tasks),
        "score": fmean(means),
        "pass_k": {k: fmean(each) for k, each in passes.items()},
        "baseline": fmean(own[0].baseline for own in tasks),
        "intervals": {"score": _interval(means), "pass_k": {k: _interval(each) for k, each in passes.items()}},
    }


def _interval(shares: Sequence[float]) -> Interval | None:
    """A bootstrap has no width where all tasks score alike, and Wilson's interval has."""
    return (
        share_interval(shares, [1] * len(shares))
        if len(set(shares)) == 1 or set(shares) <= {0, 1}
        else mean_interval(shares)
    )
