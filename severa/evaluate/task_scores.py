"""Evaluates an agent on the tasks of an environment: chooses the tasks, plays them and scores the episodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from severa.agents.agent import Agent
from severa.errors import UsageError
from severa.evaluate.factors import factor_metrics
from severa.evaluate.metrics import episode_metrics
from severa.evaluate.results import TaskScores
from severa.models.chat import Chat
from severa.rollouts.datasets import CustomerSource, TaskDataset
from severa.rollouts.executor import Executor, gather, run_on_threads
from severa.rollouts.records import EpisodeRollout
from severa.rollouts.unguarded import UnguardedMachine
from severa.runtime.machine import Machine
from severa.runtime.model import Model
from severa.tasks.environments.interface import SPLITS, Environment, SplitName, Task
from severa.tasks.environments.play import MAX_STEPS
from severa.tasks.tables import quote

_MOST_IDS_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    """The options of `severa eval` that only an environment takes. None is one that was not given."""

    customer: CustomerSource | None = None
    """The model that plays the customer. By default the scripted one speaks."""
    split: str | None = None
    """Names of splits, with commas between, or `all`. The default is `test` or, if `tasks` are named, `all`."""
    tasks: str | Sequence[str] | None = None
    """The ids of the tasks to play."""
    limit: int | None = None
    """The most tasks to play."""
    trials: int | None = None
    """How many episodes of each task to play."""
    max_steps: int | None = None

    def __post_init__(self) -> None:
        for name in ("limit", "trials", "max_steps"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int) and count >= 1):
                raise UsageError(f"`{name}` must be a whole number, 1 or more")

    def check_unused(self, agent: Agent) -> None:
        """Refuse any option that was given, for an agent that has no environment."""
        for name, value in vars(self).items():
            if value is not None:
                raise UsageError(
                    f"`--{name.replace('_', '-')}` is for an agent with an environment, and `{agent.name}` has none\n"
                    "  help: name one with `--environment NAME`"
                )


def evaluate_tasks(
    executor: Executor, agent: Agent, environment: Environment, settings: TaskSettings, *, unguarded: bool
) -> TaskScores:
    """Play the tasks that the settings choose, and score the episodes."""
    chosen = _select_tasks(environment, settings)
    tasks = [task for _, task in chosen]
    trials = settings.trials or 1
    dataset = TaskDataset(environment, customer_source=settings.customer, max_steps=settings.max_steps or MAX_STEPS)
    dataset = dataset.for_agent(agent)  # opens the customer's model, so that a wrong name is refused before any run
    blank = [task.id for task in tasks if not task.scenario]
    if dataset.customer and blank:
        raise UsageError(f"task {blank[0]} has no scenario for a model to play\n  help: leave out `--customer`")

    running = executor.run(agent, dataset, tasks, trials=trials, unguarded=unguarded)
    batch = gather(running, f"{len(tasks) * trials} episodes")

    figures = _task_metrics(agent.name, dataset, batch.rollouts, unguarded=unguarded)
    # An evaluation that was stopped has played only some of the chosen tasks.
    played = Counter(split for split, task in chosen if task.id in figures["by_task"])
    seen = played.total() - played["test"]
    if seen:
        figures["notes"].append(f"training and search may have seen {seen} of these tasks")
    figures |= {
        "stopped": batch.stopped,
        "seconds": batch.seconds,
        "splits": dict(played),
        "trials": trials,
        "customer": _customer_name(settings.customer),
    }
    return TaskScores(figures=figures, rollouts=batch.rollouts)


def score_tasks(
    machine: Machine,
    models: Mapping[str, Model],
    environment: Environment,
    tasks: Sequence[Task],
    *,
    trials: int = 1,
    customer: Chat | None = None,
    workers: int = 1,
    max_steps: int = MAX_STEPS,
) -> TaskScores:
    """Play any tasks of an environment on threads, and give the metrics that `severa eval` would.

    A `ModelError` stops it. Any other error in an episode ends only that, with a score of 0.

    Args:
        machine: An agent's `machine`.
        models: Its `models`.
        environment: Where the tasks are played.
        tasks: One or more tasks.
        trials: How many episodes of each task to play.
        customer: The model that plays the customer. By default the scripted one speaks.
        workers: How many episodes are under way at once.
        max_steps: The most steps that the agent may take in an episode.
    """
    if not tasks or trials < 1:
        raise UsageError("there must be at least one task and one trial")
    dataset = TaskDataset(environment, customer=customer, max_steps=max_steps)
    rollouts = run_on_threads(dataset, machine, models, tasks, workers, trials=trials)
    figures = _task_metrics(machine.method().name, dataset, rollouts, unguarded=isinstance(machine, UnguardedMachine))
    return TaskScores(figures=figures, rollouts=rollouts)


def _task_metrics(
    agent_name: str, dataset: TaskDataset, rollouts: Sequence[EpisodeRollout], *, unguarded: bool
) -> dict[str, Any]:
    """The metrics of some episodes, after what a reader must know of how they were played."""
    notes = [*dataset.notes]
    if dataset.customer is None:
        notes.append("the customer is scripted, so scores cannot be compared with those from a model or a person")
    return {
        "agent": agent_name,
        "environment": dataset.environment.name,
        "unguarded": unguarded,
        "notes": notes,
        **episode_metrics(rollouts),
        "factors": factor_metrics(dataset.environment, rollouts),
    }


def _customer_name(customer: CustomerSource | None) -> str:
    if isinstance(customer, str):
        return customer
    return "callable" if customer else "scripted"


def _select_tasks(environment: Environment, settings: TaskSettings) -> list[tuple[SplitName, Task]]:
    """The tasks to play, each with its split, in the environment's order."""
    wanted = _listed(settings.tasks or ())
    default_split = "all" if wanted else "test"
    splits = _select_splits(settings.split or default_split)
    available = [(split, task) for split in splits for task in environment.tasks(split)]
    ids = [task.id for _, task in available]

    place = f"its {' or '.join(splits)} split"
    if not available:
        raise UsageError(f"`{environment.name}` has no tasks in {place}\n  help: choose another with `--split`")
    if len(set(ids)) < len(ids):
        raise UsageError(f"`{environment.name}` has two tasks with the same id")
    missing = [task_id for task_id in wanted if task_id not in ids]
    if missing:
        some = ", ".join(ids[:_MOST_IDS_SHOWN])
        if len(ids) > _MOST_IDS_SHOWN:
            some += ", ..."
        raise UsageError(f"`{environment.name}` has no task {quote(missing[0])} in {place}\n  help: it has {some}")

    chosen = [(split, task) for split, task in available if not wanted or task.id in wanted]
    return chosen[: settings.limit]


def _select_splits(given: str) -> list[SplitName]:
    names = {name.lower() for name in _listed(given)}
    if not names or names - {*SPLITS, "all"}:
        raise UsageError(f"there is no split {quote(given)}\n  help: write {', '.join(SPLITS)} or all")
    return [split for split in SPLITS if split in names or "all" in names]


def _listed(given: str | Sequence[str]) -> list[str]:
    """The items of an option, which is a list or a text with commas."""
    parts = given.split(",") if isinstance(given, str) else map(str, given)
    return [part.strip() for part in parts if part.strip()]
