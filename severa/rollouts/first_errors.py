"""The first error of a rollout, and the interface of what finds it.

The package `first_error` finds them. The search and prompt learning, which quote first errors in their prompts, are
handed a `FirstErrorFinder`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from severa.models.meter import ModelOptions
from severa.rollouts.records import Rollout
from severa.tasks.environments.interface import Environment
from severa.text import one_line

FirstErrorKind = Literal[
    "breach", "wrong write", "fallback", "error", "missing write", "wrong answer", "unfinished", "judged", "unreadable"
]

_MAX_PART_CHARS = 600


@dataclass(frozen=True)
class FirstError:
    """The earliest step at which a run went wrong, and why. docs/methods/first-error.md defines the kinds."""

    step: int | None
    """From 0: a message's position in a conversation, or else a guard call's in the trace. The result comes last.

    None if the only finding is that a judge's verdict could not be read.
    """
    kind: FirstErrorKind
    reason: str
    """Why the step is wrong. Neither this nor `str()` holds the expected answer, so both may go into a prompt."""
    expected: str = ""
    """What should have been done. This gives the answer away."""
    site: str = ""
    """The call site that made the step, where that is known."""
    later: tuple[int, ...] = ()
    """The other steps that were found wrong."""
    recovered: bool = False
    """Whether a later step undid it."""
    note: str = ""

    @property
    def evidence(self) -> Literal["exact", "judged"]:
        """Whether it rests on the contract and the environment's state, or on a judge's opinion."""
        return "judged" if self.kind in ("judged", "unreadable") else "exact"

    @property
    def seen_at_end(self) -> bool:
        """Whether it showed only when the run ended, so that its cause lies at some earlier step."""
        return self.kind in ("missing write", "wrong answer", "unfinished")

    @property
    def settled(self) -> bool:
        """Whether it leaves a judge nothing to find."""
        return not (self.recovered or self.seen_at_end)

    @property
    def flagged(self) -> tuple[int, ...]:
        """All the steps that were found wrong."""
        return () if self.step is None else (self.step, *self.later)

    def with_note(self, text: str) -> FirstError:
        """Return a copy with `text` added to its note."""
        return replace(self, note="; ".join(part for part in (self.note, text) if part))

    def to_json(self) -> dict[str, Any]:
        """Return it as `--json` and traces give it."""
        return {"step": self.step, "evidence": self.evidence, **vars(self), "later": list(self.later)}

    def text(self, *, expected: bool = False) -> str:
        """Describe it in one line. With `expected`, the line gives the answer away."""
        if self.step is None:
            place = "no step named"
        elif self.site:
            place = f"step {self.step} at {self.site} ({self.evidence})"
        else:
            place = f"step {self.step} ({self.evidence})"
        parts = [self.reason]
        if expected and self.expected:
            parts.append(f"expected {self.expected}")
        parts.append(self.note)
        return f"{place}: " + "; ".join(one_line(part, _MAX_PART_CHARS) for part in parts if part)

    def __str__(self) -> str:
        return self.text()


class FirstErrorFinder(Protocol):
    """Finds the first error of a finished rollout, from its record alone."""

    def __call__(
        self,
        run: Rollout,
        *,
        failed: bool | None = None,
        environment: Environment | None = None,
    ) -> FirstError | None:
        """Return the first error, or None if nothing wrong was found.

        `failed` says whether the answer to an example is wrong; by default, whether it differs from the example's. An
        episode's wrong write is found only with its `environment`.
        """


FinderOpener = Callable[[str | None, Path, ModelOptions], FirstErrorFinder]
"""Makes a finder from a judge's MODEL or path (None for exact evidence alone), the agent's folder and its options."""
