"""What `severa prune weights` can be asked for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from severa.errors import UsageError
from severa.lang.source import suggestion
from severa.learn.policy.settings import RolloutSettings
from severa.settings import SettingsModel, require

SolverName = Literal["wanda", "sparsegpt", "alps"]


@dataclass(frozen=True)
class Sparsity:
    """How many weights are zeroed: a share of them, or an N:M pattern."""

    share: float
    group: int = 0
    """M, for a pattern: the share is taken from each run of this many inputs."""

    @staticmethod
    def read(given: str | float) -> Sparsity:
        """Read a share, a percentage or a pattern.

        >>> Sparsity.read("40%"), Sparsity.read("2:4")
        (Sparsity(share=0.4, group=0), Sparsity(share=0.5, group=4))
        """
        text = str(given).replace(" ", "")
        sparsity = Sparsity(0)
        if pattern := re.fullmatch(r"(\d\d?):(2|4|8|16|32)", text):
            kept, group = int(pattern[1]), int(pattern[2])
            sparsity = Sparsity(1 - kept / group, group)
        elif number := re.fullmatch(r"(\d+\.?\d*|\.\d+)(%?)", text):
            sparsity = Sparsity(float(number[1]) / (100 if number[2] else 1))
        expected = "a share between 0 and 1, as in 0.5 or 50%, or a pattern, 2:4"
        require(0 < sparsity.share < 1, "sparsity", expected, given)
        return sparsity

    def __str__(self) -> str:
        if self.group:
            return f"{round(self.group * (1 - self.share))}:{self.group}"
        return f"{self.share * 100:.10g}%"


class WeightPruningSettings(SettingsModel):
    """The options of `severa prune weights` that say how the model is calibrated, pruned and evaluated."""

    solver: SolverName = Field(default="sparsegpt", description="What prunes each layer.")
    weighted: bool = Field(default=True, description="Weight the calibration tokens by outcome, or all alike.")
    pairs: int = Field(default=128, gt=0, description="Problems with mixed outcomes to calibrate on.")
    max_problems: int = Field(default=1_024, gt=0, description="Problems to try in finding them.")
    rollouts: int = Field(default=16, ge=2, le=1_024, description="Rollouts of each problem.")
    temperature: float = Field(default=0.8, gt=0, description="For the rollouts.")
    min_score: float = Field(default=1.0, gt=0, le=1, description="The credit that makes a rollout right.")
    reply_tokens: int = Field(default=1_024, gt=0, description="A reply is cut off here.")
    max_steps: int = Field(default=30, gt=0, description="The most steps that the agent takes in an episode.")
    softmax_temperature: float = Field(default=1.0, gt=0, description="Lower puts the weight on fewer sentences.")
    beta: float = Field(default=2.0, le=1_000, description="How far the sentences of right runs are weighted up.")
    gamma: float = Field(default=0.5, description="How far those of wrong runs are weighted down.")
    test_size: int = Field(default=256, gt=0, description="Held-out items to run before and after.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.temperature >= 0.01, "temperature", "0.01 or more, so that rollouts can differ", self.temperature)
        return self

    @classmethod
    def from_options(cls, options: Mapping[str, object]) -> Self:
        """Check a caller's keyword arguments."""
        known = list(cls.model_fields)
        for name in options:
            if name not in known:
                help = suggestion(name, known, f"the settings are {', '.join(f'`{other}`' for other in known)}")
                raise UsageError(f"there is no setting `{name}`\n  help: {help}")
        # The values stay as they were given, `2` and not `2.0`, since a bundle's history has a digest of their text.
        return cls.checked(**options).model_copy(update=options)

    @property
    def rollout_settings(self) -> RolloutSettings:
        """How the agent is run."""
        changes = {"temperature": self.temperature, "max_tokens": self.reply_tokens, "max_steps": self.max_steps}
        return RolloutSettings().model_copy(update=changes)
