"""The ASGI application: its routes, its limits on time and load, and its log.

A request for a chat completion goes through these steps, all called from `_Endpoint.complete`:

1. `access` authenticates it, and reads its body within the limit on size.
2. It takes one of `MAX_AT_ONCE` slots and a thread of its own, since a run blocks on its models.
3. `requests.read_request` validates the body, and reads its messages as a transcript.
4. A handler runs the agent: `ConversationHandler` for the next step of a conversation, or else `FunctionHandler`. Each
   guard asks its model through `context.ClientMiddleware`, and checks the answer against the contract.
5. `responses` writes the reply from the value that met the contract, and never from the model's own text.

An exception at any step becomes an `errors.ApiError`. Either way the request is one line of the log.
"""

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
from dataclasses import dataclass, field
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
from severa.serve.access import Authenticator, LoopDetector, read_body
from severa.serve.context import RequestContext
from severa.serve.conversations import ConversationHandler
from severa.serve.errors import ApiError, as_api_error
from severa.serve.functions import FunctionHandler
from severa.serve.requests import ChatRequest, read_request
from severa.serve.responses import AgentDecision, completion_json, event_stream

T = TypeVar("T")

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
    """Make an OpenAI-compatible endpoint for an agent from `severa.load`.

    Each request is one line of JSON, in the logger `severa.serve`. Its level is ERROR for a failure of the server, its
    model or an extern, WARNING if a confidence could not be estimated, and otherwise INFO.

    Args:
        agent: It must have a model for each of its guards.
        key: The API key that clients must send. With none, web pages are refused on loopback.
        max_bytes: The limit on the size of a request's body.
        timeout: The seconds for one request, with all its samples.
        log_text: Whether the log may hold the words of the user, the tools and the model.
    """
    for _, model in agent.machine.sites().values():
        if model.name not in agent.models:
            raise ModelError(f"no model was given for `{model.name}`\n  help: pass `--model {model.name}=MODEL`")
    endpoint = _Endpoint(agent, Authenticator(key), max_bytes=max_bytes, timeout=timeout, log_text=log_text)
    routes = [Route("/health", endpoint.health)]
    for base in ("/v1", ""):  # a client's base URL may lack the version
        routes.append(Route(f"{base}/chat/completions", endpoint.complete, methods=["POST"]))
        routes.append(Route(f"{base}/models", endpoint.models))
    return Starlette(routes=routes, exception_handlers={404: _no_route, 405: _no_route, ApiError: _refused})


@dataclass(frozen=True)
class _RequestLog:
    """The id of one request, and its line of the log."""

    id: str = field(default_factory=lambda: f"chatcmpl-{secrets.token_hex(12)}")
    started: float = field(default_factory=time.monotonic)

    def headers(self) -> dict[str, str]:
        return {"X-Request-Id": self.id, "Cache-Control": "no-store"}

    def write(self, level: int, facts: Mapping[str, Any]) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        seconds = round(time.monotonic() - self.started, 3)
        LOG.log(level, "%s", json.dumps({"time": now, "id": self.id, **facts, "seconds": seconds}))


class _Endpoint:
    """The handlers of the routes, for one agent."""

    def __init__(
        self, agent: Agent, authenticator: Authenticator, *, max_bytes: int, timeout: float, log_text: bool
    ) -> None:
        self._name = agent.name
        self._handler = ConversationHandler(agent) if dialogue_of(agent.machine) else FunctionHandler(agent)
        self._authenticator = authenticator
        self._loop_detector = LoopDetector()
        self._max_bytes = max_bytes
        self._timeout = timeout
        self._log_text = log_text
        self._created = int(time.time())
        self._slots = threading.Semaphore(MAX_AT_ONCE)

    async def health(self, request: Request) -> Response:
        return _json_response({"status": "ok"})

    async def models(self, request: Request) -> Response:
        self._check_access(request)
        model = {"id": self._name, "object": "model", "created": self._created, "owned_by": "severa"}
        return _json_response({"object": "list", "data": [model]})

    async def complete(self, request: Request) -> Response:
        log = _RequestLog()
        try:
            self._check_access(request)
            body = await read_body(request, self._max_bytes)
            context = RequestContext(via=self._loop_detector.via(request))
            chat_request, decision = await self._decide(body, context)
        except Exception as error:
            return self._respond_with_error(as_api_error(error, self._log_text), log)
        return self._respond(chat_request, decision, log)

    def _check_access(self, request: Request) -> None:
        # A loop comes first: this server's request to itself has the upstream's key, and 401 would hide the cause.
        self._loop_detector.check(request)
        self._authenticator.check(request)

    async def _decide(self, body: bytes, context: RequestContext) -> tuple[ChatRequest, AgentDecision]:
        """Read the body and run the agent, in a thread and within the time-out."""
        if not self._slots.acquire(blocking=False):
            raise ApiError(429, "server_busy", f"{MAX_AT_ONCE} requests are under way; try again shortly")

        def work() -> tuple[ChatRequest, AgentDecision]:
            try:
                chat_request = read_request(body)
                return chat_request, self._handler.decide(chat_request, context)
            finally:
                # A thread cannot be stopped, so one that has timed out holds its slot until it ends.
                self._slots.release()

        try:
            return await asyncio.wait_for(_in_thread(work, self._log_text), self._timeout)
        except TimeoutError:
            raise ApiError(504, "timeout", f"no step was decided within {self._timeout:g} s; see --timeout") from None
        except asyncio.CancelledError:
            raise ApiError(503, "shutting_down", "the server is stopping, and released nothing") from None
        finally:
            context.finished.set()

    def _respond(self, chat_request: ChatRequest, decision: AgentDecision, log: _RequestLog) -> Response:
        completion = completion_json(decision, log.id, chat_request.model or self._name)
        summary = completion["severa"]

        # The log gets the notes whole. The client gets them without any quoted error.
        facts = {"status": 200, **summary, "usage": completion["usage"]}
        if self._log_text:
            facts |= decision.texts()
        quotes_error = any(_QUOTED_ERROR.search(note) for note in summary["notes"])
        log.write(logging.WARNING if quotes_error else logging.INFO, facts)
        summary["notes"] = [_QUOTED_ERROR.sub("", note) for note in summary["notes"]]

        headers = log.headers() | {"X-Severa-Outcome": decision.outcome}
        if chat_request.stream:
            events = event_stream(completion, with_usage=chat_request.stream_usage)
            return Response(events, headers=headers, media_type="text/event-stream")
        return _json_response(completion, headers=headers)

    def _respond_with_error(self, error: ApiError, log: _RequestLog) -> Response:
        facts = {"status": error.status, "released": None, "error": error.code}
        # An error about the request may quote its messages.
        if error.is_servers_own or self._log_text:
            facts["message"] = error.cause or str(error)
        log.write(logging.ERROR if error.is_servers_own else logging.INFO, facts)
        return _json_response(error.to_json(), error.status, log.headers() | error.headers())


async def _in_thread(work: Callable[[], T], log_text: bool) -> T:
    """Run blocking work in a new thread, and raise its exception as an `ApiError`.

    It is a daemon and not a pool's thread, so that a model that never answers cannot keep the process from ending.
    """
    variables = contextvars.copy_context()
    variables.run(CALLERS_LOOP.set, asyncio.get_running_loop())
    future = Future[T]()
    future.set_running_or_notify_cancel()  # so that a time-out cannot cancel it before the thread sets its result

    def run() -> None:
        try:
            future.set_result(variables.run(work))
        except BaseException as error:
            # Converted here, so that an extern's own TimeoutError or SystemExit is not taken for the server's.
            future.set_exception(as_api_error(error, log_text))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def _json_response(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # Starlette's own JSONResponse cannot encode half of a surrogate pair, which an echoed field may hold.
    return Response(json.dumps(content), status, headers, "application/json")


async def _refused(request: Request, error: Exception) -> Response:
    api_error = as_api_error(error)
    return _json_response(api_error.to_json(), api_error.status, api_error.headers())


async def _no_route(request: Request, error: Any) -> Response:
    message = "this server has POST /v1/chat/completions, GET /v1/models and GET /health"
    api_error = ApiError(error.status_code, "unknown_route", message)
    return _json_response(api_error.to_json(), api_error.status, error.headers)
