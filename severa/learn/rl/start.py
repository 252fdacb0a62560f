"""Checks a GRPO job before anything heavy is loaded, and then runs it."""

from __future__ import annotations

from severa.agents.agent import Agent
from severa.errors import DataError, UsageError
from severa.learn.prompts.settings import PromptRecipe
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.rl.work import Episodes, Examples, Work
from severa.models.meter import ModelOptions
from severa.models.registry import open_chat
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split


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
