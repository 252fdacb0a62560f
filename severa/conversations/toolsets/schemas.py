"""Reduces a JSON Schema to its alternatives: plain schemas of one type each, with no `$ref`, `allOf` or `anyOf`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from severa.errors import DataError

Schema = Mapping[str, Any]
MAX_ALTERNATIVES = 500

_COMBINERS = ("$ref", "allOf", "anyOf", "oneOf")
_SHAPING = {"type", "enum", "const", "properties", "required", "additionalProperties", "items", "prefixItems"}
_SHAPES = {"properties": dict, "required": list, "enum": list, "prefixItems": list, "$ref": str, "type": str | list}
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_KINDS = {dict: "object", list: "array", str: "string", float: "number", int: "integer", bool: "boolean"}
_HINTS = {"properties": "object", "additionalProperties": "object", "items": "array", "prefixItems": "array"}
_NULL: Schema = {"type": "null"}


class Alternatives:
    """For one tool's parameters. The same node always gives the same objects, which is how recursion is noticed."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._known: dict[int, tuple[object, list[Schema]]] = {}

    def of(self, node: object, place: str) -> list[Schema]:
        """An alternative with no `type` stands for any value."""
        if isinstance(node, bool):
            return [{}] * node
        if not isinstance(node, dict):
            raise DataError(f"`{place}`: a schema must be an object")
        if id(node) not in self._known:
            self._known[id(node)] = node, []  # a reference to itself adds nothing
            self._known[id(node)] = node, self._reduced(node, place)
        return self._known[id(node)][1]

    def _reduced(self, node: Schema, place: str) -> list[Schema]:
        # Older schemas put `"required": true` on the property itself.
        node = {key: value for key, value in node.items() if not (key == "required" and isinstance(value, bool))}
        for key, shape in (_SHAPES | dict.fromkeys(_COMBINERS[1:], list)).items():
            if not isinstance(node.get(key) or None, shape | None):
                raise DataError(f"`{place}`: its `{key}` is not of the form that JSON Schema gives it")
        demands = [self.of(self._target(node["$ref"], place), place)] if node.get("$ref") else []
        demands += [self.of(part, place) for part in node.get("allOf") or ()]
        demands += [[a for part in node[key] for a in self.of(part, place)] for key in _COMBINERS[2:] if node.get(key)]
        found = _by_type({key: value for key, value in node.items() if key not in _COMBINERS}, place)
        for options in demands:
            if len(found) * len(options) > MAX_ALTERNATIVES:
                raise DataError(f"`{place}` has over {MAX_ALTERNATIVES} alternatives")
            found = [both for one in found for other in options if (both := _merged(one, other)) is not None]
        return found + [_NULL] * (node.get("nullable") is True)

    def _target(self, reference: str, place: str) -> object:
        start, *steps = reference.split("/")
        found: Any = self._root if start == "#" else None
        for step in steps:
            named = {str(i): item for i, item in enumerate(found)} if isinstance(found, list) else found
            found = named.get(unquote(step).replace("~1", "/").replace("~0", "~")) if isinstance(named, dict) else None
        if found is None:
            raise DataError(f"`{place}`: its `$ref`, {reference[:100]}, is nowhere in this tool's parameters")
        return found


def _kind(value: object) -> str:
    return _KINDS.get(type(value), "null")


def _by_type(node: dict[str, Any], place: str) -> list[Schema]:
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if values := node.get("enum"):
        kinds = list(dict.fromkeys(map(_kind, values)))
        return [node | {"type": kind, "enum": [v for v in values if _kind(v) == kind]} for kind in kinds]
    given = node.get("type") or [kind for key, kind in _HINTS.items() if key in node][:1]
    kinds = [str(kind).lower() for kind in (given if isinstance(given, list) else [given])]
    if unknown := [kind for kind in kinds if kind not in _TYPES]:
        raise DataError(f"`{place}`: `{unknown[0][:40]}` is not a type\n  help: JSON Schema has {', '.join(_TYPES)}")
    return [node | {"type": kind} for kind in kinds] or [{key: v for key, v in node.items() if key != "type"}]


def _merged(one: Schema, other: Schema) -> Schema | None:
    """What meets both, or None if nothing does."""
    if _SHAPING.isdisjoint(one):
        return other
    kinds = {schema["type"] for schema in (one, other) if "type" in schema}
    if len(kinds) > 1 and kinds != {"integer", "number"}:
        return None
    both = {**other, **one} | ({"type": min(kinds)} if kinds else {})
    first, second = one.get("properties") or {}, other.get("properties") or {}
    shared = {name: {"allOf": [first[name], second[name]]} for name in first if name in second}
    both["properties"] = second | first | shared
    both["required"] = [*(one.get("required") or ()), *(other.get("required") or ())]
    if one.get("enum") and other.get("enum"):
        both["enum"] = [value for value in one["enum"] if value in other["enum"]]
        return both if both["enum"] else None
    return both
