"""Dafny datatypes whose JSON form is what tools' schemas describe.

Where no type has that form, the one chosen takes fewer values: a call that does not fit is refused, not let through.
"""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from severa.conversations.toolsets.names import capitalised, comment, field_name, named, unused
from severa.conversations.toolsets.schemas import Alternatives, Schema
from severa.errors import DataError
from severa.models.prompting.tool_errors import is_envelope_key, is_failure_flag, is_verdict_key

MAX_NESTING = 25
MAX_VALUES = 10_000
MAX_ENUM = 60
KIND = "@kind"
"""The JSON name of an action's field that is the tool's argument `kind`. The plain name tells actions apart."""

_SCALARS = {"string": "string", "integer": "int", "number": "real", "boolean": "bool"}
_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("pattern", "format", "minItems", "maxItems", "uniqueItems"),
)


@dataclass(frozen=True)
class _Place:
    path: str
    hint: str
    """What to call a type that is needed here."""
    depth: int = 0
    collections: frozenset[int] = frozenset()
    """The ids of the arrays and maps that are open since the last record."""

    def inside(self, step: str) -> _Place:
        return replace(self, path=self.path + step, depth=self.depth + 1)


@dataclass(frozen=True)
class ReplyType:
    name: str
    fits_errors: bool
    """Whether it has only such fields as `message` and `status`, or a flag that may say that the call failed."""


class Types:
    """`declarations` are the datatypes that arguments need. `warnings` say where a type is narrower than its schema."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.declarations: list[str] = []
        self.warnings: list[str] = []
        self.narrowed = False
        """Whether some type refuses a value that its schema allows."""
        self._taken = set(taken)
        self._action_fields = {"text": "string"}
        self._by_content: dict[object, str] = {}
        self._by_source: dict[frozenset[int], str] = {}
        self._recursive: set[str] = set()
        self._alternatives, self._visits = Alternatives({}), count(1)

    def fresh(self, text: str) -> str:
        self._taken.add(name := unused(capitalised(text), lambda name: name not in self._taken))
        return name

    def arguments(self, tool: str, parameters: Schema) -> str:
        """The bracketed fields of a tool's constructor."""
        self._alternatives, self._by_source = Alternatives(parameters), {}
        options = self._alternatives.of(parameters, tool)
        if not (objects := [option for option in options if option.get("type", "object") == "object"]):
            raise DataError(f"`{tool}`: its parameters must be an object")
        return self._fields(objects, _Place(tool, tool), self._action_fields)

    def reply(self, tool: str, schema: object) -> ReplyType | None:
        """The datatype of a tool's reply, if that is one object with a field that is never missing or null."""
        if not isinstance(schema, dict):
            return None
        self._alternatives, self._by_source = Alternatives(schema), {}
        match self._alternatives.of(schema, tool):
            # MCP servers wrap a plain value as `result` in the schema, but not in the text that a model is shown.
            case [{"properties": dict(fields), "required": list(required)}] if list(fields) != ["result"]:
                options = {key: self._alternatives.of(field, tool) for key, field in fields.items() if key in required}
                if always := [key for key, each in options.items() if all(o.get("type") != "null" for o in each)]:
                    is_flagged = any(map(is_failure_flag, fields)) or any(
                        is_verdict_key(key) and option.get("type") == "boolean"
                        for key, field in fields.items()
                        for option in self._alternatives.of(field, tool)
                    )
                    is_generic = all(is_envelope_key(key) or is_verdict_key(key) for key in always)
                    name = self._type([schema], _Place(f"{tool}'s reply", f"{tool} reply", 1))
                    return ReplyType(name, is_flagged or is_generic)
        return None

    def _fields(self, objects: Sequence[Schema], place: _Place, typed: dict[str, str]) -> str:
        """One record for all the alternatives. Constructors of one datatype must agree on a field's type: `typed`."""
        if any(option.get("additionalProperties") for option in objects):
            self.warnings.append(f"`{place.path}` may have fields that it does not list; those are dropped")
        is_tool = place.depth == 0
        fields, indent = dict[str, str](), " " * (6 if is_tool else 2)
        for key in dict.fromkeys(key for option in objects for key in option.get("properties") or {}):
            if not key or (is_tool and key == KIND):
                raise DataError(f"`{place.path}`: a property cannot be called {json.dumps(key)}")
            nodes = [option["properties"][key] for option in objects if key in (option.get("properties") or {})]
            required = all(key in (option.get("required") or ()) for option in objects)
            type = self._type(nodes, _Place(f"{place.path}.{key}", key, place.depth + 1), optional=not required)
            name = _claim(field_name(key), type, typed, fields)
            declared = f"{indent}{named(name, KIND if is_tool and key == 'kind' else key)}: {type}"
            fields[name] = "\n".join([*comment(self._remarks(nodes, type), indent), declared])
        return "(\n" + ",\n".join(fields.values()) + ")" if fields else ""

    def _type(self, nodes: Sequence[object], place: _Place, *, optional: bool = False) -> str:
        if place.depth > MAX_NESTING:
            raise DataError(f"`{place.path[:200]}` is nested over {MAX_NESTING} deep")
        if next(self._visits) > MAX_VALUES:
            raise DataError(f"the tools have over {MAX_VALUES:,} arguments, fields and items")
        options = [option for node in nodes for option in self._alternatives.of(node, place.path)]
        values = [option for option in options if option.get("type") != "null"]
        type = self._plain(list({id(option): option for option in values}.values()), place)
        return f"Option<{type}>" if optional or len(values) < len(options) else type

    def _plain(self, options: Sequence[Schema], place: _Place) -> str:
        kinds = list(dict.fromkeys(option["type"] for option in options if "type" in option))
        if "number" in kinds and "integer" in kinds:
            kinds.remove("integer")
        # Only a datatype can hold itself.
        chosen = [o for o in options if "type" in o and id(o) not in place.collections and o["type"] in kinds]
        kind = chosen[0]["type"] if chosen else "string"
        if kinds != [kind] or any("type" not in option for option in options):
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

    def _object(self, options: Sequence[Schema], place: _Place) -> str:
        if not (records := [option for option in options if option.get("properties")]):
            members = [option.get("additionalProperties") or True for option in options]
            return f"map<string, {self._type(members, place.inside('.*'))}>"
        if (source := frozenset(map(id, records))) in self._by_source:
            self._recursive.add(self._by_source[source])
            return self._by_source[source]
        name = self._by_source[source] = self.fresh(_title(records, place.hint))
        fields = self._fields(records, place, {})
        if name not in self._recursive and fields in self._by_content:
            self._taken.remove(name)
            self._by_source[source] = self._by_content[fields]
        else:
            self._by_content[fields] = name
            self.declarations.append(f"datatype {name} = {name}{fields}")
        return self._by_source[source]

    def _array(self, options: Sequence[Schema], place: _Place) -> str:
        items = [option.get("prefixItems") or option.get("items") or True for option in options]
        if isinstance(items[0], list) and len(items[0]) > 1:
            return f"({', '.join(self._type([part], place.inside(f'[{i}]')) for i, part in enumerate(items[0]))})"
        return f"seq<{self._type([item[0] if isinstance(item, list) else item for item in items], place.inside('[]'))}>"

    def _enum(self, options: Sequence[Schema], hint: str) -> str:
        values = tuple(dict.fromkeys(value for option in options for value in option["enum"]))
        if len(values) > MAX_ENUM or "" in values:
            return "string"
        if values not in self._by_content:
            name = self._by_content[values] = self.fresh(_title(options, hint))
            cases = "".join(f"\n  | {named(self.fresh(value), value)}" for value in values)
            self.declarations.append(f"datatype {name} ={cases}")
        return self._by_content[values]

    def _remarks(self, nodes: Sequence[object], type: str) -> str:
        """The description, and the limits that the type does not hold to, for which the user may want rules."""
        schemas = [s for node in nodes if isinstance(node, dict) for s in (node, *self._alternatives.of(node, ""))]
        is_scalar = type.removeprefix("Option<").rstrip(">") in _SCALARS.values()
        keys = (*_LIMITS, "enum") if is_scalar else _LIMITS
        limits = {f"{key} {json.dumps(s[key], ensure_ascii=False)}": None for s in schemas for key in keys if key in s}
        described = next((s["description"] for s in schemas if isinstance(s.get("description"), str)), "")
        return f"{described} (Not checked: {', '.join(limits)}.)" if limits else described


def _claim(wanted: str, type: str, typed: dict[str, str], siblings: Container[str]) -> str:
    name = unused(wanted, lambda name: name not in siblings and typed.get(name, type) == type)
    typed[name] = type
    return name


def _title(options: Sequence[Schema], hint: str) -> str:
    title = options[0].get("title")
    return title if isinstance(title, str) and len(options) == 1 else hint
