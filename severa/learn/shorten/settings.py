"""The settings of a recipe whose method is `shorten`. docs/shortening.md explains each."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from severa.learn.rl.settings import MOST_RUNS, GrpoRecipe, Stage, above_zero
from severa.learn.rl.signals.settings import require


@dataclass(frozen=True)
class Sft:
    steps: int = 50
    tasks: int = 16
    samples: int = 1
    learning_rate: float = 1e-4
    traces: str = ""

    def __post_init__(self) -> None:
        _check_stage(self, fewest_samples=1)


@dataclass(frozen=True)
class Dpo:
    steps: int = 25
    tasks: int = 8
    samples: int = 4
    learning_rate: float = 1e-5
    beta: float = 0.1

    def __post_init__(self) -> None:
        _check_stage(self, fewest_samples=2)
        above_zero(self, "beta")


@dataclass(frozen=True)
class Length:
    weight: float = 0.1
    """The paper's lambda."""
    slack: float = 256
    """Its Delta, in tokens."""
    slack_share: float = 0.1
    """Delta is at most this share of the shortest length, or short traces would never pay. 0 is no limit."""
    power: float = 1.0
    """Its gamma."""
    cap: float = 0.9
    min_score: float = 1.0
    """The credit that makes a run correct, in all three stages."""

    def __post_init__(self) -> None:
        above_zero(self, "min_score")
        require(1 <= self.power <= 10, "power", "from 1 to 10", self.power)
        require(self.cap < 1, "cap", "below 1, or a long right answer would be no better than a wrong one", self.cap)
        require(self.min_score <= 1, "min_score", "at most 1", self.min_score)


@dataclass(frozen=True)
class Pruning:
    model: str = ""
    descendants: int = 2
    depth: float = 0.9
    split: Literal["sentences", "triggers"] = "sentences"
    protect: bool = True


@dataclass(frozen=True)
class ShortenRecipe(GrpoRecipe):
    sft: Sft = field(default_factory=Sft)
    dpo: Dpo = field(default_factory=Dpo)
    length: Length = field(default_factory=Length)
    prune: Pruning = field(default_factory=Pruning)

    @property
    def stages(self) -> list[Stage]:
        warm_start, grpo = super().stages
        tables: dict[str, Sft | Dpo] = {"sft": self.sft, "dpo": self.dpo}
        own = [Stage(name, one.steps, one.tasks, one.samples, one.learning_rate) for name, one in tables.items()]
        return [warm_start, *own, grpo]


def _check_stage(stage: Sft | Dpo, fewest_samples: int) -> None:
    above_zero(stage, "tasks", "learning_rate")
    require(stage.samples >= fewest_samples, "samples", f"{fewest_samples} or more", stage.samples)
    runs = stage.tasks * stage.samples
    require(runs <= MOST_RUNS, "tasks", f"such that a step has at most {MOST_RUNS:,} runs", stage.tasks)
