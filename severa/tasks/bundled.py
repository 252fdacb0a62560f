"""What a bundle needs beside its program, so that it can stand alone: test rows, routers, a corpus, modules."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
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


def own_modules(folders: Sequence[Path], modules: Iterable[str]) -> dict[str, bytes]:
    """The source of each module that lies in one of the folders, and of those there that it imports."""
    files: dict[str, bytes] = {}
    pending, seen = list(modules), {"", "severa"}
    while pending:
        if (top := pending.pop().partition(".")[0]) in seen:
            continue
        seen.add(top)
        for folder in folders:
            package = (folder / top).rglob("*.py") if (folder / top / "__init__.py").is_file() else ()
            if paths := [path for path in (folder / f"{top}.py", *package) if path.is_file()]:
                sources = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
                pending += [name for source in sources.values() for name in _imports(source)]
                files |= sources
                break
    return files


def _imports(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module or ""
