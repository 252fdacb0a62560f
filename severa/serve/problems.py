"""Errors as OpenAI's API gives them."""

from __future__ import annotations

from pathlib import Path
from traceback import extract_tb
from typing import Any

from severa.errors import ContractError, InputError, ModelError, PreconditionError, SeveraError
from severa.models.prompting.window import NoRoomError
from severa.models.secrets import scrub
from severa.runtime.model import describe_error

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CLIENTS_FAULTS = ((PreconditionError, "precondition_failed"), (InputError, "invalid_messages"))
_SERVERS_FAULTS = (
    (NoRoomError, 400, "context_length_exceeded", "the instructions and tools leave no room in the model's context"),
    (ModelError, 502, "upstream_error", "the model cannot be reached, or is misconfigured"),
    (SeveraError, 500, "agent_error", "the agent failed"),
)
_SEE_LOG = "the server's log has the cause, under this response's X-Request-Id"


class Problem(Exception):
    """Why a request gets no completion. `param` is the field of the request that is at fault.

    The `message` is for the client. The `cause` may hold the server's secrets and paths, so it is only for the log.
    """

    def __init__(self, status: int, code: str, message: str, param: str | None = None, cause: str = "") -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.cause = status, code, param, cause

    def to_json(self) -> dict[str, Any]:
        type = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return {"error": {"message": str(self), "type": type, "param": self.param, "code": self.code}}


def invalid(param: str, cause: str) -> Problem:
    return Problem(400, "invalid_value", f"`{param}` {cause}", param)


def problem_of(error: BaseException, log_text: bool = False) -> Problem:
    """What to say of an error. Only one that is known to be about the request gives the client its own words."""
    if isinstance(error, Problem):
        return error
    for kind, code in _CLIENTS_FAULTS:
        if isinstance(error, kind):
            return Problem(400, code, str(error), "messages")
    for other, status, code, message in _SERVERS_FAULTS:
        if isinstance(error, other):
            param = "messages" if status == 400 else None
            return Problem(status, code, f"{message}; {_SEE_LOG}", param, _cause(error, log_text))
    return Problem(500, "internal_error", f"the server failed; {_SEE_LOG}", cause=_cause(error, log_text))


def _cause(error: BaseException, log_text: bool) -> str:
    """An error for the log. Words that are likely to quote the conversation are there only with `log_text`."""
    if isinstance(error, ContractError) and not log_text:
        return f"the contract {error.clause or 'of a routine'} was broken; `--log-text` logs how"
    if isinstance(error, SeveraError):
        return scrub(str(error))
    what = scrub(describe_error(error)) if log_text or isinstance(error, OSError) else type(error).__name__
    places = [f" at {Path(frame.filename).name}:{frame.lineno}" for frame in extract_tb(error.__traceback__, -1)]
    return f"the server failed with {what}{''.join(places)}"
