"""A router as a guard's model, and as a chat: a cascade that starts where its chooser says, and escalates."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from severa.lang import tree as t
from severa.models import registry
from severa.models.chat import Chat, Completion, Prompt
from severa.models.kinds import ModelKind
from severa.models.meter import ModelOptions
from severa.models.routing import ROUTER
from severa.models.routing.chooser import RouteChooser
from severa.models.routing.files import RouterFile, read_router
from severa.runtime.model import Model, Reply, Request, ask
from severa.runtime.trace import NO_USAGE, Route


class RouterKind(ModelKind):
    """The kind `router:`."""

    placeholder = "FILE"

    def open_model(self, name: str, method: t.Method, folder: Path, options: ModelOptions) -> Model:
        return _open_router(read_router(ROUTER + name), method, folder, options)

    def open_chat(self, name: str, folder: Path, options: ModelOptions, *, retried: bool) -> Chat:
        return ChatCascade(_open_chats(read_router(ROUTER + name), folder, options), retried=retried)


class Router:
    """A model that starts where its chooser says, moves to the next model at each rejection, and stays with the last.

    It keeps no state between samples: its place follows from how many the request says were rejected.
    """

    deterministic = False

    def __init__(self, chooser: RouteChooser, models: Sequence[Model], labels: Sequence[str]) -> None:
        self.chooser = chooser
        self.models = models
        self.labels = labels
        """The names of the models, for traces."""

    def sample(self, request: Request) -> Reply:
        reply, _ = self._sample_after(len(request.rejected), request)
        return reply

    def retriever_picker(self) -> Model:
        return RetrieverPicker(self.chooser)

    def _sample_after(self, rejections: int, request: Request) -> tuple[Reply, bool]:
        """Return the reply after so many rejections of this router's own, and whether its last model gave it."""
        started = time.perf_counter()
        choice = self.chooser.model(request)

        # Walk up the list from the start, and charge each model the rejections that it has had.
        place = choice.place
        while rejections and place + 1 < len(self.models):
            samples = _samples_before_escalating(self.models[place], request)
            if rejections < samples:
                break
            rejections -= samples
            place += 1

        model = self.models[place]
        is_last = place + 1 == len(self.models)
        if isinstance(model, Router):
            reply, is_last_within = model._sample_after(rejections, request)
            is_last = is_last and is_last_within
        else:
            reply = ask(model, request)
            # A deterministic model would only repeat itself.
            reply = replace(reply, final=reply.final or model.deterministic)

        route = Route(
            to=reply.route.to if reply.route else self.labels[place],
            why="after a rejection" if request.rejected else choice.why,
            seconds=time.perf_counter() - started,
        )
        # What is hopeless for one model, such as an overfull context, is a reason to try the next.
        final = reply.final and is_last
        return replace(reply, usage=reply.usage + choice.usage, final=final, route=route), is_last


def _samples_before_escalating(model: Model, request: Request) -> int:
    """A model gets one sample. A nested router is left once each of its models, from where it starts, has had one."""
    if not isinstance(model, Router):
        return 1
    start = model.chooser.model(request).place
    return sum(_samples_before_escalating(inner, request) for inner in model.models[start:])


class RetrieverPicker:
    """A model that names a retriever, and the next one at each rejection.

    It never sees the corpus, and what it says cannot add a passage to it.
    """

    deterministic = False

    def __init__(self, chooser: RouteChooser) -> None:
        self.chooser = chooser

    def sample(self, request: Request) -> Reply:
        started = time.perf_counter()
        query, idf = request.args
        choice = self.chooser.retriever(query, float(idf))
        retrievers = self.chooser.settings.retrievers
        place = min(choice.place + len(request.rejected), len(retrievers) - 1)
        name = retrievers[place]

        parts: list[str] = []
        usage = choice.usage
        if name == "decomposed":
            parts, decomposing = self.chooser.decompose(query)
            usage += decomposing
        route = Route(name, choice.why, time.perf_counter() - started)
        return Reply({"kind": name.title(), "parts": parts}, usage=usage, route=route)


class ChatCascade:
    """A chat that asks the next model when a call fails.

    With `retried`, each earlier reply in a prompt is a rejected one, and moves the start up by one model.
    """

    def __init__(self, chats: Sequence[Chat], *, retried: bool) -> None:
        self.chats = chats
        self.retried = retried

    def complete(self, prompt: Prompt) -> Completion:
        start = 0
        if self.retried:
            rejections = sum(message.role == "assistant" for message in prompt.messages)
            start = min(rejections, len(self.chats) - 1)
        usage = NO_USAGE
        for chat in self.chats[start:]:
            completion = chat.complete(prompt)
            usage += completion.usage
            if not completion.failure:
                break
        return replace(completion, usage=usage)


def _open_router(file: RouterFile, method: t.Method, folder: Path, options: ModelOptions) -> Router:
    def open_model(source: str) -> Model:
        if source in file.nested:
            return _open_router(file.nested[source], method, folder, options)
        return registry.open_model(source, method, file.folder_of(source, folder), options)

    def open_chat(source: str, adapter: Path | None) -> Chat:
        module_folder = file.folder_of(source, folder)
        if adapter:
            return registry.open_adapted_chat(source, adapter, module_folder, options)
        return registry.open_chat(source, module_folder, options)

    chooser = RouteChooser(file.settings, open_chat)
    return Router(chooser, [open_model(source) for source in file.settings.models], file.labels)


def _open_chats(file: RouterFile, folder: Path, options: ModelOptions) -> list[Chat]:
    """The router's models in order, with those of a nested router in its place."""
    chats: list[Chat] = []
    for source in file.settings.models:
        if source in file.nested:
            chats += _open_chats(file.nested[source], folder, options)
        else:
            chats.append(registry.open_chat(source, file.folder_of(source, folder), options))
    return chats
