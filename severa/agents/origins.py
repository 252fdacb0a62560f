"""Where a bundle's files came from. That tells agents apart, shows a stale copy, and sets the files' modes."""

from __future__ import annotations

import filecmp
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Origins:
    """The user's files behind a bundle. Its manifest keeps all but `made_from`, as paths relative to the bundle."""

    spec: Path | None = None
    data: Path | None = None
    """What its weights were fitted to."""
    copies: Mapping[str, Path] = field(default_factory=dict)
    """For each file that is a plain copy, by its name in the bundle, the original."""
    made_from: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """For each file that repeats what other files say, those files. It is no more readable than they are."""

    @classmethod
    def read(cls, manifest: Mapping[str, Any], folder: Path) -> Origins:
        """What the manifest of the bundle in `folder` records. An entry that is missing or damaged is not known."""

        def paths(table: object) -> dict[str, Path]:
            entries = table.items() if isinstance(table, dict) else ()
            return {key: Path(os.path.normpath(folder.resolve() / own)) for key, own in entries if isinstance(own, str)}

        table = manifest.get("origins")
        main = paths(table)
        return cls(main.get("spec"), main.get("data"), paths(table.get("copies") if isinstance(table, dict) else None))

    def to_json(self, folder: Path) -> dict[str, Any]:
        def relative(path: Path) -> str:
            # The last part is not resolved, so that two links to one spec stay two specs, each with its own data.
            return os.path.relpath(path.parent.resolve() / path.name, folder.resolve())

        return {
            "spec": self.spec and relative(self.spec),
            "data": self.data and relative(self.data),
            "copies": {name: relative(path) for name, path in self.copies.items()},
        }

    def write(self, folder: Path, name: str, data: bytes) -> None:
        """Create a file of the bundle. It never has a wider mode than the files that it was made from."""
        path, mode = folder / name, 0o777 if name in self.copies else 0o666
        for source in self.made_from.get(name, ()):
            with suppress(OSError):  # a place where an include might have been
                mode &= _mode_for_a_copy(source.stat())
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
        if name in self.copies:
            path.chmod(mode)  # whatever the umask


def stale_copies(manifest: Mapping[str, Any], folder: Path) -> Iterator[str]:
    """A note for each of a bundle's copies that differs from its original.

    If that is gone or was not recorded, a file of the same name in the current folder stands for it.
    """
    originals = Origins.read(manifest, folder).copies
    for name in manifest.get("files", ()):
        if name in originals or name.endswith(".py"):
            source = next(filter(os.path.isfile, (originals.get(name, name), name)), None)
            with suppress(OSError, ValueError):
                if source and not filecmp.cmp(source, folder / name, shallow=False):
                    yield (
                        f"the bundle's copy of {name} differs from your {os.path.relpath(source)}; "
                        "to bring it up to date, copy that over it, or write the bundle again"
                    )


def _mode_for_a_copy(status: os.stat_result) -> int:
    """The file's mode. A copy belongs to our own group, so it does not get what another group was allowed."""
    mode = stat.S_IMODE(status.st_mode)
    if status.st_gid == os.getegid():
        return mode
    return mode & ~stat.S_IRWXG | mode & (mode & stat.S_IRWXO) << 3
