"""Runs an agent on examples, exactly, and keeps what happened on each."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from severa.errors import ContractError, ExternError, LimitError
from severa.evaluate.unguarded import UnguardedMachine
from severa.evaluate.workers import concurrently
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.runtime.trace import Trace
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

DEFAULT_WORKERS = 16


@dataclass(frozen=True)
class Trial:
    example: Example
    outputs: dict[str, Any] | None
    """None if the run ended in an error."""
    trace: Trace
    seconds: float
    breaches: tuple[str, ...] = ()
    """The ids of the clauses that were broken."""
    error: str = ""


def run_trials(
    machine: Machine, models: Mapping[str, Model], examples: Sequence[Example], workers: int = DEFAULT_WORKERS
) -> Iterator[tuple[int, Trial]]:
    """Yields each example's position and trial as it ends. A `ModelError` stops them all."""
    # Threads help only where a run waits for something.
    waits = machine.program.methods("extern") or any(
        m.setting("model") == "llm" for m in machine.program.methods("model")
    )
    return concurrently(partial(_trial, machine, models), examples, workers if waits else 1)


def losses(machine: Machine, loss: Loss, trials: Sequence[Trial]) -> list[float]:
    """A run with no output counts as a mistake or, for a loss with degrees, as if it gave its types' defaults."""
    blank = {}
    for result in machine.method().results if any(trial.outputs is None for trial in trials) else ():
        default = machine.program.default(result.type)
        blank[result.name] = default and machine.evaluator(default, {})({})
    each = loss.each([trial.example for trial in trials], [trial.outputs or blank for trial in trials])
    return [1.0 if loss.counts_mistakes and t.outputs is None else value for t, value in zip(trials, each, strict=True)]


def _trial(machine: Machine, models: Mapping[str, Model], example: Example) -> Trial:
    started = time.perf_counter()
    try:
        run = machine.run(example.inputs, models)
    except (ContractError, ExternError, LimitError) as error:
        broken = (error.clause or "(undefined)",) if isinstance(error, ContractError) else ()
        return Trial(example, None, error.trace or Trace(), time.perf_counter() - started, broken, str(error))
    seconds = time.perf_counter() - started
    breaches = machine.breaches(example.inputs, run.outputs) if isinstance(machine, UnguardedMachine) else []
    return Trial(example, run.outputs, run.trace, seconds, tuple(breaches))
