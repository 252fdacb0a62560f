import math
from collections.abc import Iterator, Mapping, Sequence

from severa.rollouts.datasets import ExampleDataset, example_losses
from severa.rollouts.executor import choose_workers as choose_workers  # MOVED
from severa.rollouts.executor import run_on_threads
from severa.rollouts.records import ExampleRollout
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.tasks.examples import Example

Trial = ExampleRollout  # MOVED
losses = example_losses  # MOVED


def run_trials(
    machine: Machine, models: Mapping[str, Model], examples: Sequence[Example], workers: int, seconds: float = math.inf
) -> Iterator[tuple[int, Trial]]:
    return enumerate(run_on_threads(ExampleDataset(seconds=seconds), machine, models, examples, workers))


def run_trial(machine: Machine, models: Mapping[str, Model], limit: float, example: Example) -> Trial:
    return ExampleDataset(seconds=limit).run(machine, models, example)
