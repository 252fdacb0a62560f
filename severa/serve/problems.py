"""Errors as OpenAI's API gives them."""

from __future__ import annotations

from pathlib import Path
from traceback import extract_tb
from typing import Any

from severa.errors import InputError, ModelError, PreconditionError, SeveraError
from severa.models.window import NoRoomError

INTERNAL = "internal_error"

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_KNOWN = (
    (NoRoomError, 400, "context_length_exceeded"),
    (ModelError, 502, "upstream_error"),
    (PreconditionError, 400, "precondition_failed"),
    (InputError, 400, "invalid_messages"),
    (SeveraError, 500, "agent_error"),
)


class Problem(Exception):
    """Why a request gets no completion. `param` is the field of the request that is at fault."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def to_json(self) -> dict[str, Any]:
        type = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return {"error": {"message": str(self), "type": type, "param": self.param, "code": self.code}}


def invalid(param: str, cause: str) -> Problem:
    return Problem(400, "invalid_value", f"`{param}` {cause}", param)


def problem_of(error: BaseException) -> Problem:
    if isinstance(error, Problem):
        return error
    for kind, status, code in _KNOWN:
        if isinstance(error, kind):
            return Problem(status, code, str(error), "messages" if status == 400 else None)
    # Its words could hold anything, so only its place is told.
    places = [f" at {Path(frame.filename).name}:{frame.lineno}" for frame in extract_tb(error.__traceback__, -1)]
    return Problem(500, INTERNAL, f"the server failed with a {type(error).__name__}{''.join(places)}")
