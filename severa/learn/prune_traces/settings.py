"""How a trace is split and pruned."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from severa.learn.rl.signals.settings import check_types

Split = Literal["sentences", "triggers"]


@dataclass(frozen=True)
class PruneSettings:
    descendants: int = 2
    """The branch rule's k: a review node with fewer descendants is cut. 0 turns the rule off."""
    depth: float = 0.9
    """The depth rule's m: a review node that lies deeper than this share of the answer's depth is cut."""
    split: Split = "sentences"
    """A step is a sentence, or runs from one of the paper's trigger words to the next."""
    protect: bool = True
    """Keep every ancestor of the answer. The answer itself and the corrections found in the text stay in any case."""

    def __post_init__(self) -> None:
        check_types(self)


DEFAULTS = PruneSettings()
PAPER = PruneSettings(split="triggers", protect=False)
