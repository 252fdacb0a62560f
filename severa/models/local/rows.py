"""One reply of a local model, as tokens: what it is given, how it is drawn, and what it wrote."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Drawing:
    """How tokens are drawn. A `top_k` of 0 leaves the distribution uncut, which is what training needs."""

    temperature: float
    top_k: int = 0
    top_p: float = 1.0


@dataclass
class Row:
    prompt: list[int]
    limit: int
    """The most tokens that it may write; 0 if the prompt leaves no room."""
    seed: int
    drawing: Drawing
    grammar: str | None = None
    adapter: str | None = None
    written: list[int] = field(default_factory=list)
    ended: bool = False
    error: str = ""
    """Why its grammar failed."""
    entropy: float = 0.0
    """Summed over its tokens, if they were drawn uncut."""
    opened: bool = False
    """Whether its prompt ends by opening a block of reasoning."""
