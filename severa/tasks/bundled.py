"""What a bundle needs beside its program, so that it can stand alone: test rows, routers, a corpus, modules."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from severa.agents.bundle import TEST_ROWS
from severa.lang.program import Program
from severa.models.routing.packing import home, packed_files, routers_in
from severa.runtime.public import dumps, to_json
from severa.tasks.corpora import corpus_beside, uses_corpus
from severa.tasks.environments.registry import environment_name
from severa.tasks.examples import Example


def companions(program: Program, folder: Path, test: Sequence[Example], sources: Iterable[str]) -> dict[str, bytes]:
    """By their names in the bundle. `sources` are the names of the models, and of any other environment."""
    files = {}
    if test:
        rows = [to_json({**example.extras, **example.inputs, **example.outputs}) for example in test]
        files[TEST_ROWS] = "".join(f"{dumps(row)}\n" for row in rows).encode()
    if uses_corpus(program) and (corpus := corpus_beside(folder)):
        files[corpus.name] = corpus.read_bytes()
    for router in routers_in(sources := list(sources)):
        own = own_modules([router.path.parent, folder, Path.cwd()], python_modules(router.settings.sources()))
        files |= {f"{home(router)}/{name}": data for name, data in (own | packed_files(router)).items()}
    return files | own_modules([folder, Path.cwd()], named_modules(program, sources))


def named_modules(program: Program, sources: Iterable[str]) -> set[str]:
    """The modules of the program's externs and environment, and of the `python:` names among `sources`."""
    modules = {routine.setting("extern") or "" for routine in program.routines.values()}
    return modules | python_modules([*sources, environment_name(program) or ""])


def python_modules(sources: Iterable[str]) -> set[str]:
    return {source.split(":")[1] for source in sources if source.startswith("python:")}


def own_modules(folders: Sequence[Path], modules: Iterable[str], *, namespaces: bool = False) -> dict[str, bytes]:
    """The source of each module that lies in one of the folders, and of those there that it imports.

    With `namespaces`, a module may lie in a package that has no `__init__.py`.
    """
    files: dict[str, bytes] = {}
    pending, seen = list(modules), set[str]()
    while pending:
        parts = pending.pop().split(".")
        if parts[0] in ("", "severa"):
            continue
        for depth in range(1, len(parts) + 1 if namespaces else 2):
            if (name := "/".join(parts[:depth])) not in seen:
                seen.add(name)
                sources = next(filter(None, (_sources(folder, name) for folder in folders)), {})
                pending += [module for path, source in sources.items() for module in _imports(path, source)]
                files |= sources
            if f"{name}.py" in files or f"{name}/__init__.py" in files:
                break
    return files


def _sources(folder: Path, name: str) -> dict[str, bytes]:
    """Of a module, or of a whole package."""
    package = (folder / name).rglob("*.py") if (folder / name / "__init__.py").is_file() else ()
    paths = [path for path in (folder / f"{name}.py", *package) if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@lru_cache(maxsize=256)
def _imports(path: str, source: bytes) -> Sequence[str]:
    """What is imported from a package may be a module of it."""
    found = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                found += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                above = path.split("/")[: -node.level] if node.level else []
                if module := ".".join(filter(None, [*above, node.module])):
                    found += [f"{module}.{alias.name}" for alias in node.names]
    return found
