"""Opens an environment by its name: `DOMAIN`, `DOMAIN:VARIANT`, or `python:module:name` for the user's own."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from severa.errors import SeveraError, UsageError
from severa.lang.program import Program
from severa.lang.source import suggestion
from severa.runtime.imports import import_callable
from severa.runtime.model import describe_error
from severa.tasks.domains import Domain, load_entry_point, registered_domains
from severa.tasks.environments.checked import CheckedEnvironment
from severa.tasks.environments.interface import Environment


class Origin(NamedTuple):
    """The name and the `--data` that an environment was opened from, with which a worker can open it again."""

    name: str
    data: Path | None = None


def environment_name(program: Program) -> str | None:
    """Return the name in the agent's `{:environment}`, if it has one."""
    name = program.agent.setting("environment") if program.agent else None
    return name if isinstance(name, str) else None


def open_environment(name: str, folder: Path, data: Path | None = None) -> Environment:
    """Make the environment of this name. Raises `UsageError` if there is none.

    A user's module is looked for in `folder` too. `data` is where the environment's files are.
    """
    is_users_own = name.partition(":")[0] == "python"
    environment = _open_users_own(name, folder, data) if is_users_own else _open_built_in(name, data)
    # The protocol has no such attribute, and the class may be a frozen dataclass.
    vars(environment)["origin"] = Origin(name, data)
    return environment


def origin_of(environment: object) -> Origin | None:
    """Return what an environment was opened from, or None if it did not come from `open_environment`."""
    origin = getattr(environment, "origin", None)
    return origin if isinstance(origin, Origin) else None


def environment_inputs(name: str, data: Path | None) -> list[Path]:
    """Return the files and folders that an environment reads. `data` is what the user named for it."""
    domain, variant = _domain_of(name)
    places = [data]
    if domain and domain.data_files:
        places = load_entry_point(domain.data_files)(variant, data)
    return [place for place in places if place]


def _domain_of(name: str) -> tuple[Domain | None, str]:
    """Return the domain that has an environment of this name, if any, and the name's variant."""
    domain_name, _, variant = name.partition(":")
    domain = registered_domains().get(domain_name)
    if domain and domain.variants and variant not in domain.variants:
        return None, variant
    return domain, variant


def _built_in_names() -> list[str]:
    names = []
    for name, domain in registered_domains().items():
        names += [f"{name}:{variant}" for variant in domain.variants] or [name]
    return names


def _open_built_in(name: str, data: Path | None) -> Environment:
    domain, variant = _domain_of(name)
    if domain is None:
        names = _built_in_names()
        listed = ", ".join(f"`{other}`" for other in names)
        help = suggestion(name, names, f"write {listed} or `python:module:name`")
        raise UsageError(f"there is no environment `{name}`\n  help: {help}")
    if data and not domain.data_files:
        raise UsageError(f"the environment `{name}` generates its tasks, and reads no data")
    factory = load_entry_point(domain.environment)
    if variant:
        factory = partial(factory, variant)
    if domain.data_files:
        factory = partial(factory, data=data)
    return _make(name, factory)


def _open_users_own(name: str, folder: Path, data: Path | None) -> Environment:
    module, _, attribute = name.partition(":")[2].partition(":")
    try:
        factory = import_callable(module, attribute, [folder, Path()])
    except ImportError as error:
        raise UsageError(f"the environment `{name}` cannot be imported: {error}") from error
    if data:
        factory = partial(factory, data)
    return CheckedEnvironment(_make(name, factory))


def _make(name: str, factory: Callable[[], Environment]) -> Environment:
    """Call an environment's factory, and check that what it returns is one."""
    try:
        environment = factory()
    except SeveraError:
        raise
    except Exception as error:
        raise UsageError(f"the environment `{name}` cannot be made: {describe_error(error)}") from error
    missing = [f"`{member}`" for member in ("name", "tasks", "start") if not hasattr(environment, member)]
    if missing:
        raise UsageError(f"`{name}` is not an environment: it has no {' and no '.join(missing)}")
    return environment
