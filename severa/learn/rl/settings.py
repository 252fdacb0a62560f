"""The recipe whose method is `grpo`, and the stages into which it divides a run's steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from severa.learn.method import Recipe
from severa.learn.policy.settings import MAX_ROLLOUTS_PER_STEP, LoraSettings, Precision, RolloutSettings
from severa.learn.rl.signals.collapse import CollapseSettings
from severa.learn.rl.signals.critiques import CritiqueSettings
from severa.learn.rl.signals.snr import FilterSettings
from severa.settings import SettingsModel, require


class RewardSettings(SettingsModel):
    """The `[reward]` table: what a sample earns, and how rewards become advantages."""

    conformance: float = Field(default=0.2, description="The reward for keeping the contract.")
    scale: Literal["group", "none"] = Field(
        default="group", description="Whether advantages are divided by the standard deviation of their group."
    )
    credit: Literal["scaled", "score"] = Field(
        default="scaled",
        description='`"score"` makes a run\'s score its credit, for a loss that is minus a reward from 0 to 1.',
    )


class UpdateSettings(SettingsModel):
    """The `[update]` table: the loss and the optimizer."""

    learning_rate: float = Field(default=1e-5, gt=0, description="Constant, for AdamW.")
    loss: Literal["dapo", "grpo", "dr_grpo"] = Field(
        default="dapo", description="Which of TRL's losses, as a mean over what the filter kept."
    )
    beta: float = Field(default=0.0, description="The weight of the KL term, against the base model.")
    max_grad_norm: float = Field(default=1.0, description="The gradient is clipped to this norm. 0 does not clip.")
    batch_tokens: int = Field(
        default=4_096, gt=0, description="Distinct tokens in one forward pass. It changes memory, not the gradient."
    )
    precision: Precision = Field(
        default="auto",
        description='Of the base model. `"auto"` is bf16 where the device has it natively. Adapters are always fp32.',
    )
    activation_checkpointing: bool = Field(default=False, description="Use less memory, and more time.")


class WarmStartSettings(SettingsModel):
    """The `[warm_start]` table: supervised steps before GRPO."""

    steps: int = Field(default=0, description="Supervised steps on accepted samples, before GRPO.")
    teacher: str = Field(
        default="",
        description="A MODEL whose accepted answers are taught, each as a first try. By default, the model itself.",
    )
    tasks: int = Field(
        default=16,
        gt=0,
        le=MAX_ROLLOUTS_PER_STEP,
        description="Tasks in each step. A teacher runs each once; the model, `rollouts.group_size` times.",
    )
    min_score: float = Field(
        default=1.0, ge=0, le=1, description="The credit that a run needs for its samples to be taught."
    )
    learning_rate: float = Field(default=1e-4, gt=0, description="For the warm start's steps.")
    expected: bool = Field(
        default=False,
        description="Teach each example's expected results, to a model that returns the agent's own. "
        "A `teacher` is then shown them, and writes only those that are empty text.",
    )


class CheckpointValidationSettings(SettingsModel):
    """The `[validation]` table: how checkpoints are compared."""

    every: int = Field(
        default=10, gt=0, description="Steps between validations. One also runs at the start, and as each stage ends."
    )
    size: int = Field(default=256, gt=0, description="The most validation items to run; the same for every seed.")
    test_size: int = Field(default=256, description="The most test items to run; the same for every seed.")


class OutputSettings(SettingsModel):
    """The `[output]` table: checkpoints and experiment trackers."""

    checkpoint_every: int = Field(default=5, gt=0, description="Steps between checkpoints.")
    trackers: tuple[str, ...] = Field(
        default=(), description='TRL\'s `report_to`, such as `["wandb"]` or `["tensorboard"]`. Install it yourself.'
    )


@dataclass(frozen=True)
class TrainingStage:
    """Consecutive steps that share an objective: a warm start, SFT, DPO or GRPO."""

    name: str
    steps: int
    tasks: int
    """How many tasks each step draws."""
    samples: int
    """How many rollouts each task gets."""
    learning_rate: float


class GrpoRecipe(Recipe):
    """A recipe that tunes LoRA adapters by GRPO, after an optional warm start."""

    model: str = Field(default="", description="`hf:NAME-OR-FOLDER`, for the model methods that are tuned.")
    steps: int = Field(
        default=100,
        description="GRPO steps, after any other stage. Training stops sooner when the rewards no longer vary.",
    )
    rollouts: RolloutSettings = Field(default_factory=RolloutSettings)
    reward: RewardSettings = Field(default_factory=RewardSettings)
    lora: LoraSettings = Field(default_factory=LoraSettings)
    update: UpdateSettings = Field(default_factory=UpdateSettings)
    warm_start: WarmStartSettings = Field(default_factory=WarmStartSettings)
    filter: FilterSettings = Field(default_factory=FilterSettings)
    critiques: CritiqueSettings = Field(default_factory=CritiqueSettings)
    collapse: CollapseSettings = Field(default_factory=CollapseSettings)
    validation: CheckpointValidationSettings = Field(default_factory=CheckpointValidationSettings)
    output: OutputSettings = Field(default_factory=OutputSettings)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(not self.model or self.model.startswith("hf:"), "model", "`hf:NAME-OR-FOLDER`", self.model)
        expected = "from 1 to 1,000,000 with those of the other stages"
        require(0 < self.total_steps <= 1_000_000, "steps", expected, self.steps)
        return self

    @property
    def stages(self) -> list[TrainingStage]:
        """The stages in order. The last is GRPO."""
        warm_start = self.warm_start
        group_size = self.rollouts.group_size
        return [
            TrainingStage("warm_start", warm_start.steps, warm_start.tasks, group_size, warm_start.learning_rate),
            TrainingStage("grpo", self.steps, self.rollouts.groups, group_size, self.update.learning_rate),
        ]

    @property
    def total_steps(self) -> int:
        """The steps of all stages."""
        return sum(stage.steps for stage in self.stages)

    def locate(self, step: int) -> tuple[TrainingStage, int]:
        """Find a step's stage, and its number within that stage. Both numbers count from 1."""
        for stage in self.stages[:-1]:
            if step <= stage.steps:
                return stage, step
            step -= stage.steps
        return self.stages[-1], step

    def tasks_before(self, step: int) -> int:
        """Count the tasks that the earlier steps drew."""
        current, number = self.locate(step)
        earlier = self.stages[: self.stages.index(current)]
        return sum(stage.steps * stage.tasks for stage in earlier) + (number - 1) * current.tasks
