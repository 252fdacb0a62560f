"""Reads a TOML file of settings into dataclasses, and gives the line of each fault."""

from __future__ import annotations

import math
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from severa.errors import UsageError
from severa.lang.source import read_text, suggestion

Settings = TypeVar("Settings")
Key = tuple[str, ...]

_KINDS: dict[object, str] = {
    bool: "true or false",
    int: "a whole number, 0 or more",
    float: "a number, 0 or more",
    str: "text in quotes",
    tuple[str, ...]: "a list of texts in quotes",
    tuple[float, ...]: "a list of numbers, each 0 or more",
}


class SettingError(UsageError, ValueError):
    """A setting has a value that cannot be used. The message starts with its name."""


def require(holds: bool, name: str, expected: str, value: object) -> None:
    if not holds:
        raise SettingError(f"`{name}` must be {expected}, not {value!r}")


class TomlFile:
    """`plural` says what such files are called. Each override is `KEY=VALUE` or `TABLE.KEY=VALUE`."""

    def __init__(self, path: Path, plural: str, format: int, overrides: Sequence[str] = ()) -> None:
        self.path, self.text, self._taken = path, read_text(path), set[str]()
        try:
            self._given = _folded(tomllib.loads(self.text))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not valid TOML: {str(error)[:200]}") from None
        self.overrides = dict(_override(self._given, override) for override in overrides)
        if (found := self.take("format")) not in (format, None):
            cause = f"this severa reads {plural} of format {format}, not {shown(found)}"
            raise UsageError(self.fault(("format",), cause))

    def take(self, name: str) -> Any:
        """A key above the first table that is no setting, or None."""
        self._taken.add(name)
        return self._given.pop(name, None)

    def settings(self, kind: type[Settings]) -> Settings:
        faults: list[str] = []
        settings: Settings = self._table(kind, self._given, (), faults, get_type_hints(kind))
        if faults:
            raise UsageError("\n".join(faults[:10]))
        return settings

    def _table(self, kind: Any, given: Mapping[str, Any], above: Key, faults: list[str], top: Mapping[str, Any]) -> Any:
        """The settings, or None with more `faults`."""
        hints, values, before = get_type_hints(kind), {}, len(faults)
        for name, value in given.items():
            key, hint = (*above, name), hints.get(name)
            if hint is None:
                cause = f"there is no setting `{'.'.join(key)[:80]}`"
                faults.append(self.fault(key, cause, self._instead(key, hints, top)))
            elif is_dataclass(hint) and isinstance(value, dict):
                values[name] = self._table(hint, value, key, faults, top)
            elif (fitted := _fitted(value, hint)) is not None:
                values[name] = fitted
            else:
                choices = get_args(hint) if get_origin(hint) is Literal else ()
                wanted = f"one of {', '.join(map(repr, choices))}" if choices else _KINDS.get(hint, "a table")
                cause = f"`{'.'.join(key)}` must be {wanted}, not {shown(value)}"
                faults.append(self.fault(key, cause, suggestion(str(value)[:80], choices, "")))
        try:
            return kind(**values) if len(faults) == before else None
        except SettingError as error:
            faults.append(self.fault((*above, *str(error).split("`")[1].split(".")), str(error)))
            return None

    def fault(self, key: Key, cause: str, help: str = "") -> str:
        chosen = next((text for own, text in self.overrides.items() if own[: len(key)] == key), None)
        line = next((f":{number}" for number, own in self._keys() if own[: len(key)] == key), "")
        return f"{f'--set {chosen[:80]}' if chosen else f'{self.path}{line}'}: {cause}" + f"\n  help: {help}" * bool(
            help
        )

    def _keys(self) -> Iterator[tuple[int, Key]]:
        table: Key = ()
        for number, line in enumerate(self.text.split("\n"), 1):
            if found := re.match(r"""\s*(?:\[+([^\]]+)\]|([\w."' -]+)=)""", line):
                key = _key(found[1] or found[2])
                table = key if found[1] else table
                yield number, key if found[1] else (*table, *key)

    def _instead(self, key: Key, hints: Mapping[str, Any], top: Mapping[str, Any]) -> str:
        """A key of the right name in another table, or else a near name in this one."""
        if key[1:] and key[-1] in {*top, *self._taken}:
            return f"`{key[-1]}` goes above the first table"
        homes = [name for name, hint in top.items() if is_dataclass(hint) and key[-1] in get_type_hints(hint)]
        if homes and f"{key[-1]}s" not in hints:
            return f"`{key[-1]}` belongs under {' or '.join(f'`[{name}]`' for name in homes)}"
        return suggestion(key[-1][:80], hints, f"the settings here are {', '.join(f'`{name}`' for name in hints)}")


def _key(text: str) -> Key:
    return tuple(part.strip(" \t\"'").lower().replace("-", "_") for part in text.split("."))


def _folded(table: Mapping[str, Any]) -> dict[str, Any]:
    """Letter case in a key does not matter, and `-` is `_`."""
    folded = {".".join(_key(name)): _folded(one) if isinstance(one, dict) else one for name, one in table.items()}
    if len(folded) < len(table):
        raise ValueError("a key is given twice, in different spellings")
    return folded


def _override(given: dict[str, Any], override: str) -> tuple[Key, str]:
    name, equals, text = override.partition("=")
    if not (equals and all(key := _key(name))):
        raise UsageError(f"`--set {override[:80]}` is not KEY=VALUE\n  help: for example, `--set lora.rank=8`")
    for part in key[:-1]:
        given[part] = given[part] if isinstance(given.get(part), dict) else {}
        given = given[part]
    try:
        given[key[-1]] = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        given[key[-1]] = text.strip()  # a shell has taken the quotes off
    return key, override


def _fitted(value: Any, hint: Any) -> Any:
    """None if the value is not of that type."""
    if get_origin(hint) is Literal:
        return value.lower() if isinstance(value, str) and value.lower() in get_args(hint) else None
    if get_origin(hint) is tuple:
        items = [_fitted(item, get_args(hint)[0]) for item in (value if isinstance(value, list) else [value])]
        return None if None in items else tuple(items)
    if hint in (int, float):
        fits = type(value) in (int, float) and 0 <= value < 2**53 and (hint is float or value == math.floor(value))
        return hint(value) if fits else None
    return value if type(value) is hint else None


def shown(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else "a table" if isinstance(value, dict) else repr(value)[:80]
