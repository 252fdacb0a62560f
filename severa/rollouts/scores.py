"""How well an agent did on some examples, in the few figures that every report gives."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from severa.evaluate.task_scores import score_tasks
from severa.rollouts.episode_figures import episode_figures
from severa.rollouts.episodes import Attempt
from severa.rollouts.trials import Trial, losses, run_trials
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.runtime.trace import Trace
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

_SECONDS_A_RUN = 30.0
_MOST_EXAMPLES = 20_000


@dataclass(frozen=True)
class Scores:
    examples: int
    loss_name: str
    loss: float
    score: float
    violations: int
    errors: int
    """Runs that returned nothing for another reason: an extern raised."""
    first_try_rate: float
    fallback_rate: float
    each: Sequence[float] = field(repr=False)
    """The loss on each example."""
    trials: Sequence[Trial] = field(repr=False)
    attempts: Sequence[Attempt] = field(default=(), repr=False)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("each", "trials", "attempts")}

    def __str__(self) -> str:
        errors = f", {self.errors} errors" * bool(self.errors)
        return (
            f"{self.loss_name} loss {self.loss:.4g} on {self.examples} examples, {self.violations} violations{errors}, "
            f"first try {self.first_try_rate:.0%}, fallback {self.fallback_rate:.0%}"
        )


def measure_tasks(
    machine: Machine, models: Mapping[str, Model], environment: Environment, tasks: Sequence[Task], workers: int = 1
) -> Scores:
    """One episode for each task, with the scripted customer. Its loss is what its score lacks of 1."""
    return attempt_scores(score_tasks(machine, models, environment, tasks, workers=workers).attempts)


def attempt_scores(attempts: Sequence[Attempt]) -> Scores:
    figures, each = episode_figures(attempts), [1 - attempt.episode.score for attempt in attempts]
    counts = [figures[name] for name in ("score", "violations", "errors", "first_try_rate", "fallback_rate")]
    score, violations, errors, first_try, fallback = counts
    return Scores(len(each), "task", 1 - score, score, violations, errors, first_try, fallback, each, (), attempts)


def sampled(examples: Sequence[Example]) -> Sequence[Example]:
    """The examples on which a search takes a score: all of them, or an even sample of very many."""
    return examples[:: max(1, math.ceil(len(examples) / _MOST_EXAMPLES))]


def measure(
    machine: Machine, models: Mapping[str, Model], examples: Sequence[Example], loss: Loss, workers: int = 1
) -> Scores:
    """Needs at least one example. Raises `LimitError` if a run computes for too long."""
    trials = [trial for _, trial in sorted(run_trials(machine, models, examples, workers, _SECONDS_A_RUN))]
    return trial_scores(machine, loss, trials)


def trial_scores(machine: Machine, loss: Loss, trials: Sequence[Trial]) -> Scores:
    each, trace = losses(machine, loss, trials), Trace([call for trial in trials for call in trial.trace.calls])
    total = math.fsum(each) / len(each)
    violations = sum(bool(trial.breaches) for trial in trials)
    errors = sum(trial.outputs is None and not trial.breaches for trial in trials)
    rates = trace.first_try_rate, trace.fallback_rate
    return Scores(len(trials), loss.name, total, loss.score(total), violations, errors, *rates, each, trials)
