"""`severa eval`: measures an agent on examples or tasks, with its guards or without. It writes no bundle."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from severa.agents.agent import Agent, open_agent
from severa.agents.bundle import TEST_ROWS
from severa.agents.conversation import dialogue_of
from severa.errors import DataError, UsageError
from severa.evaluate.confidence_options import Calibrating
from severa.evaluate.confidence_summary import confidence_lines
from severa.evaluate.episodes import Attempt
from severa.evaluate.figures import figures
from severa.evaluate.first_errors import INTERRUPTED, FirstErrors, decide, of_attempts, of_trials
from severa.evaluate.journal import journal_folder
from severa.evaluate.pool import Pool, open_pool
from severa.evaluate.selection import select_tasks
from severa.evaluate.summary import summary
from severa.evaluate.task_scores import TaskScores, scored
from severa.evaluate.trials import Trial, losses
from severa.evaluate.work import Episodes, Origin, Trials, machine_of
from severa.models.cache import ReplyCache
from severa.models.meter import BudgetSpent, Meter
from severa.models.registry import ModelOptions, ModelSource, open_chat
from severa.oversight.confidence.loading import Experience, ReflectorSource
from severa.oversight.first_error.judges import JudgeSource, open_judge
from severa.runtime.public import to_json
from severa.tasks.environments.interface import Environment
from severa.tasks.environments.play import MAX_STEPS
from severa.tasks.environments.registry import environment_name, open_environment
from severa.tasks.examples import Example, data_file, read_examples
from severa.tasks.losses import loss_for
from severa.tasks.parts import admitted_examples, is_labelled, split_for

__all__ = ["INTERRUPTED", "Evaluation", "evaluate_agent"]

_SECONDS_BETWEEN_REPORTS = 5

Progress = Callable[[str], None]
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Plan:
    """The options that only an environment takes. None is the default."""

    customer: str | Callable[[str], str] | None
    split: str | None
    tasks: str | Sequence[str] | None
    limit: int | None
    trials: int | None
    max_steps: int | None

    def __post_init__(self) -> None:
        for name in ("limit", "trials", "max_steps"):
            if (count := getattr(self, name)) is not None and not (isinstance(count, int) and count >= 1):
                raise UsageError(f"`{name}` must be a whole number, 1 or more")


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    trials: Sequence[Trial]
    losses: Sequence[float]
    """One for each trial, or none if the data has no expected results."""
    counts_mistakes: bool = False
    first_errors: FirstErrors | None = None

    @property
    def exit_status(self) -> int:
        """1 if a guarded agent broke a contract, or if no run returned."""
        broke = self.figures["violations"] and not self.figures["unguarded"]
        return int(bool(broke) or self.figures["errors"] == len(self.trials))

    def to_json(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> list[dict[str, Any]]:
        """What happened on each example."""
        rows = [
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
        return self.first_errors.added_to(rows) if self.first_errors else rows

    def __str__(self) -> str:
        errors = self.first_errors.lines() if self.first_errors else ()
        return "\n".join([summary(self.figures), *confidence_lines(self.figures.get("confidence")), *errors])


def evaluate_agent(
    path: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    models: Mapping[str, ModelSource] | None = None,
    unguarded: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    restart: bool = False,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Progress = lambda message: None,
    judge: JudgeSource | None = None,
    bank: str | os.PathLike[str] | None = None,
    learn: bool = True,
    reflector: ReflectorSource | None = None,
    embedder: str | None = None,
    coverage: float | None = None,
    tolerance: float | None = None,
    environment: str | None = None,
    customer: str | Callable[[str], str] | None = None,
    split: str | None = None,
    tasks: str | Sequence[str] | None = None,
    limit: int | None = None,
    trials: int | None = None,
    max_steps: int | None = None,
) -> Evaluation | TaskScores:
    """Measure a bundle or a program on `data`, or else on the part of its spec's data that nothing learns from.

    An agent with an environment plays its tasks instead, as the arguments from `environment` on say, and `data` is
    where that environment's files are. docs/confidence.md explains the arguments from `bank` to `tolerance`.

    At a limit on calls or tokens, or on Ctrl-C, the figures are those of the examples or episodes that were finished.
    After that, or a kill, the same call goes on from them unless it is to `restart`. `ray` is a cluster's address.
    """
    if isinstance(path, Agent):
        raise UsageError("pass the path of the bundle, and its models as `models`, not a loaded agent")
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache else None)
    plan, place = _Plan(customer, split, tasks, limit, trials, max_steps), Path(data) if data else None
    loaded = open_agent(Path(path), models or {}, options)
    for note in loaded.notes:
        progress(f"warning: {note}")
    judging = open_judge(judge, loaded.folder, options) if judge else None
    name = environment or environment_name(loaded.program)
    if not name and (given := [option for option, value in vars(plan).items() if value is not None]):
        raise UsageError(
            f"`--{given[0].replace('_', '-')}` is for an agent with an environment, and `{loaded.name}` has none\n"
            "  help: name one with `--environment NAME`"
        )
    calibrating = Calibrating(Experience(bank, reflector, embedder), coverage, tolerance, learn)
    if unguarded or name:
        for note in calibrating.without_guards(loaded) if unguarded else calibrating.in_episodes(loaded, ray):
            progress(f"warning: {note}")
    done: Evaluation | TaskScores
    with open_pool(ray, workers=workers, journals=journal_folder(), restart=restart, progress=progress) as pool:
        if name:
            loaded.conversation()  # refuses an agent that holds none
            opened = open_environment(name, loaded.folder, place)
            done = _on_tasks(pool, loaded, unguarded, opened, Origin(name, place), plan, progress)
            noun, subjects = "episode", of_attempts(done.attempts, opened)
        else:
            done = _on_examples(pool, loaded, unguarded, place, calibrating, workers, progress)
            noun, subjects = "line", of_trials(done.trials, done.losses if done.counts_mistakes else ())
        found = decide(noun, subjects, None if done.figures["stopped"] == INTERRUPTED else judging, workers, progress)
    done = replace(done, first_errors=found)
    done.figures["first_errors"] = found.to_json()
    done.figures.update(calls=options.meter.calls, cached=options.meter.cached, resumed=pool.resumed)
    return done


def _on_examples(
    pool: Pool,
    agent: Agent,
    unguarded: bool,
    data: Path | None,
    calibrating: Calibrating,
    workers: int | None,
    progress: Progress,
) -> Evaluation:
    def fault(trial: Trial) -> str:
        return Trials.fault(trial) and f"line {trial.example.line}: {trial.error}"

    examples = _examples(agent, data, progress)
    loss = loss_for(agent.program, agent.folder) if is_labelled(agent.program, examples) else None
    calibrator = None
    if not unguarded and calibrating.apply_to(agent):
        from severa.evaluate.abstention import Calibrator

        calibrator = Calibrator(agent, calibrating, workers, progress)
    running = pool.trials(agent, examples, unguarded=unguarded)
    trials, course = gather(running, f"{len(examples)} examples", fault, progress)
    if calibrator:
        trials, course = calibrator.apply(trials, loss, course)
    each = losses(agent.machine, loss, trials) if loss else []
    about = {"agent": agent.name, "unguarded": unguarded, **course}
    return Evaluation({**about, **figures(trials, loss, each)}, trials, each, bool(loss and loss.counts_mistakes))


def _on_tasks(
    pool: Pool, agent: Agent, unguarded: bool, environment: Environment, origin: Origin, plan: _Plan, progress: Progress
) -> TaskScores:
    def fault(attempt: Attempt) -> str:
        return Episodes.fault(attempt) and f"task {attempt.task.id}: {attempt.episode.error}"

    chosen = select_tasks(environment, plan.split, plan.tasks, plan.limit)
    tasks, trials = [task for own in chosen.values() for task in own], plan.trials or 1
    chat = open_chat(plan.customer, agent.folder, agent.options) if plan.customer else None
    if chat and (blank := [task.id for task in tasks if not task.scenario]):
        raise UsageError(f"task {blank[0]} has no scenario for a model to play\n  help: leave out `--customer`")
    model, steps = plan.customer, plan.max_steps or MAX_STEPS
    running = pool.episodes(
        agent, environment, tasks, trials=trials, customer=model, max_steps=steps, unguarded=unguarded, origin=origin
    )
    attempts, course = gather(running, f"{len(tasks) * trials} episodes", fault, progress)
    done = scored(machine_of(agent, unguarded), environment, attempts, scripted=chat is None)
    played = Counter(split for split, own in chosen.items() for task in own if task.id in done.figures["by_task"])
    if seen := played.total() - played["test"]:
        done.figures["notes"].append(f"training and search may have seen {seen} of these tasks")
    customer = plan.customer if isinstance(plan.customer, str) else "callable" if chat else "scripted"
    done.figures.update(course, splits=dict(played), trials=trials, customer=customer)
    return done


def _examples(agent: Agent, data: Path | None, progress: Progress) -> list[Example]:
    if data is None and TEST_ROWS in agent.manifest.get("files", ()):
        data = agent.folder / TEST_ROWS
    if data is not None:
        return admitted_examples(agent.machine, read_examples(data, agent.program, labelled=False), data, progress)
    own = None if agent.manifest else data_file(agent.program)
    examples = admitted_examples(agent.machine, read_examples(own, agent.program), own, progress) if own else []
    if test := split_for(agent.program, examples).test:
        return test
    cause = "its data was too small to set any aside" if data_file(agent.program) else "its spec names no data"
    other = ", or an environment with `--environment NAME`" * bool(dialogue_of(agent.machine))
    raise DataError(f"`{agent.name}` has no test examples: {cause}\n  help: name some with `--data FILE`{other}")


def gather(
    running: Iterator[tuple[int, Result]], whole: str, fault: Callable[[Result], str], progress: Progress
) -> tuple[list[Result], dict[str, Any]]:
    """The results in their order; how long they took; and why they are not all there, if they are not."""
    done: dict[int, Result] = {}
    started = reported = time.perf_counter()
    stopped, warned = "", False
    try:
        for position, result in running:
            done[position] = result
            if not warned and fault(result):
                warned = True
                progress(f"warning: {fault(result)}")
            if time.perf_counter() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.perf_counter()
                progress(f"{len(done)} of {whole}")
    except (BudgetSpent, KeyboardInterrupt) as stop:
        if not done:
            raise
        stopped = str(stop) if isinstance(stop, BudgetSpent) else INTERRUPTED
    return [done[position] for position in sorted(done)], {"stopped": stopped, "seconds": time.perf_counter() - started}
