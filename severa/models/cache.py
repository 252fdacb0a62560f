"""Replies kept on disk, so that a run can be repeated or resumed without paying twice."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
import warnings
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from severa.models.chat import Call, Completion, Prompt
from severa.runtime.trace import Usage

FORMAT = 1
"""Raise it when an entry changes its shape, or a back end changes what it sends for the same prompt."""


class ReplyCache:
    """One file a reply, written atomically and with a checksum. The request is kept only as a hash."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = Path(folder or os.environ.get("SEVERA_CACHE") or _default_folder()).expanduser().absolute()
        self._warned = False

    @staticmethod
    def key(identity: str, prompt: Prompt, seed: int) -> str:
        """`identity` names the model and its endpoint."""
        return _digest(json.dumps([identity, asdict(prompt), seed]))

    def get(self, key: str) -> Completion | None:
        try:
            checksum, _, body = self._path(key).read_text("ascii").partition("\n")
            if checksum != _digest(key + body):
                return None
            entry = json.loads(body)
            return Completion(
                **entry | {"usage": Usage(**entry["usage"]), "call": entry["call"] and Call(**entry["call"])}
            )
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def put(self, key: str, completion: Completion) -> None:
        """A reply that has been paid for is worth more than its copy, so a failure to write only warns."""
        if completion.transient:
            return
        body = json.dumps(asdict(completion))
        try:
            _replace(self._path(key), f"{_digest(key + body)}\n{body}")
        except OSError as error:
            if not self._warned:
                self._warned = True
                warnings.warn(f"replies cannot be cached in {self.folder}: {error.strerror}", stacklevel=1)

    def _path(self, key: str) -> Path:
        return self.folder / f"replies-v{FORMAT}" / key[:2] / key


def _default_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("severa")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")  # which only its owner can read
    try:
        with os.fdopen(descriptor, "w", encoding="ascii") as file:
            file.write(text)
        Path(draft).replace(path)
    finally:
        with suppress(FileNotFoundError):
            Path(draft).unlink()
