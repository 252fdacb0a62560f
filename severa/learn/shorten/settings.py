"""The recipe whose method is `shorten`: GRPO's, with two stages before it and a penalty on length."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, model_validator

from severa.learn.policy.settings import require_step_size
from severa.learn.rl.settings import GrpoRecipe, TrainingStage
from severa.settings import SettingsModel, require


class _StageSettings(SettingsModel):
    """What the tables of the two stages before GRPO have in common."""

    steps: int
    tasks: int
    samples: int
    learning_rate: float

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_step_size(self.tasks * self.samples, "tasks", self.tasks)
        return self

    def as_stage(self, name: str) -> TrainingStage:
        return TrainingStage(name, self.steps, self.tasks, self.samples, self.learning_rate)


class SftSettings(_StageSettings):
    """The `[sft]` table: supervised tuning on correct samples whose reasoning has been pruned."""

    steps: int = Field(default=50, description="Steps of supervised tuning.")
    tasks: int = Field(default=16, gt=0, description="Tasks in each step.")
    samples: int = Field(default=1, ge=1, description="Rollouts of each task.")
    learning_rate: float = Field(default=1e-4, gt=0, description="For this stage.")
    traces: str = Field(default="", description="A file of traces to teach from, in place of the model's own runs.")


class DpoSettings(_StageSettings):
    """The `[dpo]` table: preferring a task's least redundant correct rollout to its most redundant."""

    steps: int = Field(default=25, description="Steps of DPO.")
    tasks: int = Field(default=8, gt=0, description="Tasks in each step.")
    samples: int = Field(default=4, ge=2, description="Rollouts of each task, from which one pair is taken.")
    learning_rate: float = Field(default=1e-5, gt=0, description="For this stage.")
    beta: float = Field(default=0.1, gt=0, description="DPO's beta: how closely the policy is held to the reference.")


class LengthSettings(SettingsModel):
    """The `[length]` table: the penalty on long correct rollouts in the GRPO stage."""

    weight: float = Field(default=0.1, description="The penalty's weight (the paper's lambda).")
    # The default is a whole number because checkpoints hold its `repr`.
    slack: float = Field(
        default=256, description="Tokens beyond the shortest correct run that cost nothing (the paper's Delta)."
    )
    slack_share: float = Field(
        default=0.1,
        description="The slack is at most this share of the shortest length, or short traces would never pay. "
        "0 is no limit.",
    )
    power: float = Field(default=1.0, ge=1, le=10, description="The penalty's exponent (the paper's gamma).")
    cap: float = Field(default=0.9, description="The largest share of its credit that a run can lose; below 1.")
    min_score: float = Field(
        default=1.0,
        gt=0,
        le=1,
        description="The credit that makes a run correct, in all three stages. Lower it for a numeric loss.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.cap < 1, "cap", "below 1, or a long right answer would be no better than a wrong one", self.cap)
        return self


class ReasoningPruneSettings(SettingsModel):
    """The `[prune]` table: how reasoning is pruned. The keys are the options of `severa prune traces`."""

    model: str = Field(default="", description="A MODEL that builds each trace's graph, in place of the text's cues.")
    descendants: int = Field(default=2, description="A review node with fewer descendants is cut. 0 is off.")
    depth: float = Field(default=0.9, description="A review node deeper than this share of the answer's depth is cut.")
    split: Literal["sentences", "triggers"] = Field(
        default="sentences", description="A step is a sentence, or runs from one trigger word to the next."
    )
    protect: bool = Field(default=True, description="Keep every ancestor of the answer.")


class ShortenRecipe(GrpoRecipe):
    """A recipe that teaches a model to reason in fewer tokens: SFT, then DPO, then GRPO with a length penalty."""

    sft: SftSettings = Field(default_factory=SftSettings)
    dpo: DpoSettings = Field(default_factory=DpoSettings)
    length: LengthSettings = Field(default_factory=LengthSettings)
    prune: ReasoningPruneSettings = Field(default_factory=ReasoningPruneSettings)

    @property
    def stages(self) -> list[TrainingStage]:
        """The stages in order. The last is GRPO."""
        warm_start, grpo = super().stages
        return [warm_start, self.sft.as_stage("sft"), self.dpo.as_stage("dpo"), grpo]
