"""What an experience bank remembers of one guard call, and how a call's values become that text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from severa.errors import UsageError
from severa.lang import tree as t
from severa.models.prompting.framing import SYSTEM_PARAMETERS
from severa.runtime.guards import encode_all
from severa.runtime.machine import Machine
from severa.runtime.public import dumps, to_json
from severa.store import digest

UNSTATED = 0.5
"""The stated confidence of an answer for which no model stated one."""
MAX_CHARACTERS = 4_000
"""The most that is kept of one argument, or of an answer. The middle of a longer text is left out."""


@dataclass(frozen=True)
class AnswerCase:
    """All that is known of an answer before it is graded."""

    site: str
    task: str
    """A line for each argument of the model."""
    answer: str = ""
    """Shown to the model that reflects on it, and never embedded or compared."""
    reflection: str = ""
    """The model's own sentence on what could be wrong with the answer."""
    stated: float = UNSTATED
    """The model's own confidence, before it has seen any experience."""
    reasoning: str = ""

    def __post_init__(self) -> None:
        for name in ("site", "task", "answer", "reflection", "reasoning"):
            _validate_text(self, name)
        if not (isinstance(self.stated, int | float) and 0 <= self.stated <= 1):
            raise UsageError(f"a stated confidence is a number from 0 to 1, not {self.stated!r}")


@dataclass(frozen=True)
class BankRecord:
    """A graded answer."""

    case: AnswerCase
    correct: bool
    lesson: str = ""
    """What the model made of the grade."""
    example: str = ""
    """Stands for the inputs of the run, so that an evaluation can leave out all that is known of them."""

    def __post_init__(self) -> None:
        if self.correct not in (True, False):
            raise UsageError(f"an outcome is true or false, not {self.correct!r}")
        for name in ("lesson", "example"):
            _validate_text(self, name)


def _validate_text(owner: object, name: str) -> None:
    """Check that a field is text, and replace any half of a surrogate pair in it, which SQLite cannot store."""
    text = getattr(owner, name)
    if not isinstance(text, str):
        raise UsageError(f"`{name}` must be text, not a {type(text).__name__}")
    if not text.isascii():
        object.__setattr__(owner, name, text.encode(errors="replace").decode())


def example_key(text: str) -> str:
    """Return the `example` of a record whose inputs are this text."""
    return digest(text)[:32]


def inputs_key(machine: Machine, inputs: Mapping[str, object]) -> str:
    """Return the `example` of a run's records. It is the same for the same inputs, in whatever form they were given."""
    params = machine.method().params
    boundary = machine.boundary
    values = [boundary.decode(inputs.get(param.name), param.type) for param in params]
    return example_key(dumps(to_json(encode_all(boundary, values, params))))


def task_text(model: t.Method, args: tuple[object, ...]) -> str:
    """Write out a model's arguments, without its standing instructions, which would make all tasks look alike."""
    named = [(param.name, arg) for param, arg in zip(model.params, args, strict=True)]
    own = [(name, arg) for name, arg in named if name not in SYSTEM_PARAMETERS] or named
    return "\n".join(f"{name}: {as_line(arg)}" for name, arg in own)


def as_line(value: object) -> str:
    """Write out an argument or an answer, as one line."""
    return clip_line(value if isinstance(value, str) else dumps(to_json(value)), MAX_CHARACTERS)


def clip_line(text: str, size: int) -> str:
    """Make one line of about `size` characters at most. Both ends stay, since a question or a last turn is at the end.

    >>> clip_line("one two\\nthree four five", 16)
    'one two ... ur five'
    """
    line = " ".join(text.split()).encode(errors="replace").decode()
    if len(line) <= size:
        return line
    # Banks store the result, so this is part of their format.
    start = line[: size // 2].rstrip()
    end = line[1 - size // 2 :].lstrip()
    return f"{start} ... {end}"
