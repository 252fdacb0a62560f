"""Writes a call's arguments as the client's own schema for that tool wants them."""

from __future__ import annotations

from typing import Any

from severa.models.chat import Schema
from severa.models.prompting.schemas import resolve_schema


def required(schema: Schema) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def with_nulls(sparse: Any, full: Any, schema: object, root: Schema) -> Any:
    """`sparse` is `full` without its fields that are `None`. Those that the schema requires come back, as null.

    >>> with_nulls([{}], [{"a": None, "b": None}], {"items": {"required": ["b", "c"]}}, {})
    [{'b': None}]
    """
    known = resolve_schema(schema, root)
    if isinstance(full, list):
        return [with_nulls(*pair, known.get("items"), root) for pair in zip(sparse, full, strict=True)]
    if not isinstance(full, dict):
        return full
    fields = known["properties"] if isinstance(known.get("properties"), dict) else {}
    kept = [name for name in full if name in sparse or name in required(known)]
    return {name: with_nulls(sparse.get(name), full[name], fields.get(name), root) for name in kept}
