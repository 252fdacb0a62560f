"""The training method `shorten`. It checks a job before anything heavy is loaded, and then runs it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from severa.learn.method import TrainingJob, TrainingMethod, TuningResult
from severa.learn.rl.method import prepare_grpo
from severa.learn.shorten.settings import ShortenRecipe
from severa.models.cache import ReplyCache
from severa.models.meter import ModelOptions
from severa.models.registry import open_chat

if TYPE_CHECKING:
    from severa.learn.policy.model import TrainablePolicy


class Shorten(TrainingMethod[ShortenRecipe]):
    """Tunes LoRA adapters so that the model reasons in fewer tokens."""

    name = "shorten"
    recipe_type = ShortenRecipe
    learns = "weights"
    sites_key = "lora.sites"

    def run(self, job: TrainingJob, recipe: ShortenRecipe) -> TuningResult:
        """Train the adapters through all three stages."""
        from severa.learn.prune_traces.model_builder import ModelGraphBuilder
        from severa.learn.shorten.traces import describe_traces, read_traced_examples

        traces = []
        if recipe.sft.traces and recipe.sft.steps:
            traces = read_traced_examples(Path(recipe.sft.traces), job.agent, job.material)
        builder = None
        if recipe.prune.model:
            options = ModelOptions(job.seed, cache=ReplyCache())
            builder = ModelGraphBuilder(open_chat(recipe.prune.model, job.agent.folder, options))
        setup = prepare_grpo(job, recipe)

        from severa.learn.rl.tuning import AdapterTuning
        from severa.learn.shorten.loop import ShorteningLoop

        def make_loop(policy: TrainablePolicy) -> ShorteningLoop:
            return ShorteningLoop(
                job.agent,
                setup.dataset,
                policy,
                recipe,
                setup.teachers,
                job.seed,
                traces=traces,
                builder=builder,
                workspace=job.workspace,
            )

        return AdapterTuning(job, recipe, setup.dataset, setup.plan, make_loop, describe_traces(traces)).run()

    def trace_files(self, recipe: ShortenRecipe) -> list[Path]:
        """The file that `sft.traces` names, if any."""
        return [Path(recipe.sft.traces)] if recipe.sft.traces else []
