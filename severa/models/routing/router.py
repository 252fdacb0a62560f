"""A router as a guard's model, and as a chat. It only picks who is asked: every answer is checked like any other."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from severa.lang.program import Program
from severa.models.chat import Chat, Completion, Prompt
from severa.models.routing import RETRIEVERS
from severa.models.routing.queries import picks_retriever
from severa.runtime.model import Model, Reply, Request, ask
from severa.runtime.trace import NO_USAGE, Route

if TYPE_CHECKING:
    from severa.models.routing.chooser import Chooser


class Router:
    """Starts where its chooser says, moves to the next model at each rejection, and stays with the last."""

    deterministic = False

    def __init__(self, chooser: Chooser, models: Sequence[Model], labels: Sequence[str]) -> None:
        self.chooser, self.models, self.labels = chooser, models, labels

    def sample(self, request: Request) -> Reply:
        return self._step(request, len(request.rejected))[0]

    def _step(self, request: Request, rejections: int) -> tuple[Reply, bool]:
        """The reply after so many rejections of this router's own, and whether its last model gave it."""
        started = time.perf_counter()
        place, why, usage = self.chooser.model(request)
        why = "after a rejection" if request.rejected else why
        while (
            rejections and place + 1 < len(self.models) and rejections >= (turns := _turns(self.models[place], request))
        ):
            place, rejections = place + 1, rejections - turns
        model, last = self.models[place], place + 1 == len(self.models)
        if isinstance(model, Router):
            reply, ended = model._step(request, rejections)
        else:
            reply, ended = ask(model, request), True
            reply = replace(reply, final=reply.final or model.deterministic)
        route = Route(reply.route.to if reply.route else self.labels[place], why, time.perf_counter() - started)
        # What is hopeless for one model, such as an overfull context, is a reason to try the next.
        final = reply.final and last and ended
        return replace(reply, usage=reply.usage + usage, final=final, route=route), last and ended


def _turns(model: Model, request: Request) -> int:
    """A nested router is left once each of its models, from where it starts, has been rejected."""
    if not isinstance(model, Router):
        return 1
    start = model.chooser.model(request)[0]
    return sum(_turns(inner, request) for inner in model.models[start:])


class RetrieverPicker:
    """Names a retriever. It never sees the corpus, and what it says cannot add a passage to it."""

    deterministic = False

    def __init__(self, chooser: Chooser | None) -> None:
        self.chooser = chooser

    def sample(self, request: Request) -> Reply:
        if self.chooser is None:
            return Reply(RETRIEVERS[0].title())
        started, (query, idf), names = time.perf_counter(), request.args, self.chooser.settings.retrievers
        place, why, usage = self.chooser.retriever(query, float(idf))
        name = names[min(place + len(request.rejected), len(names) - 1)]
        parts, more = self.chooser.parts(query) if name == "decomposed" else ([], NO_USAGE)
        route = Route(name, why, time.perf_counter() - started)
        return Reply({"kind": name.title(), "parts": parts}, usage=usage + more, route=route)


def with_pickers(program: Program, models: Mapping[str, Model]) -> dict[str, Model]:
    """Unless the user names a model to pick the retriever, their router does. With no router it is always BM25."""
    chooser = next((model.chooser for model in models.values() if isinstance(model, Router)), None)
    pickers = [method.name for method in program.methods("model") if picks_retriever(program, method)]
    return {**dict.fromkeys(pickers, RetrieverPicker(chooser)), **models}


class ChatCascade:
    """Asks the next model when a call fails. With `retried`, each earlier reply in a prompt is a rejected one."""

    def __init__(self, chats: Sequence[Chat], *, retried: bool) -> None:
        self.chats, self.retried = chats, retried

    def complete(self, prompt: Prompt) -> Completion:
        rejections = self.retried * sum(message.role == "assistant" for message in prompt.messages)
        spent = NO_USAGE
        for chat in self.chats[min(rejections, len(self.chats) - 1) :]:
            completion = chat.complete(prompt)
            spent += completion.usage
            if not completion.failure:
                break
        return replace(completion, usage=spent)
