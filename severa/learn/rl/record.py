"""All that a checkpoint must hold of a course, beside weights. It is plain JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Record:
    step: int = 0
    updates: int = 0
    violations: int = 0
    before: dict[str, dict[str, float]] = field(default_factory=dict)
    """By the part of the data."""
    best: dict[str, float] = field(default_factory=dict)
    best_step: int = 0
    stopped: str = ""
    notes: list[str] = field(default_factory=list)
    first_rewards: list[list[float]] = field(default_factory=list)
    metrics: list[dict[str, Any]] = field(default_factory=list)
    stages: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """As `before`, at the end of each stage, if the method reports that."""
