"""The metrics of an evaluation with their 95% intervals, as the JSON that `severa eval --json` prints.

docs/guide/evaluation.md defines each. The runs of one example or task tend to go the same way, so the example or task
is the unit of every interval.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean
from typing import Any, TypeVar

from severa.rollouts.intervals import Interval, mean_interval, share_interval
from severa.rollouts.metrics import RolloutCounts, mean_measures
from severa.rollouts.records import EpisodeRollout, ExampleRollout, Rollout
from severa.runtime.trace import NO_USAGE, GuardCall, GuardCounts, Usage
from severa.tasks.losses import Loss

T = TypeVar("T")

CallsByItem = Sequence[Sequence[GuardCall]]
"""The guard calls of each example or task."""
RolloutsByTask = Sequence[Sequence[EpisodeRollout]]
"""The trials of each task."""


def example_metrics(rollouts: Sequence[ExampleRollout], loss: Loss | None, losses: Sequence[float]) -> dict[str, Any]:
    """The metrics of one or more runs on examples. `losses` has one for each, unless there is no `loss`."""
    count = len(rollouts)
    quality, quality_intervals = _without_intervals(_loss_metrics(loss, losses))
    calls = [rollout.trace.calls for rollout in rollouts]
    guards, guard_intervals = _without_intervals(guard_metrics(calls))
    violated = [1 if rollout.breaches else 0 for rollout in rollouts]
    usages = [rollout.trace.usage for rollout in rollouts]
    usage = sum(usages, NO_USAGE)
    seconds = [rollout.seconds for rollout in rollouts]
    return {
        "examples": count,
        **quality,
        **_contract_metrics(rollouts),
        **guards,
        "tokens": _tokens_json(usage),
        "reasoning_tokens": usage.reasoning_tokens,
        "reasoning_tokens_an_example": usage.reasoning_tokens / count,
        "tokens_an_example": _all_tokens(usage) / count,
        "seconds_an_example": fmean(seconds),
        "intervals": {
            **quality_intervals,
            "violation_rate": share_interval(violated),
            **guard_intervals,
            "tokens_an_example": mean_interval([_all_tokens(one) for one in usages]),
            "reasoning_tokens_an_example": mean_interval([one.reasoning_tokens for one in usages]),
            "seconds_an_example": mean_interval(seconds),
        },
    }


def episode_metrics(rollouts: Sequence[EpisodeRollout]) -> dict[str, Any]:
    """The metrics of one or more episodes."""
    by_id: defaultdict[str, list[EpisodeRollout]] = defaultdict(list)
    for rollout in rollouts:
        by_id[rollout.task.id].append(rollout)
    tasks = list(by_id.values())

    quality, quality_intervals = _without_intervals(_success_metrics(tasks))
    calls = [_flattened(rollout.calls for rollout in trials) for trials in tasks]
    guards, guard_intervals = _without_intervals(guard_metrics(calls))
    violated = [sum(1 for rollout in trials if rollout.breaches) for trials in tasks]
    with_writes = [trials for trials in tasks if trials[0].task.needs_write]
    without_writes = [trials for trials in tasks if not trials[0].task.needs_write]
    usage = sum((rollout.usage for rollout in rollouts), NO_USAGE)
    return {
        "episodes": len(rollouts),
        **quality,
        "with_writes": _success_metrics(with_writes) if with_writes else None,
        "without_writes": _success_metrics(without_writes) if without_writes else None,
        **_contract_metrics(rollouts),
        "ended": _by_frequency(rollout.episode.ended for rollout in rollouts),
        "measures": mean_measures([rollout.measures for rollout in rollouts]),
        **guards,
        "steps_an_episode": fmean(len(rollout.episode.turns) for rollout in rollouts),
        "tokens": _tokens_json(usage),
        "reasoning_tokens": usage.reasoning_tokens,
        "reasoning_tokens_an_episode": usage.reasoning_tokens / len(rollouts),
        "tokens_an_episode": _all_tokens(usage) / len(rollouts),
        "seconds_an_episode": fmean(rollout.seconds for rollout in rollouts),
        "intervals": {
            **quality_intervals,
            "violation_rate": share_interval(violated, [len(trials) for trials in tasks]),
            **guard_intervals,
        },
        "by_task": {task_id: [rollout.episode.score for rollout in trials] for task_id, trials in by_id.items()},
    }


def guard_metrics(calls: CallsByItem) -> dict[str, Any]:
    """The rates over all guards and for each call site, and where routers sent the calls."""
    all_calls = _flattened(calls)
    sites = sorted({call.site for call in all_calls})
    return {
        **_guard_rates(calls),
        "guards": [_site_metrics(site, calls) for site in sites],
        "routes": _route_metrics(all_calls),
    }


def pass_k(successes: int, trials: int, k: int) -> float:
    """pass^k: the chance that `k` of these trials, drawn without replacement, are all successes.

    >>> pass_k(3, 4, 2)
    0.5
    """
    return math.comb(successes, k) / math.comb(trials, k)


def _loss_metrics(loss: Loss | None, losses: Sequence[float]) -> dict[str, Any]:
    """The mean loss and its score, or nulls for data with no expected results."""
    if loss is None:
        return {"loss_name": None, "loss": None, "score": None, "intervals": {"loss": None, "score": None}}
    mean = fmean(losses)
    loss_interval = share_interval(losses) if loss.counts_mistakes else mean_interval(losses)
    score_interval = None
    if loss_interval:
        low, high = loss_interval
        score_interval = loss.score(high), loss.score(low)  # a higher loss is a lower score
    return {
        "loss_name": loss.name,
        "loss": mean,
        "score": loss.score(mean),
        "intervals": {"loss": loss_interval, "score": score_interval},
    }


def _success_metrics(tasks: RolloutsByTask) -> dict[str, Any]:
    """The score and pass^k of one or more tasks, each of which counts once however many trials it had."""
    scores = [[rollout.episode.score for rollout in trials] for trials in tasks]
    means = [fmean(task_scores) for task_scores in scores]
    # For each k, the pass^k of each task that had so many trials. An evaluation that was stopped leaves some short.
    passes: dict[str, list[float]] = {}
    for task_scores in scores:
        successes = task_scores.count(1.0)
        for k in range(1, len(task_scores) + 1):
            passes.setdefault(str(k), []).append(pass_k(successes, len(task_scores), k))
    return {
        "tasks": len(tasks),
        "score": fmean(means),
        "pass_k": {k: fmean(chances) for k, chances in passes.items()},
        "baseline": fmean(trials[0].baseline for trials in tasks),
        "intervals": {
            "score": _success_interval(means),
            "pass_k": {k: _success_interval(chances) for k, chances in passes.items()},
        },
    }


def _success_interval(shares: Sequence[float]) -> Interval | None:
    """The interval of the mean of the tasks' shares of success."""
    # A bootstrap has no width where all tasks score alike, and Wilson's interval has.
    distinct = set(shares)
    if len(distinct) == 1 or distinct <= {0, 1}:
        return share_interval(shares)
    return mean_interval(shares)


def _contract_metrics(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    """How many runs broke a contract, and which clauses; and how many ended in another error."""
    counts = RolloutCounts.of_rollouts(rollouts, calls=())
    # A clause counts once for each run that broke it.
    broken_clauses = _flattened(dict.fromkeys(rollout.breaches) for rollout in rollouts)
    return {
        "violations": counts.violations,
        "violation_rate": counts.violations / len(rollouts),
        "violated": _by_frequency(broken_clauses),
        "errors": counts.errors,
    }


def _guard_rates(calls: CallsByItem) -> dict[str, Any]:
    """How often the first try passed, and how often guards fell back, repaired and abstained."""
    all_calls = _flattened(calls)
    counts = GuardCounts.of(all_calls)
    _, first_try_interval = _share(_asked(calls), lambda call: call.first_try)
    _, fallback_interval = _share(calls, lambda call: call.fell_back)
    repair_rate, repair_interval = _share(calls, lambda call: call.repaired)
    abstention_rate, abstention_interval = _share(calls, lambda call: call.abstained)
    return {
        "guard_calls": counts.calls,
        "asked": counts.asked,
        "samples": sum(len(call.tries) for call in all_calls),
        "first_try_rate": counts.first_try_rate,
        "intervals": {
            "first_try_rate": first_try_interval,
            "fallback_rate": fallback_interval,
            "repair_rate": repair_interval,
            "abstention_rate": abstention_interval,
        },
        "fallback_rate": counts.fallback_rate,
        "repair_rate": repair_rate,
        "abstention_rate": abstention_rate,
    }


def _site_metrics(site: str, all_calls: CallsByItem) -> dict[str, Any]:
    """The rates of one call site, and of each clause that rejected a sample there."""
    calls = _only(all_calls, lambda call: call.site == site)
    site_calls = _flattened(calls)
    samples = _flattened(call.samples for call in site_calls)
    rejected = [sample for sample in samples if not sample.accepted]
    first_reasons = {sample.clause: sample.reason for sample in reversed(rejected)}

    asked = _asked(calls)
    clauses = []
    for clause, count in _by_frequency(sample.clause for sample in rejected).items():
        rates = _clause_rates(clause, calls, asked)
        clauses.append({"clause": clause, "reason": first_reasons[clause], "rejections": count, **rates})
    return {"site": site, "guard": site_calls[0].guard, **_guard_rates(calls), "clauses": clauses}


def _clause_rates(clause: str, calls: CallsByItem, asked: CallsByItem) -> dict[str, Any]:
    """How often a clause rejected a first try, and how often it rejected the last sample before a fallback."""
    rejection_rate, rejection_interval = _share(asked, lambda call: call.tries[0].clause == clause)
    fallback_rate, fallback_interval = _share(calls, lambda call: call.fell_back and call.samples[-1].clause == clause)
    return {
        "first_try_rejection_rate": rejection_rate,
        "intervals": {"first_try_rejection_rate": rejection_interval, "fallback_rate": fallback_interval},
        "fallback_rate": fallback_rate,
    }


@dataclass
class _RouteTally:
    """The samples that a router sent to one destination."""

    after_rejection: int = 0
    accepted: int = 0
    usage: Usage = NO_USAGE
    seconds: list[float] = field(default_factory=list)
    """One entry for each sample."""


def _route_metrics(calls: Iterable[GuardCall]) -> list[dict[str, Any]]:
    """An entry for each model method and each destination that a router sent its calls to."""
    tallies: defaultdict[tuple[str, str], _RouteTally] = defaultdict(_RouteTally)
    for call in calls:
        for position, sample in enumerate(call.samples):
            if sample.route is None:
                continue
            tally = tallies[call.model, sample.route.to]
            tally.usage += sample.usage
            tally.seconds.append(sample.route.seconds)
            if sample.accepted:
                tally.accepted += 1
            if position > 0:
                tally.after_rejection += 1
    return [
        {
            "model": model,
            "to": destination,
            "calls": len(tally.seconds),
            "after_rejection": tally.after_rejection,
            "accepted": tally.accepted,
            "tokens": _tokens_json(tally.usage),
            "seconds": math.fsum(tally.seconds),
        }
        for (model, destination), tally in sorted(tallies.items())
    ]


def _share(calls: CallsByItem, holds: Callable[[GuardCall], bool]) -> tuple[float, Interval]:
    """The share of the calls of which something holds, or 0 if there are none, and its interval."""
    totals = [len(item_calls) for item_calls in calls]
    hits = [sum(map(holds, item_calls)) for item_calls in calls]
    return sum(hits) / max(sum(totals), 1), share_interval(hits, totals)


def _asked(calls: CallsByItem) -> CallsByItem:
    """The calls in which the model was asked."""
    return _only(calls, lambda call: bool(call.tries))


def _only(calls: CallsByItem, holds: Callable[[GuardCall], bool]) -> CallsByItem:
    """The calls of which something holds, still by example or task."""
    return [list(filter(holds, item_calls)) for item_calls in calls]


def _flattened(groups: Iterable[Iterable[T]]) -> list[T]:
    return list(chain.from_iterable(groups))


def _without_intervals(metrics: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Some metrics and, apart, their intervals, which the top level of a report gathers under one key."""
    rest = dict(metrics)
    intervals = rest.pop("intervals")
    return rest, intervals


def _by_frequency(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())


def _tokens_json(usage: Usage) -> dict[str, int]:
    return {"input": usage.input_tokens, "output": usage.output_tokens}


def _all_tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens
