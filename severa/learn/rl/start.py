"""Checks a GRPO job before anything heavy is loaded, and then runs it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from severa.agents.agent import Agent
from severa.errors import DataError, UsageError
from severa.learn.method import TrainingJob, TuningResult
from severa.learn.policy.sites import plan_sites
from severa.learn.policy.teaching import check_teachable
from severa.learn.prompts.settings import PromptRecipe
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.rl.work import Episodes, Examples, Work
from severa.models.cache import ReplyCache
from severa.models.local.chat import require_installed
from severa.models.registry import ModelOptions, open_chat, open_models
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split

if TYPE_CHECKING:
    from severa.learn.rl.course import Course


def tune_adapters(
    job: TrainingJob, recipe: GrpoRecipe, course: Callable[..., Course] | None = None, further_data: str = ""
) -> TuningResult:
    """A method that builds on GRPO gives its own `course`."""
    agent = job.agent
    plan, options = plan_sites(agent, recipe.lora), ModelOptions(job.seed, cache=ReplyCache())
    work = work_for(agent, recipe, job.material, options)
    if recipe.warm_start.expected:
        if work.conversational:
            raise UsageError("`warm_start.expected` needs examples, and tasks have no expected results")
        for model in agent.program.methods("model"):
            if model.name in plan.methods.values():
                check_teachable(agent.machine.method(), model)
    teacher = recipe.warm_start.teacher if recipe.warm_start.steps else ""
    teachers = dict.fromkeys(plan.methods.values(), teacher) if teacher else {}
    opened = open_models(agent.program, teachers, agent.folder, options)
    require_installed("training", "trl", "peft", "accelerate", "datasets")
    job.progress("loading the model")
    from severa.learn.rl.tuning import Tuning

    tuning = Tuning(agent, work, plan, recipe, opened, job.seed, course or Tuning.course, further_data)
    return tuning.run(job)


def work_for(
    agent: Agent, recipe: GrpoRecipe | PromptRecipe, material: Split | Environment, options: ModelOptions
) -> Work:
    if isinstance(material, Split):
        if not (material.train and material.validation):
            raise DataError("there are too few examples to train on some and to validate on others")
        return Examples(agent, material)
    agent.conversation()  # refuses an agent that holds none
    settings = recipe.rollouts
    customer = open_chat(settings.customer, agent.folder, options) if settings.customer else None
    work = Episodes(agent, material, settings.max_steps, settings.write_share, customer)
    for part in ("train", "validation"):
        if not work.parts[part]:
            raise UsageError(f"`{material.name}` has no tasks in its {part} split, and training needs some")
    if customer and not all(task.scenario for tasks in work.parts.values() for task in tasks):
        raise UsageError(f"`{material.name}` has tasks with no scenario to play\n  help: unset `rollouts.customer`")
    return work
