"""The one way to put behaviour round a model: metering, playbooks, adapters, queued calls, a client's settings.

A middleware is a function of the wrapped model and a request. What it has to tell that model goes on the request
(`dataclasses.replace`), and what it has to tell the caller goes on the reply.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from severa.runtime.model import Model, Request

Middleware = Callable[[Model, Request], object]
"""Given the wrapped model and a request, returns what `Model.sample` would."""


class WrappedModel:
    """A model whose calls go through `middleware`, which may answer a request itself or pass it on to `inner`."""

    def __init__(self, inner: Model, middleware: Middleware) -> None:
        self.inner = inner
        self.middleware = middleware
        self.deterministic = inner.deterministic

    def sample(self, request: Request) -> object:
        return self.middleware(self.inner, request)


def wrap_models(models: Mapping[str, Model], middleware: Middleware) -> dict[str, Model]:
    """Wrap each of an agent's models in the same middleware."""
    return {name: WrappedModel(model, middleware) for name, model in models.items()}
