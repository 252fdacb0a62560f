"""One generation of a local model, as tokens: its prompt, its sampling parameters, and what it wrote.

This module imports nothing heavy, so that code which only handles the results needs no torch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

Tokens = Sequence[int]


@dataclass(frozen=True)
class SamplingParameters:
    """How the next token is drawn. A `top_k` of 0 leaves the distribution untruncated, which is what training needs."""

    temperature: float
    top_k: int = 0
    top_p: float = 1.0
    """Applies only together with `top_k`."""


@dataclass
class TokenSequence:
    """A prompt and its completion, as token ids. Decoding fills in `written`, `ended`, `error` and `entropy`."""

    prompt: list[int]
    limit: int
    """The most tokens that the model may write; 0 if the prompt leaves no room."""
    seed: int
    sampling: SamplingParameters
    grammar: str | None = None
    """The llguidance grammar that constrains the completion."""
    adapter: str | None = None
    """The name of the LoRA adapter that writes it."""
    written: list[int] = field(default_factory=list)
    """The completion."""
    ended: bool = False
    """Whether the completion ended by itself, and was not cut off at its `limit`."""
    error: str = ""
    """Why its grammar failed."""
    entropy: float = 0.0
    """The sum over its tokens, if they were drawn from the untruncated distribution."""
    opened: bool = False
    """Whether its prompt ends by opening a block of reasoning."""

    def with_sampling(self, sampling: SamplingParameters) -> TokenSequence:
        """A copy that is drawn, or scored, with other sampling parameters."""
        return replace(self, sampling=sampling)
