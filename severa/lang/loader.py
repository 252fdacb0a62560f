"""Reads a Dafny file with all that it includes, and the prompts that its `{:text}` constants name.

An `include` names a file relative to the one that says it, or a file of severa's own library. The library is the
general `contracts/` and `fallbacks/`, and the folders of the same names that each domain may have. All share one set of
include names, such as `contracts/text.dfy`, wherever they lie.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.parser import parse
from severa.lang.source import Source, Span, read_text, refusal, suggestion

MAX_INCLUDE_DEPTH = 50

_LIBRARY_FOLDERS = ("contracts", "fallbacks")
_NEED_A_CORPUS = ("citations.dfy", "retrieval.dfy")
_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds the library inside the package; a checkout has it beside the package.
LIBRARY = _PACKAGE if (_PACKAGE / "contracts").is_dir() else _PACKAGE.parent


@cache
def library_files() -> Mapping[str, Path]:
    """Return severa's own Dafny files by the names under which they are included, in the order of those names."""
    # The domains' files are found by where they lie, so that no code of a domain has a say in what is trusted.
    files: dict[str, Path] = {}
    for root in (LIBRARY, *sorted((_PACKAGE / "domains").iterdir())):
        for name, path in _files_under(root).items():
            assert name not in files, f"{path} and {files[name]} have the same include name"
            files[name] = path
    return dict(sorted(files.items()))


def general_files() -> list[str]:
    """Return the names of the library's files that any agent can use, which are those that the planners offer.

    They belong to no domain and need no corpus. Only these can all be included together.
    """
    return sorted(name for name, path in _files_under(LIBRARY).items() if path.name not in _NEED_A_CORPUS)


def _files_under(root: Path) -> dict[str, Path]:
    """The Dafny files in one root's library folders, by their include names."""
    paths = [path for folder in _LIBRARY_FOLDERS for path in (root / folder).rglob("*.dfy")]
    return {path.relative_to(root).as_posix(): path for path in paths}


def load_file(path: Path) -> tuple[t.Declaration, ...]:
    """Load one of the user's own files, which may include others relative to itself."""
    declarations = _declarations(Source(str(path), read_text(path)))
    return tuple(_Loader(trusted=True).read(declarations, path.resolve(), ()))


def load_text(source: Source) -> tuple[t.Declaration, ...]:
    """Load text that is not the user's own file.

    It can include only severa's library, and makes severa read no other file.
    """
    return load_candidate(source)[0]


def load_candidate(source: Source) -> tuple[tuple[t.Declaration, ...], dict[Source, t.Include]]:
    """Load text as `load_text` does, and also return, for each file read, the `include` in `source` that led to it."""
    loader = _Loader(trusted=False)
    declarations: list[t.Declaration] = []
    includes: dict[Source, t.Include] = {}
    for written in _declarations(source):
        found = list(loader.read([written], None, ()))
        declarations += found
        if isinstance(written, t.Include):
            includes |= {declaration.span.source: written for declaration in found}
    return tuple(declarations), includes


def _declarations(source: Source) -> tuple[t.Declaration, ...]:
    """Parse a file that is loaded for itself. Unlike one that is included, it may not be empty."""
    if declarations := parse(source):
        return declarations
    raise refusal("empty", "there are no declarations here", Span(source, 0, 0), "`severa init` writes a spec")


class _Loader:
    """Replaces each `include` by the declarations of its file. A file that is included twice is read once."""

    def __init__(self, *, trusted: bool) -> None:
        self.trusted = trusted
        self.included: set[Path] = set()

    def read(
        self, declarations: Sequence[t.Declaration], path: Path | None, includers: tuple[Path, ...]
    ) -> Iterator[t.Declaration]:
        """Expand the declarations of the file `path`, if they have one. `includers` led to it, outermost first."""
        if path:
            includers = (*includers, path)
        for declaration in declarations:
            if isinstance(declaration, t.Include):
                yield from self._include(declaration, path, includers)
            elif isinstance(declaration, t.Function) and self.trusted and path:
                yield _with_text(declaration, path.parent)
            else:
                yield declaration

    def _include(self, include: t.Include, path: Path | None, includers: tuple[Path, ...]) -> Iterator[t.Declaration]:
        target, name = _resolve(include, path)
        if target in includers:
            files = [*includers[includers.index(target) :], target]
            cycle = " -> ".join(file.name for file in files)
            message = f"these files include each other: {cycle}"
            raise refusal("include-cycle", message, include.span, "remove one include")
        if len(includers) > MAX_INCLUDE_DEPTH:
            raise refusal("too-deep", f"includes are nested over {MAX_INCLUDE_DEPTH} deep", include.span, "merge files")
        if target not in self.included:
            self.included.add(target)
            yield from self.read(parse(Source(name, read_text(target))), target, includers)


def _resolve(include: t.Include, includer: Path | None) -> tuple[Path, str]:
    """Return the file that an `include` means, and the name by which messages are to call it."""
    library = library_files()
    local = _file_beside(includer, include.name)
    if include.name in library:
        target = library[include.name]
        # Dafny would read the local file, so taking ours in silence could prove something else than the user wrote.
        if local and _normalized_text(local) != _normalized_text(target):
            message = f"`{include.name}` names one of severa's own files, and also another file beside this one"
            help = f'for yours, write `include "./{include.name}"`; for severa\'s, remove or rename yours'
            raise refusal("ambiguous-include", message, include.span, help)
        return target, include.name
    if local:
        return local.resolve(), str(Path(include.span.source.name).parent / include.name)
    if includer:
        help = suggestion(include.name, library, "a path is relative to this file, or names one of severa's own")
        raise refusal("no-such-file", f"there is no file `{include.name}`", include.span, help)
    help = suggestion(include.name, library, f"those are {', '.join(library)}")
    raise refusal("include", "a candidate may include only severa's own files", include.span, help)


def _file_beside(includer: Path | None, name: str) -> Path | None:
    """The file that `name` means relative to the including one, if there is such a file."""
    if includer is None or "\0" in name:
        return None
    path = includer.parent / name
    try:
        return path if path.is_file() else None
    except OSError:
        return None


def _normalized_text(path: Path) -> str:
    """A file's text, whatever its encoding and line breaks."""
    return Source(path.name, read_text(path)).text


def _with_text(constant: t.Function, folder: Path) -> t.Function:
    """Give a `{:text}` constant its file's text as its value, so that the printed program needs no other file."""
    name = constant.setting("text")
    if name is None or constant.body or constant.kind != "const":
        return constant
    try:
        text = Source(name, read_text(folder / name)).text
    except UsageError as error:
        raise refusal("no-such-file", str(error), constant.span, "the path is relative to this file") from None
    return replace(constant, body=t.Literal("string", text, span=constant.span))
