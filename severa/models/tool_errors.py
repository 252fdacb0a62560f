"""The usual ways in which a tool's reply reports a failure.

No such list can be complete, so this is only a second defence. The first is a result type, or a `{:reply}` predicate,
that says what a good reply is.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping

from severa.runtime.jsontext import read_value

_LONGEST_REPR = 100_000
_FLAGS_OF_FAILURE = ("error", "errors", "is_error", "isError")
_FLAGS_OF_SUCCESS = ("ok", "success")
_FAILED_STATUSES = ("error", "failed", "failure")

_ERROR_OPENING = re.compile(
    "|".join(
        [
            r"[\w.]*(?:error|exception)\s*(?:[:(]|$)",
            r"\W{0,2}(?:tool_use_)?error\b",
            r"Traceback \(most recent call last\)",
            # The OpenAI Agents SDK
            r"An error occurred\b",
            r"Tool execution was not approved",
            r"Tool '[^']*' timed out",
            # LangChain
            r"User rejected the tool call",
            r"Tool call limit exceeded",
            r"Tool '[^']*' failed after",
            # Pydantic AI
            r"The tool call was denied",
            r"\d+ validation errors?\b",
        ]
    ),
    re.IGNORECASE,
)
_ERROR_ENDING = re.compile(
    r"(?:Fix the errors and try again\.|The tool was not executed\.|\bis_?[eE]rror=True\b[^\n]{0,80})$"
)
"""Pydantic AI's request for a retry, LangChain's refusal, and the `repr` of an MCP result."""

_FAILURE_WORD = re.compile(
    r"\b(?:no|not|none|null|nil|undefined|false|never|cannot|\w+n['\u2019]t|unable|un(?:known|available|authori[sz]ed|"
    r"authenticated|reachable|successful|supported|verified)|\w*(?:error|exception)s?|err|fail\w*|fault|invalid|denied|"
    r"reject\w*|refus\w*|declin\w*|forbidden|abort\w*|interrupted|skipped|time[d ]*out|expired|exceeded|missing|wrong|"
    r"incorrect|bad|locked|blocked|disabled|offline|down|busy|retry|again|later|sorry|required|econn\w+|[45]\d\d$)\b",
    re.IGNORECASE,
)
_SUCCESS_WORD = re.compile(
    r"\b(?:ok|success\w*|succeeded|done|completed?|confirmed|verified|approved|accepted|created|added|updated|saved|"
    r"booked|(?:signed|logged) in)\b",
    re.IGNORECASE,
)
_ENVELOPE = frozenset({"code", "detail", "details", "message", "msg", "reason", "status", "title", "type", "content"})
"""The keys that an error's object is made of."""


def reads_as_error(reply: str, declared: Collection[str] = ()) -> bool:
    """Whether the reply is written as errors usually are. `declared` are the fields of its type, which are data.

    >>> [reads_as_error(reply) for reply in ("ValueError: no", "{'error': 'no'}", '{"error": null}', "ann")]
    [True, True, False, False]
    """
    value = _value(reply)
    if isinstance(value, Mapping):
        extra = {key: part for key, part in value.items() if key not in declared}
        # A record's own status may well be "failed", as a payment's may.
        statuses = _FAILED_STATUSES[:1] if declared else _FAILED_STATUSES
        return (
            any(extra.get(key) for key in _FLAGS_OF_FAILURE)
            or any(extra.get(key) is False for key in _FLAGS_OF_SUCCESS)
            or extra.get("status") in statuses
            or (list(value) == ["detail"] and "detail" in extra)  # FastAPI
        )
    return isinstance(value, str) and bool(_ERROR_OPENING.match(value.strip()) or _ERROR_ENDING.search(value.strip()))


def reads_as_success(reply: str) -> bool:
    """Whether a reply that nothing describes is a short value, a record of data, or a report of success.

    >>> [reads_as_success(reply) for reply in ("ann", "Transfer successful", "None", "The server has gone away.")]
    [True, True, False, False]
    """
    value = _value(reply)
    if isinstance(value, Mapping) and not _ENVELOPE.issuperset(value):
        return not any(_FAILURE_WORD.search(str(key).replace("_", " ")) and part for key, part in value.items())
    if isinstance(value, Mapping):
        text = " ".join(map(str, value.values()))
        return not _FAILURE_WORD.search(text) and bool(_SUCCESS_WORD.search(text))
    text = value if isinstance(value, str) else reply
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_(?=[A-Za-z])", " ", text).strip()
    is_value = len(text.split()) <= 2 and bool(re.search(r"\w", text))
    return not _FAILURE_WORD.search(words) and (is_value or bool(_SUCCESS_WORD.search(words)))


def _value(reply: str) -> object:
    """The reply as JSON, or as Python's `repr` of a dict, or else as text."""
    try:
        return read_value(reply)
    except ValueError:
        pass
    if reply.lstrip().startswith("{") and len(reply) <= _LONGEST_REPR:
        try:
            return ast.literal_eval(reply.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            pass
    return reply
