"""Copies routers into a bundle, each in a folder of its own.

Every bundle goes through this module, so it imports the reader of router files, and pydantic, only for a router.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from severa.models.routing import ROUTER
from severa.store import digest

if TYPE_CHECKING:
    from severa.models.routing.files import RouterFile

_FILE_NAME = "router.toml"
_ADAPTER_FOLDER = "adapter"


def routers_in(sources: Iterable[str]) -> list[RouterFile]:
    """Read the routers among these MODELs, and all those that are nested in them."""
    routers: list[RouterFile] = []
    for source in sources:
        if source.startswith(ROUTER):
            routers += _read(source).tree()
    return routers


def packed_folder(router: RouterFile) -> str:
    """A router's folder in a bundle."""
    return f"routers/{digest(str(router.path))[:12]}"


def packed_name(source: str) -> str:
    """A MODEL as a bundle's manifest names it."""
    if not source.startswith(ROUTER):
        return source
    return f"{ROUTER}{packed_folder(_read(source))}/{_FILE_NAME}"


def packed_files(router: RouterFile) -> dict[str, bytes]:
    """The files of a router's `packed_folder`, by name. Its settings point to the bundle's own copies."""
    from severa.models.routing.files import router_text

    files = {}
    settings = router.settings
    if settings.tuned.adapter:
        for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
            files[f"{_ADAPTER_FOLDER}/{name}"] = Path(settings.tuned.adapter, name).read_bytes()
        settings = settings.changed(tuned=settings.tuned.changed(adapter=_ADAPTER_FOLDER))
    # Nested routers lie in sibling folders.
    copies = {name: f"{ROUTER}../../{packed_folder(inner)}/{_FILE_NAME}" for name, inner in router.nested.items()}
    settings = settings.changed(models=tuple(copies.get(name, name) for name in settings.models))
    files[_FILE_NAME] = router_text(settings).encode()
    return files


def _read(source: str) -> RouterFile:
    from severa.models.routing.files import read_router

    return read_router(source)
