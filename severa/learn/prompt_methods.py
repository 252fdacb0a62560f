"""The training methods that learn prompts."""

from __future__ import annotations

from typing import Any

from severa.learn.method import TrainingJob, TrainingMethod, TuningResult
from severa.learn.prompts.settings import GepaRecipe, PlaybookRecipe
from severa.learn.prompts.start import learn_prompts


class PlaybookMethod(TrainingMethod[Any]):
    name = "playbook"
    recipe_type: Any = PlaybookRecipe
    learns = "prompts"
    sites_key = "sites"
    uses_ray = True

    def run(self, job: TrainingJob, recipe: Any) -> TuningResult:
        return learn_prompts(job, recipe)


class GepaMethod(PlaybookMethod):
    name = "gepa"
    recipe_type = GepaRecipe
