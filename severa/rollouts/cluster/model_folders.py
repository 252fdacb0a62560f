"""An `hf:` model in a folder of the driver's. A worker that cannot see that very folder is sent a copy, in pieces."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from severa.errors import ModelError
from severa.models.local.chat import locate
from severa.store import digest

_PIECE_BYTES = 64 * 2**20


class ModelFolder(NamedTuple):
    place: str
    version: str

    def pieces(self) -> Iterator[tuple[str, int, bytes]]:
        """On the driver: a file's name, an offset, and the bytes there."""
        try:
            for path in sorted(Path(self.place).iterdir()):
                if path.is_file() and not path.name.startswith("."):
                    with path.open("rb") as file:
                        for offset in range(0, path.stat().st_size, _PIECE_BYTES):
                            yield path.name, offset, file.read(_PIECE_BYTES)
        except OSError as error:
            raise ModelError(f"`hf:{self.place}` cannot be read: {error.strerror}") from None

    def is_visible(self) -> bool:
        with suppress(ModelError):
            return locate(self.place, Path()) == self
        return False

    def copy_in(self, home: Path) -> Path:
        return home / f"model-{digest(repr(self))[:16]}"

    def write(self, home: Path, name: str, offset: int, piece: bytes) -> None:
        self.copy_in(home).mkdir(exist_ok=True)
        with (self.copy_in(home) / name).open("ab" if offset else "wb") as file:
            file.write(piece)
