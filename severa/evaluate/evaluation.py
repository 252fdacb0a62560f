"""`severa eval`: measures an agent on examples, with its guards or without. It writes no bundle."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent, open_agent
from severa.agents.bundle import TEST_ROWS
from severa.errors import DataError, UsageError
from severa.evaluate.figures import figures
from severa.evaluate.summary import summary
from severa.evaluate.trials import Trial, choose_workers, losses, run_trials
from severa.evaluate.unguarded import UnguardedMachine
from severa.models.cache import ReplyCache
from severa.models.meter import BudgetSpent, Meter
from severa.models.registry import ModelOptions, ModelSource
from severa.runtime.machine import Machine
from severa.runtime.public import to_json
from severa.tasks.examples import Example, data_file, read_examples
from severa.tasks.losses import loss_for
from severa.tasks.parts import admitted_examples, is_labelled, split_for

INTERRUPTED = "interrupted"
_SECONDS_BETWEEN_REPORTS = 5


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    trials: Sequence[Trial]
    losses: Sequence[float]
    """One for each trial, or none if the data has no expected results."""

    @property
    def exit_status(self) -> int:
        """1 if a guarded agent broke a contract, or if no run returned."""
        broke = self.figures["violations"] and not self.figures["unguarded"]
        return int(bool(broke) or self.figures["errors"] == len(self.trials))

    def to_json(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> list[dict[str, Any]]:
        """What happened on each example."""
        return [
            {
                "line": trial.example.line,
                "inputs": to_json(trial.example.inputs),
                "expected": to_json(trial.example.outputs),
                "outputs": to_json(trial.outputs),
                "loss": self.losses[i] if self.losses else None,
                "violated": list(trial.breaches),
                "error": trial.error,
                "trace": trial.trace.to_json(),
            }
            for i, trial in enumerate(self.trials)
        ]

    def __str__(self) -> str:
        return summary(self.figures)


def evaluate_agent(
    path: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    models: Mapping[str, ModelSource] | None = None,
    unguarded: bool = False,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Callable[[str], None] = lambda message: None,
) -> Evaluation:
    """Measure a bundle or a program on `data`, or else on the part of its spec's data that nothing learns from.

    At a limit on calls or tokens, or on Ctrl-C, the figures are those of the examples that were finished.
    """
    if isinstance(path, Agent):
        raise UsageError("pass the path of the bundle, and its models as `models`, not a loaded agent")
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache else None)
    loaded = open_agent(Path(path), models or {}, options)
    machine = UnguardedMachine(loaded.program, loaded.folder) if unguarded else loaded.machine
    examples = _examples(loaded, Path(data) if data else None, progress)
    loss = loss_for(loaded.program, loaded.folder) if is_labelled(loaded.program, examples) else None
    started = time.perf_counter()
    trials, stopped = _run(machine, loaded, examples, choose_workers(loaded.program, workers, max_calls), progress)
    seconds = time.perf_counter() - started
    each = losses(machine, loss, trials) if loss else []
    about = {"agent": loaded.name, "unguarded": unguarded, "stopped": stopped, "seconds": seconds}
    paid = {"calls": options.meter.calls, "cached": options.meter.cached}
    return Evaluation({**about, **figures(trials, loss, each), **paid}, trials, each)


def _examples(agent: Agent, data: Path | None, progress: Callable[[str], None]) -> list[Example]:
    if data is None and TEST_ROWS in agent.manifest.get("files", ()):
        data = agent.folder / TEST_ROWS
    if data is not None:
        return admitted_examples(agent.machine, read_examples(data, agent.program, labelled=False), data, progress)
    own = None if agent.manifest else data_file(agent.program)
    examples = admitted_examples(agent.machine, read_examples(own, agent.program), own, progress) if own else []
    if test := split_for(agent.program, examples).test:
        return test
    cause = "its data was too small to set any aside" if data_file(agent.program) else "its spec names no data"
    raise DataError(f"`{agent.name}` has no test examples: {cause}\n  help: name some with `--data FILE`")


def _run(
    machine: Machine, agent: Agent, examples: Sequence[Example], workers: int, progress: Callable[[str], None]
) -> tuple[list[Trial], str]:
    """The trials in the order of the data, and why they are not all there, if they are not."""
    done: dict[int, Trial] = {}
    stopped, reported = "", time.monotonic()
    try:
        for position, trial in run_trials(machine, agent.models, examples, workers):
            if trial.error and not trial.breaches and not any(other.error for other in done.values()):
                progress(f"warning: line {trial.example.line}: {trial.error}")
            done[position] = trial
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                progress(f"{len(done)} of {len(examples)} examples")
    except (BudgetSpent, KeyboardInterrupt) as stop:
        if not done:
            raise
        stopped = str(stop) if isinstance(stop, BudgetSpent) else INTERRUPTED
    return [done[position] for position in sorted(done)], stopped
