"""What `severa prune weights` can be asked for. docs/pruning-weights.md explains each setting."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from severa.learn.rl.signals.settings import check_types, require

Solver = Literal["wanda", "sparsegpt", "alps"]


@dataclass(frozen=True)
class Sparsity:
    share: float
    group: int = 0
    """If not 0, the share is taken from each run of this many inputs."""

    @staticmethod
    def read(given: str | float) -> Sparsity:
        """
        >>> Sparsity.read("40%"), Sparsity.read("2:4")
        (Sparsity(share=0.4, group=0), Sparsity(share=0.5, group=4))
        """
        text, found = str(given).replace(" ", ""), Sparsity(0)
        if pattern := re.fullmatch(r"(\d\d?):(2|4|8|16|32)", text):
            found = Sparsity(1 - int(pattern[1]) / int(pattern[2]), int(pattern[2]))
        elif number := re.fullmatch(r"(\d+\.?\d*|\.\d+)(%?)", text):
            found = Sparsity(float(number[1]) / (100 if number[2] else 1))
        require(0 < found.share < 1, "sparsity", "a share between 0 and 1, as in 0.5 or 50%, or a pattern, 2:4", given)
        return found

    def __str__(self) -> str:
        return f"{round(self.group * (1 - self.share))}:{self.group}" if self.group else f"{self.share * 100:.10g}%"


@dataclass(frozen=True)
class Settings:
    solver: Solver = "sparsegpt"
    weighted: bool = True
    pairs: int = 128
    max_problems: int = 1_024
    rollouts: int = 16
    temperature: float = 0.8
    min_score: float = 1.0
    reply_tokens: int = 1_024
    max_steps: int = 30
    softmax_temperature: float = 1.0
    beta: float = 2.0
    gamma: float = 0.5
    test_size: int = 256

    def __post_init__(self) -> None:
        check_types(self)
        counts = ("pairs", "max_problems", "reply_tokens", "max_steps", "test_size")
        for name in (*counts, "temperature", "min_score", "softmax_temperature"):
            require(getattr(self, name) > 0, name, "above 0", getattr(self, name))
        require(2 <= self.rollouts <= 1_024, "rollouts", "from 2 to 1,024", self.rollouts)
        require(self.temperature >= 0.01, "temperature", "0.01 or more, so that rollouts can differ", self.temperature)
        require(self.min_score <= 1, "min_score", "at most 1", self.min_score)
        require(self.beta <= 1_000, "beta", "at most 1,000", self.beta)
