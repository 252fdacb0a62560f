"""Resuming by memoisation: work starts again from its beginning, and finds on disk the results that it has paid for.

A journal keeps the whole rollouts of one batch until that batch is done. A memo keeps what a method of learning made
of them, such as their grades, and its other costly steps, for as long as its folder lasts.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from severa.store import Store, digest


class Memo:
    """JSON values by key, in a folder. Any number of threads and processes may share one, or be killed.

    Args:
        folder: Where the entries are. With None, nothing is kept.
        scope: All that the values depend on beside their keys. Entries of another scope are not found.
        on_write_error: Is given the error of a failed write, which is otherwise raised.
    """

    def __init__(
        self, folder: Path | None, scope: str = "", on_write_error: Callable[[OSError], None] | None = None
    ) -> None:
        self.folder = folder
        self.scope = scope
        self.misses = 0
        """How many values `once` had to compute. While it is 0, resumed work is only catching up."""
        self._store = Store(folder) if folder else None
        self._on_write_error = on_write_error

    def within(self, *parts: object) -> Memo:
        """A memo in the same folder, for values that also depend on the `repr` of these parts."""
        return Memo(self.folder, digest(repr([self.scope, *parts])), self._on_write_error)

    def once(self, key: str, compute: Callable[[], Any], keep: Callable[[Any], bool] | None = None) -> Any:
        """The stored value, or else a computed one, which is stored unless `keep` refuses it. It must not be None."""
        value = self.read(key)
        if value is None:
            self.misses += 1
            # A resumed run gets lists for tuples, so the first must too.
            value = json.loads(json.dumps(compute()))
            if keep is None or keep(value):
                self.write(key, value)
        return value

    def read(self, key: str) -> Any:
        """The stored value, or None if it is missing or damaged."""
        return self._store.read(digest(self.scope + key)) if self._store else None

    def write(self, key: str, value: object) -> None:
        """Store a value, whole or not at all."""
        if self._store is None:
            return
        try:
            self._store.write(digest(self.scope + key), value)
        except OSError as error:
            if self._on_write_error is None:
                raise
            self._on_write_error(error)

    def __contains__(self, key: str) -> bool:
        return self.read(key) is not None
