"""What a bundle holds beside its program: test rows, routers, a corpus, and the modules that are named."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from severa.agents.bundle import HISTORY, TEST_ROWS
from severa.agents.origins import Origins
from severa.lang.program import Program
from severa.models.routing.packing import home, packed_files, routers_in
from severa.proof.files import PROGRAM
from severa.proof.sources import consulted
from severa.runtime.public import dumps, to_json
from severa.tasks.corpora import corpus_beside, uses_corpus
from severa.tasks.examples import Example
from severa.tasks.modules import module_files, named_modules, needed_by, python_modules


def companions(program: Program, folder: Path, test: Sequence[Example], sources: Iterable[str]) -> dict[str, bytes]:
    """The files, by their names in the bundle. `sources` are the names of the models, and of any other environment."""
    files, sources = {}, list(sources)
    if test:
        rows = [to_json({**example.extras, **example.inputs, **example.outputs}) for example in test]
        files[TEST_ROWS] = "".join(f"{dumps(row)}\n" for row in rows).encode()
    for router in routers_in(sources):
        files |= {f"{home(router)}/{name}": data for name, data in packed_files(router).items()}
    return files | {name: path.read_bytes() for name, path in _copies(program, folder, sources).items()}


def origins_of(program: Program, folder: Path, spec: Path, rows: Iterable[Path], sources: Iterable[str]) -> Origins:
    """Where the files of a bundle come from, if it is made from the file `spec`, which lies in `folder`."""
    sources, written = list(sources), list(consulted(spec))
    copies = _copies(program, folder, sources)
    made_from = {name: [path] for name, path in copies.items()}
    for router in routers_in(sources):
        made_from |= {f"{home(router)}/{name}": [router.path] for name in packed_files(router)}
    made_from |= {PROGRAM: written, HISTORY: written}  # a candidate repeats the spec
    return Origins(spec, copies=copies, made_from=made_from, rows=list(rows))


def copy_notes(copies: Mapping[str, Path], holder: str = "the bundle") -> Iterator[str]:
    """Tells the user which of their files a bundle now holds, and which it will miss."""
    if copies:
        yield f"{holder} holds a copy of {', '.join(dict.fromkeys(map(_shown, copies.values())))}"
    for name, path in copies.items():
        within = name.split("/", 2)[2] if name.startswith("routers/") else name
        needed = needed_by(within, path) if name.endswith(".py") else []
        if left := [_shown(file) for file in needed if file not in copies.values()]:
            yield (
                f"not copied, though {within} needs it: {', '.join(left)}; "
                "run from that folder, put the folder on PYTHONPATH, or copy what may be shared"
            )


def _copies(program: Program, folder: Path, sources: Sequence[str]) -> dict[str, Path]:
    """The files that are copied as they are. What a module imports is not among them, since it may hold a password."""
    copies = module_files([folder, Path.cwd()], named_modules(program, sources))
    if uses_corpus(program) and (corpus := corpus_beside(folder)):
        copies[corpus.name] = corpus
    for router in routers_in(sources):
        own = module_files([router.path.parent, folder, Path.cwd()], python_modules(router.settings.sources()))
        copies |= {f"{home(router)}/{name}": path for name, path in own.items()}
    return copies


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
