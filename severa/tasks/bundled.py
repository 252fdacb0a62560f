"""Collects what a bundle holds beside its program: test rows, routers, a corpus, and the modules that are named."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from severa.agents.bundle import HISTORY, TEST_ROWS
from severa.agents.origins import Origins
from severa.lang.program import Program
from severa.models.routing.packing import packed_files, packed_folder, routers_in
from severa.proof.files import PROGRAM
from severa.proof.gate import consulted
from severa.runtime.public import dumps, to_json
from severa.tasks.corpora import corpus_beside, uses_corpus
from severa.tasks.examples import Example
from severa.tasks.modules import module_files, named_modules, needed_by, python_modules


def companion_files(
    program: Program, folder: Path, test: Sequence[Example], sources: Iterable[str]
) -> dict[str, bytes]:
    """Return the contents of the files that a bundle holds beside its program, by their names in the bundle.

    `folder` is the program's. `sources` are the names of the models, and of any other environment.
    """
    sources = list(sources)
    files = {}
    if test:
        rows = [to_json({**example.extras, **example.inputs, **example.outputs}) for example in test]
        files[TEST_ROWS] = "".join(f"{dumps(row)}\n" for row in rows).encode()
    for router in routers_in(sources):
        for name, data in packed_files(router).items():
            files[f"{packed_folder(router)}/{name}"] = data
    for name, path in _copied_files(program, folder, sources).items():
        files[name] = path.read_bytes()
    return files


def origins_of(program: Program, folder: Path, spec: Path, rows: Iterable[Path], sources: Iterable[str]) -> Origins:
    """Return where the files of a bundle come from, if it is made from the file `spec`, which lies in `folder`."""
    sources = list(sources)
    spec_files = list(consulted(spec))
    copies = _copied_files(program, folder, sources)
    made_from = {name: [path] for name, path in copies.items()}
    for router in routers_in(sources):
        for name in packed_files(router):
            made_from[f"{packed_folder(router)}/{name}"] = [router.path]
    made_from |= {PROGRAM: spec_files, HISTORY: spec_files}  # a candidate repeats the spec
    return Origins(spec, copies=copies, made_from=made_from, rows=list(rows))


def copy_notes(copies: Mapping[str, Path], holder: str = "the bundle") -> Iterator[str]:
    """Yield notes that tell the user which of their files a bundle holds, and which it will miss."""
    if copies:
        names = dict.fromkeys(map(_relative_name, copies.values()))
        yield f"{holder} holds a copy of {', '.join(names)}"
    for name, path in copies.items():
        if not name.endswith(".py"):
            continue
        # A router's modules are imported from its own folder, `routers/NAME/`.
        module = name.split("/", 2)[2] if name.startswith("routers/") else name
        left_out = [_relative_name(file) for file in needed_by(module, path) if file not in copies.values()]
        if left_out:
            yield (
                f"not copied, though {module} needs it: {', '.join(left_out)}; "
                "run from that folder, put the folder on PYTHONPATH, or copy what may be shared"
            )


def _copied_files(program: Program, folder: Path, sources: Sequence[str]) -> dict[str, Path]:
    """Return the files that are copied as they are, by their names in the bundle.

    What a module imports is not among them, since it may hold a password.
    """
    copies = module_files([folder, Path.cwd()], named_modules(program, sources))
    if uses_corpus(program) and (corpus := corpus_beside(folder)):
        copies[corpus.name] = corpus
    for router in routers_in(sources):
        modules = python_modules(router.settings.sources())
        for name, path in module_files([router.path.parent, folder, Path.cwd()], modules).items():
            copies[f"{packed_folder(router)}/{name}"] = path
    return copies


def _relative_name(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
