"""A Python callable, given directly or as `python:module:callable`, as a guard's model or as a chat."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from severa.errors import ModelError
from severa.lang import tree as t
from severa.models.chat import Chat, Completion, Prompt, estimate_usage
from severa.models.kinds import ModelKind, is_language_method
from severa.models.meter import MeteredChat, ModelOptions, metered
from severa.models.prompting.framing import Framing, advised_arguments, framing_of, with_framing, with_inherited_framing
from severa.models.prompting.language import PromptBuilder, reply_of
from severa.models.prompting.replies import split_reasoning, without_reasoning
from severa.models.prompting.turns import as_proposal, proposal_type
from severa.models.secrets import scrub, scrub_reply
from severa.models.wrapper import WrappedModel
from severa.runtime.imports import import_callable
from severa.runtime.model import Model, Reply, Request, describe_error

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

CALLERS_LOOP: ContextVar[AbstractEventLoop | None] = ContextVar("callers_loop", default=None)
"""The event loop that waits for this thread, during `Agent.arun` or a served request.

An `async` callable runs there, so that it can share clients and locks with its caller. This belongs to the thread and
not to a `Request`: a reflector, a router's own chats and an agent within a callable are all asked without that request.
"""


class PythonKind(ModelKind):
    """The kind `python:`."""

    placeholder = "module:callable"

    def open_model(self, name: str, method: t.Method, folder: Path, options: ModelOptions) -> Model:
        return wrap_user_model(CallableModel(_import(name, folder), method), method, options)

    def open_chat(self, name: str, folder: Path, options: ModelOptions, *, retried: bool) -> Chat:
        function = _import(name, folder)
        return MeteredChat(CallableChat(function), f"python:{name} {_source_fingerprint(function)}", options)


class CallableModel:
    """A function that gets the model method's arguments in order, and returns a value or its JSON form.

    A site's playbook is passed as `playbook` to a function that has such a parameter, and otherwise within a string.
    """

    def __init__(self, function: Callable[..., Any], method: t.Method) -> None:
        self.function = function
        self.deterministic = not is_language_method(method)
        names = [param.name for param in method.params]
        self.by_name = not _accepts(function, *names)
        """Whether the arguments must be passed as keywords."""
        self.takes_playbook = _has_parameter(function, "playbook") and _accepts(function, *names, playbook="")
        # Every call would fail, and the fallback would hide it.
        if self.by_name and not _accepts(function, **dict.fromkeys(names)):
            raise ModelError(f"the callable given for `{method.name}` must take the arguments ({', '.join(names)})")

    def sample(self, request: Request) -> object:
        answer = _awaited(self._call(request))
        if not self.deterministic:
            answer = _with_reasoning(answer, request)
        wanted = proposal_type(request)
        return as_proposal(answer, wanted) if wanted else answer

    def _call(self, request: Request) -> object:
        if self.takes_playbook:
            args = request.args
            extra = {"playbook": framing_of(request).advice}
        else:
            args = advised_arguments(request)
            extra = {}
        if not self.by_name:
            return self.function(*args, **extra)
        named = {param.name: arg for param, arg in zip(request.model.params, args, strict=True)}
        return self.function(**named, **extra)


class CallableChat:
    """A function that gets the whole conversation as one string, and returns the reply as one."""

    def __init__(self, function: Callable[[str], Any]) -> None:
        if not _accepts(function, ""):
            raise ModelError("a callable that stands for a chat model must take one argument, the prompt")
        self.function = function

    def complete(self, prompt: Prompt) -> Completion:
        if len(prompt.messages) == 1:
            text = prompt.messages[0].text
        else:
            text = "\n\n".join(f"[{message.role}]\n{message.text}" for message in prompt.messages)
        try:
            answer = _awaited(self.function(text))
        except ModelError:
            raise
        except (Exception, SystemExit) as error:
            return Completion(failure=f"the call raised {scrub(describe_error(error))}", transient=True)
        if not isinstance(answer, str):
            return Completion(failure=f"the call returned a {type(answer).__name__}, not a string", transient=True)
        return _completion(prompt, answer)


def wrap_user_model(model: Model, method: t.Method, options: ModelOptions) -> Model:
    """Wrap a model that is the user's own code: pass its framing on to any agent that it runs, and meter it.

    It is metered only if it stands in for a language model. A parameter or a network costs nothing.
    """
    model = WrappedModel(model, with_inherited_framing)
    return metered(model, options.meter) if is_language_method(method) else model


def read_reasoned(written: str, request: Request) -> Reply:
    """Read a text that may open with reasoning, as if a language model had written it in answer to the request."""
    # The prompt serves only to estimate the tokens, and the callable never saw a framed one.
    builder = PromptBuilder(with_framing(request, Framing()))
    prompt = builder.prompt(builder.turns, rejected=())
    return reply_of(_completion(prompt, written), builder.answer)


def _completion(prompt: Prompt, written: str) -> Completion:
    reasoning, text = split_reasoning(written)
    usage = estimate_usage(prompt, text, reasoning)
    return Completion(scrub_reply(text), usage, reasoning=scrub_reply(reasoning))


def _with_reasoning(answer: object, request: Request) -> object:
    """Read text that opens with reasoning as a language model's, and count the tokens of a `Reply` that has not."""
    if isinstance(answer, str) and without_reasoning(answer) != answer and request.program:
        return read_reasoned(answer, request)
    if type(answer) is Reply and answer.reasoning and not answer.usage.output_tokens:
        output_only = estimate_usage(Prompt(messages=()), answer.text, answer.reasoning)
        return replace(answer, usage=answer.usage + output_only)
    return answer


def _import(name: str, folder: Path) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    try:
        return import_callable(module, attribute, [folder, Path()])
    except ImportError as error:
        raise ModelError(f"the model `python:{name}` cannot be imported: {error}") from error


def _source_fingerprint(function: Callable[..., Any]) -> str:
    """The file that defines a callable and its contents, so that an edit is not answered from the cache."""
    file = getattr(inspect.getmodule(function), "__file__", None) or ""
    try:
        return f"{file} {hashlib.sha256(Path(file).read_bytes()).hexdigest()}"
    except OSError:
        return file


def _accepts(function: Callable[..., Any], /, *args: object, **kwargs: object) -> bool:
    """Whether the function's signature allows a call with these arguments. It is not called."""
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


def _awaited(answer: Any) -> object:
    """Wait for the result of an `async` callable. Any other answer is returned as it is."""
    if not inspect.iscoroutine(answer):
        return answer
    # These take long to import, and most runs never need them.
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if loop := CALLERS_LOOP.get():
        return asyncio.run_coroutine_threadsafe(answer, loop).result()
    with ThreadPoolExecutor(1) as thread:  # this thread may have a loop running, and so cannot start one
        return thread.submit(asyncio.run, answer).result()
