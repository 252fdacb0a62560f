"""The settings of a recipe whose method is `grpo`. docs/training.md explains each."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from severa.learn.rl.signals.collapse import CollapseSettings
from severa.learn.rl.signals.critiques import CritiqueSettings
from severa.learn.rl.signals.settings import require
from severa.learn.rl.signals.snr import FilterSettings

MOST_RUNS = 4_096


def above_zero(settings: object, *names: str) -> None:
    for name in names:
        require(getattr(settings, name) > 0, name, "above 0", getattr(settings, name))


@dataclass(frozen=True)
class Rollouts:
    groups: int = 8
    group_size: int = 8
    temperature: float = 1.0
    max_tokens: int = 256
    attempts: int = 2
    max_steps: int = 30
    write_share: float = 0.75
    customer: str = ""
    vllm: Literal["auto", "on", "off"] = "auto"
    vllm_memory: float = 0.4

    def __post_init__(self) -> None:
        above_zero(self, "groups", "temperature", "max_tokens", "attempts", "max_steps")
        require(self.group_size >= 2, "group_size", "2 or more", self.group_size)
        runs = self.groups * self.group_size
        require(runs <= MOST_RUNS, "groups", f"such that a step has at most {MOST_RUNS:,} runs", self.groups)
        require(0.5 <= self.write_share <= 1, "write_share", "from 0.5 to 1, or refusing would pay", self.write_share)
        require(0 < self.vllm_memory < 1, "vllm_memory", "between 0 and 1", self.vllm_memory)


@dataclass(frozen=True)
class Reward:
    conformance: float = 0.2
    scale: Literal["group", "none"] = "group"
    credit: Literal["scaled", "score"] = "scaled"


@dataclass(frozen=True)
class Lora:
    rank: int = 16
    alpha: int = 32
    modules: tuple[str, ...] = ()
    last_layers: int = 0
    shared: bool = False
    sites: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        above_zero(self, "rank", "alpha")
        require(self.rank <= 1_024, "rank", "at most 1,024", self.rank)


@dataclass(frozen=True)
class Update:
    learning_rate: float = 1e-5
    loss: Literal["dapo", "grpo", "dr_grpo"] = "dapo"
    beta: float = 0.0
    max_grad_norm: float = 1.0
    batch_tokens: int = 4_096
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    activation_checkpointing: bool = False

    def __post_init__(self) -> None:
        above_zero(self, "learning_rate", "batch_tokens")


@dataclass(frozen=True)
class WarmStart:
    steps: int = 0
    teacher: str = ""
    tasks: int = 16
    min_score: float = 1.0
    learning_rate: float = 1e-4
    expected: bool = False

    def __post_init__(self) -> None:
        above_zero(self, "tasks", "learning_rate")
        require(self.tasks <= MOST_RUNS, "tasks", f"at most {MOST_RUNS:,}", self.tasks)
        require(self.min_score <= 1, "min_score", "from 0 to 1", self.min_score)


@dataclass(frozen=True)
class Validation:
    every: int = 10
    size: int = 256
    test_size: int = 256

    def __post_init__(self) -> None:
        above_zero(self, "every", "size")


@dataclass(frozen=True)
class Output:
    checkpoint_every: int = 5
    trackers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        above_zero(self, "checkpoint_every")


@dataclass(frozen=True)
class Stage:
    """A stretch of steps that teach in one way."""

    name: str
    steps: int
    tasks: int
    samples: int
    learning_rate: float


@dataclass(frozen=True)
class GrpoRecipe:
    model: str = ""
    steps: int = 100
    rollouts: Rollouts = field(default_factory=Rollouts)
    reward: Reward = field(default_factory=Reward)
    lora: Lora = field(default_factory=Lora)
    update: Update = field(default_factory=Update)
    warm_start: WarmStart = field(default_factory=WarmStart)
    filter: FilterSettings = field(default_factory=FilterSettings)
    critiques: CritiqueSettings = field(default_factory=CritiqueSettings)
    collapse: CollapseSettings = field(default_factory=CollapseSettings)
    validation: Validation = field(default_factory=Validation)
    output: Output = field(default_factory=Output)

    def __post_init__(self) -> None:
        require(not self.model or self.model.startswith("hf:"), "model", "`hf:NAME-OR-FOLDER`", self.model)
        require(
            0 < self.all_steps <= 1_000_000, "steps", "from 1 to 1,000,000 with those of the other stages", self.steps
        )

    @property
    def stages(self) -> list[Stage]:
        """In order. The last is GRPO."""
        warm, size = self.warm_start, self.rollouts.group_size
        return [
            Stage("warm_start", warm.steps, warm.tasks, size, warm.learning_rate),
            Stage("grpo", self.steps, self.rollouts.groups, size, self.update.learning_rate),
        ]

    @property
    def all_steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    def place(self, step: int) -> tuple[Stage, int]:
        """A step's stage, and its number within that. Both numbers count from 1."""
        for stage in self.stages[:-1]:
            if step <= stage.steps:
                return stage, step
            step -= stage.steps
        return self.stages[-1], step

    def tasks_before(self, step: int) -> int:
        """How many tasks the earlier steps drew."""
        now, number = self.place(step)
        earlier = self.stages[: self.stages.index(now)]
        return sum(stage.steps * stage.tasks for stage in earlier) + (number - 1) * now.tasks
