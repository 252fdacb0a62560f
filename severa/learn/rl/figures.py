"""The figures of some runs, as they appear in metrics, results and a bundle's history."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from severa.learn.metrics import MetricValues, describe_metrics
from severa.learn.metrics import gave_up as gave_up  # MOVED
from severa.learn.metrics import improves as improves  # MOVED
from severa.learn.rl.credit import Rollout
from severa.runtime.trace import GuardCounts


def figures(rollouts: Sequence[Rollout]) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for rollout in rollouts:
        counts.update(rollout.counts)
    guards = GuardCounts(counts["calls"], counts["asked"], counts["first_tries"], counts["fallbacks"])
    found = {
        "runs": len(rollouts),
        "score": fmean(rollout.score for rollout in rollouts),
        "first_try_rate": guards.first_try_rate,
        "conformance_rate": counts["conforming"] / counts["calls"] if counts["calls"] else 1.0,
        "fallback_rate": guards.fallback_rate,
        "violations": counts["violations"],
        "errors": counts["errors"],
    }
    tasks = [(rollout.score, rollout.stakes) for rollout in rollouts if rollout.stakes]
    for suffix, own in (("", tasks), ("_with_writes", [task for task in tasks if task[1].needs_write])):
        if own:
            found[f"score{suffix}"] = fmean(score for score, _ in own)
            found[f"do_nothing{suffix}"] = fmean(stakes.baseline for _, stakes in own)
    for name in dict.fromkeys(name for rollout in rollouts for name in rollout.measures):
        found[f"measures/{name}"] = fmean(run.measures[name] for run in rollouts if name in run.measures)
    return found


Figures = MetricValues  # MOVED
worded = describe_metrics  # MOVED
