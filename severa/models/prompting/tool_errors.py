"""The usual ways in which a tool's reply reports a failure.

No such list can be complete, so this is only a second defence. The first is a result type, or a `{:reply}` predicate,
that says what a good reply is.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping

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

# Words in free text. The list is broad, since it is safer to doubt a success than to miss a failure.
_FAILURE_WORD = re.compile(
    r"\b(?:no|not|none|null|nil|undefined|false|never|cannot|\w+n['\u2019]t|unable|un(?:known|available|authori[sz]ed|"
    r"authenticated|reachable|successful|supported|verified)|\w*(?:error|exception)s?|err|fail\w*|fault|invalid|denied|"
    r"reject\w*|refus\w*|declin\w*|forbidden|abort\w*|interrupted|skipped|time[d ]*out|expired|exceeded|missing|wrong|"
    r"mismatch\w*|suspended|insufficient|unexpected|problem|fatal|panic|nope|"
    r"incorrect|bad|locked|blocked|disabled|offline|down|busy|retry|again|later|sorry|required|econn\w+|[45]\d\d$)\b",
    re.IGNORECASE,
)
_FAILURE_NAME = re.compile(
    r"\b(?:err|error|exception|fail|failed|failure|invalid|denied|unauthori[sz]ed|forbidden|not found|time[d ]*out|"
    r"declined|rejected|refused)\b"
)
_SUCCESS_WORD = re.compile(
    r"\b(?:ok|success\w*|succeeded|done|completed?|confirmed|verified|approved|accepted|created|added|updated|saved|"
    r"booked|(?:signed|logged) in)\b",
    re.IGNORECASE,
)
# Words in the names of fields. An envelope is what an API puts round its data, and round its errors too.
_ENVELOPE_WORD = re.compile(
    "messages?|msg|status|state|details?|reason|title|type|kind|content|text|body|results?|response|reply|output|"
    "outcome|data|value|info|description|summary|note|notice|errors?|err|cause|timestamp|path|payload|stdout|stderr"
)
_ENVELOPE_PREFIX = re.compile("status|error|err|http|exit|return|response|result|request|trace|correlation")
_VERDICT_WORD = re.compile(
    "ok|success|successful|succeeded|verified|valid|authenticated|authori[sz]ed|approved|allowed|accepted|passed|"
    "found|exists|match(?:es|ed)?|correct|granted|result|status"
)


def _words(name: str) -> list[str]:
    """Split a name into words, in lower case.

    >>> _words("statusCode"), _words("USER_NOT_FOUND")
    (['status', 'code'], ['user', 'not', 'found'])
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower().split()


def _last_word(name: str) -> str:
    words = _words(name)
    return words[-1] if words else ""


def is_envelope_key(key: str) -> bool:
    """Whether errors have such a field too, so that it shows nothing of a success.

    >>> [is_envelope_key(key) for key in ("message", "statusCode", "verification_status", "zip_code", "token")]
    [True, True, True, False, False]
    """
    *before, last = _words(key) or [""]
    if last in ("code", "id"):
        # A `request_id` and a bare `code` are an envelope's. An `order_id` and a bare `id` are data.
        if not before:
            return last == "code"
        return all(map(_ENVELOPE_PREFIX.fullmatch, before))
    if last in ("message", "msg", "status", "result"):
        return True
    # An `order_status` may be "failed", but a `room_type` is the tool's own.
    is_generic = all(_ENVELOPE_WORD.fullmatch(word) or _ENVELOPE_PREFIX.fullmatch(word) for word in before)
    return is_generic and bool(_ENVELOPE_WORD.fullmatch(last))


def is_verdict_key(key: str) -> bool:
    """Whether a field of this name, if it is false, says that the tool did not do or find what was asked."""
    return bool(_VERDICT_WORD.fullmatch(_last_word(key)))


def is_failure_flag(key: str) -> bool:
    """Whether a field of this name, if it is true, says that the tool failed."""
    return _last_word(key) in ("error", "errors", "err", "failed")


def names_failure(name: str) -> bool:
    """Whether a constructor of this name stands for an error, and not for an answer such as `No`."""
    return bool(_FAILURE_NAME.search(" ".join(_words(name))))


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
    if not isinstance(value, str):
        return False
    text = value.strip()
    return bool(_ERROR_OPENING.match(text) or _ERROR_ENDING.search(text))


def reads_as_success(reply: str, arguments: str = "") -> bool:
    """Whether a reply that nothing describes is a short value, a record of data, or a report of success.

    `arguments` is the text of the call's arguments, which a short value may repeat.

    >>> [reads_as_success(reply) for reply in ("ann", "Transfer successful", "None", "Fehler", '{"valid": false}')]
    [True, True, False, False, False]
    """
    value = _value(reply)
    if isinstance(value, Mapping | list):
        return set(_signs(value)) == {True}  # some part shows a success, and none a failure
    text = value if isinstance(value, str) else reply
    if _has_failure_word(text):
        return False
    return bool(_SUCCESS_WORD.search(text)) or _is_short_value(text, arguments)


def _has_failure_word(text: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_(?=[A-Za-z])", " ", text)  # so that `userNotFound` has the word "not"
    return bool(_FAILURE_WORD.search(spaced.strip()))


def _is_short_value(text: str, arguments: str) -> bool:
    """Whether a text is an id, a word or two in lower case, or a name that the call gave.

    Errors are worded as sentences are.
    """
    if len(text.split()) > 2:
        return False
    is_id = len(text.split()) == 1 and re.search(r"[\d@]", text)
    is_lower_case = re.fullmatch(r"\s*[a-z][a-z_.() -]*\s*", text)
    given_words = set(re.findall(r"\w+", arguments.lower()))
    is_repeated = not given_words.isdisjoint(re.findall(r"\w{2,}", text.lower()))
    return bool(is_id or is_lower_case or is_repeated)


def _signs(value: object) -> Iterator[bool]:
    """Yield what the parts of a JSON reply, or of its envelope, each say: true for a success, false for a failure."""
    if isinstance(value, list):
        for item in value:
            if isinstance(item, Mapping | list):
                yield from _signs(item)
            else:
                yield reads_as_success(str(item))
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from _field_signs(str(key), part)
    elif isinstance(value, str):
        inner = _value(value)  # an envelope may hold JSON as text
        if isinstance(inner, Mapping | list):
            yield from _signs(inner)
        elif _has_failure_word(value):
            yield False
        elif _SUCCESS_WORD.search(value):
            yield True


def _field_signs(key: str, part: object) -> Iterator[bool]:
    """As `_signs`, for one field of an object, whose name decides how its value is read."""
    if _has_failure_word(key):
        if part:
            yield False
    elif isinstance(part, bool) and is_verdict_key(key):
        yield part
    elif not is_envelope_key(key):
        # A field of the tool's own is data, if it holds anything. The number 0 is something.
        if part or (part == 0 and part is not False):
            yield True
    elif re.fullmatch(r"-?\d+", str(part)) and {"code", "status"}.intersection(_words(key)):
        # An exit code of 0, or an HTTP status of success.
        yield str(part) == "0" or bool(re.fullmatch(r"2\d\d", str(part)))
    else:
        yield from _signs(part)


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
