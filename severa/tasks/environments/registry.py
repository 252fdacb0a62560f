"""From an environment's name, such as `tau2:retail`, to the environment."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from severa.errors import SeveraError, UsageError
from severa.lang.program import Program
from severa.lang.source import suggestion
from severa.runtime.guards import describe_error
from severa.runtime.imports import import_callable
from severa.tasks.environments.foreign import ForeignEnvironment
from severa.tasks.environments.interface import Environment

_GENERATED = {
    "shop": ("shop", "Shop"),
    "preferences": ("preferences", "Preferences"),
    "inspection": ("inspection.environment", "Inspection"),
}
_NAMES = ("tau2:retail", "tau2:airline", *_GENERATED)


class Origin(NamedTuple):
    """What an environment was opened from."""

    name: str
    data: Path | None = None


def environment_name(program: Program) -> str | None:
    """What the agent's `{:environment}` says, if it has one."""
    name = program.agent.setting("environment") if program.agent else None
    return name if isinstance(name, str) else None


def open_environment(name: str, folder: Path, data: Path | None = None) -> Environment:
    """A user's module is looked for in `folder` too. `data` is where the environment's files are."""
    opened = _open(name, folder, data)
    vars(opened)["origin"] = Origin(name, data)
    return opened


def origin_of(environment: object) -> Origin | None:
    """None unless `open_environment` gave it."""
    origin = getattr(environment, "origin", None)
    return origin if isinstance(origin, Origin) else None


def _open(name: str, folder: Path, data: Path | None) -> Environment:
    kind, _, suffix = name.partition(":")
    if kind == "python":
        module, _, maker = suffix.partition(":")
        return ForeignEnvironment(_make(name, _import(name, module, maker, folder), *[data] if data else []))
    if kind == "tau2" and name in _NAMES:
        from severa.domains.tau2.environment import Tau2

        return Tau2(suffix, data)
    if kind not in _GENERATED:
        known = f"write {', '.join(f'`{other}`' for other in _NAMES)} or `python:module:name`"
        raise UsageError(f"there is no environment `{name}`\n  help: {suggestion(name, _NAMES, known)}")
    if data:
        raise UsageError(f"the environment `{name}` generates its tasks, and reads no data")
    module, maker = _GENERATED[kind]
    return _make(name, _import(name, f"severa.domains.{module}", maker, folder), *[suffix] if suffix else [])


def _import(name: str, module: str, maker: str, folder: Path) -> Callable[..., Any]:
    try:
        return import_callable(module, maker, [folder, Path()])
    except ImportError as error:
        raise UsageError(f"the environment `{name}` cannot be imported: {error}") from error


def _make(name: str, maker: Callable[..., Environment], *args: object) -> Environment:
    try:
        made = maker(*args)
    except SeveraError:
        raise
    except Exception as error:
        raise UsageError(f"the environment `{name}` cannot be made: {describe_error(error)}") from error
    if missing := [f"`{member}`" for member in ("name", "tasks", "start") if not hasattr(made, member)]:
        raise UsageError(f"`{name}` is not an environment: it has no {' and no '.join(missing)}")
    return made
