"""The record of one run of an agent, on an example or on a task of an environment."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from severa.runtime.public import to_json
from severa.runtime.trace import FAILED, NO_USAGE, GuardCall, Sample, Trace, Usage
from severa.tasks.environments.interface import Task
from severa.tasks.environments.play import Episode
from severa.tasks.examples import Example

EPISODE_FORMAT = 1


@dataclass(frozen=True)
class GuardStep:
    """A guard call, and what came of the agent's step that it was part of."""

    call: GuardCall
    critique: int = 0
    """The environment's opinion of the step: -1 for a mistake, +1 for progress."""
    made_no_progress: bool = False
    """Whether it got nothing done, in an episode that did no better at a needed write than doing nothing."""


class Rollout(ABC):
    """What happened in one run of an agent: an `ExampleRollout` or an `EpisodeRollout`.

    It says nothing of how good the run was, since a loss may depend on the whole batch. Ask its `Dataset` for that.
    """

    if TYPE_CHECKING:  # these are fields of one kind and properties of the other, which `abstractmethod` cannot say

        @property
        def seconds(self) -> float:
            """How long the run took."""

        @property
        def breaches(self) -> Sequence[str]:
            """The ids of the clauses that were broken."""

        @property
        def error(self) -> str:
            """The message of the error that ended the run, if one did."""

    @property
    @abstractmethod
    def item(self) -> Example | Task:
        """What the agent was run on."""

    @property
    @abstractmethod
    def traces(self) -> list[Trace]:
        """One trace for each time that the agent's method was called."""

    @property
    @abstractmethod
    def steps(self) -> list[GuardStep]:
        """The guard calls that training can learn from."""

    @property
    @abstractmethod
    def failed(self) -> bool:
        """Whether it ended in an error other than a breach of the contract, as when an extern raised."""

    @property
    def name(self) -> str:
        """What messages call it."""
        return item_name(self.item)

    @property
    def measures(self) -> Mapping[str, float]:
        """What an environment measured beside the score."""
        return {}

    @property
    def calls(self) -> list[GuardCall]:
        """Every guard call, in order."""
        return [call for trace in self.traces for call in trace.calls]

    @property
    def usage(self) -> Usage:
        """The tokens that its models used."""
        return sum((trace.usage for trace in self.traces), NO_USAGE)

    @property
    def may_differ_later(self) -> bool:
        """Whether it met an error, or a model that was out of reach, whose cause the user may yet mend."""
        return self.failed or any(got_no_reply(call.samples) for call in self.calls)


@dataclass(frozen=True)
class ExampleRollout(Rollout):
    """One call of an agent with the inputs of an example."""

    example: Example
    outputs: dict[str, Any] | None
    """The agent's results by name, or None if the run ended in an error."""
    trace: Trace
    seconds: float
    breaches: tuple[str, ...] = ()
    error: str = ""

    @property
    def item(self) -> Example:
        return self.example

    @property
    def traces(self) -> list[Trace]:
        return [self.trace]

    @property
    def steps(self) -> list[GuardStep]:
        return [GuardStep(call) for call in self.trace.calls]

    @property
    def failed(self) -> bool:
        return self.outputs is None and not self.breaches


@dataclass(frozen=True)
class EpisodeRollout(Rollout):
    """One episode of an agent on a task of an environment."""

    task: Task
    trial: int
    """Which of the task's episodes this is, from 0."""
    episode: Episode
    baseline: float
    """The task's score for an agent that says and does nothing."""

    @property
    def item(self) -> Task:
        return self.task

    @property
    def traces(self) -> list[Trace]:
        return self.episode.traces

    @property
    def seconds(self) -> float:
        return self.episode.seconds

    @property
    def breaches(self) -> list[str]:
        return self.episode.breaches

    @property
    def error(self) -> str:
        return str(self.episode.error or "")

    @property
    def failed(self) -> bool:
        return self.episode.ended == "error" and not self.breaches

    @property
    def measures(self) -> Mapping[str, float]:
        return self.episode.measures

    @property
    def id(self) -> str:
        """What traces and reports call it: the task's id and the trial, as in `refund-3/0`."""
        return f"{self.task.id}/{self.trial}"

    @property
    def in_vain(self) -> bool:
        """Whether the task needs a write, and the agent did no better than by doing nothing."""
        return self.task.needs_write and self.episode.score <= self.baseline

    @property
    def steps(self) -> list[GuardStep]:
        """Each guard call, with its step's critique. A last step that ended in an error has none, and is left out."""
        steps = []
        earlier_moves = set()
        for exchange in self.episode.turns:
            move, reply = exchange.turn.move, exchange.reply
            # Only a new tool call that succeeds, and does not end the episode, can have got something done.
            is_new_call = not isinstance(move, str) and move not in earlier_moves
            got_something_done = is_new_call and not (reply.error or reply.done)
            wasted = self.in_vain and not got_something_done
            for call in exchange.turn.trace.calls:
                steps.append(GuardStep(call, reply.critique, made_no_progress=wasted and not call.repaired))
            earlier_moves.add(move)
        return steps

    def to_json(self) -> dict[str, Any]:
        """A conversation that `severa replay` reads, with the samples behind each step."""
        episode = self.episode
        return {
            "format": EPISODE_FORMAT,
            "id": self.id,
            "task_id": self.task.id,
            "trial": self.trial,
            "needs_write": self.task.needs_write,
            "factors": dict(self.task.factors),
            "score": episode.score,
            "measures": dict(episode.measures),
            "ended": episode.ended,
            "error": self.error,
            "violated": self.breaches,
            "messages": episode.messages(),
            "steps": [[_without_history(call) for call in trace.calls] for trace in self.traces],
        }


def item_name(item: Example | Task) -> str:
    """What messages call an example or a task."""
    return f"line {item.line}" if isinstance(item, Example) else f"task {item.id}"


def move_position(turn: int) -> int:
    """The position of a turn's move in `Episode.messages()`: after the opening, moves and replies alternate.

    >>> [move_position(turn) for turn in range(3)]
    [1, 3, 5]
    """
    return 1 + 2 * turn


def is_reply(sample: Sample) -> bool:
    """Whether the model said anything. A failed sample with no text is of a model that could not be asked."""
    return bool(sample.text) or sample.clause != FAILED


def got_no_reply(samples: Sequence[Sample]) -> bool:
    """Whether a model was asked for these samples, and replied to none."""
    return bool(samples) and not any(is_reply(sample) for sample in samples)


def _without_history(call: GuardCall) -> dict[str, Any]:
    """A call as JSON, less its arguments. Each is given the whole conversation, which would make a log quadratic."""
    entry = {
        "site": call.site,
        "samples": [sample.to_json() for sample in call.samples],
        "fell_back": call.fell_back,
        "repaired": call.repaired,
        "output": to_json(call.output),
    }
    if call.confidence is not None or call.abstained:
        entry |= {"confidence": call.confidence, "abstained": call.abstained, "withheld": to_json(call.withheld)}
    return entry
