"""The JSON form of a type: as a JSON Schema for servers and grammars, and as a sketch for prompts."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from severa.lang.types import STRING, TUPLE, Type
from severa.models.chat import Schema
from severa.runtime.boundary import ConstructorInfo, DatatypeTable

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
_MAX_DEFINITIONS = _MAX_TYPE_SIZE**2


def object_schema(forms: DatatypeTable, fields: Mapping[str, Type], *, sparse: bool = False) -> Schema:
    """The schema of an object with these fields, since servers want one at the top. Recursive datatypes go in `$defs`.

    With `sparse`, a field that may be null may also be left out, which strict schemas do not allow.
    """
    writer = _SchemaWriter(forms, sparse)
    schema = writer.record({name: writer.schema(type) for name, type in fields.items()})
    return {**schema, "$defs": writer.definitions} if writer.definitions else schema


def outer_fields(variant: ConstructorInfo) -> dict[str, Type]:
    """A constructor's fields, by their names in JSON."""
    return dict(zip(variant.form.fields, variant.fields.values(), strict=True))


def strict_form(schema: Schema) -> Schema | None:
    """The schema without its bounds, for a provider's strict mode. None if that cannot enforce it.

    Strict mode has no tuples and no open objects.

    >>> strict_form({"type": "array", "items": {"type": "integer", "minimum": 0}})
    {'type': 'array', 'items': {'type': 'integer'}}
    """
    is_tuple = "prefixItems" in schema
    is_open = schema.get("additionalProperties", False) is not False
    if not schema or is_tuple or is_open:
        return None
    strict = {key: value for key, value in schema.items() if key not in _BOUNDS}

    # One part that cannot be enforced rules out the whole.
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
    """Write a schema in a notation for prompts. It is shorter, and small models do not take it for the answer.

    >>> sketch({"type": "array", "items": {"anyOf": [{"type": "integer"}, {"enum": ["Skip"]}]}})
    '[integer | "Skip", ...]'
    """
    match schema:
        case {"$ref": str(reference)}:
            return reference.rpartition("/")[2]
        case {"enum": options}:
            return " | ".join(map(_quoted, options))
        case {"anyOf": options}:
            return " | ".join(map(sketch, options))
        case {"properties": fields}:
            body = ", ".join(f"{_quoted(name)}: {sketch(part)}" for name, part in fields.items())
            definitions = [f"\nwhere {name} is {sketch(part)}" for name, part in schema.get("$defs", {}).items()]
            return "{" + body + "}" + "".join(definitions)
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


def resolve_schema(schema: object, root: Schema) -> Schema:
    """Read a part of a client's schema, `root`, as pydantic writes them.

    It follows a reference into `$defs`, and looks through an `anyOf` with one option beside null.

    >>> resolve_schema({"$ref": "#/$defs/Id"}, {"$defs": {"Id": {"type": "string"}}})["type"]
    'string'
    """
    if not isinstance(schema, dict):
        return {}
    options = schema.get("anyOf")
    if isinstance(options, list):
        present = [option for option in options if option != _NULL]
        if len(present) == 1:
            schema = {**resolve_schema(present[0], root), **schema}
    match schema, root.get("$defs"):
        case {"$ref": str(reference)}, dict(definitions):
            target = definitions.get(reference.removeprefix("#/$defs/"))
            if isinstance(target, dict):
                return {**target, **schema}
    return schema


class _SchemaWriter:
    """Writes the schemas of types, and collects the definitions that they refer to."""

    def __init__(self, forms: DatatypeTable, sparse: bool) -> None:
        self.forms = forms
        self.sparse = sparse
        self.names: dict[Type, str] = {}
        self.definitions: dict[str, Schema] = {}

    def schema(self, type: Type) -> Schema:
        if type == STRING:
            return {"type": "string"}
        if type.name in _SCALARS:
            return _SCALARS[type.name]
        if len(list(type.parts())) > _MAX_TYPE_SIZE or len(self.names) > _MAX_DEFINITIONS:
            return {}  # any value, which the guard then checks against the type

        variants = list(self.forms.variants(type).values())
        if variants:
            return self._reference(type, variants) if variants[0].nests else self._datatype(variants)

        parts = [self.schema(arg) for arg in type.args]
        if type.name == TUPLE:
            return _tuple(parts)
        if type.name != "map":
            return {"type": "array", "items": parts[0]}
        if type.args[0] == STRING:
            return {"type": "object", "additionalProperties": parts[1]}
        return {"type": "array", "items": _tuple(parts)}  # a list of pairs, since JSON's keys are strings

    def record(self, fields: Mapping[str, Schema]) -> dict[str, Any]:
        required = []
        for name, part in fields.items():
            is_nullable = _NULL in part.get("anyOf", ())
            if not (self.sparse and is_nullable):
                required.append(name)
        return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}

    def _reference(self, type: Type, variants: list[ConstructorInfo]) -> Schema:
        """A `$ref` to a recursive datatype, whose definition is written the first time."""
        if type not in self.names:
            name = re.sub(r"\W+", "_", str(type), flags=re.ASCII).strip("_")
            if name in self.names.values():
                name = f"{name}_{len(self.names)}"
            # The name comes first, so that the definition can refer to itself.
            self.names[type] = name
            self.definitions[name] = self._datatype(variants)
        return {"$ref": f"#/$defs/{self.names[type]}"}

    def _datatype(self, variants: list[ConstructorInfo]) -> Schema:
        options: list[Schema] = []
        if variants[0].form.nullable:  # an option type, which is written as its value or as null
            for variant in variants:
                options += map(self.schema, variant.fields.values())
            return {"anyOf": [*options, _NULL]}
        for variant in variants:
            if variant.fields:
                tag = {"kind": _one_of([variant.form.kind])} if variant.form.tagged else {}
                fields = {name: self.schema(type) for name, type in outer_fields(variant).items()}
                options.append(self.record(tag | fields))
        # A constructor without fields is written as its name.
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
