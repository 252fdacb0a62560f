"""Errors that a tool might reply with, against which a description of its good replies is tried."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, STRING, TUPLE, Type
from severa.lang.walk import walk
from severa.models.prompting.tool_errors import is_envelope_key, is_failure_flag, is_verdict_key, names_failure
from severa.runtime.boundary import ConstructorInfo, DatatypeTable

_SENTENCE = "The service could not do that just now, so please try again later. "
_TEXTS = (
    "Invalid credentials", "Please try later.", "Wrong PIN", "Order not found", "Payment failed", "user not found",
    # What a tool returns in place of a value
    "None", "null", "False", "false", "", " ", "-", "N/A",
    # Single words
    "Unauthorized", "Forbidden", "timeout", "Fehler", "エラー",
    "failed", "Failed", "FAILED", "failure", "fail", "error", "ERROR", "denied", "DENIED", "invalid", "unsuccessful",
    # Codes, which look like ids
    "not_found", "NOT_FOUND", "NotFound", "not-found", "ERR_4012", "ERR-4012", "http502", "ECONNRESET",
    # Texts with the digits and marks that a predicate may look for
    "401 Unauthorized", "HTTP 503", "Order #1234 was not found.", "No account for kim@example.com",
    "Could not reach https://example.com/v1/orders: timed out", "It went wrong!\nSee the log (code=7, $0.00).",
    "<h1>Bad Gateway</h1>", '{"message": "Unauthorized"}', '["Invalid PIN"]', _SENTENCE * 30,
)  # fmt: skip
"""Typical errors. A bare number or an empty list is none: it is a good reply wherever its type is expected."""
_STATUS_CODES = (401, 400, 403, 404, 429, 500, 503)
_BLANK_SCALARS = {"bool": False, "char": " ", "int": 0, "nat": 0, "real": 0}
_MAX_LENGTH = 100_000
_MAX_DEPTH = 4


def error_texts(program: Program, contract: Iterable[t.Node]) -> list[str]:
    """Return the usual error texts, and those that a contract suggests: its words denied, and lengths it tests."""
    texts = list(_TEXTS)
    for node in contract:
        match node:
            case t.Literal("string", str(word)) if word.isalpha():
                texts.append(f"It is not {word}")
            case t.Binary(_, t.Unary("|"), bound) | t.Binary(_, bound, t.Unary("|")):
                # Boundary values: a text of just that length, one shorter and one longer.
                for size in _numbers(program, bound):
                    lengths = range(max(size - 1, 0), min(size + 2, _MAX_LENGTH))
                    texts += map(_text_of_length, lengths)
    return list(dict.fromkeys(texts))


def _text_of_length(length: int) -> str:
    return "".join(islice(cycle(_SENTENCE), length))


def _numbers(program: Program, e: t.Expr) -> Iterator[int]:
    """The integers in an expression, and in the constants that it names."""
    for node in walk(e):
        match node:
            case t.Literal("int", int(number)):
                yield number
            case t.FunctionCall(name, constant=True) if body := program.function(name).body:
                yield from _numbers(program, body)


def error_replies(forms: DatatypeTable, result: ConstructorInfo, texts: Sequence[str]) -> list[str]:
    """Return errors that may fit the outcome `result`: the texts, and the same in the JSON form that it expects."""
    maker = _ErrorValues(forms, texts)
    types = list(result.fields.values())
    # An outcome with one field holds the whole reply in it. With several, the reply is an object of them.
    values = maker.errors(types[0], depth=0) if len(types) == 1 else maker.objects(result, depth=0)
    as_json = [json.dumps(value) for value in values if not isinstance(value, str)]
    return list(dict.fromkeys([*texts, *as_json]))


class _ErrorValues:
    """Makes the JSON values that a server might send for an error, in the shape of a given type."""

    def __init__(self, forms: DatatypeTable, texts: Sequence[str]) -> None:
        self._forms = forms
        self._texts = texts

    def errors(self, type: Type, depth: int) -> list[object]:
        """The JSON values of this type that an error could be."""
        variants = self._forms.variants(type)
        if type == STRING:
            return list(self._texts)
        if type == BOOL:
            return [False]
        if depth > _MAX_DEPTH:
            return []
        if type.name == TUPLE:
            columns = [self.errors(part, depth + 1) for part in type.args]
            return list(_covering_rows(columns)) if all(columns) else []
        if self._forms.is_nullable(type):
            [inner] = variants["Some"].fields.values()
            return [None, *self.errors(inner, depth + 1)]
        if type.name in ("seq", "set", "multiset"):
            return [[error] for error in self.errors(type.args[0], depth + 1)]
        if type.name == "map" and type.args[0] == STRING:
            return [{"message": error} for error in self.errors(type.args[1], depth + 1)]
        if len(variants) == 1:
            [record] = variants.values()
            return list(self.objects(record, depth))
        # Of several constructors, only one whose name says so is an error.
        return [self._blank_object(variant, depth) for variant in variants.values() if names_failure(variant.form.kind)]

    def objects(self, record: ConstructorInfo, depth: int) -> Iterator[dict[str, object]]:
        """The objects of this record that an error could be."""
        columns = {}  # the values that an error may have in each field
        own_fields = {}  # the required fields that only a success has a value for
        for key, type in _fields(record):
            if errors := self._field(key, type, depth + 1):
                columns[key] = errors
            elif not self._forms.is_nullable(type):
                own_fields[key] = type
        # An error has no field of the tool's own, unless a flag beside that says that it is one.
        has_flag = any(is_failure_flag(key) or False in column for key, column in columns.items())
        if own_fields and not has_flag:
            return
        blanks = {key: self._blank(type, depth) for key, type in own_fields.items()}
        for row in _covering_rows(list(columns.values())):
            yield blanks | dict(zip(columns, row, strict=True))

    def _field(self, key: str, type: Type, depth: int) -> list[object]:
        """What an error may have in this field."""
        if self._forms.is_nullable(type):
            [inner] = self._forms.variants(type)["Some"].fields.values()
            errors = self._field(key, inner, depth)
            return [*errors, None] if errors and not is_failure_flag(key) else errors
        if type == BOOL and is_failure_flag(key):
            return [True]
        if type == BOOL:
            return [False] if is_verdict_key(key) else []
        if not (is_envelope_key(key) or is_verdict_key(key)):
            return []
        is_code = type.name in ("int", "nat", "real") and ("code" in key.lower() or "status" in key.lower())
        return list(_STATUS_CODES) if is_code else self.errors(type, depth)

    def _blank(self, type: Type, depth: int) -> object:
        """The value that a server writes where it has none."""
        variants = list(self._forms.variants(type).values())
        if self._forms.is_nullable(type) or depth > _MAX_DEPTH:
            return None
        if variants:
            return self._blank_object(variants[0], depth + 1)
        if type.name == TUPLE:
            return [self._blank(part, depth + 1) for part in type.args]
        return "" if type == STRING else _BLANK_SCALARS.get(type.name, [])

    def _blank_object(self, variant: ConstructorInfo, depth: int) -> dict[str, object]:
        """A constructor's object, with every field blank."""
        blanks = {key: self._blank(type, depth) for key, type in _fields(variant)}
        return {"kind": variant.form.kind, **blanks}


def _covering_rows(columns: Sequence[Sequence[object]]) -> Iterator[list[object]]:
    """Enough rows to use each value of each column, which is far fewer than all their combinations.

    >>> list(_covering_rows([[1, 2, 3], ["a", "b"]]))
    [[1, 'a'], [2, 'b'], [3, 'a']]
    """
    for row in range(max(map(len, columns), default=1)):
        yield [column[row % len(column)] for column in columns]


def _fields(variant: ConstructorInfo) -> Iterator[tuple[str, Type]]:
    """A constructor's fields and their types, by their names in JSON."""
    return zip(variant.form.fields, variant.fields.values(), strict=True)
