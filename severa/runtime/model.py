"""The seam between a guard and whatever answers it: the `Model` protocol, its request and its reply.

Nothing behind this seam is trusted. A model may return anything, or raise, and the guard still keeps the contract.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from severa.errors import ModelError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.runtime.trace import IN_MEMORY, NO_USAGE, GuardCall, Route, Sample, Trace, Usage

_MAX_ERROR_CHARACTERS = 300


@dataclass(frozen=True)
class Request:
    """One call of a model method. A wrapper that has more to tell the model passes on a changed copy."""

    model: t.Method
    site: str
    """The call site, such as `Curve/Between#1`."""
    args: tuple[Any, ...]
    rejected: tuple[Sample, ...] = ()
    """This guard call's samples so far."""
    program: Program | None = None
    """Where the model's datatypes are declared."""
    repeat: int = 0
    """How many earlier guard calls in this run gave the model the same arguments. Each wants a sample of its own."""
    framing: object = None
    """What the agent's caller adds to the prompt. Guards never set or read it: see `models.prompting.framing`."""


@dataclass(frozen=True)
class Reply:
    """A model's answer to a request. A model that has nothing to report but the value may return that alone."""

    value: object = None
    text: str = ""
    """The answer as a language model wrote it."""
    usage: Usage = NO_USAGE
    failure: str = ""
    """Why there is no value."""
    final: bool = False
    """Whether asking again would only fail in the same way."""
    malformed: bool = False
    """Whether the failure is in what the model wrote, and not in the call."""
    later: tuple[object, ...] = ()
    """Further actions that were proposed with this one. A conversation offers them at its next steps."""
    queued: bool = False
    """Whether this is an earlier proposal offered again, for which the model was not asked."""
    reasoning: str = ""
    """What the model thought before it answered. It goes into the trace, and nowhere else."""
    route: Route | None = None
    """Where a router sent the request."""
    tokens: Any = field(default=None, repr=False, compare=False, metadata=IN_MEMORY)
    """What training needs of this reply, such as a `TokenSequence`. The guard copies it to the sample, unread."""


class Model(Protocol):
    """Whatever stands behind a `{:model}` method: a language model, a callable, a parameter or a network."""

    deterministic: bool
    """Whether it would give the same sample again, and so is asked only once."""

    def sample(self, request: Request) -> object:
        """Return a `Reply`, a value or its JSON form.

        A `ModelError` ends the run. Any other exception counts as a failed sample.
        """


Assessor = Callable[[GuardCall, Trace], float | None]
"""Estimates the chance that a call's `output` is right, or returns None for no opinion.

It can only choose between two proved paths: the answer, and abstaining.
"""


def ask(model: Model, request: Request) -> Reply:
    """Sample a model once. A bare value becomes a `Reply`, and so does any exception but a `ModelError`."""
    try:
        answer = model.sample(request)
    except ModelError:
        raise
    except (Exception, SystemExit) as error:
        return Reply(failure=f"the call raised {describe_error(error)}")
    # Not `isinstance`: a subclass, or a forged `__class__`, would run the model's code inside the guard.
    return answer if type(answer) is Reply else Reply(answer)


def describe_error(error: BaseException) -> str:
    """Describe an exception from foreign code in one short line, even if its `__str__` is broken."""
    try:
        text = str(error)[:_MAX_ERROR_CHARACTERS].encode(errors="replace").decode()
        text = " ".join(text.split())
    except Exception:
        text = ""
    name = type(error).__name__
    return f"{name}: {text}" if text else name
