"""The metrics of a batch of rollouts, as training stores them, and the rule by which a checkpoint is the best."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean

from severa.rollouts.metrics import Grade, RolloutCounts, mean_measures

MetricValues = Mapping[str, float]
"""Metrics by the names that they have in the metrics file, in checkpoints and in a bundle's history."""


def summarize(grades: Sequence[Grade]) -> dict[str, float]:
    """The metrics of one or more rollouts. Those of tasks have the score of doing nothing beside the agent's."""
    counts = RolloutCounts.total(grade.counts for grade in grades)
    metrics = {
        "runs": len(grades),
        "score": fmean(grade.score for grade in grades),
        "first_try_rate": counts.first_try_rate,
        "conformance_rate": counts.conformance_rate,
        "fallback_rate": counts.fallback_rate,
        "violations": counts.violations,
        "errors": counts.errors,
    }
    tasks = [(grade.score, grade.baseline) for grade in grades if grade.baseline]
    if tasks:
        metrics["do_nothing"] = fmean(baseline.score for _, baseline in tasks)
    with_writes = [(score, baseline) for score, baseline in tasks if baseline.needs_write]
    if with_writes:
        metrics["score_with_writes"] = fmean(score for score, _ in with_writes)
        metrics["do_nothing_with_writes"] = fmean(baseline.score for _, baseline in with_writes)
    for name, mean in mean_measures([grade.measures for grade in grades]).items():
        metrics[f"measures/{name}"] = mean
    return metrics


def improves(new: MetricValues, best: MetricValues, start: MetricValues) -> bool:
    """Whether a validation makes its checkpoint the best.

    Of equals the later wins, but the start must be beaten. A gain made by giving up on writes is none.
    """

    def rank(metrics: MetricValues) -> tuple[float, float]:
        return metrics["score"], metrics["conformance_rate"]

    return rank(new) > rank(start) and rank(new) >= rank(best) and not gave_up(new, start)


def gave_up(new: MetricValues, start: MetricValues) -> bool:
    """Whether the agent does worse than at the start on the tasks that need a write."""
    return new.get("score_with_writes", 0) < start.get("score_with_writes", 0)


def describe_metrics(metrics: MetricValues) -> str:
    """The headline metrics, in one line."""
    score = f"score {metrics['score']:.3g}"
    if "score_with_writes" in metrics:
        score += f" ({metrics['score_with_writes']:.3g} where a write is needed)"
    parts = [score]
    if "reasoning_tokens" in metrics:
        parts.append(f"{metrics['reasoning_tokens']:,.1f} reasoning tokens")
    parts.append(f"first try {metrics['first_try_rate']:.0%}")
    parts.append(f"fallback {metrics['fallback_rate']:.0%}")
    parts.append(f"{metrics['violations']} violations")
    if metrics["errors"]:
        parts.append(f"{metrics['errors']} errors")
    return ", ".join(parts)


def violations_note(count: int) -> str:
    """The note for rollouts that broke a contract, which a proved program cannot do."""
    return f"{count} runs broke a contract, so something trusted is false: run `severa audit`"
