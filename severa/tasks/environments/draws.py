"""Makes the trials of one task independent. A model's seed and cache key otherwise follow from its prompt alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from severa.runtime.guards import Model, Request

_REPEATS_A_TRIAL = 1_000


def redrawn(models: Mapping[str, Model], trial: int) -> dict[str, Model]:
    """The same models, with samples of their own for this trial."""
    return {name: _Redrawn(model, trial) for name, model in models.items()}


class _Redrawn:
    def __init__(self, model: Model, trial: int) -> None:
        self.model, self.trial, self.deterministic = model, trial, model.deterministic

    def sample(self, request: Request) -> object:
        return self.model.sample(replace(request, repeat=request.repeat + self.trial * _REPEATS_A_TRIAL))
