"""Usage tracking: one meter and one reply cache for the whole cluster, which are the driver's.

Models on a worker are given a `RemoteMeter` and a `RemoteCache`, which turn each call into a `UsageQuery` and wait for
its answer. A worker cannot call the driver, so the driver polls each worker, and a `UsageServer` answers.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, assert_never

from severa.models.cache import ReplyCache
from severa.models.chat import Completion, Prompt
from severa.models.meter import Meter, ModelOptions
from severa.runtime.trace import Usage

UsageOperation = Literal["count_call", "count_usage", "count_cached", "get", "put", "begin_turn", "end_turn"]
AskDriver = Callable[[UsageOperation, tuple[Any, ...]], Any]
"""On a worker: has the driver carry out an operation, and returns its result or raises its error."""


class UsageQuery(NamedTuple):
    """A call of the driver's meter or cache."""

    number: int
    """Unique on its worker."""
    account: int
    """Whose meter and cache: a position in the driver's list of its jobs' `ModelOptions`."""
    operation: UsageOperation
    args: tuple[Any, ...]


class UsageAnswer(NamedTuple):
    """What the query of that number returned, or the error that it raised."""

    number: int
    value: object = None
    error: Exception | None = None


class RemoteMeter(Meter):
    """On a worker, the driver's meter."""

    def __init__(self, ask: AskDriver) -> None:
        super().__init__()
        self._ask = ask

    def count_call(self) -> None:
        self._ask("count_call", ())

    def count_usage(self, usage: Usage) -> None:
        self._ask("count_usage", (usage,))

    def count_cached(self) -> None:
        self._ask("count_cached", ())


class RemoteCache(ReplyCache):
    """On a worker, the driver's reply cache."""

    def __init__(self, ask: AskDriver) -> None:
        self._ask = ask
        self.identities: Mapping[str, str] = {}
        """The driver's name for each model, by this machine's. They differ where a name holds a path."""

    def key(self, identity: str, prompt: Prompt, seed: int) -> str:  # type: ignore[override]
        return ReplyCache.key(self.identities.get(identity, identity), prompt, seed)

    @contextmanager
    def turn(self, key: str) -> Iterator[None]:
        ticket = self._ask("begin_turn", (key,))
        try:
            yield
        finally:
            self._ask("end_turn", (ticket,))

    def get(self, key: str) -> Completion | None:
        completion: Completion | None = self._ask("get", (key,))
        return completion

    def put(self, key: str, completion: Completion) -> None:
        self._ask("put", (key, completion))


class UsageServer:
    """On the driver, answers the queries of one worker. Equal prompts take turns across workers, as across threads.

    Args:
        accounts: The `ModelOptions` of each account.
        send_later: Sends the worker an answer that was not ready at once. It is called from other threads.
    """

    def __init__(self, accounts: Sequence[ModelOptions], send_later: Callable[[UsageAnswer], None]) -> None:
        self._accounts = accounts
        self._send_later = send_later
        self._turn_ends: dict[int, threading.Event] = {}

    def answer(self, queries: Sequence[UsageQuery]) -> list[UsageAnswer]:
        """The answers that are ready at once, which are all but those to queries that wait for a turn."""
        answers = []
        for query in queries:
            try:
                value = self._carry_out(query)
            except Exception as error:  # such as `BudgetSpent`, which belongs to the run that asked
                answers.append(UsageAnswer(query.number, error=error))
            else:
                if query.operation != "begin_turn":
                    answers.append(UsageAnswer(query.number, value))
        return answers

    def close(self) -> None:
        """End the worker's turns, once it is gone. Runs on other workers may be waiting for them."""
        for end in self._turn_ends.values():
            end.set()

    def _carry_out(self, query: UsageQuery) -> object:
        options = self._accounts[query.account]
        match query.operation:
            case "count_call":
                options.meter.count_call()
            case "count_usage":
                options.meter.count_usage(*query.args)
            case "count_cached":
                options.meter.count_cached()
            case "get":
                return _cache_of(options).get(*query.args)
            case "put":
                _cache_of(options).put(*query.args)
            case "begin_turn":
                self._begin_turn(_cache_of(options), query.number, *query.args)
            case "end_turn":
                self._turn_ends.pop(*query.args).set()
            case _:
                assert_never(query.operation)
        return None

    def _begin_turn(self, cache: ReplyCache, ticket: int, key: str) -> None:
        """Wait for the turn and hold it on a thread of its own, since this worker's other queries must go on."""
        end = self._turn_ends[ticket] = threading.Event()

        def hold() -> None:
            with cache.turn(key):
                self._send_later(UsageAnswer(ticket, ticket))
                end.wait()

        threading.Thread(target=hold, daemon=True).start()


def _cache_of(options: ModelOptions) -> ReplyCache:
    assert options.cache is not None, "a worker has a cache only if its job has"
    return options.cache
