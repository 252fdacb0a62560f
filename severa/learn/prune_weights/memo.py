"""Keeps rollouts, scores and the dense model's figures in severa's cache, under all that they depend on."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from severa.store import Store, cache_folder, digest
from severa.version import __version__

_FORMAT = 2
"""Part of every key, so that no version reads another's entries."""


@dataclass(frozen=True)
class Memo:
    store: Store | None
    scope: str

    @staticmethod
    def open(wanted: bool) -> Memo:
        return Memo(Store(cache_folder() / "pruning") if wanted else None, f"{_FORMAT} {__version__}")

    def within(self, *parts: object) -> Memo:
        return Memo(self.store, digest(repr([self.scope, *parts])))

    def read(self, key: object) -> Any:
        return self.store.read(self.within(key).scope) if self.store else None

    def write(self, key: object, value: object) -> None:
        if self.store:
            with suppress(OSError):  # a cache that cannot be written must not stop the work
                self.store.write(self.within(key).scope, value)

    def get(self, key: object, make: Callable[[], Any]) -> Any:
        if (found := self.read(key)) is None:
            self.write(key, found := make())
        return found
