"""Who gets the credit: from runs of a guarded program to an advantage for each sample that its model wrote."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["kept", "replaced", "broke"]
"""`replaced` is a sample that broke only a `{:repair}` clause, and that the fallback's answer took the place of."""

_SPREAD_FLOOR = 1e-4


@dataclass(frozen=True)
class Stakes:
    """Of an environment's task."""

    needs_write: bool
    baseline: float
    """The score of an agent that does nothing."""


@dataclass(frozen=True)
class Rollout:
    """What is kept of one run. It can cross between processes."""

    attempts: Sequence[object]
    score: float = 0.0
    credit: float = 0.0
    stakes: Stakes | None = None
    counts: Mapping[str, int] = field(default_factory=dict)
    """Of its guard `calls` (`asked`, `first_tries`, `conforming`, `fallbacks`), `violations` and `errors`."""
    measures: Mapping[str, float] = field(default_factory=dict)
    trouble: str = ""
    """Why it ended early, or why its model could not be asked."""
    penalty: float = 0.0
    """What its length takes off its return."""
