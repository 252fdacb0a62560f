"""What a domain offers, and the look-up of the registered ones. The registry itself is `severa/domains/__init__.py`.

A domain names its parts by entry points, which are strings of the form `module:name`. None is imported until it is
needed, so a command that uses no domain pays for none.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class DataDownload:
    """What `severa fetch NAME` does for a domain."""

    entry_point: str
    """A function that takes the URL of a mirror, or None, and returns the folder that then holds the data."""
    description: str
    """What the data is, for `severa fetch --help`. It completes the sentence "NAME is ..."."""


@dataclass(frozen=True)
class Domain:
    """A built-in family of environments, named `NAME` or `NAME:VARIANT`, and what comes with them."""

    environment: str
    """The entry point of its `Environment` class, which is called with the variant, if the name has one."""
    variants: tuple[str, ...] = ()
    """If any are listed, a name must have one of them. Otherwise the class checks its variant itself."""
    data_files: str | None = None
    """The entry point of `(variant, data) -> paths`, which gives what the environment reads if `--data` is `data`.

    The class then gets `data=` too. A domain with none generates its tasks, and refuses `--data`.
    """
    download: DataDownload | None = None
    commands: tuple[str, ...] = ()
    """The entry points of its click commands. Their modules are imported by every command, so they must be light."""


def registered_domains() -> Mapping[str, Domain]:
    """Return the registered domains, by name."""
    # By name, because the domains are built on all of severa, and nothing in severa depends on one.
    domains: Mapping[str, Domain] = import_module("severa.domains").DOMAINS
    return domains


def load_entry_point(entry_point: str) -> Any:
    """Import and return what `module:name` names."""
    module, _, name = entry_point.partition(":")
    return getattr(import_module(module), name)
