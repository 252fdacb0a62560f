"""Copies routers into a bundle, each in a folder of its own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from severa.models.routing import ROUTER
from severa.models.routing.files import RouterFile, Tuned, read_router, router_text
from severa.store import digest

_FILE, _ADAPTER = "router.toml", "adapter"


def routers_in(sources: Iterable[str]) -> list[RouterFile]:
    return [router for source in sources if source.startswith(ROUTER) for router in read_router(source).tree()]


def home(router: RouterFile) -> str:
    """Its folder in a bundle."""
    return f"routers/{digest(str(router.path))[:12]}"


def packed_name(source: str) -> str:
    """A MODEL as a bundle's manifest names it."""
    return f"{ROUTER}{home(read_router(source))}/{_FILE}" if source.startswith(ROUTER) else source


def packed_files(router: RouterFile) -> dict[str, bytes]:
    """By their names in its `home`."""
    files, settings = {}, router.settings
    if settings.tuned.adapter:
        for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
            files[f"{_ADAPTER}/{name}"] = Path(settings.tuned.adapter, name).read_bytes()
        settings = replace(settings, tuned=Tuned(settings.tuned.model, _ADAPTER))
    moved = {name: f"{ROUTER}../../{home(inner)}/{_FILE}" for name, inner in router.nested.items()}
    settings = replace(settings, models=tuple(moved.get(name, name) for name in settings.models))
    return {**files, _FILE: router_text(settings).encode()}
