"""What is remembered of one guard call."""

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
MOST_CHARACTERS = 4_000
"""Of one argument, or of an answer. The middle of a longer text is left out."""


@dataclass(frozen=True)
class Case:
    """All that is known of an answer before it is graded."""

    site: str
    task: str
    """A line for each argument of the model."""
    answer: str = ""
    """Shown to the model that reflects on it, and never embedded or compared."""
    reflection: str = ""
    stated: float = UNSTATED
    reasoning: str = ""

    def __post_init__(self) -> None:
        for name in ("site", "task", "answer", "reflection", "reasoning"):
            _make_whole(self, name)
        if not (isinstance(self.stated, int | float) and 0 <= self.stated <= 1):
            raise UsageError(f"a stated confidence is a number from 0 to 1, not {self.stated!r}")


@dataclass(frozen=True)
class Record:
    case: Case
    correct: bool
    lesson: str = ""
    example: str = ""
    """Stands for the inputs of the run, so that an evaluation can leave out all that is known of them."""

    def __post_init__(self) -> None:
        if self.correct not in (True, False):
            raise UsageError(f"an outcome is true or false, not {self.correct!r}")
        for name in ("lesson", "example"):
            _make_whole(self, name)


def _make_whole(owner: object, name: str) -> None:
    """SQLite cannot store half of a surrogate pair."""
    if not isinstance(text := getattr(owner, name), str):
        raise UsageError(f"`{name}` must be text, not a {type(text).__name__}")
    if not text.isascii():
        object.__setattr__(owner, name, text.encode(errors="replace").decode())


def example_of(text: str) -> str:
    return digest(text)[:32]


def example_for(machine: Machine, inputs: Mapping[str, object]) -> str:
    """The same for the same inputs, in whatever form they were given."""
    params, boundary = machine.method().params, machine.boundary
    values = [boundary.decode(inputs.get(param.name), param.type) for param in params]
    return example_of(dumps(to_json(encode_all(boundary, values, params))))


def task_of(model: t.Method, args: tuple[object, ...]) -> str:
    """The model's arguments without its standing instructions, which would make all tasks look alike."""
    named = [(param.name, arg) for param, arg in zip(model.params, args, strict=True)]
    own = [(name, arg) for name, arg in named if name not in SYSTEM_PARAMETERS] or named
    return "\n".join(f"{name}: {as_line(arg)}" for name, arg in own)


def as_line(value: object) -> str:
    return clipped(value if isinstance(value, str) else dumps(to_json(value)), MOST_CHARACTERS)


def clipped(text: str, size: int) -> str:
    """One line of about `size` characters at most. Both ends stay, since a question or a last turn is at the end.

    >>> clipped("one two\\nthree four five", 16)
    'one two ... ur five'
    """
    line = " ".join(text.split()).encode(errors="replace").decode()
    return line if len(line) <= size else f"{line[: size // 2].rstrip()} ... {line[1 - size // 2 :].lstrip()}"
