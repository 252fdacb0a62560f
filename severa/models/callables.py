"""A Python callable as a model, or as the planner's chat."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from severa.errors import ModelError
from severa.lang import tree as t
from severa.models.chat import Completion, Prompt, estimate_usage
from severa.models.prompting.framing import Framing, advised_arguments, framing_of
from severa.models.prompting.language import Question, reply_of
from severa.models.prompting.proposals import fitted, proposing
from severa.models.prompting.replies import split_reasoning
from severa.models.secrets import scrub, scrub_reply
from severa.runtime.model import Reply, Request, describe_error

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

CALLERS_LOOP: ContextVar[AbstractEventLoop | None] = ContextVar("callers_loop", default=None)
"""Where an `async` callable runs during `Agent.arun`, so that it can share clients and locks with its caller."""


class CallableModel:
    """Gets the model method's arguments in order, and returns a value or its JSON form.

    A site's playbook is passed as `playbook` to a function that has such a parameter, and otherwise within a string.
    """

    def __init__(self, function: Callable[..., Any], method: t.Method) -> None:
        self.function = function
        self.deterministic = method.setting("model") != "llm"
        names = [param.name for param in method.params]
        self.by_name = not _accepts(function, *names)
        self.takes_playbook = _has_parameter(function, "playbook") and _accepts(function, *names, playbook="")
        # Every call would fail, and the fallback would hide it.
        if self.by_name and not _accepts(function, **dict.fromkeys(names)):
            raise ModelError(f"the callable given for `{method.name}` must take the arguments ({', '.join(names)})")

    def sample(self, request: Request) -> object:
        extra = {"playbook": framing_of(request).advice} if self.takes_playbook else {}
        args = request.args if extra else advised_arguments(request)
        named = {param.name: arg for param, arg in zip(request.model.params, args, strict=True)}
        answer = self.function(**named, **extra) if self.by_name else self.function(*args, **extra)
        answer = _wait_for(answer) if inspect.iscoroutine(answer) else answer
        answer = answer if self.deterministic else _with_reasoning(answer, request)
        return fitted(answer, wanted) if (wanted := proposing(request)) else answer


class CallableChat:
    """Gets the whole conversation as one string, and returns the reply as one."""

    def __init__(self, function: Callable[[str], Any]) -> None:
        if not _accepts(function, ""):
            raise ModelError("a callable that stands for a chat model must take one argument, the prompt")
        self.function = function

    def complete(self, prompt: Prompt) -> Completion:
        messages = prompt.messages
        text = messages[0].text if len(messages) == 1 else "\n\n".join(f"[{m.role}]\n{m.text}" for m in messages)
        try:
            answer = self.function(text)
            answer = _wait_for(answer) if inspect.iscoroutine(answer) else answer
        except ModelError:
            raise
        except (Exception, SystemExit) as error:
            return Completion(failure=f"the call raised {scrub(describe_error(error))}", transient=True)
        if not isinstance(answer, str):
            return Completion(failure=f"the call returned a {type(answer).__name__}, not a string", transient=True)
        return _completion(prompt, answer)


def _completion(prompt: Prompt, written: str) -> Completion:
    reasoning, text = split_reasoning(written)
    return Completion(scrub_reply(text), estimate_usage(prompt, text, reasoning), reasoning=scrub_reply(reasoning))


def read_reasoned(written: str, request: Request) -> Reply:
    """As if a language model had written it."""
    question = Question(request, Framing())
    return reply_of(_completion(question.prompt(question.turns, ()), written), question.answer)


def _with_reasoning(answer: object, request: Request) -> object:
    """Text that opens with reasoning is read as a language model's. A `Reply` may leave its counting to us."""
    if isinstance(answer, str) and split_reasoning(answer)[1] != answer and request.program:
        return read_reasoned(answer, request)
    if type(answer) is Reply and answer.reasoning and not answer.usage.output_tokens:
        return replace(answer, usage=answer.usage + estimate_usage(Prompt(()), answer.text, answer.reasoning))
    return answer


def fingerprint(function: Callable[..., Any]) -> str:
    """The file that defines a callable and its contents, so that an edit is not answered from the cache."""
    file = getattr(inspect.getmodule(function), "__file__", None) or ""
    try:
        return f"{file} {hashlib.sha256(Path(file).read_bytes()).hexdigest()}"
    except OSError:
        return file


def _accepts(function: Callable[..., Any], /, *args: object, **kwargs: object) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:
        pass  # some built-in callables have no signature
    return True


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def _wait_for(answer: Awaitable[object]) -> object:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def result() -> object:
        return await answer

    if loop := CALLERS_LOOP.get():
        return asyncio.run_coroutine_threadsafe(result(), loop).result()
    with ThreadPoolExecutor(1) as thread:  # this thread may have a loop running, and so cannot start one
        return thread.submit(asyncio.run, result()).result()
