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
from severa.runtime.forms import Forms, Variant

_SENTENCE = "The service could not do that just now, so please try again later. "
_TEXTS = (
    *("Invalid credentials", "Please try later.", "Wrong PIN", "Order not found", "Payment failed", "user not found"),
    *(
        "None",
        "null",
        "False",
        "false",
        "",
        " ",
        "-",
        "N/A",
        "Unauthorized",
        "Forbidden",
        "timeout",
        "Fehler",
        "エラー",
    ),
    *("failed", "Failed", "FAILED", "failure", "fail", "error", "ERROR", "denied", "DENIED", "invalid", "unsuccessful"),
    *("not_found", "NOT_FOUND", "NotFound", "not-found", "ERR_4012", "ERR-4012", "http502", "ECONNRESET"),
    *("401 Unauthorized", "HTTP 503", "Order #1234 was not found.", "No account for kim@example.com"),
    *("Could not reach https://example.com/v1/orders: timed out", "It went wrong!\nSee the log (code=7, $0.00)."),
    *("<h1>Bad Gateway</h1>", '{"message": "Unauthorized"}', '["Invalid PIN"]', _SENTENCE * 30),
)
"""A bare number or an empty list is none of them: it is a good reply wherever its type is expected."""
_STATUS_CODES = (401, 400, 403, 404, 429, 500, 503)
_LONGEST = 100_000
_DEEPEST = 4


def error_texts(program: Program, contract: Iterable[t.Node]) -> list[str]:
    """The usual texts, and those that the contract suggests: its words denied, and the lengths that it tests for."""
    texts = list(_TEXTS)
    for node in contract:
        match node:
            case t.Literal("string", str(word)) if word.isalpha():
                texts.append(f"It is not {word}")
            case t.Binary(_, t.Unary("|"), bound) | t.Binary(_, bound, t.Unary("|")):
                lengths = (length for size in _numbers(program, bound) for length in range(max(size - 1, 0), size + 2))
                texts += ["".join(islice(cycle(_SENTENCE), length)) for length in lengths if length < _LONGEST]
    return list(dict.fromkeys(texts))


def _numbers(program: Program, e: t.Expr) -> Iterator[int]:
    """The integers in an expression, and in the constants that it names."""
    for node in walk(e):
        match node:
            case t.Literal("int", int(number)):
                yield number
            case t.Call(name, constant=True) if body := program.function(name).body:
                yield from _numbers(program, body)


def error_replies(forms: Forms, result: Variant, texts: Sequence[str]) -> list[str]:
    """Errors that may fit this outcome: the texts, and the same in the JSON form that it expects."""
    shapes, types = _Shapes(forms, texts), list(result.fields.values())
    values = shapes.errors(types[0], 0) if len(types) == 1 else shapes.objects(result, 0)
    return list(dict.fromkeys([*texts, *(json.dumps(value) for value in values if not isinstance(value, str))]))


class _Shapes:
    def __init__(self, forms: Forms, texts: Sequence[str]) -> None:
        self._forms, self._texts = forms, texts

    def errors(self, type: Type, depth: int) -> list[object]:
        """The JSON values of this type that an error could be."""
        variants = self._forms.variants(type)
        if type == STRING:
            return list(self._texts)
        if type == BOOL:
            return [False]
        if depth > _DEEPEST:
            return []
        if type.name == TUPLE:
            columns = [self.errors(part, depth + 1) for part in type.args]
            return list(map(list, _rows(columns))) if all(columns) else []
        if self._forms.is_nullable(type):
            [inner] = variants["Some"].fields.values()
            return [None, *self.errors(inner, depth + 1)]
        if type.name in ("seq", "set", "multiset"):
            return [[error] for error in self.errors(type.args[0], depth + 1)]
        if type.name == "map" and type.args[0] == STRING:
            return [{"message": error} for error in self.errors(type.args[1], depth + 1)]
        if len(variants) == 1:
            return list(self.objects(next(iter(variants.values())), depth))
        return [error for variant in variants.values() for error in self._of_kind(variant, depth)]

    def _of_kind(self, variant: Variant, depth: int) -> Iterator[object]:
        """Of one of several constructors: it is an error if it is named as one."""
        if names_failure(variant.form.kind):
            blanks = {key: self._blank(of, depth) for key, of in _fields(variant)}
            yield {"kind": variant.form.kind, **blanks}

    def objects(self, record: Variant, depth: int) -> Iterator[dict[str, object]]:
        """An error has no field of the tool's own, unless a flag beside that says that it is one."""
        columns = {key: errors for key, of in _fields(record) if (errors := self._field(key, of, depth + 1))}
        own = {key: of for key, of in _fields(record) if key not in columns and not self._forms.is_nullable(of)}
        if own and not any(is_failure_flag(key) or False in column for key, column in columns.items()):
            return
        blanks = {key: self._blank(of, depth) for key, of in own.items()}
        for row in _rows(list(columns.values())):
            yield blanks | dict(zip(columns, row, strict=True))

    def _field(self, key: str, type: Type, depth: int) -> list[object]:
        """What an error may have in this field."""
        if self._forms.is_nullable(type):
            [inner] = self._forms.variants(type)["Some"].fields.values()
            errors = self._field(key, inner, depth)
            return [*errors, None] if errors and not is_failure_flag(key) else errors
        if type == BOOL:
            return [True] if is_failure_flag(key) else [False] if is_verdict_key(key) else []
        if not (is_envelope_key(key) or is_verdict_key(key)):
            return []
        is_code = type.name in ("int", "nat", "real") and ("code" in key.lower() or "status" in key.lower())
        return list(_STATUS_CODES) if is_code else self.errors(type, depth)

    def _blank(self, type: Type, depth: int) -> object:
        """The value that a server writes where it has none."""
        variants = list(self._forms.variants(type).values())
        if self._forms.is_nullable(type) or depth > _DEEPEST:
            return None
        if variants:
            fields = {key: self._blank(of, depth + 1) for key, of in _fields(variants[0])}
            return {"kind": variants[0].form.kind, **fields}
        if type.name == TUPLE:
            return [self._blank(part, depth + 1) for part in type.args]
        return "" if type == STRING else {"bool": False, "char": " ", "int": 0, "nat": 0, "real": 0}.get(type.name, [])


def _rows(columns: Sequence[Sequence[object]]) -> Iterator[list[object]]:
    """Enough rows to use each value of each column."""
    for row in range(max(map(len, columns), default=1)):
        yield [column[row % len(column)] for column in columns]


def _fields(variant: Variant) -> Iterator[tuple[str, Type]]:
    """By their names in JSON."""
    return zip(variant.form.fields, variant.fields.values(), strict=True)
