"""The evaluation of an agent on the tasks of an environment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from severa.agents.agent import Agent
from severa.errors import UsageError
from severa.evaluate.pool import Pool
from severa.evaluate.selection import select_tasks
from severa.evaluate.task_scores import TaskScores, scored
from severa.models.registry import open_chat
from severa.rollouts.episodes import Attempt
from severa.rollouts.gathering import Progress, gather
from severa.rollouts.unguarded import UnguardedMachine
from severa.tasks.environments.interface import Environment
from severa.tasks.environments.play import MAX_STEPS


@dataclass(frozen=True)
class Plan:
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


def on_tasks(
    pool: Pool, agent: Agent, unguarded: bool, environment: Environment, plan: Plan, progress: Progress
) -> TaskScores:
    def fault(attempt: Attempt) -> str:
        return f"{attempt.name}: {attempt.error}" if attempt.failed else ""

    chosen = select_tasks(environment, plan.split, plan.tasks, plan.limit)
    tasks, trials = [task for own in chosen.values() for task in own], plan.trials or 1
    chat = open_chat(plan.customer, agent.folder, agent.options) if plan.customer else None
    if chat and (blank := [task.id for task in tasks if not task.scenario]):
        raise UsageError(f"task {blank[0]} has no scenario for a model to play\n  help: leave out `--customer`")
    model, steps = plan.customer, plan.max_steps or MAX_STEPS
    running = pool.episodes(
        agent, environment, tasks, trials=trials, customer=model, max_steps=steps, unguarded=unguarded
    )
    attempts, course = gather(running, f"{len(tasks) * trials} episodes", fault, progress)
    done = scored(
        UnguardedMachine(agent.program, agent.folder) if unguarded else agent.machine,
        environment,
        attempts,
        scripted=chat is None,
    )
    played = Counter(split for split, own in chosen.items() for task in own if task.id in done.figures["by_task"])
    if seen := played.total() - played["test"]:
        done.figures["notes"].append(f"training and search may have seen {seen} of these tasks")
    customer = plan.customer if isinstance(plan.customer, str) else "callable" if chat else "scripted"
    done.figures.update(course, splits=dict(played), trials=trials, customer=customer)
    return done
