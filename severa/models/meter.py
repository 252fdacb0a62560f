"""Usage tracking: counts what language models are asked, stops at a limit, and answers from the cache if it can."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from severa.errors import ModelError, UsageError
from severa.models.cache import ReplyCache
from severa.models.chat import Chat, Completion, Prompt
from severa.models.secrets import scrub
from severa.models.wrapper import WrappedModel
from severa.runtime.model import Model, Reply, Request, describe_error
from severa.runtime.trace import NO_USAGE, Usage


class BudgetSpent(ModelError):
    """A model was not called, because a limit on calls or tokens has been reached."""


class Meter:
    """Counts the calls and tokens of any number of models, and enforces their limits.

    It is safe to share between threads. Calls never pass `max_calls`; those under way may take tokens past theirs.
    """

    def __init__(self, max_calls: int | None = None, max_tokens: int | None = None) -> None:
        if min(max_calls or 0, max_tokens or 0) < 0:
            raise UsageError("a limit on calls or tokens must be 0 or more")
        self.max_calls = max_calls
        self.max_tokens = max_tokens
        self.calls = 0
        self.usage = NO_USAGE
        self.cached = 0
        """Replies that came from the cache. They are in neither `calls` nor `usage`."""
        self._lock = threading.Lock()

    def count_call(self) -> None:
        """Count a call that is about to be made. Raises `BudgetSpent` if there may be no more."""
        with self._lock:
            tokens = self.usage.input_tokens + self.usage.output_tokens
            if self.max_calls is not None and self.calls >= self.max_calls:
                raise BudgetSpent(f"the limit on model calls ({self.max_calls:,}) has been reached")
            if self.max_tokens is not None and tokens >= self.max_tokens:
                raise BudgetSpent(f"the limit on tokens ({self.max_tokens:,}) has been reached, with {tokens:,} used")
            self.calls += 1

    def count_usage(self, usage: Usage) -> None:
        """Count the tokens of a call that has been made."""
        with self._lock:
            self.usage += usage

    def count_cached(self) -> None:
        """Count a reply that came from the cache."""
        with self._lock:
            self.cached += 1


@dataclass(frozen=True)
class ModelOptions:
    """What all the models of one command share: the sampling seed, the meter, and the cache if there is one."""

    seed: int = 0
    meter: Meter = field(default_factory=Meter)
    cache: ReplyCache | None = None


class MeteredChat:
    """A chat that is under the meter and behind the cache.

    `identity` is what, beside the prompt and the seed, decides a reply. Without one nothing is cached.
    """

    def __init__(self, chat: Chat, identity: str | None, options: ModelOptions) -> None:
        self.chat = chat
        self.identity = identity
        self.options = options

    def complete(self, prompt: Prompt) -> Completion:
        cache = self.options.cache
        if cache is None or self.identity is None:
            return self._call(prompt)
        key = cache.key(self.identity, prompt, self.options.seed)
        with cache.turn(key):
            if completion := cache.get(key):
                self.options.meter.count_cached()
            else:
                completion = self._call(prompt)
                cache.put(key, completion)
        return completion

    def _call(self, prompt: Prompt) -> Completion:
        self.options.meter.count_call()
        completion = self.chat.complete(prompt)
        self.options.meter.count_usage(completion.usage)
        return completion


def metered(model: Model, meter: Meter) -> Model:
    """Put the user's own stand-in for a language model under the meter.

    Its tokens count only if it reports them in a `Reply`.
    """

    def count(inner: Model, request: Request) -> object:
        meter.count_call()
        try:
            answer = inner.sample(request)
        except ModelError:
            raise
        except Exception as error:  # which may quote a key
            return Reply(failure=f"the call raised {scrub(describe_error(error))}")
        if type(answer) is Reply:
            meter.count_usage(answer.usage)
        return answer

    return WrappedModel(model, count)
