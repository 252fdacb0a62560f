"""One meter and one cache for the whole cluster: a run on a worker puts its questions to the driver's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from severa.models.cache import ReplyCache
from severa.models.chat import Completion, Prompt
from severa.models.meter import BudgetSpent, Meter
from severa.models.registry import ModelOptions
from severa.runtime.trace import Usage


class Question(NamedTuple):
    method: str
    """Of the meter or the cache."""
    args: tuple[Any, ...] = ()


ASK: ContextVar[Callable[[Question], Any]] = ContextVar("ask")
"""On a worker, the current run's line to the driver."""


class DriversMeter(Meter):
    def count_call(self) -> None:
        if refusal := ASK.get()(Question("count_call")):
            raise BudgetSpent(refusal)

    def count_usage(self, usage: Usage) -> None:
        ASK.get()(Question("count_usage", (usage,)))

    def count_cached(self) -> None:
        ASK.get()(Question("count_cached"))


class DriversCache(ReplyCache):
    def __init__(self) -> None:
        self.identities: Mapping[str, str] = {}
        """From this machine's name for a model to the driver's."""

    def key(self, identity: str, prompt: Prompt, seed: int) -> str:  # type: ignore[override]
        return ReplyCache.key(self.identities.get(identity, identity), prompt, seed)

    def get(self, key: str) -> Completion | None:
        found: Completion | None = ASK.get()(Question("get", (key,)))
        return found

    def put(self, key: str, completion: Completion) -> None:
        ASK.get()(Question("put", (key, completion)))


class Accounts:
    """On the driver. Equal prompts take turns across workers, as they do across threads."""

    def __init__(self, options: ModelOptions) -> None:
        self._meter, self._cache, self._lock = options.meter, options.cache, threading.Lock()
        self._turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()

    def answer(self, question: Question, held: ExitStack) -> object:
        """`held` has the run's turn from a miss until its reply is stored. The caller closes it when the run ends."""
        if question.method not in ("get", "put"):
            try:
                getattr(self._meter, question.method)(*question.args)
            except BudgetSpent as refusal:
                return str(refusal)
            return None
        assert self._cache is not None
        if question.method == "put":
            self._cache.put(*question.args)
            held.close()
            return None
        held.close()
        with self._lock:
            turn = self._turns.setdefault(question.args[0], threading.Semaphore())
        held.enter_context(turn)
        if completion := self._cache.get(*question.args):
            held.close()
        return completion
