"""The record of one run: every sample, rejection, fallback and tool call.

A `Trace` holds `GuardCall`s, and each of those holds its `Sample`s. The order of their fields is that of the keys in
`--json` output. `GuardCounts` is the one definition of the first-try and fallback rates.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import Field, dataclass, field, fields
from typing import Any

from severa.runtime.public import to_json

TRACE_FORMAT = 1

IN_MEMORY = {"in_memory": True}
"""The metadata of a dataclass field that is never written to JSON, a journal or a cache."""


def stored_fields(record: Any) -> list[Field[Any]]:
    """The fields of a dataclass, or of an instance of one, without those that are marked `IN_MEMORY`."""
    return [one for one in fields(record) if not one.metadata.get("in_memory")]


@dataclass(frozen=True)
class Usage:
    """The tokens that calls used, as the model's server counted them or, failing that, as estimated."""

    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    """The part of `output_tokens` that the model spent on reasoning before it answered."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


NO_USAGE = Usage()


@dataclass(frozen=True)
class Route:
    """Where a router sent a call."""

    to: str
    """A MODEL or a retriever."""
    why: str
    """The router's reason, in words."""
    seconds: float
    """How long the call took, including the router's own time."""


@dataclass(frozen=True)
class Sample:
    """One answer of a model, and what the guard made of it."""

    value: Any
    """What it returned (a tuple for several results), or None if the call failed or the reply did not decode."""
    accepted: bool
    clause: str = ""
    """The id of the clause that rejected it, or one of `FAILED` and `MALFORMED`."""
    reason: str = ""
    """Why it was rejected, in words for the model."""
    text: str = ""
    """The reply as a language model wrote it."""
    usage: Usage = NO_USAGE
    queued: bool = False
    """Whether the model proposed it at an earlier step of the conversation, and was not asked now."""
    reasoning: str = ""
    """What the model thought before it answered. No contract sees it."""
    route: Route | None = None
    tokens: Any = field(default=None, repr=False, compare=False, metadata=IN_MEMORY)
    """The `tokens` of the model's reply, for training."""

    def to_json(self) -> dict[str, Any]:
        return {
            "value": to_json(self.value),
            "accepted": self.accepted,
            "clause": self.clause,
            "reason": self.reason,
            "text": self.text,
            "usage": dict(vars(self.usage)),
            "queued": self.queued,
            "reasoning": self.reasoning,
            "route": dict(vars(self.route)) if self.route else None,
        }


# These stand in for a clause's id where a sample never reached the contract.
FAILED = "(failed call)"
MALFORMED = "(wrong type)"


@dataclass(frozen=True)
class Assessment:
    """How the confidence in a guard's answer was arrived at."""

    stated: float
    """What the model said of its answer, with `reflection` as its reason."""
    reflection: str
    recall: float
    """How often similar answers in the experience bank were right."""
    reflect: float | None
    """The reflector's estimate after it saw those records, if it gave one."""
    neighbours: int
    """How many records of the experience bank were recalled."""
    usage: Usage = NO_USAGE

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "usage": dict(vars(self.usage))}


@dataclass
class GuardCall:
    """One call of a guard: what its model was asked, each sample, and what it returned."""

    site: str
    guard: str
    model: str
    args: tuple[Any, ...] = ()
    """What the model was given."""
    samples: list[Sample] = field(default_factory=list)
    fell_back: bool = False
    repaired: bool = False
    """Whether it fell back because a sample broke a `{:repair}` clause."""
    output: Any = None
    """What the guard returned: the accepted sample, or the fallback's result."""
    confidence: float | None = None
    """The chance that its answer is right, if an experience bank was consulted."""
    assessment: Assessment | None = None
    abstained: bool = False
    """Whether it fell back on the default value, because its confidence was below its `{:abstain}`."""
    withheld: Any = None
    """What it would have returned if it had not abstained."""

    @property
    def tries(self) -> list[Sample]:
        """The samples for which the model was asked. Replaying a queued proposal is not asking."""
        return [sample for sample in self.samples if not sample.queued]

    @property
    def first_try(self) -> bool:
        """Whether the model was asked, and its first answer passed."""
        return any(sample.accepted for sample in self.tries[:1])

    @property
    def first_sample_passed(self) -> bool:
        """Whether the guard rejected nothing, be the first sample a try or a queued proposal."""
        return any(sample.accepted for sample in self.samples[:1])

    def to_json(self) -> dict[str, Any]:
        return {
            "site": self.site,
            "guard": self.guard,
            "model": self.model,
            "args": to_json(self.args),
            "samples": [sample.to_json() for sample in self.samples],
            "fell_back": self.fell_back,
            "repaired": self.repaired,
            "output": to_json(self.output),
            "confidence": self.confidence,
            "assessment": self.assessment.to_json() if self.assessment else None,
            "abstained": self.abstained,
            "withheld": to_json(self.withheld),
        }

    def remark(self) -> str:
        """Say why this call, which fell back, did so."""
        if not self.abstained:
            return f"{self.site} used its fallback: {self.samples[-1].reason}"
        known = "not known" if self.confidence is None else f"only {self.confidence:.3f}"
        return f"{self.site} abstained: its confidence is {known}"


@dataclass(frozen=True)
class GuardCounts:
    """What guards did over any number of runs. Traces, evaluation, search and training all report from this."""

    calls: int = 0
    asked: int = 0
    """Calls in which the model was asked. Replaying a queued proposal is not asking."""
    first_tries: int = 0
    """Calls in which the model's first answer passed."""
    fallbacks: int = 0
    """Calls that ran the fallback, be it after rejections, as a repair, or to abstain."""

    def __add__(self, other: GuardCounts) -> GuardCounts:
        return GuardCounts(
            calls=self.calls + other.calls,
            asked=self.asked + other.asked,
            first_tries=self.first_tries + other.first_tries,
            fallbacks=self.fallbacks + other.fallbacks,
        )

    @classmethod
    def of(cls, calls: Iterable[GuardCall]) -> GuardCounts:
        """Count over these calls, which may come from many runs."""
        every = list(calls)
        return cls(
            calls=len(every),
            asked=sum(1 for call in every if call.tries),
            first_tries=sum(call.first_try for call in every),
            fallbacks=sum(call.fell_back for call in every),
        )

    @property
    def first_try_rate(self) -> float:
        """Of the calls in which the model was asked, the share in which its first answer passed; 1 with none."""
        return self.first_tries / self.asked if self.asked else 1.0

    @property
    def fallback_rate(self) -> float:
        """Of all calls, the share that ran the fallback; 0 with none."""
        return self.fallbacks / self.calls if self.calls else 0.0


@dataclass(frozen=True)
class ToolCall:
    """One call of an extern method."""

    name: str
    args: tuple[Any, ...]
    output: Any


@dataclass
class Trace:
    """Everything that one run asked of its models and externs, in order."""

    calls: list[GuardCall] = field(default_factory=list)
    tools: list[ToolCall] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be checked, and whatever else a reader should know of this run."""

    def note(self, text: str) -> None:
        """Add a note, unless it is there already."""
        if text not in self.notes:
            self.notes.append(text)

    def remarks(self) -> list[str]:
        """The notes, and why each guard that fell back did so."""
        fallbacks = [call.remark() for call in self.calls if call.fell_back]
        return list(dict.fromkeys(fallbacks + self.notes))

    @property
    def abstained(self) -> bool:
        return any(call.abstained for call in self.calls)

    @property
    def confidence(self) -> float | None:
        """The lowest confidence of any guard call. None if no experience bank was consulted."""
        return min((call.confidence for call in self.calls if call.confidence is not None), default=None)

    @property
    def first_try_rate(self) -> float:
        return GuardCounts.of(self.calls).first_try_rate

    @property
    def fallback_rate(self) -> float:
        return GuardCounts.of(self.calls).fallback_rate

    @property
    def usage(self) -> Usage:
        """The tokens of all samples, and of estimating confidence."""
        sampling = [sample.usage for call in self.calls for sample in call.samples]
        assessing = [call.assessment.usage for call in self.calls if call.assessment]
        return sum(sampling + assessing, Usage())

    def to_json(self) -> dict[str, Any]:
        return {
            "format": TRACE_FORMAT,
            "calls": [call.to_json() for call in self.calls],
            "tools": [to_json(vars(tool)) for tool in self.tools],
            "notes": list(self.notes),
            "first_try_rate": self.first_try_rate,
            "fallback_rate": self.fallback_rate,
            "confidence": self.confidence,
            "abstained": self.abstained,
        }
