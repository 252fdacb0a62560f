"""Reduces a JSON Schema to its alternatives: plain schemas of one type each, with no `$ref`, `allOf` or `anyOf`.

That is its disjunctive normal form. `{"type": ["string", "null"]}` has two alternatives, a string and null.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any
from urllib.parse import unquote

from severa.errors import DataError

JsonSchema = Mapping[str, Any]
MAX_ALTERNATIVES = 500

_CHOICES = ("anyOf", "oneOf")
_COMBINERS = ("$ref", "allOf", *_CHOICES)
# The keywords that bear on a type. A schema with none of them only describes or limits a value.
_TYPING_KEYWORDS = {"type", "enum", "const", "properties", "required", "additionalProperties", "items", "prefixItems"}
_KEYWORD_FORMS: dict[str, Any] = {
    "properties": dict,
    "required": list,
    "enum": list,
    "prefixItems": list,
    "$ref": str,
    "type": str | list,
    "allOf": list,
    "anyOf": list,
    "oneOf": list,
}
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_KINDS = {dict: "object", list: "array", str: "string", float: "number", int: "integer", bool: "boolean"}
# What a schema with no `type` is taken for, if it has one of these keywords.
_IMPLIED_TYPES = {"properties": "object", "additionalProperties": "object", "items": "array", "prefixItems": "array"}
_NULL: JsonSchema = {"type": "null"}


class SchemaReducer:
    """Reduces the schemas inside one root, against which each `$ref` is resolved.

    The same node always gives the same objects, which is how a recursive schema is noticed.
    """

    def __init__(self, root: JsonSchema) -> None:
        self._root = root
        self._known: dict[int, tuple[object, list[JsonSchema]]] = {}
        """By a node's `id`. The node is kept too, so that no other object can get that id."""

    def alternatives(self, node: object, place: str) -> list[JsonSchema]:
        """Return a schema's alternatives. One with no `type` stands for any value. `place` names it in errors."""
        if isinstance(node, bool):
            return [{}] if node else []
        if not isinstance(node, dict):
            raise DataError(f"`{place}`: a schema must be an object")
        if id(node) not in self._known:
            self._known[id(node)] = node, []  # a reference to itself adds nothing
            self._known[id(node)] = node, self._reduced(node, place)
        return self._known[id(node)][1]

    def _reduced(self, node: JsonSchema, place: str) -> list[JsonSchema]:
        """Work out the alternatives of a schema that has not been met before."""
        # Older schemas put `"required": true` on the property itself.
        node = {key: value for key, value in node.items() if not (key == "required" and isinstance(value, bool))}
        for key, shape in _KEYWORD_FORMS.items():
            if not isinstance(node.get(key) or None, shape | None):
                raise DataError(f"`{place}`: its `{key}` is not of the form that JSON Schema gives it")
        demands = self._demands(node, place)
        found = _by_type({key: value for key, value in node.items() if key not in _COMBINERS}, place)
        # Distribute "and" over "or": each alternative so far is merged with each of the next demand's.
        for options in demands:
            if len(found) * len(options) > MAX_ALTERNATIVES:
                raise DataError(f"`{place}` has over {MAX_ALTERNATIVES} alternatives")
            merged = [_merged(one, other) for one, other in product(found, options)]
            found = [schema for schema in merged if schema is not None]
        if node.get("nullable") is True:  # OpenAPI's way to allow null
            return [*found, _NULL]
        return found

    def _demands(self, node: JsonSchema, place: str) -> list[list[JsonSchema]]:
        """What a schema's combiners ask for. A value must meet one alternative in each of the lists."""
        demands = []
        if node.get("$ref"):
            demands.append(self.alternatives(self._target(node["$ref"], place), place))
        for part in node.get("allOf") or ():
            demands.append(self.alternatives(part, place))
        for key in _CHOICES:
            if node.get(key):
                options = []
                for part in node[key]:
                    options += self.alternatives(part, place)
                demands.append(options)
        return demands

    def _target(self, reference: str, place: str) -> object:
        """What a `$ref` points to. It must be a JSON Pointer into the root."""
        start, *steps = reference.split("/")
        found: Any = self._root if start == "#" else None
        for step in steps:
            if isinstance(found, list):
                found = {str(index): item for index, item in enumerate(found)}
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        if found is None:
            raise DataError(f"`{place}`: its `$ref`, {reference[:100]}, is nowhere in this tool's parameters")
        return found


def _kind(value: object) -> str:
    return _KINDS.get(type(value), "null")


def _by_type(node: dict[str, Any], place: str) -> list[JsonSchema]:
    """Split a schema with no combiners into one for each type that it allows."""
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if node.get("enum"):
        values_by_kind: dict[str, list[object]] = {}
        for value in node["enum"]:
            values_by_kind.setdefault(_kind(value), []).append(value)
        return [node | {"type": kind, "enum": values} for kind, values in values_by_kind.items()]

    implied = [kind for key, kind in _IMPLIED_TYPES.items() if key in node]
    given = node.get("type") or implied[:1]
    if not isinstance(given, list):
        given = [given]
    kinds = [str(kind).lower() for kind in given]
    for kind in kinds:
        if kind not in _TYPES:
            raise DataError(f"`{place}`: `{kind[:40]}` is not a type\n  help: JSON Schema has {', '.join(_TYPES)}")
    if not kinds:
        return [{key: value for key, value in node.items() if key != "type"}]
    return [node | {"type": kind} for kind in kinds]


def _merged(one: JsonSchema, other: JsonSchema) -> JsonSchema | None:
    """What meets both, or None if nothing does."""
    if _TYPING_KEYWORDS.isdisjoint(one):
        return other  # the same object, so that a recursive `$ref` is still noticed
    kinds = {schema["type"] for schema in (one, other) if "type" in schema}
    if len(kinds) > 1 and kinds != {"integer", "number"}:
        return None
    both = {**other, **one}
    if kinds:
        both["type"] = "integer" if "integer" in kinds else next(iter(kinds))
    first = one.get("properties") or {}
    second = other.get("properties") or {}
    shared = {name: {"allOf": [first[name], second[name]]} for name in first if name in second}
    both["properties"] = second | first | shared
    both["required"] = [*(one.get("required") or ()), *(other.get("required") or ())]
    if one.get("enum") and other.get("enum"):
        both["enum"] = [value for value in one["enum"] if value in other["enum"]]
        return both if both["enum"] else None
    return both
