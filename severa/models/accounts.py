"""Puts a model under the meter and behind the cache."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from severa.errors import ModelError
from severa.models.cache import ReplyCache
from severa.models.chat import Chat, Completion, Prompt
from severa.models.meter import Meter
from severa.models.secrets import scrub
from severa.runtime.model import Model, Reply, Request, describe_error


@dataclass(frozen=True)
class ModelOptions:
    seed: int = 0
    meter: Meter = field(default_factory=Meter)
    cache: ReplyCache | None = None


class AccountedChat:
    """`identity` is what, beside the prompt and the seed, decides a reply. Without one nothing is cached."""

    def __init__(self, chat: Chat, identity: str | None, options: ModelOptions) -> None:
        self.chat, self.identity, self.options = chat, identity, options
        self._lock = threading.Lock()
        self._turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()

    def complete(self, prompt: Prompt) -> Completion:
        cache = self.options.cache
        if cache is None or self.identity is None:
            return self._pay_for(prompt)
        key = cache.key(self.identity, prompt, self.options.seed)
        with self._lock:
            turn = self._turns.setdefault(key, threading.Semaphore())
        # Equal prompts take turns: otherwise they could get two replies, of which a second run would see only one.
        with turn:
            if completion := cache.get(key):
                self.options.meter.count_cached()
            else:
                completion = self._pay_for(prompt)
                cache.put(key, completion)
        return completion

    def _pay_for(self, prompt: Prompt) -> Completion:
        self.options.meter.count_call()
        completion = self.chat.complete(prompt)
        self.options.meter.count_usage(completion.usage)
        return completion


class MeteredModel:
    """For the user's own stand-in for a language model. Its tokens count only if it reports them in a `Reply`."""

    def __init__(self, model: Model, meter: Meter) -> None:
        self.model, self.meter, self.deterministic = model, meter, model.deterministic

    def sample(self, request: Request) -> object:
        self.meter.count_call()
        try:
            answer = self.model.sample(request)
        except ModelError:
            raise
        except Exception as error:  # which may quote a key
            return Reply(failure=f"the call raised {scrub(describe_error(error))}")
        if type(answer) is Reply:
            self.meter.count_usage(answer.usage)
        return answer
