"""The ASGI application: its routes, its limits on time and load, and its log."""

from __future__ import annotations

import asyncio
import contextvars
import json
import logging
import re
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from severa.agents.agent import Agent
from severa.conversations.conversation import dialogue_of
from severa.errors import ModelError
from severa.models.callables import CALLERS_LOOP
from severa.serve.completions import completion, events
from severa.serve.conversations import Conversations
from severa.serve.decisions import Decision
from severa.serve.door import Door
from severa.serve.functions import Function
from severa.serve.problems import Problem, problem_of
from severa.serve.relay import Visit
from severa.serve.requests import ChatRequest, read_request

Result = TypeVar("Result")

MAX_BYTES = 4 * 2**20
TIMEOUT = 300.0
MAX_AT_ONCE = 256
LOG = logging.getLogger("severa.serve")

_QUOTED_ERROR = re.compile(r"(?<=could not be estimated): .*", re.DOTALL)
"""The end of a trace's note that quotes a bank's or a reflector's error, which only the log gets."""


def create_app(
    agent: Agent,
    *,
    key: str | None = None,
    max_bytes: int = MAX_BYTES,
    timeout: float = TIMEOUT,
    log_text: bool = False,
) -> Starlette:
    """An OpenAI-compatible endpoint for an agent from `severa.load`.

    Each request is one line of JSON, in the logger `severa.serve`. Its level is ERROR for a fault of the server, its
    model or an extern, WARNING if a confidence could not be estimated, and otherwise INFO.
    """
    for _, model in agent.machine.sites().values():
        if model.name not in agent.models:
            raise ModelError(f"no model was given for `{model.name}`\n  help: pass `--model {model.name}=MODEL`")
    endpoint = _Endpoint(agent, Door(key, max_bytes), timeout, log_text)
    routes = [Route("/health", endpoint.health)]
    for base in ("/v1", ""):
        routes.append(Route(f"{base}/chat/completions", endpoint.complete, methods=["POST"]))
        routes.append(Route(f"{base}/models", endpoint.models))
    return Starlette(routes=routes, exception_handlers={404: _no_route, 405: _no_route, Problem: _refusal})


class _Endpoint:
    def __init__(self, agent: Agent, door: Door, timeout: float, log_text: bool) -> None:
        self.name, self.door, self.timeout, self.log_text = agent.name, door, timeout, log_text
        self.served = Conversations(agent) if dialogue_of(agent.machine) else Function(agent)
        self.started, self.places = int(time.time()), threading.Semaphore(MAX_AT_ONCE)

    async def health(self, request: Request) -> Response:
        return _json({"status": "ok"})

    async def models(self, request: Request) -> Response:
        self.door.admit(request)
        model = {"id": self.name, "object": "model", "created": self.started, "owned_by": "severa"}
        return _json({"object": "list", "data": [model]})

    async def complete(self, request: Request) -> Response:
        id, started = f"chatcmpl-{secrets.token_hex(12)}", time.monotonic()
        headers = {"X-Request-Id": id, "Cache-Control": "no-store"}
        try:
            self.door.admit(request)
            asked, decision = await self._decide(await self.door.body(request), self.door.via(request))
        except Exception as error:
            problem = problem_of(error, self.log_text)
            # An error about the request may quote its messages.
            ours = problem.cause or problem.status >= 500
            shown = {"message": problem.cause or str(problem)} if ours or self.log_text else {}
            facts = {"status": problem.status, "released": None, "error": problem.code, **shown}
            _log(logging.ERROR if ours else logging.INFO, id, started, facts)
            return _json(problem.to_json(), problem.status, headers | _advice(problem))
        whole = completion(decision, id, asked.model or self.name)
        texts = decision.texts() if self.log_text else {}
        level = logging.WARNING if any(map(_QUOTED_ERROR.search, whole["severa"]["notes"])) else logging.INFO
        _log(level, id, started, {"status": 200, **whole["severa"], "usage": whole["usage"], **texts})
        whole["severa"]["notes"] = [_QUOTED_ERROR.sub("", note) for note in whole["severa"]["notes"]]
        headers["X-Severa-Outcome"] = decision.outcome
        if asked.stream:
            return Response(events(whole, asked.stream_usage), headers=headers, media_type="text/event-stream")
        return _json(whole, headers=headers)

    async def _decide(self, body: bytes, via: str) -> tuple[ChatRequest, Decision]:
        if not self.places.acquire(blocking=False):
            raise Problem(429, "server_busy", f"{MAX_AT_ONCE} requests are under way; try again shortly")
        visit = Visit(via)

        def work() -> tuple[ChatRequest, Decision]:
            try:
                asked = read_request(body)
                return asked, self.served.decide(asked, visit)
            finally:
                self.places.release()

        try:
            return await asyncio.wait_for(_in_thread(work, self.log_text), self.timeout)
        except TimeoutError:
            raise Problem(504, "timeout", f"no step was decided within {self.timeout:g} s; see --timeout") from None
        except asyncio.CancelledError:
            raise Problem(503, "shutting_down", "the server is stopping, and released nothing") from None
        finally:
            visit.over.set()


async def _in_thread(work: Callable[[], Result], log_text: bool) -> Result:
    """A daemon and not a pool's thread, so that a model that never answers cannot keep the process from ending."""
    context, future = contextvars.copy_context(), Future[Result]()
    context.run(CALLERS_LOOP.set, asyncio.get_running_loop())
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(context.run(work))
        except BaseException as error:
            future.set_exception(problem_of(error, log_text))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def _advice(problem: Problem) -> dict[str, str]:
    """OpenAI's clients repeat any 5xx, which here would pay for the whole decision, or its time-out, again."""
    if problem.status == 401:
        return {"WWW-Authenticate": "Bearer"}
    return {"X-Should-Retry": "false"} if problem.status in (500, 504, 508) else {}


def _log(level: int, id: str, started: float, facts: Mapping[str, Any]) -> None:
    now, seconds = datetime.now(UTC).isoformat(timespec="milliseconds"), round(time.monotonic() - started, 3)
    LOG.log(level, "%s", json.dumps({"time": now, "id": id, **facts, "seconds": seconds}))


def _json(form: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(form), status, headers, "application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    problem = problem_of(error)
    return _json(problem.to_json(), problem.status, _advice(problem))


async def _no_route(request: Request, error: Any) -> Response:
    message = "this server has POST /v1/chat/completions, GET /v1/models and GET /health"
    return _json(Problem(error.status_code, "unknown_route", message).to_json(), error.status_code, error.headers)
