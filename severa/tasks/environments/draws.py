"""Makes the trials of one task independent. A model's seed and cache key otherwise follow from its prompt alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from severa.models.wrapper import wrap_models
from severa.runtime.model import Model, Request

# A request's `repeat` goes into its seed, so each trial has a range of repeats to itself.
_REPEATS_PER_TRIAL = 1_000


def redrawn(models: Mapping[str, Model], trial: int) -> dict[str, Model]:
    """Wrap the models so that they draw samples of their own in this trial."""

    def offset_repeat(model: Model, request: Request) -> object:
        return model.sample(replace(request, repeat=request.repeat + trial * _REPEATS_PER_TRIAL))

    return wrap_models(models, offset_repeat)
