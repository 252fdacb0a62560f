"""The figures of an evaluation, as the JSON that `severa eval --json` prints. docs/evaluation.md defines each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from severa.rollouts.intervals import mean_interval, share_interval
from severa.rollouts.routes import route_figures
from severa.rollouts.trials import Trial
from severa.runtime.trace import NO_USAGE, GuardCall, GuardCounts, Trace
from severa.tasks.losses import Loss

Calls = Sequence[Sequence[GuardCall]]
"""The guard calls of each example or task."""


def figures(trials: Sequence[Trial], loss: Loss | None, each: Sequence[float]) -> dict[str, Any]:
    calls = [trial.trace.calls for trial in trials]
    broken = [int(bool(trial.breaches)) for trial in trials]
    usage = sum((trial.trace.usage for trial in trials), NO_USAGE)
    seconds = [trial.seconds for trial in trials]
    quality, rates = _quality(loss, each), guard_figures(calls)
    intervals = {
        **quality.pop("intervals"),
        "violation_rate": share_interval(broken, [1] * len(trials)),
        **rates.pop("intervals"),
        "tokens_an_example": mean_interval([_tokens(trial.trace) for trial in trials]),
        "reasoning_tokens_an_example": mean_interval([trial.trace.usage.reasoning_tokens for trial in trials]),
        "seconds_an_example": mean_interval(seconds),
    }
    return {
        "examples": len(trials),
        **quality,
        "violations": sum(broken),
        "violation_rate": sum(broken) / len(trials),
        "violated": dict(Counter(clause for trial in trials for clause in set(trial.breaches)).most_common()),
        "errors": sum(trial.outputs is None and not trial.breaches for trial in trials),
        **rates,
        "tokens": {"input": usage.input_tokens, "output": usage.output_tokens},
        "reasoning_tokens": usage.reasoning_tokens,
        "reasoning_tokens_an_example": usage.reasoning_tokens / len(trials),
        "tokens_an_example": (usage.input_tokens + usage.output_tokens) / len(trials),
        "seconds_an_example": math.fsum(seconds) / len(trials),
        "intervals": intervals,
    }


def guard_figures(calls: Calls) -> dict[str, Any]:
    """The rates over all guards, and for each call site."""
    sites = sorted({call.site for own in calls for call in own})
    each = [_guard(site, [[call for call in own if call.site == site] for own in calls]) for site in sites]
    return {**_rates(calls), "guards": each, "routes": route_figures(call for own in calls for call in own)}


def _tokens(trace: Trace) -> int:
    return trace.usage.input_tokens + trace.usage.output_tokens


def _quality(loss: Loss | None, each: Sequence[float]) -> dict[str, Any]:
    if loss is None:
        return {"loss_name": None, "loss": None, "score": None, "intervals": {"loss": None, "score": None}}
    total = math.fsum(each) / len(each)
    interval = share_interval([*map(int, each)], [1] * len(each)) if loss.counts_mistakes else mean_interval(each)
    intervals = {"loss": interval, "score": interval and (loss.score(interval[1]), loss.score(interval[0]))}
    return {"loss_name": loss.name, "loss": total, "score": loss.score(total), "intervals": intervals}


def _shares(calls: Calls, **tests: Callable[[GuardCall], bool]) -> dict[str, Any]:
    totals = [len(own) for own in calls]
    hits = {name: [sum(map(test, own)) for own in calls] for name, test in tests.items()}
    shares = {name: sum(counts) / max(sum(totals), 1) for name, counts in hits.items()}
    return {**shares, "intervals": {name: share_interval(counts, totals) for name, counts in hits.items()}}


def _rates(calls: Calls) -> dict[str, Any]:
    every = [call for own in calls for call in own]
    counts = GuardCounts.of(every)
    first = _shares(_asked(calls), first_try_rate=lambda call: call.first_try)
    rest = _shares(
        calls,
        fallback_rate=lambda call: call.fell_back,
        repair_rate=lambda call: call.repaired,
        abstention_rate=lambda call: call.abstained,
    )
    sizes = {"guard_calls": counts.calls, "asked": counts.asked, "samples": sum(len(call.tries) for call in every)}
    return {**sizes, **_joined(first, rest), "first_try_rate": counts.first_try_rate}


def _asked(calls: Calls) -> Calls:
    """The calls in which the model was asked."""
    return [[call for call in own if call.tries] for own in calls]


def _joined(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return {**one, **other, "intervals": one["intervals"] | other["intervals"]}


def _guard(site: str, calls: Calls) -> dict[str, Any]:
    rejected = [sample for own in calls for call in own for sample in call.samples if not sample.accepted]
    reasons = {sample.clause: sample.reason for sample in reversed(rejected)}
    asked = _asked(calls)
    clauses = [
        {"clause": clause, "reason": reasons[clause], "rejections": count, **_clause(clause, calls, asked)}
        for clause, count in Counter(sample.clause for sample in rejected).most_common()
    ]
    return {
        "site": site,
        "guard": next(call.guard for own in calls for call in own),
        **_rates(calls),
        "clauses": clauses,
    }


def _clause(clause: str, calls: Calls, asked: Calls) -> dict[str, Any]:
    return _joined(
        _shares(asked, first_try_rejection_rate=lambda call: call.tries[0].clause == clause),
        _shares(calls, fallback_rate=lambda call: call.fell_back and call.samples[-1].clause == clause),
    )
