"""Where a bundle's files came from. That tells agents apart, shows a stale copy, and sets the files' modes."""

from __future__ import annotations

import filecmp
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from severa.files import copy_mode, restrict
from severa.proof.files import PROGRAM


@dataclass(frozen=True)
class DataHash:
    """The size and the SHA-256 of a data file, by which it is known under any name."""

    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path, size: int = -1) -> DataHash | None:
        """Hash the file, or its first `size` bytes. A pipe has no hash, since it cannot be read again."""
        if not path.is_file():
            return None
        with path.open("rb") as file:
            data = file.read(size)
        return cls(len(data), hashlib.sha256(data).hexdigest())

    def opens(self, path: Path) -> bool:
        """Whether the file is this data, with or without further rows at its end."""
        return self == DataHash.of(path, min(self.size, path.stat().st_size))


@dataclass(frozen=True)
class Origins:
    """The user's files behind a bundle. Its manifest keeps the first four fields, with relative paths."""

    spec: Path | None = None
    data: Path | None = None
    """The file that its weights were fitted to."""
    data_hash: DataHash | None = None
    copies: Mapping[str, Path] = field(default_factory=dict)
    """For each file that is a plain copy, by its name in the bundle, the original."""
    made_from: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """For each file that repeats what other files say, those files. It is no more readable than they are."""
    rows: Sequence[Path] = ()
    """The files whose rows it may hold. What holds any is no more readable than they are."""

    @property
    def quoted(self) -> list[Path]:
        """The files that a record of its search or its training may quote: its program's, and those with rows."""
        return [*self.made_from.get(PROGRAM, ()), *self.rows]

    @classmethod
    def read(cls, manifest: Mapping[str, Any], folder: Path) -> Origins:
        """Read what the manifest of the bundle in `folder` records. A missing or damaged entry is left unknown."""

        def absolute_paths(table: object) -> dict[str, Path]:
            if not isinstance(table, dict):
                return {}
            return {
                key: Path(os.path.normpath(folder.resolve() / relative))
                for key, relative in table.items()
                if isinstance(relative, str)
            }

        table = manifest.get("origins")
        if not isinstance(table, dict):
            return cls()
        data_hash = None
        match table.get("data_hash"):
            case {"size": int(size), "sha256": str(sha256)} if size > 0:
                data_hash = DataHash(size, sha256)
        paths = absolute_paths(table)
        return cls(paths.get("spec"), paths.get("data"), data_hash, copies=absolute_paths(table.get("copies")))

    def to_json(self, folder: Path) -> dict[str, Any]:
        """Return the manifest's entry for a bundle in `folder`."""

        def relative(path: Path) -> str:
            # The last part is not resolved, so that two links to one spec stay two specs, each with its own data.
            return os.path.relpath(path.parent.resolve() / path.name, folder.resolve())

        return {
            "spec": self.spec and relative(self.spec),
            "data": self.data and relative(self.data),
            "data_hash": self.data_hash and asdict(self.data_hash),
            "copies": {name: relative(path) for name, path in self.copies.items()},
        }

    def write(self, folder: Path, name: str, data: bytes) -> None:
        """Create a file in a private folder of drafts, no more readable than the files that it was made from."""
        path = folder / name
        sources = self.made_from.get(name, ())
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(data)
        if name in self.copies:
            copy_mode(sources[0], path)
        restrict(path, sources, by_folders=False)


def same_place(one: Path, other: Path) -> bool:
    """Whether two paths name one entry of one folder. Two links to one file do not."""
    return one.name == other.name and one.parent.resolve() == other.parent.resolve()


def stale_copies(manifest: Mapping[str, Any], folder: Path) -> Iterator[str]:
    """Yield a note for each of a bundle's copies that differs from its original.

    If that is gone or was not recorded, a file of the same name in the current folder stands for it.
    """
    originals = Origins.read(manifest, folder).copies
    for name in manifest.get("files", ()):
        if name not in originals and not name.endswith(".py"):
            continue
        places = (originals.get(name, name), name)
        source = next(filter(os.path.isfile, places), None)
        with suppress(OSError, ValueError):
            if source and not filecmp.cmp(source, folder / name, shallow=False):
                yield (
                    f"the bundle's copy of {name} differs from your {os.path.relpath(source)}; "
                    "to bring it up to date, copy that over it, or write the bundle again"
                )
