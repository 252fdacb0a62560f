"""Settings as pydantic models, and the reader of the TOML files that hold them: recipes and routers.

pydantic does the checking. This module words its errors, and finds the line or the `--set` that each is about.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeGuard, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, PydanticCustomError

from severa.errors import UsageError
from severa.lang.source import read_text, suggestion

Key = tuple[str, ...]
"""A setting's name, after the names of the tables that it is in."""

_MAX_ERRORS_SHOWN = 10
_MAX_NUMBER = 2**53  # above this, a float does not hold every whole number
_FROM_TOML = "from TOML"
_BOUND_ERRORS = ("greater_than", "greater_than_equal", "less_than", "less_than_equal")
_TYPE_NAMES: dict[object, str] = {
    bool: "true or false",
    int: "a whole number, 0 or more",
    float: "a number, 0 or more",
    str: "text in quotes",
    tuple[str, ...]: "a list of texts in quotes",
    tuple[float, ...]: "a list of numbers, each 0 or more",
}


class SettingError(UsageError, ValueError):
    """A setting has a value that cannot be used. The message starts with its name, in backticks."""


def require(holds: bool, name: str, expected: str, value: object) -> None:
    """Raise a `SettingError` unless the condition `holds`."""
    if not holds:
        raise SettingError(f"`{name}` must be {expected}, not {value!r}")


class SettingsModel(BaseModel):
    """A table of settings: frozen, strictly typed, and with no keys but its own.

    Every number is finite and not negative, without saying so. Further limits go in a field's `ge`, `gt`, `le` and
    `lt`, or in a validator that calls `require`. A field's `description` is its entry in the manual.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    @classmethod
    def checked(cls, **values: object) -> Self:
        """Make the settings from a user's arguments. Raises a `SettingError` for the first that is wrong."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise SettingError(_explain(cls, values, error.errors()[0]).cause) from None

    @field_validator("*", mode="before")
    @classmethod
    def _prepare(cls, value: object, info: ValidationInfo) -> object:
        """Before each field's own check: respell a file's value, and apply the limits that all numbers have."""
        if info.context == _FROM_TOML and info.field_name:
            value = _respell(value, cls.model_fields[info.field_name].annotation)
        items = value if isinstance(value, tuple) else (value,)
        for item in items:
            if isinstance(item, int | float) and not 0 <= item < _MAX_NUMBER:
                raise PydanticCustomError("number_range", "Input should be finite, and 0 or more")
        return value


AnySettings = TypeVar("AnySettings", bound=SettingsModel)


class SettingsFile:
    """A TOML file of settings, with the command line's overrides applied.

    `plural` is what such files are called, and `format` is the version of them that can be read. Each override is
    `KEY=VALUE` or `TABLE.KEY=VALUE`. In a key, letter case does not matter, and `-` is `_`.
    """

    def __init__(self, path: Path, plural: str, format: int, overrides: Sequence[str] = ()) -> None:
        self.path = path
        self._text = read_text(path)
        self._taken: set[str] = set()
        try:
            self._values = _normalize_keys(tomllib.loads(self._text))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not valid TOML: {str(error)[:200]}") from None
        self._overrides = {_apply_override(self._values, override): override for override in overrides}
        stated = self.take("format")
        if stated not in (format, None):
            raise self.error(("format",), f"this severa reads {plural} of format {format}, not {show_value(stated)}")

    def take(self, name: str) -> Any:
        """Remove and return a top-level key that is not a setting, such as `method`. None if it is absent."""
        self._taken.add(name)
        return self._values.pop(name, None)

    def parse(self, model: type[AnySettings]) -> AnySettings:
        """Check the file against `model`. Raises one `UsageError` with the mistakes, in the file's order."""
        try:
            return model.model_validate(self._values, context=_FROM_TOML)
        except ValidationError as error:
            details = sorted(error.errors(), key=lambda detail: _position(self._values, _key_of(detail)))
        # Several wrong items of one list are one mistake.
        mistakes = dict.fromkeys(_explain(model, self._values, detail, self._taken) for detail in details)
        messages = [str(self.error(mistake.key, mistake.cause, mistake.help)) for mistake in mistakes]
        raise UsageError("\n".join(messages[:_MAX_ERRORS_SHOWN]))

    def error(self, key: Key, cause: str, help: str = "") -> UsageError:
        """Make an error that starts with where `key` was set."""
        message = f"{self._location(key)}: {cause}"
        if help:
            message += f"\n  help: {help}"
        return UsageError(message)

    def _location(self, key: Key) -> str:
        """Where a key, or anything in a table, was set: by an override, on a line, or else just in the file."""
        for overridden, override in self._overrides.items():
            if overridden[: len(key)] == key:
                return f"--set {override[:80]}"
        for line, written in self._keys_by_line():
            if written[: len(key)] == key:
                return f"{self.path}:{line}"
        return str(self.path)

    def _keys_by_line(self) -> Iterator[tuple[int, Key]]:
        """Scan the text for its tables and keys, since `tomllib` keeps no positions."""
        table: Key = ()
        for number, line in enumerate(self._text.split("\n"), 1):
            match = re.match(r"""\s*(?:\[+(?P<table>[^\]]+)\]|(?P<key>[\w."' -]+)=)""", line)
            if match and match["table"]:
                table = _parse_key(match["table"])
                yield number, table
            elif match:
                yield number, (*table, *_parse_key(match["key"]))


def show_value(value: object) -> str:
    """Write a value briefly, for a message about a TOML file."""
    if isinstance(value, bool):
        return str(value).lower()
    return "a table" if isinstance(value, dict) else repr(value)[:80]


# Reading TOML


def _parse_key(text: str) -> Key:
    """Split a dotted key, in its one spelling: `Lora."Learning-Rate"` gives `("lora", "learning_rate")`."""
    return tuple(part.strip(" \t\"'").lower().replace("-", "_") for part in text.split("."))


def _normalize_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """Copy a table with each key in its one spelling. Raises ValueError if two then clash."""
    normalized = {}
    for name, value in table.items():
        normalized[".".join(_parse_key(name))] = _normalize_keys(value) if isinstance(value, dict) else value
    if len(normalized) < len(table):
        raise ValueError("a key is given twice, in different spellings")
    return normalized


def _apply_override(table: dict[str, Any], override: str) -> Key:
    """Set the value that a `--set` gives, making any table on the way to it, and return its key."""
    name, equals, text = override.partition("=")
    key = _parse_key(name)
    if not (equals and all(key)):
        raise UsageError(f"`--set {override[:80]}` is not KEY=VALUE\n  help: for example, `--set lora.rank=8`")
    for part in key[:-1]:
        if not isinstance(table.get(part), dict):
            table[part] = {}
        table = table[part]
    try:
        table[key[-1]] = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        table[key[-1]] = text.strip()  # a shell has taken the quotes off
    return key


def _respell(value: object, annotation: object) -> object:
    """Accept what a file may fairly write: a choice in capitals, one item for a list, `1e3` for a whole number."""
    if get_origin(annotation) is Literal and isinstance(value, str):
        return value.lower()
    if get_origin(annotation) is tuple:
        return tuple(value) if isinstance(value, list) else (value,)
    if annotation is int and isinstance(value, float) and value.is_integer():
        return int(value)
    return value


# Wording pydantic's errors


@dataclass(frozen=True)
class _Mistake:
    key: Key
    cause: str
    help: str = ""


def _explain(
    root: type[SettingsModel], values: Mapping[str, Any], error: ErrorDetails, other_keys: set[str] | None = None
) -> _Mistake:
    """Say what one of pydantic's errors means. `other_keys` are the top-level keys that are not settings."""
    key = _key_of(error)
    if error["type"] == "value_error":
        # A validator raised a `SettingError`. A table's own validator names the setting only in the message.
        cause = str(error["ctx"]["error"])
        table = key if _is_table(_annotation_at(root, key)) else key[:-1]
        name = cause.split("`")[1]
        return _Mistake((*table, *name.split(".")), cause)

    fields = _annotation_at(root, key[:-1]).model_fields
    if error["type"] == "extra_forbidden":
        help = _help_for_unknown_key(root, key, fields, other_keys or set())
        return _Mistake(key, f"there is no setting `{'.'.join(key)[:80]}`", help)

    field = fields[key[-1]]
    if error["type"] in _BOUND_ERRORS:
        value = float(error["input"]) if field.annotation is float else error["input"]
        return _Mistake(key, f"`{key[-1]}` must be {_describe_bounds(field, error['type'])}, not {value!r}")

    # What is left is a wrong type. The value is shown as it was written, and not as it was respelt.
    written: Any = values
    for part in key:
        written = written[part]
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    expected = f"one of {', '.join(map(repr, choices))}" if choices else _TYPE_NAMES.get(field.annotation, "a table")
    cause = f"`{'.'.join(key)}` must be {expected}, not {show_value(written)}"
    return _Mistake(key, cause, suggestion(str(written)[:80], choices, ""))


def _describe_bounds(field: FieldInfo, error_type: str) -> str:
    """Say in words what a number may be: its whole range, or else the bound that it broke."""
    bounds = {
        name: f"{getattr(constraint, name):,}"
        for constraint in field.metadata
        for name in ("gt", "ge", "lt", "le")
        if hasattr(constraint, name)
    }
    if "ge" in bounds and "le" in bounds:
        return f"from {bounds['ge']} to {bounds['le']}"
    if "gt" in bounds and "lt" in bounds:
        return f"between {bounds['gt']} and {bounds['lt']}"
    match error_type:
        case "greater_than":
            return f"above {bounds['gt']}"
        case "greater_than_equal":
            return f"{bounds['ge']} or more"
        case "less_than":
            return f"below {bounds['lt']}"
        case _:
            return f"at most {bounds['le']}"


def _help_for_unknown_key(
    root: type[SettingsModel], key: Key, siblings: Mapping[str, FieldInfo], other_keys: set[str]
) -> str:
    """Point to a key of this name in another table, or else to a near name in this one."""
    name = key[-1]
    if len(key) > 1 and name in {*root.model_fields, *other_keys}:
        return f"`{name}` goes above the first table"
    homes = [
        f"`[{table}]`"
        for table, field in root.model_fields.items()
        if _is_table(field.annotation) and name in field.annotation.model_fields
    ]
    if homes and f"{name}s" not in siblings:  # `model` is more likely a slip for `models` than a misplaced key
        return f"`{name}` belongs under {' or '.join(homes)}"
    return suggestion(name[:80], siblings, f"the settings here are {', '.join(f'`{other}`' for other in siblings)}")


def _key_of(error: ErrorDetails) -> Key:
    """The key that an error is about, without the position of an item in a list."""
    return tuple(part for part in error["loc"] if isinstance(part, str))


def _position(values: Mapping[str, Any], key: Key) -> list[int]:
    """Where a key stands among those that were given, at each level of tables."""
    position = []
    for part in key:
        if part not in values:
            break
        position.append(list(values).index(part))
        values = values[part]
    return position


def _annotation_at(root: type[SettingsModel], key: Key) -> Any:
    """The type of the setting or the table at a key."""
    annotation: Any = root
    for part in key:
        annotation = annotation.model_fields[part].annotation
    return annotation


def _is_table(annotation: object) -> TypeGuard[type[SettingsModel]]:
    return isinstance(annotation, type) and get_origin(annotation) is None and issubclass(annotation, SettingsModel)
