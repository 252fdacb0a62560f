"""The recipes whose method is `playbook` or `gepa`. docs/reference/recipes.md is written from these settings."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from severa.learn.method import Recipe
from severa.models.prompting.playbooks import MOST_CHARACTERS
from severa.settings import SettingsModel, require

_MOST_RUNS = 4_096


class BatchSettings(SettingsModel):
    """The `[batch]` table: how many runs a step has."""

    size: int = Field(default=0, ge=0, le=_MOST_RUNS, description="Runs a step; 0 leaves it to the controller.")
    smallest: int = Field(default=4, ge=1, le=_MOST_RUNS, description="The least size that the controller tries.")
    largest: int = Field(default=64, description="The greatest size that the controller tries.")
    copies: int = Field(default=2, ge=1, le=16, description="Of each reflection, in Combee's augmented shuffle.")

    @model_validator(mode="after")
    def _check_largest(self) -> Self:
        expected = f"from {self.smallest:,} to {_MOST_RUNS:,}"
        require(self.smallest <= self.largest <= _MOST_RUNS, "largest", expected, self.largest)
        return self


class ReflectionSettings(SettingsModel):
    """The `[reflection]` table: the model that writes advice, and what it is shown."""

    model: str = Field(default="", description="A MODEL. By default, each site's own.")
    judge: str = Field(default="", description="A judge, for failures with no exact first error.")
    answers: bool = Field(default=True, description="Whether the reflector is shown the expected answers.")
    successes: bool = Field(default=True, description="Whether it also reads runs in which nothing went wrong.")
    run_tokens: int = Field(default=1_500, ge=100, le=1_000_000, description="A longer run is shortened to this.")


class AdviceBudgetSettings(SettingsModel):
    """The `[budget]` table: how long advice may grow."""

    tokens: int = Field(default=2_000, ge=10, le=MOST_CHARACTERS // 4, description="Of advice at one site.")


class PromptRolloutSettings(SettingsModel):
    """The `[rollouts]` table: how the agent is run."""

    workers: int = Field(
        default=0,
        ge=0,
        le=_MOST_RUNS,
        description="Runs, and calls of the reflector, at once. 0 chooses as `eval` does.",
    )
    max_steps: int = Field(default=30, ge=1, le=1_000_000, description="The most steps of the agent in an episode.")
    write_share: float = Field(
        default=0.75, description="The least share of the tasks drawn that need a write, from 0.5 to 1."
    )
    customer: str = Field(default="", description="A MODEL to play the customer, who is otherwise scripted.")

    @model_validator(mode="after")
    def _check_write_share(self) -> Self:
        require(0.5 <= self.write_share <= 1, "write_share", "from 0.5 to 1, or refusing would pay", self.write_share)
        return self


class PromptValidationSettings(SettingsModel):
    """The `[validation]` table: on how much of the held-out data advice is scored."""

    size: int = Field(default=256, gt=0, description="At most this many of the validation part.")
    test_size: int = Field(default=256, description="At most this many of the test part.")


class PlaybookValidationSettings(PromptValidationSettings):
    """The `[validation]` table of `playbook`, which validates periodically."""

    every: int = Field(default=1, gt=0, description="Steps between validations.")
    revert: bool = Field(default=False, description="Go back to the best playbook after a worse one.")


class PromptRecipe(Recipe):
    """The settings that both methods have."""

    model: str = Field(default="", description="A MODEL for the agent. By default, the bundle's.")
    steps: int = Field(default=10, ge=1, le=1_000_000, description="Batches.")
    sites: tuple[str, ...] = Field(
        default=(), description="The call sites or model methods that learn; by default all."
    )
    batch: BatchSettings = Field(default_factory=BatchSettings)
    reflection: ReflectionSettings = Field(default_factory=ReflectionSettings)
    budget: AdviceBudgetSettings = Field(default_factory=AdviceBudgetSettings)
    rollouts: PromptRolloutSettings = Field(default_factory=PromptRolloutSettings)
    validation: PromptValidationSettings = Field(default_factory=PromptValidationSettings)


class PlaybookRecipe(PromptRecipe):
    """A recipe whose method is `playbook`."""

    validation: PlaybookValidationSettings = Field(default_factory=PlaybookValidationSettings)


class GepaRecipe(PromptRecipe):
    """A recipe whose method is `gepa`, which validates every candidate that beats its parent on a batch."""
