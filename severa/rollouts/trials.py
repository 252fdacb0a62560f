"""Runs an agent on examples, exactly, and keeps what happened on each."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from severa.errors import ContractError, ExternError, LimitError, UsageError
from severa.lang.guards import DEFAULT_SAMPLES
from severa.lang.program import Program
from severa.rollouts.unguarded import UnguardedMachine
from severa.rollouts.workers import concurrently
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.runtime.trace import Trace
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

_WORKERS = 16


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


def choose_workers(program: Program, asked: int | None, max_calls: int | None) -> int:
    """Threads help only where a run waits for a language model, and the user's externs may not be safe in them."""
    if asked is not None:
        if asked < 1:
            raise UsageError("there must be at least one worker")
        return asked
    asks = any(model.setting("model") == "llm" for model in program.methods("model"))
    modules = [routine.setting("extern") for routine in program.routines.values() if routine.has("extern")]
    if not asks or not all(str(module).startswith("severa.") for module in modules):
        return 1
    # Under a tight limit, many runs at once would use it up before any had finished.
    return _WORKERS if max_calls is None else max(1, min(_WORKERS, max_calls // (2 * DEFAULT_SAMPLES)))


def run_trials(
    machine: Machine, models: Mapping[str, Model], examples: Sequence[Example], workers: int, seconds: float = math.inf
) -> Iterator[tuple[int, Trial]]:
    """Yields each example's position and trial as it ends. A `ModelError` stops them all.

    If a run may compute for only `seconds`, so does a `LimitError`: the other runs would take as long to fail.
    """
    return concurrently(partial(run_trial, machine, models, seconds), examples, workers)


def losses(machine: Machine, loss: Loss, trials: Sequence[Trial]) -> list[float]:
    """A run with no output counts as a mistake or, for a loss with degrees, as if it gave its types' defaults."""
    blank = {}
    for result in machine.method().results if any(trial.outputs is None for trial in trials) else ():
        default = machine.program.default(result.type)
        blank[result.name] = default and machine.evaluator(default, {})({})
    each = loss.each([trial.example for trial in trials], [trial.outputs or blank for trial in trials])
    return [1.0 if loss.counts_mistakes and t.outputs is None else value for t, value in zip(trials, each, strict=True)]


def run_trial(machine: Machine, models: Mapping[str, Model], limit: float, example: Example) -> Trial:
    started = time.perf_counter()
    try:
        run = machine.run(example.inputs, models, seconds=limit)
    except (ContractError, ExternError, LimitError) as error:
        if isinstance(error, LimitError) and limit < math.inf:
            raise
        broken = (error.clause or "(undefined)",) if isinstance(error, ContractError) else ()
        return Trial(example, None, error.trace or Trace(), time.perf_counter() - started, broken, str(error))
    seconds = time.perf_counter() - started
    breaches = machine.breaches(example.inputs, run.outputs) if isinstance(machine, UnguardedMachine) else []
    return Trial(example, run.outputs, run.trace, seconds, tuple(breaches))
