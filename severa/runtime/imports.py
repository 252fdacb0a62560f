"""Finds the Python callable that a program or an option names."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from severa.runtime.model import describe_error

_lock = threading.RLock()
_homes: dict[str, Path] = {}
"""For each top-level module that was imported from beside a program, the folder that it came from."""


def import_callable(module: str, name: str, folders: Sequence[Path]) -> Callable[..., Any]:
    """Import `module` as Python would or, failing that, from the first of `folders` that has it.

    Raises ImportError, with a message that can be shown, whatever goes wrong.
    """
    if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
        raise ImportError(f"`{module}` and `{name}` are not the names of a module and of something in it")
    try:
        with _lock:
            found = reduce(getattr, name.split("."), _import(module, folders))
    except (Exception, SystemExit) as error:
        raise ImportError(describe_error(error) + _advice(module, error)) from error
    if not callable(found):
        raise ImportError(f"`{module}.{name}` cannot be called")
    return found


def _advice(module: str, error: BaseException) -> str:
    """What to do about a failed import, as the end of its message."""
    if module.endswith(".py"):
        return "; leave out `.py`"
    itself = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
    if itself or not isinstance(error, ImportError):
        return ""
    return (
        f"\n  help: `{module}` imports that, and a bundle holds no module but those that are named; "
        f"install it, run from its folder, put that folder on PYTHONPATH, or copy it beside `{module}`"
    )


def _import(module: str, folders: Sequence[Path]) -> object:
    """Import a module. An installed one comes first, unless one of that name came from a folder before."""
    top = module.partition(".")[0]
    importlib.invalidate_caches()
    home = _folder_with(top, folders)
    already_loaded = _homes.get(top) == home
    if home is None or already_loaded or (top not in _homes and _is_installed(top)):
        return importlib.import_module(module)

    # Two programs may each have a `tools.py` beside them, so the other's is forgotten.
    for loaded in list(sys.modules):
        if loaded.partition(".")[0] == top:
            del sys.modules[loaded]
    # What the module imports is not in its bundle, but may be in one of the other folders.
    others = {str(folder.resolve()) for folder in folders} - {str(home), *sys.path}
    sys.path[:] = [str(home), *sys.path, *sorted(others)]
    try:
        imported = importlib.import_module(module)
    finally:
        for folder in (str(home), *others):
            sys.path.remove(folder)
    _homes[top] = home
    return imported


def _folder_with(top: str, folders: Sequence[Path]) -> Path | None:
    """The first of the folders that has a top-level module of this name."""
    specs = [(folder, PathFinder.find_spec(top, [str(folder)])) for folder in folders]
    # Any folder with the module's name passes for a namespace package, which has no origin. Real modules come first.
    real = [folder for folder, spec in specs if spec and spec.origin is not None]
    found = real or [folder for folder, spec in specs if spec]
    return found[0].resolve() if found else None


def _is_installed(top: str) -> bool:
    """Whether Python would find a real module of this name by itself."""
    if top in sys.modules:
        spec = getattr(sys.modules[top], "__spec__", None)
        return spec is None or spec.origin is not None  # One that was made in memory has no spec.
    spec = importlib.util.find_spec(top)
    return spec is not None and spec.origin is not None
