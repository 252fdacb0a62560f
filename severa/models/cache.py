"""Replies kept on disk, so that a run can be repeated or resumed without paying twice."""

from __future__ import annotations

import json
import os
import warnings
from dataclasses import asdict, replace

from severa.models.chat import Call, Completion, Prompt
from severa.runtime.trace import Usage
from severa.store import Store, cache_folder, digest

FORMAT = 1
"""Raise it when an entry changes its shape, or a back end changes what it sends for the same prompt."""

_OPTIONAL = ("description", "sampling", "via")


class ReplyCache:
    """One file a reply, written atomically and with a checksum. The request is kept only as a hash."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = cache_folder(folder)
        self._store = Store(self.folder / f"replies-v{FORMAT}")
        self._warned = False

    @staticmethod
    def key(identity: str, prompt: Prompt, seed: int) -> str:
        """`identity` names the model and its endpoint."""
        return digest(json.dumps([identity, asdict(prompt, dict_factory=_without_unused), seed]))

    def get(self, key: str) -> Completion | None:
        if (entry := self._store.read(key)) is None:
            return None
        try:
            calls = [Call(**call) for call in [entry["call"], *entry.get("later", ())] if call]
            return Completion(**entry | {"usage": Usage(**entry["usage"])}).calling(calls)
        except (ValueError, TypeError, KeyError):
            return None

    def put(self, key: str, completion: Completion) -> None:
        """A reply that has been paid for is worth more than its copy, so a failure to write only warns."""
        if completion.transient:
            return
        entry = asdict(replace(completion, tokens=None))
        del entry["tokens"]
        try:
            self._store.write(key, entry)
        except OSError as error:
            if not self._warned:
                self._warned = True
                warnings.warn(f"replies cannot be cached in {self.folder}: {error.strerror}", stacklevel=1)


def _without_unused(fields: list[tuple[str, object]]) -> dict[str, object]:
    """A prompt that uses none of the optional fields has the key that a version without them gave it."""
    return {name: value for name, value in fields if value or name not in _OPTIONAL}
