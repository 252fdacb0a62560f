"""The training method `grpo`."""

from __future__ import annotations

from severa.learn.method import TrainingJob, TrainingMethod, TuningResult
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.rl.start import tune_adapters


class Grpo(TrainingMethod[GrpoRecipe]):
    """Tunes LoRA adapters by GRPO."""

    name = "grpo"
    recipe_type = GrpoRecipe
    learns = "weights"
    sites_key = "lora.sites"

    def run(self, job: TrainingJob, recipe: GrpoRecipe) -> TuningResult:
        return tune_adapters(job, recipe)
