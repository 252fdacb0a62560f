"""What a kind of model must provide. The kind is the part of a MODEL before its colon, as `openai` in `openai:gpt-5`.

To add a kind of language model, subclass `LanguageModelKind` in a new module, and add a line to `registry.KINDS`.
Prompting, metering, the cache, routers and the messages that list the kinds then work with it. If its key is in
`KIND_API_KEY` and its address in `KIND_BASE_URL`, they are kept out of every output; list any other in `secrets`.
A hosted model gets retries and backoff from `providers.remote.RemoteChat`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Protocol

from severa.lang import tree as t
from severa.models.chat import Chat
from severa.models.meter import MeteredChat, ModelOptions
from severa.models.prompting.language import LanguageModel
from severa.runtime.model import Model

# How long a server has for one reply, unless SEVERA_TIMEOUT says otherwise. A planner writes whole programs.
GUARD_SECONDS = 120
PLANNER_SECONDS = 600


class ModelKind(ABC):
    """Opens the models of one kind. Each method gets the `name` after the colon, and the program's `folder`."""

    placeholder = "NAME"
    """What follows the colon, as help messages show it."""

    @abstractmethod
    def open_model(self, name: str, method: t.Method, folder: Path, options: ModelOptions) -> Model:
        """Open it to answer the guards of a model method."""

    @abstractmethod
    def open_chat(self, name: str, folder: Path, options: ModelOptions, *, retried: bool) -> Chat:
        """Open it to be talked to, as by the planner. With `retried`, a prompt's earlier replies were rejected."""


class ChatBackend(Chat, Protocol):
    """A language model as its provider runs it, before metering and caching."""

    identity: str
    """All that decides a reply, beside the prompt and the seed. It is part of the cache's keys, and holds no secret."""


class LanguageModelKind(ModelKind):
    """A kind whose models take a prompt and return text. A subclass has only to define `open_backend`."""

    @abstractmethod
    def open_backend(self, name: str, *, folder: Path, seed: int, seconds: float) -> ChatBackend:
        """Check the name and the settings, and raise `ModelError` if they are wrong.

        Anything slow, such as importing a client library, should wait for the first call. `seconds` is the default
        time-out of one reply.
        """

    def open_model(self, name: str, method: t.Method, folder: Path, options: ModelOptions) -> Model:
        chat = self._open_metered(name, folder, options, GUARD_SECONDS)
        return LanguageModel(chat, deterministic=not is_language_method(method))

    def open_chat(self, name: str, folder: Path, options: ModelOptions, *, retried: bool) -> Chat:
        return self._open_metered(name, folder, options, PLANNER_SECONDS)

    def _open_metered(self, name: str, folder: Path, options: ModelOptions, seconds: float) -> Chat:
        backend = self.open_backend(name, folder=folder, seed=options.seed, seconds=seconds)
        return MeteredChat(backend, backend.identity, options)


def is_language_method(method: t.Method) -> bool:
    """Whether a model method is declared `{:model "llm"}`, and not as a parameter or a network."""
    return method.setting("model") == "llm"
