"""The user's own Python modules: which ones a program names, where their files are, and what they import."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path

from severa.lang.program import Program
from severa.tasks.environments.registry import environment_name

INSTALLED = ("site-packages", "dist-packages")


def named_modules(program: Program, sources: Iterable[str]) -> set[str]:
    """Return the modules of the program's externs and environment, and of the `python:` names among `sources`."""
    modules = {routine.setting("extern") or "" for routine in program.routines.values()}
    return modules | python_modules([*sources, environment_name(program) or ""])


def python_modules(sources: Iterable[str]) -> set[str]:
    """Return the module of each name that has the form `python:module:name`."""
    return {source.split(":")[1] for source in sources if source.startswith("python:")}


def own_folders(folder: Path) -> list[Path]:
    """Return where the modules of a program in `folder` may be, unless they are installed."""
    python_path = [*sys.path[:1], *os.getenv("PYTHONPATH", "").split(os.pathsep)]
    folders = [folder, Path.cwd(), *map(Path, python_path)]
    return [one for one in folders if one.name not in INSTALLED]


def module_files(folders: Sequence[Path], modules: Iterable[str]) -> dict[str, Path]:
    """Return the one file of each module that lies in one of the folders, by its path within that folder."""
    files: dict[str, Path] = {}
    for module in sorted(modules):
        parts = module.split(".")
        if parts[0] == "severa" or not all(part.isidentifier() for part in parts):
            continue
        stem = "/".join(parts)
        # As in Python, an earlier folder wins, and within one a package wins over a module.
        for folder, name in product(folders, (f"{stem}/__init__.py", f"{stem}.py")):
            if (folder / name).is_file():
                files[name] = folder / name
                break
    return files


def imported_files(folders: Sequence[Path], modules: Iterable[str], *, namespaces: bool = False) -> dict[str, Path]:
    """Return the `module_files`, with the rest of their packages and all that they import from those folders.

    With `namespaces`, a module may lie in a package that has no `__init__.py`.
    """
    files: dict[str, Path] = {}
    pending = list(modules)
    seen: set[str] = set()
    while pending:
        parts = pending.pop().split(".")
        if parts[0] in ("", "severa"):
            continue
        # Of `a.b.c`, the shortest prefix that is a module or a package brings in all the rest.
        deepest = len(parts) if namespaces else 1
        for depth in range(1, deepest + 1):
            stem = "/".join(parts[:depth])
            if stem not in seen:
                seen.add(stem)
                found = _files_of(stem, folders)
                for name, path in found.items():
                    pending += _imports(name, path.read_bytes())
                files |= found
            if f"{stem}.py" in files or f"{stem}/__init__.py" in files:
                break
    return files


def imported_sources(folders: Sequence[Path], modules: Iterable[str], *, namespaces: bool = False) -> dict[str, bytes]:
    """Return the contents of the `imported_files`."""
    files = imported_files(folders, modules, namespaces=namespaces)
    return {name: path.read_bytes() for name, path in files.items()}


def needed_by(name: str, path: Path) -> list[Path]:
    """Return the files that Python reads beside a module to import it: its imports, and its packages' own code.

    `name` is the module's path within the folder that it is imported from.
    """
    package = name.split("/")[:-1]
    folder = path.parents[len(package)]
    imported = [module.split(".") for module in _imports(name, path.read_bytes())]
    # Importing `a.b.c` runs `a` and `a.b` too.
    modules: set[str] = set()
    for parts in [package, *imported]:
        modules.update(".".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    files = module_files([folder], modules).values()
    return [file for file in files if file != path and file.stat().st_size > 0]


def _files_of(stem: str, folders: Sequence[Path]) -> dict[str, Path]:
    """Return the file of a module, or the files of a whole package, from the first of the folders that has it."""
    for folder in folders:
        paths = [folder / f"{stem}.py"]
        if (folder / stem / "__init__.py").is_file():
            paths += (folder / stem).rglob("*.py")
        files = {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}
        if files:
            return files
    return {}


@lru_cache(maxsize=256)
def _imports(path: str, source: bytes) -> Sequence[str]:
    """Return the modules that a file may import. What is imported from a package may be a module of it."""
    found = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                found += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                # Each leading dot of a relative import drops one part from the end of the file's own path.
                parts = path.split("/")[: -node.level] if node.level else []
                if node.module:
                    parts.append(node.module)
                if parts:
                    module = ".".join(parts)
                    found += [f"{module}.{alias.name}" for alias in node.names]
    return found
