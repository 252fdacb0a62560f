"""Wraps a user's environment, so that a bug in it is reported with its place, and not as a crash inside severa."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

from severa.errors import ExternError, SeveraError
from severa.models.chat import Call
from severa.runtime.model import describe_error
from severa.tasks.environments.interface import Customer, Environment, SplitName, Task, ToolReply, World


class CheckedEnvironment:
    """A user's `Environment`, whose exceptions and ill-typed results become `ExternError`s.

    It has all of the optional attributes, with their defaults.
    """

    def __init__(self, environment: Environment) -> None:
        self._inner = environment
        self.name = str(environment.name)
        self.notes = getattr(environment, "notes", ())
        self.replayable = getattr(environment, "replayable", False) is True
        self.headline = str(getattr(environment, "headline", "score"))
        self.across = str(getattr(environment, "across", None) or "")
        with _reporting_errors("order"):
            self.order = [*getattr(environment, "order", ())]

    def tasks(self, split: SplitName) -> Sequence[Task]:
        with _reporting_errors("tasks"):
            tasks = list(self._inner.tasks(split))
        for task in tasks:
            if not (isinstance(task, Task) and isinstance(task.id, str)):
                raise _bad_result("tasks", "`Task`s", task)
            if not _has_text_labels(task):
                raise _bad_result("tasks", "`factors` and a `family` of text", (task.factors, task.family))
        return tasks

    def start(self, task: Task) -> World:
        with _reporting_errors("start"):
            world = self._inner.start(task)
            has_state = callable(getattr(world, "state", None))
        return _CheckedWorldWithState(world) if has_state else _CheckedWorld(world)


@dataclass
class _CheckedWorld:
    inner: World

    def call(self, call: Call) -> ToolReply:
        with _reporting_errors("call"):
            reply = self.inner.call(call)
        if not (isinstance(reply, ToolReply) and isinstance(reply.text, str)):
            raise _bad_result("call", "a `ToolReply` of text", reply)
        return reply

    def customer(self) -> Customer:
        with _reporting_errors("customer"):
            return _CheckedCustomer(self.inner.customer())

    def score(self, said: Sequence[str]) -> float:
        with _reporting_errors("score"):
            score = self.inner.score(said)
        if not _is_score(score):
            raise _bad_result("score", "a number from 0 to 1", score)
        return score

    def measures(self) -> dict[str, float]:
        with _reporting_errors("measures"):
            measures: dict[object, Any] = getattr(self.inner, "measures", dict)()
            return {str(name): float(value) for name, value in measures.items()}


class _CheckedWorldWithState(_CheckedWorld):
    """The wrapper for a world that has `state()`. It is a class apart, because callers test for that method."""

    def state(self) -> object:
        """Return a copy of the state, since the world may go on to change what it returned."""
        inner: Any = self.inner
        with _reporting_errors("state"):
            state = copy.deepcopy(inner.state())
            comparable = bool(state == inner.state())
        if not comparable:
            raise _bad_result("state", "a value that equals its copy", state)
        return state


@dataclass
class _CheckedCustomer:
    inner: Customer

    def reply(self, said: str) -> str | None:
        with _reporting_errors("reply"):
            text = self.inner.reply(said)
        if not isinstance(text, str | None):
            raise _bad_result("reply", "text or None", text)
        return text


@contextmanager
def _reporting_errors(method: str) -> Iterator[None]:
    """Turn an exception from the user's `method` into an `ExternError` that gives its file and line."""
    try:
        yield
    except SeveraError:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename == __file__ else f" at {frame.filename}:{frame.lineno}"
        raise ExternError(f"the environment's `{method}` raised {describe_error(error)}{place}") from error


def _has_text_labels(task: Task) -> bool:
    """Whether a task's factors and family are of plain types, which a journal and a report can hold."""
    if type(task.factors) is not dict:
        return False
    labels = [task.family, *task.factors.keys(), *task.factors.values()]
    return all(type(label) is str for label in labels)


def _is_score(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1


def _bad_result(method: str, wanted: str, value: object) -> ExternError:
    return ExternError(f"the environment's `{method}` must return {wanted}, not {value!r:.80}")
