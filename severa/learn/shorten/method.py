"""Checks a job of shortening before anything heavy is loaded, and then runs it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from severa.learn.method import TrainingJob, TrainingMethod, TuningResult
from severa.learn.rl.start import tune_adapters
from severa.learn.shorten.settings import ShortenRecipe
from severa.models.cache import ReplyCache
from severa.models.registry import ModelOptions, open_chat

if TYPE_CHECKING:
    from severa.learn.rl.course import Course


class Shorten(TrainingMethod[ShortenRecipe]):
    """Teaches a model to reason in fewer tokens."""

    name = "shorten"
    recipe_type = ShortenRecipe
    learns = "weights"
    sites_key = "lora.sites"

    def run(self, job: TrainingJob, recipe: ShortenRecipe) -> TuningResult:
        return shorten(job, recipe)

    def trace_files(self, recipe: ShortenRecipe) -> list[Path]:
        return [Path(recipe.sft.traces)] if recipe.sft.traces else []


def shorten(job: TrainingJob, recipe: ShortenRecipe) -> TuningResult:
    from severa.learn.prune_traces.annotator import Annotator
    from severa.learn.shorten.shown import read_shown

    shown = read_shown(Path(recipe.sft.traces), job) if recipe.sft.traces and recipe.sft.steps else []
    options, model = ModelOptions(job.seed, cache=ReplyCache()), recipe.prune.model
    builder = Annotator(open_chat(model, job.agent.folder, options)) if model else None

    def course(*arguments: Any) -> Course:
        from severa.learn.shorten.course import Shortening

        return Shortening(*arguments, shown=shown, builder=builder, folder=job.workspace)

    return tune_adapters(job, recipe, course, repr(shown) if shown else "")
