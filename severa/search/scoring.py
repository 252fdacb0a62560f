"""Measures a proved candidate: its loss on examples or tasks or, with neither, whether it listens to its models."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from severa.analysis.adversarial import adversarial_models, runs_against
from severa.analysis.generate import inputs
from severa.rollouts.datasets import ExampleDataset, TaskDataset
from severa.rollouts.executor import run_on_threads
from severa.rollouts.metrics import Scores
from severa.runtime.machine import Machine, Run
from severa.runtime.model import Model
from severa.tasks.environments.interface import Environment, Task
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

_SECONDS_A_RUN = 30.0
_MOST_EXAMPLES = 20_000
_PROBE_INPUTS = 16
_RUNS_A_PROBE = 10


def scored_sample(examples: Sequence[Example]) -> Sequence[Example]:
    """The examples on which a search takes a score: all of them, or an even sample of very many."""
    stride = max(1, math.ceil(len(examples) / _MOST_EXAMPLES))
    return examples[::stride]


def score_on_examples(
    machine: Machine, models: Mapping[str, Model], examples: Sequence[Example], loss: Loss, workers: int = 1
) -> Scores:
    """Run a program on one or more examples. Raises `LimitError` if a run computes for too long."""
    dataset = ExampleDataset(loss, seconds=_SECONDS_A_RUN)
    return dataset.scores(machine, run_on_threads(dataset, machine, models, examples, workers))


def score_on_tasks(
    machine: Machine, models: Mapping[str, Model], environment: Environment, tasks: Sequence[Task], workers: int = 1
) -> Scores:
    """Play one episode of each task, with the scripted customer."""
    dataset = TaskDataset(environment)
    return dataset.scores(machine, run_on_threads(dataset, machine, models, tasks, workers))


def measure_responsiveness(machine: Machine, seed: int) -> float:
    """The share of generated inputs on which different replies lead to different results.

    With no data, all that can be measured is whether an agent listens.
    """
    probes = inputs(machine, _PROBE_INPUTS, seed)
    models = adversarial_models(machine.program, seed)
    responsive = 0
    for probe in probes:
        outcomes = runs_against(machine, models, [probe] * _RUNS_A_PROBE, seconds=1.0)
        results = {tuple(run.outputs.values()) for _, run in outcomes if isinstance(run, Run)}
        if len(results) > 1:
            responsive += 1
    # Random replies may never pass a tight contract, so having a guard at all counts as one more probe.
    if machine.sites():
        responsive += 1
    return responsive / (len(probes) + 1)
