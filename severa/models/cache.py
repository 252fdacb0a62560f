"""Replies kept on disk, so that a run can be repeated or resumed without paying twice."""

from __future__ import annotations

import json
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from weakref import WeakValueDictionary

from severa.models.chat import Call, Completion, Prompt
from severa.runtime.trace import Usage
from severa.store import Store, cache_folder, digest

FORMAT = 1
"""Raise it when an entry changes its shape, or a back end changes what it sends for the same prompt."""

_OPTIONAL_FIELDS = ("description", "sampling", "via")
"""These enter a key only if they are used, so that entries written by a version without them are still found."""

_lock = threading.Lock()
_key_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
"""For the keys that some thread is working on. They are the process's, since two caches may share a folder."""


class ReplyCache:
    """A cache with one file for each reply, written atomically and with a checksum. A prompt is kept only as a hash."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = cache_folder(folder)
        self._store = Store(self.folder / f"replies-v{FORMAT}")
        self._warned = False

    @staticmethod
    def key(identity: str, prompt: Prompt, seed: int) -> str:
        """The key of a reply. `identity` names the model and its endpoint."""
        return digest(json.dumps([identity, asdict(prompt, dict_factory=_without_unused), seed]))

    @contextmanager
    def turn(self, key: str) -> Iterator[None]:
        """Wait until no other thread is working on this key.

        Equal prompts must take turns. Otherwise they could get two replies, of which a second run would see only one.
        """
        with _lock:
            key_lock = _key_locks.setdefault(key, threading.Semaphore())
        with key_lock:
            yield

    def get(self, key: str) -> Completion | None:
        """The stored reply, or None if there is none or it is damaged."""
        entry = self._store.read(key)
        if entry is None:
            return None
        try:
            stored_calls = [entry["call"], *entry.get("later", ())]
            calls = [Call(**call) for call in stored_calls if call]
            fields = entry | {"usage": Usage(**entry["usage"])}
            return Completion(**fields).calling(calls)
        except (ValueError, TypeError, KeyError):
            return None

    def put(self, key: str, completion: Completion) -> None:
        """Store a reply, unless it is a transient failure."""
        if completion.transient:
            return
        entry = asdict(replace(completion, tokens=None))  # `asdict` would make a deep copy of the tokens
        del entry["tokens"]
        try:
            self._store.write(key, entry)
        except OSError as error:
            # A reply that has been paid for is worth more than its copy, so this only warns.
            if not self._warned:
                self._warned = True
                warnings.warn(f"replies cannot be cached in {self.folder}: {error.strerror}", stacklevel=1)


def _without_unused(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if value or name not in _OPTIONAL_FIELDS}
