"""Stands between severa and a user's environment, so that a fault in it is reported with its place."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

from severa.errors import ExternError, SeveraError
from severa.models.chat import Call
from severa.runtime.guards import describe_error
from severa.tasks.environments.interface import Customer, Environment, Split, Task, ToolReply, World


class ForeignEnvironment:
    def __init__(self, environment: Environment) -> None:
        self._inner, self.name, self.notes = environment, str(environment.name), getattr(environment, "notes", ())
        self.replayable = getattr(environment, "replayable", False) is True
        self.headline = str(getattr(environment, "headline", "score"))
        self.across = str(getattr(environment, "across", None) or "")
        with _blaming("order"):
            self.order = [*getattr(environment, "order", ())]

    def tasks(self, split: Split) -> Sequence[Task]:
        with _blaming("tasks"):
            tasks = list(self._inner.tasks(split))
        for task in tasks:
            _expect("tasks", task, lambda task: isinstance(task, Task) and isinstance(task.id, str), "`Task`s")
            _expect("tasks", (task.factors, task.family), _are_labels, "`factors` and a `family` of text")
        return tasks

    def start(self, task: Task) -> World:
        with _blaming("start"):
            world = self._inner.start(task)
            return _WorldWithState(world) if callable(getattr(world, "state", None)) else _World(world)


@dataclass
class _World:
    inner: World

    def call(self, call: Call) -> ToolReply:
        with _blaming("call"):
            reply = self.inner.call(call)
        _expect("call", reply, lambda r: isinstance(r, ToolReply) and isinstance(r.text, str), "a `ToolReply` of text")
        return reply

    def customer(self) -> Customer:
        with _blaming("customer"):
            return _Customer(self.inner.customer())

    def score(self, said: Sequence[str]) -> float:
        with _blaming("score"):
            score = self.inner.score(said)
        _expect("score", score, lambda s: isinstance(s, Real) and 0 <= float(s) <= 1, "a number from 0 to 1")
        return score

    def measures(self) -> dict[str, float]:
        with _blaming("measures"):
            return {str(name): float(value) for name, value in getattr(self.inner, "measures", dict)().items()}


class _WorldWithState(_World):
    def state(self) -> object:
        """A copy, since the world may go on to change what it returned."""
        inner: Any = self.inner
        with _blaming("state"):
            state = copy.deepcopy(inner.state())
            comparable = bool(state == inner.state())
        _expect("state", state, lambda _: comparable, "a value that equals its copy")
        return state


@dataclass
class _Customer:
    inner: Customer

    def reply(self, said: str) -> str | None:
        with _blaming("reply"):
            text = self.inner.reply(said)
        _expect("reply", text, lambda text: isinstance(text, str | None), "text or None")
        return text


@contextmanager
def _blaming(method: str) -> Iterator[None]:
    try:
        yield
    except SeveraError:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename == __file__ else f" at {frame.filename}:{frame.lineno}"
        raise ExternError(f"the environment's `{method}` raised {describe_error(error)}{place}") from error


def _are_labels(labels: tuple[object, object]) -> bool:
    factors, family = labels
    return type(factors) is dict and all(type(text) is str for text in [family, *factors, *factors.values()])


def _expect(method: str, value: object, fits: Callable[[Any], bool], wanted: str) -> None:
    if not fits(value):
        raise ExternError(f"the environment's `{method}` must return {wanted}, not {value!r:.80}")
