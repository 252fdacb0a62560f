"""The training method `grpo`. It checks a job before anything heavy is loaded, and then runs it."""

from __future__ import annotations

from dataclasses import dataclass

from severa.agents.agent import Agent
from severa.errors import UsageError
from severa.learn.data import training_dataset
from severa.learn.method import TrainingJob, TrainingMethod, TuningResult
from severa.learn.policy.sites import AdapterPlan, plan_adapters
from severa.learn.policy.teaching import check_teachable
from severa.learn.rl.settings import GrpoRecipe
from severa.models.cache import ReplyCache
from severa.models.local.chat import require_installed
from severa.models.meter import ModelOptions
from severa.models.registry import open_models
from severa.progress import log
from severa.rollouts.datasets import AnyDataset
from severa.runtime.model import Model


class Grpo(TrainingMethod[GrpoRecipe]):
    """Tunes LoRA adapters by GRPO, after an optional warm start."""

    name = "grpo"
    recipe_type = GrpoRecipe
    learns = "weights"
    sites_key = "lora.sites"

    def run(self, job: TrainingJob, recipe: GrpoRecipe) -> TuningResult:
        """Train the adapters."""
        setup = prepare_grpo(job, recipe)
        from severa.learn.rl.loop import GrpoLoop
        from severa.learn.rl.tuning import AdapterTuning

        return AdapterTuning(
            job,
            recipe,
            setup.dataset,
            setup.plan,
            make_loop=lambda policy: GrpoLoop(job.agent, setup.dataset, policy, recipe, setup.teachers, job.seed),
        ).run()


@dataclass(frozen=True)
class GrpoSetup:
    """What a run needs that can be made, and refused, without loading torch."""

    plan: AdapterPlan
    dataset: AnyDataset
    teachers: dict[str, Model]
    """The warm start's teacher, for each model method that is tuned."""


def prepare_grpo(job: TrainingJob, recipe: GrpoRecipe) -> GrpoSetup:
    """Check that the job can be done as the recipe says, and that the libraries are installed."""
    agent = job.agent
    plan = plan_adapters(agent, recipe.lora)
    options = ModelOptions(job.seed, cache=ReplyCache())
    dataset = training_dataset(
        agent,
        job.material,
        options,
        max_steps=recipe.rollouts.max_steps,
        write_share=recipe.rollouts.write_share,
        customer=recipe.rollouts.customer,
    )
    warm_start = recipe.warm_start
    if warm_start.expected:
        _check_expected_results(agent, plan, dataset)
    has_teacher = warm_start.steps and warm_start.teacher
    sources = dict.fromkeys(plan.methods.values(), warm_start.teacher) if has_teacher else {}
    teachers = open_models(agent.program, sources, agent.folder, options)
    require_installed("training", "trl", "peft", "accelerate", "datasets")
    log.info("loading the model")
    return GrpoSetup(plan, dataset, teachers)


def _check_expected_results(agent: Agent, plan: AdapterPlan, dataset: AnyDataset) -> None:
    if dataset.conversational:
        raise UsageError("`warm_start.expected` needs examples, and tasks have no expected results")
    for model in agent.program.methods("model"):
        if model.name in plan.methods.values():
            check_teachable(agent.machine.method(), model)
