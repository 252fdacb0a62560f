"""Copies routers into a bundle, each in a folder of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from severa.models.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from severa.models.routing import ROUTER
from severa.models.routing.files import RouterFile, Tuned, read_router, router_text
from severa.store import digest

_FILE, _ADAPTER = "router.toml", "adapter"


def routers_in(sources: Iterable[str]) -> list[RouterFile]:
    return [router for source in sources if source.startswith(ROUTER) for router in read_router(source).tree()]


def home(router: RouterFile) -> str:
    """Its folder in a bundle."""
    return f"routers/{digest(str(router.path))[:12]}"


def packed(models: Mapping[str, str]) -> tuple[dict[str, str], dict[str, bytes]]:
    """The models as a bundle's manifest names them, and the bundle's files for those that are routers."""
    files = {}
    for router in routers_in(models.values()):
        settings, moved = router.settings, {name: f"../../{home(inner)}" for name, inner in router.nested.items()}
        if settings.tuned.adapter:
            for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
                files[f"{home(router)}/{_ADAPTER}/{name}"] = Path(settings.tuned.adapter, name).read_bytes()
            settings = replace(settings, tuned=Tuned(settings.tuned.model, _ADAPTER))
        names = tuple(f"{ROUTER}{moved[name]}/{_FILE}" if name in moved else name for name in settings.models)
        files[f"{home(router)}/{_FILE}"] = router_text(replace(settings, models=names)).encode()
    routed = {name: read_router(source) for name, source in models.items() if source.startswith(ROUTER)}
    return {**models, **{name: f"{ROUTER}{home(router)}/{_FILE}" for name, router in routed.items()}}, files
