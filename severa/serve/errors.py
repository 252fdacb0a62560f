"""API errors, in OpenAI's form, and what a client may be told of each.

A client is told what is wrong with its own request. Of any other error it gets only the code, since the cause may hold
the server's secrets and paths.
"""

from __future__ import annotations

from pathlib import Path
from traceback import extract_tb
from typing import Any

from severa.errors import ContractError, InputError, ModelError, PreconditionError, SeveraError
from severa.models.prompting.window import NoRoomError
from severa.models.secrets import scrub
from severa.runtime.model import describe_error

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_SEE_LOG = "the server's log has the cause, under this response's X-Request-Id"


class ApiError(Exception):
    """Why a request gets no completion.

    The `message` is for the client, and `param` is the field of its request that is wrong. The `cause` is only for the
    log.
    """

    def __init__(self, status: int, code: str, message: str, *, param: str | None = None, cause: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.cause = cause

    @property
    def is_servers_own(self) -> bool:
        """Whether the operator should hear of it: the server, its model or an extern failed."""
        return bool(self.cause) or self.status >= 500

    def to_json(self) -> dict[str, Any]:
        general_type = "invalid_request_error" if self.status < 500 else "server_error"
        type = _TYPES.get(self.status, general_type)
        return {"error": {"message": str(self), "type": type, "param": self.param, "code": self.code}}

    def headers(self) -> dict[str, str]:
        """The headers that tell a client what to do next."""
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        # OpenAI's clients repeat any 5xx, which here would pay for the whole decision, or its time-out, again.
        if self.status in (500, 504, 508):
            return {"X-Should-Retry": "false"}
        return {}


def invalid_value(param: str, complaint: str) -> ApiError:
    """The error for one field of a request. The `complaint` follows its name, as in "must be a string"."""
    return ApiError(400, "invalid_value", f"`{param}` {complaint}", param=param)


def as_api_error(error: BaseException, log_text: bool = False) -> ApiError:
    """Decide what to say of any error. Only one that is known to be about the request is sent in its own words."""

    def hidden(status: int, code: str, message: str, param: str | None = None) -> ApiError:
        return ApiError(status, code, f"{message}; {_SEE_LOG}", param=param, cause=_cause_for_log(error, log_text))

    # A subclass comes before its base.
    match error:
        case ApiError():
            return error
        case PreconditionError():
            return ApiError(400, "precondition_failed", str(error), param="messages")
        case InputError():
            return ApiError(400, "invalid_messages", str(error), param="messages")
        case NoRoomError():
            message = "the instructions and tools leave no room in the model's context"
            return hidden(400, "context_length_exceeded", message, param="messages")
        case ModelError():
            return hidden(502, "upstream_error", "the model cannot be reached, or is misconfigured")
        case SeveraError():
            return hidden(500, "agent_error", "the agent failed")
        case _:
            return hidden(500, "internal_error", "the server failed")


def _cause_for_log(error: BaseException, log_text: bool) -> str:
    """Describe an error. Words that are likely to quote the conversation are there only with `log_text`."""
    if isinstance(error, ContractError) and not log_text:
        return f"the contract {error.clause or 'of a routine'} was broken; `--log-text` logs how"
    if isinstance(error, SeveraError):
        return scrub(str(error))
    what = scrub(describe_error(error)) if log_text or isinstance(error, OSError) else type(error).__name__
    frames = extract_tb(error.__traceback__, limit=-1)
    where = f" at {Path(frames[0].filename).name}:{frames[0].lineno}" if frames else ""
    return f"the server failed with {what}{where}"
