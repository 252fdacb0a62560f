"""The JSON form of a type: as a JSON Schema for servers and grammars, and as a sketch for prompts."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from severa.lang.types import STRING, TUPLE, Type
from severa.models.chat import Schema
from severa.runtime.forms import Forms, Variant

_SCALARS: dict[str, Schema] = {
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    "nat": {"type": "integer", "minimum": 0},
    "real": {"type": "number"},
    "char": {"type": "string", "minLength": 1, "maxLength": 1},
}
_NULL: Schema = {"type": "null"}
_BOUNDS = ("minimum", "minLength", "maxLength", "maxItems")
_MAX_TYPE_SIZE = 40
"""A datatype may hold itself at ever larger type arguments, and then has no finite schema."""


def object_schema(forms: Forms, fields: Mapping[str, Type], *, sparse: bool = False) -> Schema:
    """Servers want an object at the top. Recursive datatypes go into its `$defs`.

    With `sparse`, a field that may be null may also be left out, which strict schemas do not allow.
    """
    writer = _Writer(forms, sparse)
    schema = writer.record({name: writer.schema(type) for name, type in fields.items()})
    return {**schema, "$defs": writer.definitions} if writer.definitions else schema


def outer_fields(variant: Variant) -> dict[str, Type]:
    """A constructor's fields, by their names in JSON."""
    return dict(zip(variant.form.fields, variant.fields.values(), strict=True))


def strict_form(schema: Schema) -> Schema | None:
    """The schema without its bounds, if providers can enforce it: they have no tuples and no open objects."""
    if not schema or "prefixItems" in schema or schema.get("additionalProperties", False) is not False:
        return None
    strict = {key: value for key, value in schema.items() if key not in _BOUNDS}
    parts: list[Schema | None] = []
    for key in strict.keys() & {"properties", "$defs"}:
        strict[key] = {name: strict_form(part) for name, part in strict[key].items()}
        parts += strict[key].values()
    if "anyOf" in strict:
        strict["anyOf"] = [strict_form(part) for part in strict["anyOf"]]
        parts += strict["anyOf"]
    if "items" in strict:
        strict["items"] = strict_form(strict["items"])
        parts.append(strict["items"])
    return None if None in parts else strict


def sketch(schema: Schema) -> str:
    """Shorter than the schema, and small models do not take it for the answer.

    >>> sketch({"type": "array", "items": {"anyOf": [{"type": "integer"}, {"enum": ["Skip"]}]}})
    '[integer | "Skip", ...]'
    """
    where = [f"\nwhere {name} is {sketch(part)}" for name, part in schema.get("$defs", {}).items()]
    match schema:
        case {"$ref": str(reference)}:
            return reference.rpartition("/")[2]
        case {"enum": options}:
            return " | ".join(map(_quoted, options))
        case {"anyOf": options}:
            return " | ".join(map(sketch, options))
        case {"properties": fields}:
            return "{" + ", ".join(f"{_quoted(n)}: {sketch(part)}" for n, part in fields.items()) + "}" + "".join(where)
        case {"additionalProperties": part}:
            return f"{{string: {sketch(part)}, ...}}"
        case {"prefixItems": parts}:
            return f"[{', '.join(map(sketch, parts))}]"
        case {"items": part}:
            return f"[{sketch(part)}, ...]"
        case {"minimum": least}:
            return f"integer >= {least}"
        case {"maxLength": _}:
            return "string of one character"
    return str(schema.get("type", "any"))


class _Writer:
    def __init__(self, forms: Forms, sparse: bool) -> None:
        self.forms, self.sparse = forms, sparse
        self.names: dict[Type, str] = {}
        self.definitions: dict[str, Schema] = {}

    def schema(self, type: Type) -> Schema:
        if type == STRING:
            return {"type": "string"}
        if type.name in _SCALARS:
            return _SCALARS[type.name]
        if len(list(type.parts())) > _MAX_TYPE_SIZE or len(self.names) > _MAX_TYPE_SIZE**2:
            return {}
        if variants := list(self.forms.variants(type).values()):
            return self._reference(type, variants) if variants[0].nests else self._datatype(variants)
        parts = [self.schema(arg) for arg in type.args]
        if type.name == TUPLE:
            return _tuple(parts)
        if type.name != "map":
            return {"type": "array", "items": parts[0]}
        if type.args[0] == STRING:
            return {"type": "object", "additionalProperties": parts[1]}
        return {"type": "array", "items": _tuple(parts)}

    def record(self, fields: Mapping[str, Schema]) -> dict[str, Any]:
        required = [name for name, part in fields.items() if not (self.sparse and _NULL in part.get("anyOf", ()))]
        return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}

    def _reference(self, type: Type, variants: list[Variant]) -> Schema:
        if type not in self.names:
            name = re.sub(r"\W+", "_", str(type), flags=re.ASCII).strip("_")
            self.names[type] = f"{name}_{len(self.names)}" if name in self.names.values() else name
            self.definitions[self.names[type]] = self._datatype(variants)
        return {"$ref": f"#/$defs/{self.names[type]}"}

    def _datatype(self, variants: list[Variant]) -> Schema:
        options: list[Schema] = []
        if variants[0].form.nullable:
            options += [self.schema(type) for variant in variants for type in variant.fields.values()]
            return {"anyOf": [*options, _NULL]}
        for variant in variants:
            if variant.fields:
                tag = {"kind": _one_of([variant.form.kind])} if variant.form.tagged else {}
                options.append(self.record(tag | {n: self.schema(type) for n, type in outer_fields(variant).items()}))
        if plain := [variant.form.kind for variant in variants if not variant.fields]:
            options.append(_one_of(plain))
        return options[0] if len(options) == 1 else {"anyOf": options}


def _tuple(parts: list[Schema]) -> Schema:
    # The empty `items` says nothing, but OpenAI refuses an array without it.
    return {"type": "array", "prefixItems": parts, "items": {}, "minItems": len(parts), "maxItems": len(parts)}


def _one_of(names: list[str]) -> Schema:
    return {"type": "string", "enum": names}


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
