"""Keeps indexes in the cache folder. Each is a file of plain arrays, named by a hash of all that it was made from."""

from __future__ import annotations

import json
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from severa.files import atomic_write
from severa.store import cache_folder, digest

FORMAT = 1
"""Raise it when an index changes its shape or its making. Each format has its own folder."""

Arrays = dict[str, Any]


def cached_arrays(sources: object, make: Callable[[], Arrays]) -> Arrays:
    """Return what `make` gave for these `sources` before, or call it now. A damaged file is made again."""
    path = cache_folder() / f"indexes-v{FORMAT}" / f"{digest(json.dumps(sources))}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        return dict(np.load(file, allow_pickle=False))
    arrays = make()
    try:
        with atomic_write(path, private=True) as draft:
            np.savez(draft, **arrays)
    except OSError as error:
        warnings.warn(f"an index cannot be cached in {path.parent}: {error.strerror}", stacklevel=1)
    return arrays
