"""The settings of a recipe whose method is `playbook` or `gepa`. docs/prompt-learning.md explains each."""

from __future__ import annotations

from dataclasses import dataclass, field

from severa.models.prompting.playbooks import MOST_CHARACTERS
from severa.toml_files import require

_MOST_RUNS = 4_096


def _between(settings: object, name: str, least: int, most: int) -> None:
    value = getattr(settings, name)
    require(least <= value <= most, name, f"from {least:,} to {most:,}", value)


@dataclass(frozen=True)
class Batch:
    size: int = 0
    """0 leaves it to the controller."""
    smallest: int = 4
    largest: int = 64
    copies: int = 2

    def __post_init__(self) -> None:
        _between(self, "size", 0, _MOST_RUNS)
        _between(self, "smallest", 1, _MOST_RUNS)
        _between(self, "largest", self.smallest, _MOST_RUNS)
        _between(self, "copies", 1, 16)


@dataclass(frozen=True)
class Reflection:
    model: str = ""
    judge: str = ""
    answers: bool = True
    successes: bool = True
    run_tokens: int = 1_500

    def __post_init__(self) -> None:
        _between(self, "run_tokens", 100, 1_000_000)


@dataclass(frozen=True)
class Budget:
    tokens: int = 2_000

    def __post_init__(self) -> None:
        _between(self, "tokens", 10, MOST_CHARACTERS // 4)


@dataclass(frozen=True)
class Rollouts:
    workers: int = 0
    max_steps: int = 30
    write_share: float = 0.75
    customer: str = ""

    def __post_init__(self) -> None:
        _between(self, "workers", 0, _MOST_RUNS)
        _between(self, "max_steps", 1, 1_000_000)
        require(0.5 <= self.write_share <= 1, "write_share", "from 0.5 to 1, or refusing would pay", self.write_share)


@dataclass(frozen=True)
class Validation:
    size: int = 256
    test_size: int = 256

    def __post_init__(self) -> None:
        require(self.size > 0, "size", "above 0", self.size)


@dataclass(frozen=True)
class PeriodicValidation(Validation):
    every: int = 1
    revert: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.every > 0, "every", "above 0", self.every)


@dataclass(frozen=True)
class PromptRecipe:
    model: str = ""
    steps: int = 10
    sites: tuple[str, ...] = ()
    batch: Batch = field(default_factory=Batch)
    reflection: Reflection = field(default_factory=Reflection)
    budget: Budget = field(default_factory=Budget)
    rollouts: Rollouts = field(default_factory=Rollouts)
    validation: Validation = field(default_factory=Validation)

    def __post_init__(self) -> None:
        _between(self, "steps", 1, 1_000_000)


@dataclass(frozen=True)
class PlaybookRecipe(PromptRecipe):
    validation: PeriodicValidation = field(default_factory=PeriodicValidation)


@dataclass(frozen=True)
class GepaRecipe(PromptRecipe):
    """GEPA validates every candidate that beats its parent on a batch."""
