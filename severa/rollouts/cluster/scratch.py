"""A worker's own folder. One that is killed cannot remove it, so the next on that machine does."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

_PREFIX = "severa-worker-"
_SECONDS_TO_CLAIM = 60


def new_scratch() -> Path:
    """It is locked for as long as this process lives."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    if sys.platform != "win32":
        with suppress(OSError):
            _claim(folder)
        for other in folder.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - _SECONDS_TO_CLAIM:
                    held = _claim(other)
                    shutil.rmtree(other, ignore_errors=True)
                    os.close(held)
    return folder


def _claim(folder: Path) -> int:
    """Raises OSError if another holds it."""
    import fcntl

    held = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(held)
        raise
    return held
