"""Dafny datatypes whose JSON form is what tools' schemas describe.

Where no type has that form, the one chosen takes fewer values: a call that does not fit is refused, not let through.
"""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

from severa.conversations.toolsets.names import capitalised, comment, field_name, unused_name, with_json_name
from severa.conversations.toolsets.schemas import JsonSchema, SchemaReducer
from severa.errors import DataError
from severa.models.prompting.tool_errors import is_envelope_key, is_failure_flag, is_verdict_key

MAX_NESTING = 25
MAX_VALUES = 10_000
MAX_ENUM = 60
KIND = "@kind"
"""The JSON name of an action's field that is the tool's argument `kind`. The plain name tells actions apart."""

_SCALARS = {"string": "string", "integer": "int", "number": "real", "boolean": "bool"}
# The keywords that no Dafny type expresses. They go into a comment.
_LIMITS = (
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern",
    "format", "minItems", "maxItems", "uniqueItems",
)  # fmt: skip


@dataclass(frozen=True)
class _Location:
    """Where in a tool's schema a type is needed."""

    path: str
    """What messages call it, such as `book.flights[].date`."""
    hint: str
    """What to call a type that is needed here."""
    depth: int = 0
    """0 for the tool's own parameters."""
    collections: frozenset[int] = frozenset()
    """The ids of the arrays and maps that are open since the last record."""

    def inside(self, step: str) -> _Location:
        """Return the location of an item or a member of the collection that is here."""
        return replace(self, path=self.path + step, depth=self.depth + 1)


@dataclass(frozen=True)
class ReplyType:
    """The datatype that was made for a tool's reply."""

    name: str
    fits_errors: bool
    """Whether it has only such fields as `message` and `status`, or a flag that may say that the call failed."""


class TypeBuilder:
    """Makes the Dafny types for one file of tools, under names that are not `taken`.

    `declarations` are the datatypes that were needed. `warnings` say where a type is narrower than its schema.
    """

    def __init__(self, taken: Iterable[str]) -> None:
        self.declarations: list[str] = []
        self.warnings: list[str] = []
        self.narrowed = False
        """Whether some type refuses a value that its schema allows."""
        self._taken = set(taken)
        self._action_fields = {"text": "string"}
        """The type of each field of `Action`. Constructors of one datatype must agree on it."""
        self._by_content: dict[object, str] = {}
        """Declared types, by their fields or values, so that equal schemas share one."""
        self._by_source: dict[frozenset[int], str] = {}
        """The records of the present schema, by the ids of their alternatives, so that recursion is noticed."""
        self._recursive: set[str] = set()
        self._reducer = SchemaReducer({})
        self._values_seen = 0

    def fresh(self, text: str) -> str:
        """Take an unused name, made from `text`, for a type or a constructor."""
        name = unused_name(capitalised(text), lambda name: name not in self._taken)
        self._taken.add(name)
        return name

    def arguments(self, tool: str, parameters: JsonSchema) -> str:
        """Return the bracketed fields of a tool's constructor."""
        self._start(parameters)
        options = self._reducer.alternatives(parameters, tool)
        objects = [option for option in options if option.get("type", "object") == "object"]
        if not objects:
            raise DataError(f"`{tool}`: its parameters must be an object")
        return self._fields(objects, _Location(tool, tool), self._action_fields)

    def reply(self, tool: str, schema: object) -> ReplyType | None:
        """Declare the datatype of a tool's reply, if that is one object with a field that is never missing or null."""
        if not isinstance(schema, dict):
            return None
        self._start(schema)
        match self._reducer.alternatives(schema, tool):
            # MCP servers wrap a plain value as `result` in the schema, but not in the text that a model is shown.
            case [{"properties": dict(fields), "required": list(required)}] if list(fields) != ["result"]:
                always_there = [
                    key for key in fields if key in required and not self._may_be("null", fields[key], tool)
                ]
            case _:
                return None
        if not always_there:
            return None
        has_flag = self._has_flag(fields, tool)
        is_generic = all(is_envelope_key(key) or is_verdict_key(key) for key in always_there)
        name = self._type([schema], _Location(f"{tool}'s reply", f"{tool} reply", depth=1))
        return ReplyType(name, fits_errors=has_flag or is_generic)

    def _has_flag(self, fields: JsonSchema, tool: str) -> bool:
        """Whether a reply has a field such as `error` or `success`, which may say that the call failed."""
        if any(is_failure_flag(key) for key in fields):
            return True
        return any(self._may_be("boolean", field, tool) and is_verdict_key(key) for key, field in fields.items())

    def _start(self, root: JsonSchema) -> None:
        """Begin on another schema, against which each `$ref` is resolved from here on."""
        self._reducer = SchemaReducer(root)
        self._by_source = {}

    def _may_be(self, kind: str, node: object, tool: str) -> bool:
        return any(option.get("type") == kind for option in self._reducer.alternatives(node, tool))

    def _fields(self, objects: Sequence[JsonSchema], place: _Location, field_types: dict[str, str]) -> str:
        """The bracketed fields of one record for all the alternatives. `field_types` are those of its datatype."""
        if any(option.get("additionalProperties") for option in objects):
            self.warnings.append(f"`{place.path}` may have fields that it does not list; those are dropped")
        is_tool = place.depth == 0
        indent = "      " if is_tool else "  "
        properties = [option.get("properties") or {} for option in objects]
        fields: dict[str, str] = {}
        keys = dict.fromkeys(chain.from_iterable(properties))  # those of any alternative, in order
        for key in keys:
            if not key or (is_tool and key == KIND):
                raise DataError(f"`{place.path}`: a property cannot be called {json.dumps(key)}")
            nodes = [own[key] for own in properties if key in own]
            required = all(key in (option.get("required") or ()) for option in objects)
            field_place = _Location(f"{place.path}.{key}", hint=key, depth=place.depth + 1)
            type = self._type(nodes, field_place, optional=not required)
            name = _claim_field(field_name(key), type, field_types, fields)
            json_name = KIND if is_tool and key == "kind" else key
            declared = f"{indent}{with_json_name(name, json_name)}: {type}"
            fields[name] = "\n".join([*comment(self._remarks(nodes, type), indent), declared])
        if not fields:
            return ""
        return "(\n" + ",\n".join(fields.values()) + ")"

    def _type(self, nodes: Sequence[object], place: _Location, *, optional: bool = False) -> str:
        """The type of a value that meets any of these schemas."""
        if place.depth > MAX_NESTING:
            raise DataError(f"`{place.path[:200]}` is nested over {MAX_NESTING} deep")
        self._values_seen += 1
        if self._values_seen > MAX_VALUES:
            raise DataError(f"the tools have over {MAX_VALUES:,} arguments, fields and items")
        options = [option for node in nodes for option in self._reducer.alternatives(node, place.path)]
        values = [option for option in options if option.get("type") != "null"]
        distinct = {id(option): option for option in values}
        type = self._plain(list(distinct.values()), place)
        may_be_null = len(values) < len(options)
        return f"Option<{type}>" if optional or may_be_null else type

    def _plain(self, options: Sequence[JsonSchema], place: _Location) -> str:
        """The type for alternatives that are not null. Of several JSON types, only the first is taken."""
        typed = [option for option in options if "type" in option]
        kinds = list(dict.fromkeys(option["type"] for option in typed))
        if "number" in kinds and "integer" in kinds:
            kinds.remove("integer")
        # Only a datatype can hold itself, so an array or a map that is already open here is left out.
        chosen = [option for option in typed if id(option) not in place.collections and option["type"] in kinds]
        kind = chosen[0]["type"] if chosen else "string"
        if kinds != [kind] or len(typed) < len(options):
            self.narrowed = True
            allowed = " or ".join(kinds) if len(kinds) > 1 else "any value"
            self.warnings.append(f"`{place.path}` may be {allowed}; only {kind} is taken")
        chosen = [option for option in chosen if option["type"] == kind]
        place = replace(place, collections=place.collections.union(map(id, chosen)))
        if kind == "object":
            return self._object(chosen, place)
        if kind == "array":
            return self._array(chosen, place)
        if kind == "string" and chosen and all(option.get("enum") for option in chosen):
            return self._enum(chosen, place.hint)
        return _SCALARS[kind]

    def _object(self, options: Sequence[JsonSchema], place: _Location) -> str:
        """A record if the fields are listed, and else a map."""
        records = [option for option in options if option.get("properties")]
        if not records:
            members = [option.get("additionalProperties") or True for option in options]
            return f"map<string, {self._type(members, place.inside('.*'))}>"
        source = frozenset(map(id, records))
        if source in self._by_source:  # met before, perhaps from inside itself
            self._recursive.add(self._by_source[source])
            return self._by_source[source]
        # The name is taken before the fields are made, since they may refer to it.
        name = self._by_source[source] = self.fresh(_title(records, place.hint))
        fields = self._fields(records, place, {})
        if name not in self._recursive and fields in self._by_content:
            # An equal record is already declared, and nothing has used the new name.
            self._taken.remove(name)
            self._by_source[source] = self._by_content[fields]
        else:
            self._by_content[fields] = name
            self.declarations.append(f"datatype {name} = {name}{fields}")
        return self._by_source[source]

    def _array(self, options: Sequence[JsonSchema], place: _Location) -> str:
        """A tuple if the items are listed one by one, and else a sequence."""
        items = [option.get("prefixItems") or option.get("items") or True for option in options]
        if isinstance(items[0], list) and len(items[0]) > 1:
            parts = [self._type([part], place.inside(f"[{index}]")) for index, part in enumerate(items[0])]
            return f"({', '.join(parts)})"
        elements = [item[0] if isinstance(item, list) else item for item in items]
        return f"seq<{self._type(elements, place.inside('[]'))}>"

    def _enum(self, options: Sequence[JsonSchema], hint: str) -> str:
        """An enumeration of these strings. If they are too many, or one can have no name, plain `string`."""
        values = tuple(dict.fromkeys(value for option in options for value in option["enum"]))
        if len(values) > MAX_ENUM or "" in values:
            return "string"
        if values not in self._by_content:
            name = self._by_content[values] = self.fresh(_title(options, hint))
            cases = "".join(f"\n  | {with_json_name(self.fresh(value), value)}" for value in values)
            self.declarations.append(f"datatype {name} ={cases}")
        return self._by_content[values]

    def _remarks(self, nodes: Sequence[object], type: str) -> str:
        """The description, and the limits that the type does not hold to, for which the user may want rules."""
        schemas: list[JsonSchema] = []
        for node in nodes:
            if isinstance(node, dict):
                schemas += [node, *self._reducer.alternatives(node, "")]
        is_scalar = type.removeprefix("Option<").rstrip(">") in _SCALARS.values()
        keys = (*_LIMITS, "enum") if is_scalar else _LIMITS
        limits = []
        for schema, key in product(schemas, keys):
            if key in schema:
                limits.append(f"{key} {json.dumps(schema[key], ensure_ascii=False)}")
        descriptions = (schema.get("description") for schema in schemas)
        described = next((text for text in descriptions if isinstance(text, str)), "")
        if not limits:
            return described
        listed = ", ".join(dict.fromkeys(limits))
        return f"{described} (Not checked: {listed}.)"


def _claim_field(wanted: str, type: str, field_types: dict[str, str], siblings: Container[str]) -> str:
    """Take a name for a field that no sibling has, and that no other constructor uses with another type."""
    name = unused_name(wanted, lambda name: name not in siblings and field_types.get(name, type) == type)
    field_types[name] = type
    return name


def _title(options: Sequence[JsonSchema], hint: str) -> str:
    """What to name a type after: its schema's `title`, if it has just one schema, and else `hint`."""
    title = options[0].get("title")
    return title if isinstance(title, str) and len(options) == 1 else hint
