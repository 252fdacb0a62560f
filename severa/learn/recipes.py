"""Recipes: TOML files that say how to train. `method` picks the dataclass that holds the other settings."""

from __future__ import annotations

import math
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from severa.errors import UsageError
from severa.lang.source import read_text, suggestion
from severa.learn.grpo.settings import GrpoRecipe
from severa.learn.signals.settings import SettingError

Recipe = GrpoRecipe
METHODS: dict[str, type[Recipe]] = {"grpo": GrpoRecipe}
RECIPE_FORMAT = 1

_PACKAGE = Path(__file__).resolve().parent.parent
_KINDS: dict[object, str] = {
    bool: "true or false",
    int: "a whole number, 0 or more",
    float: "a number, 0 or more",
    str: "text in quotes",
    tuple[str, ...]: "a list of texts in quotes",
}

Key = tuple[str, ...]


def shipped_recipes() -> dict[str, Path]:
    folder = _PACKAGE / "trainers" if (_PACKAGE / "trainers").is_dir() else _PACKAGE.parent / "trainers"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """`path` may also be the name of one of severa's own recipes. Each override is `KEY=VALUE` or `TABLE.KEY=VALUE`."""
    path = _found(path)
    text = read_text(path)
    try:
        given = _folded(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {str(error)[:200]}") from None
    reader = _Reader(path, text, dict(_override(given, override) for override in overrides))
    if (format := given.pop("format", RECIPE_FORMAT)) != RECIPE_FORMAT:
        raise UsageError(reader.fault(("format",), f"this severa reads recipes of format 1, not {_shown(format)}"))
    method = given.pop("method", None)
    if not isinstance(method, str) or method.lower() not in METHODS:
        cause = "the recipe does not say its `method`" if method is None else f"there is no method {_shown(method)}"
        known = f"write {' or '.join(f'`method = {name!r}`' for name in METHODS)} above the first table"
        raise UsageError(reader.fault(("method",), cause, suggestion(str(method), METHODS, known)))
    faults: list[str] = []
    recipe: Recipe = reader.table(METHODS[method.lower()], given, (), faults)
    if faults:
        raise UsageError("\n".join(faults[:10]))
    return recipe


@dataclass(frozen=True)
class _Reader:
    path: Path
    text: str
    overrides: Mapping[Key, str]

    def table(self, kind: Any, given: Mapping[str, Any], above: Key, faults: list[str]) -> Any:
        """The settings, or None with more `faults`."""
        hints, values, before = get_type_hints(kind), {}, len(faults)
        for name, value in given.items():
            key, hint = (*above, name), hints.get(name)
            if hint is None:
                faults.append(self.fault(key, f"there is no setting `{'.'.join(key)[:80]}`", _instead(key, hints)))
            elif is_dataclass(hint) and isinstance(value, dict):
                values[name] = self.table(hint, value, key, faults)
            elif (fitted := _fitted(value, hint)) is not None:
                values[name] = fitted
            else:
                choices = get_args(hint) if get_origin(hint) is Literal else ()
                wanted = f"one of {', '.join(map(repr, choices))}" if choices else _KINDS.get(hint, "a table")
                cause = f"`{'.'.join(key)}` must be {wanted}, not {_shown(value)}"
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


def _found(path: Path) -> Path:
    shipped = shipped_recipes()
    if path.parent in (Path(), Path("trainers")) and path.suffix in ("", ".toml") and not path.is_file():
        if path.stem not in shipped:
            known = f"severa's own recipes are {', '.join(f'`{name}`' for name in shipped)}"
            raise UsageError(f"there is no recipe {path}\n  help: {suggestion(path.stem, shipped, known)}")
        return shipped[path.stem]
    return path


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
    if hint == tuple[str, ...]:
        texts = [value] if isinstance(value, str) else value
        return tuple(texts) if isinstance(texts, list) and all(isinstance(text, str) for text in texts) else None
    if hint in (int, float):
        fits = type(value) in (int, float) and 0 <= value < 2**53 and (hint is float or value == math.floor(value))
        return hint(value) if fits else None
    return value if type(value) is hint else None


def _instead(key: Key, hints: Mapping[str, Any]) -> str:
    """A key of the right name in another table, or else a near name in this one."""
    for method in METHODS.values():
        top = get_type_hints(method)
        if key[1:] and key[-1] in {*top, "method"}:
            return f"`{key[-1]}` goes above the first table"
        if homes := [name for name, hint in top.items() if is_dataclass(hint) and key[-1] in get_type_hints(hint)]:
            return f"`{key[-1]}` belongs under {' or '.join(f'`[{name}]`' for name in homes)}"
    return suggestion(key[-1][:80], hints, f"the settings here are {', '.join(f'`{name}`' for name in hints)}")


def _shown(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else "a table" if isinstance(value, dict) else repr(value)[:80]
