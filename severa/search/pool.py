"""Chooses among the proved candidates. One that a planner model wrote must earn its place over the built-in one."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence

from severa.analysis.adversarial import hostile_models, runs_against
from severa.analysis.generate import inputs
from severa.runtime.machine import Machine, Run
from severa.search.problem import SearchAttempt

WRITTEN_BY_MODEL = "llm"
_RESPONSIVE_ENOUGH = 0.75
_PROBES, _RUNS_A_PROBE = 16, 10


def best(attempts: Sequence[SearchAttempt], responsiveness: Callable[[SearchAttempt], float]) -> SearchAttempt | None:
    """The lowest loss on held-out examples or, of those too close to it to tell apart, the planners' favourite."""
    pool = sorted((attempt for attempt in attempts if attempt.proved), key=_preference)
    if not pool:
        return None
    scored = leaders(pool, len(pool))
    lowest = scored[0].scores if scored else None
    # A candidate that could not be scored, for want of its model, is beaten only by one that makes no mistake.
    if lowest and (pool[0].scores or not any(lowest.each)):
        close = [
            a for a in scored if a.scores and a.scores.errors == lowest.errors and _is_close(a.scores.each, lowest.each)
        ]
        return min(close, key=_preference)
    written = [attempt for attempt in pool if attempt.candidate.planner == WRITTEN_BY_MODEL]
    challenger = max(written, key=responsiveness, default=None)
    if challenger and responsiveness(challenger) >= _RESPONSIVE_ENOUGH * responsiveness(pool[0]):
        return challenger
    return pool[0]


def leaders(attempts: Sequence[SearchAttempt], count: int) -> list[SearchAttempt]:
    """The distinct proved programs with the lowest held-out loss, best first."""
    scored = {
        a.candidate.text: (a.scores.errors, a.scores.loss, a) for a in reversed(attempts) if a.proved and a.scores
    }
    return [attempt for *_, attempt in sorted(scored.values(), key=lambda entry: entry[:2])][:count]


def measure_responsiveness(machine: Machine, seed: int) -> float:
    """With no data, all that can be measured is whether an agent listens.

    This is the share of generated inputs on which different replies lead to different results. Random replies may
    never pass a tight contract, so an agent that has a guard at all gets a little more.
    """
    rows, models = inputs(machine, _PROBES, seed), hostile_models(machine.program, seed)
    outcomes = [list(runs_against(machine, models, [row] * _RUNS_A_PROBE, seconds=1.0)) for row in rows]
    runs = [[run for _, run in own if isinstance(run, Run)] for own in outcomes]
    varies = sum(len({tuple(run.outputs.values()) for run in own}) > 1 for own in runs)
    return (varies + bool(machine.sites())) / (len(rows) + 1)


def _preference(attempt: SearchAttempt) -> tuple[bool, float]:
    return attempt.candidate.planner == WRITTEN_BY_MODEL, attempt.candidate.rank


def _is_close(losses: Sequence[float], lowest: Sequence[float]) -> bool:
    gaps = [mine - theirs for mine, theirs in zip(losses, lowest, strict=True)]
    # The paired test alone would excuse one huge error, which widens the standard error as much as the mean.
    return statistics.fmean(gaps) <= min(2 * _standard_error(gaps), _standard_error(lowest))


def _standard_error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0
