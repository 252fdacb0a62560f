"""The figures of some runs, as they appear in metrics, results and a bundle's history."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from severa.learn.rl.credit import Rollout
from severa.runtime.trace import GuardCounts

Figures = Mapping[str, float]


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


def improves(new: Figures, best: Figures, start: Figures) -> bool:
    """Of equals the later wins, but the start must be beaten. A gain made by giving up on writes is none."""

    def rank(found: Figures) -> tuple[float, float]:
        return found["score"], found["conformance_rate"]

    return rank(new) > rank(start) and rank(new) >= rank(best) and not gave_up(new, start)


def gave_up(new: Figures, start: Figures) -> bool:
    return new.get("score_with_writes", 0) < start.get("score_with_writes", 0)


def worded(found: Figures) -> str:
    writes = f" ({found['score_with_writes']:.3g} where a write is needed)" if "score_with_writes" in found else ""
    errors = f", {found['errors']} errors" * bool(found["errors"])
    thought = f", {found['reasoning_tokens']:,.1f} reasoning tokens" if "reasoning_tokens" in found else ""
    return (
        f"score {found['score']:.3g}{writes}{thought}, first try {found['first_try_rate']:.0%}, "
        f"fallback {found['fallback_rate']:.0%}, {found['violations']} violations{errors}"
    )
