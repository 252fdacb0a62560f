"""What a domain implements so that agents can be scored and trained in it. docs/guide/evaluation.md has an example."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from severa.models.chat import Call

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class Task:
    """One problem that an environment sets, such as a customer who wants to cancel an order.

    Nothing of a task ever reaches the agent.
    """

    id: str
    scenario: str = ""
    """The brief for a model that plays the customer."""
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
    """What a world answers to a tool call."""

    text: str
    error: bool = False
    """Whether the call failed."""
    done: bool = False
    """Whether the episode ends here."""
    critique: int = 0
    """For training: -1 if the call was a mistake, +1 if it was progress."""


class Customer(Protocol):
    """The user's side of a conversation."""

    def reply(self, said: str) -> str | None:
        """Answer the agent's words, or return None to end the episode. It is first called with "", to open."""


class World(Protocol):
    """The state of one episode. It may also have `measures() -> dict[str, float]`, whose means are reported.

    With `state()`, any value that writes change and that `==` compares, more of its wrong writes can be found.
    """

    def call(self, call: Call) -> ToolReply:
        """Carry out a call. A bad one gets a reply with `error`, and raises nothing."""

    def customer(self) -> Customer:
        """Return the scripted customer, who speaks unless a model plays that part."""

    def score(self, said: Sequence[str]) -> float:
        """Score the episode from 0 to 1, given all that the agent said. Only 1 is a success."""


class Environment(Protocol):
    """A set of tasks, and the worlds in which they are played.

    It may also have `notes`, sentences that every report of its scores carries.
    With `replayable = True`, an episode's calls may be made again in fresh worlds, to find a wrong write.
    The table of its tasks' factors shows the measure that `headline` names, in a column for each level of `across`,
    and lists levels as `order` does.
    """

    @property
    def name(self) -> str:
        """The name by which reports call it."""

    def tasks(self, split: SplitName) -> Sequence[Task]:
        """Return the tasks of a split. No task may be in two splits."""

    def start(self, task: Task) -> World:
        """Return a fresh world for one episode of a task. Safe to call from many threads."""
