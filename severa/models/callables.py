"""A Python callable as a model."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from severa.errors import ModelError
from severa.lang import tree as t
from severa.runtime.guards import Request

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

CALLERS_LOOP: ContextVar[AbstractEventLoop | None] = ContextVar("callers_loop", default=None)
"""Where an `async` callable runs during `Agent.arun`, so that it can share clients and locks with its caller."""


class CallableModel:
    """Gets the model method's arguments in order, and returns a value or its JSON form."""

    def __init__(self, function: Callable[..., Any], method: t.Method) -> None:
        self.function = function
        self.deterministic = method.setting("model") != "llm"
        names = [param.name for param in method.params]
        self.by_name = not _accepts(function, *names)
        # Every call would fail, and the fallback would hide it.
        if self.by_name and not _accepts(function, **dict.fromkeys(names)):
            raise ModelError(f"the callable given for `{method.name}` must take the arguments ({', '.join(names)})")

    def sample(self, request: Request) -> object:
        named = {param.name: arg for param, arg in zip(request.model.params, request.args, strict=True)}
        answer = self.function(**named) if self.by_name else self.function(*request.args)
        return _wait_for(answer) if inspect.iscoroutine(answer) else answer


def _accepts(function: Callable[..., Any], /, *args: object, **kwargs: object) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:
        pass  # some built-in callables have no signature
    return True


def _wait_for(answer: Awaitable[object]) -> object:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def result() -> object:
        return await answer

    if loop := CALLERS_LOOP.get():
        return asyncio.run_coroutine_threadsafe(result(), loop).result()
    with ThreadPoolExecutor(1) as thread:  # this thread may have a loop running, and so cannot start one
        return thread.submit(asyncio.run, result()).result()
