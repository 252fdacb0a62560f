"""What a domain implements so that agents can be scored and trained in it. docs/environments.md has an example."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from severa.models.chat import Call

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class Task:
    """Nothing of a task ever reaches the agent."""

    id: str
    scenario: str = ""
    """For a model that plays the customer."""
    needs_write: bool = True
    """False if it is solved by changing nothing, as when the customer must be refused."""
    reference: tuple[Call, ...] = ()
    """Calls that solve it."""
    # Journals know a task by its `repr`, and these two have no say in an episode.
    factors: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Its level of each factor by which reports are broken down, such as `{"severity": "high"}`."""
    family: str = field(default="", repr=False)
    """Shared by the variants of one case, which the intervals of that breakdown then draw together."""


@dataclass(frozen=True)
class ToolReply:
    text: str
    error: bool = False
    done: bool = False
    """Whether the episode ends here."""
    critique: int = 0
    """For training: -1 if the call was a mistake, +1 if it was progress."""


class Customer(Protocol):
    def reply(self, said: str) -> str | None:
        """The answer to the agent's words, or None to end the episode. It is first called with "", to open."""


class World(Protocol):
    """The state of one episode. It may also have `measures() -> dict[str, float]`, whose means are reported.

    With `state()`, any value that writes change and that `==` compares, more of its wrong writes can be found.
    """

    def call(self, call: Call) -> ToolReply:
        """Carry out a call. A bad one gets a reply with `error`, and raises nothing."""

    def customer(self) -> Customer:
        """The scripted customer."""

    def score(self, said: Sequence[str]) -> float:
        """From 0 to 1, given all that the agent said. Only 1 is a success."""


class Environment(Protocol):
    """It may also have `notes`, sentences that every report of its scores carries.

    With `replayable = True`, an episode's calls may be made again in fresh worlds, to find a wrong write.
    The table of its tasks' factors shows the measure that `headline` names, in a column for each level of `across`,
    and lists levels as `order` does.
    """

    @property
    def name(self) -> str: ...

    def tasks(self, split: Split) -> Sequence[Task]:
        """No task may be in two splits."""

    def start(self, task: Task) -> World:
        """A fresh state. Safe to call from many threads."""
